"""One suite over every method, schedule and loss, and the identities between the methods."""

import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leanline
from leanline.learn.losses import LOSSES
from leanline.learn.methods import METHODS, method_named
from tests.helpers import floats, weights, write
from tests.learn.reference import dense, link

FEATURES, CLASSES = 11, 3
CASES = [(m, s, loss) for m in METHODS for s in method_named(m).schedules for loss in LOSSES]
OPTIONS = {
    "l1": st.sampled_from([0, 0.0013, 0.031, 0.37]),
    "l2": st.sampled_from([0, 0.017, 0.9]),
    "rho": st.sampled_from([0, 0.0011]),
    "threshold": st.sampled_from([0, 0.0171, 0.23, math.inf]),
    "every": st.integers(1, 5),
    "l1_growth": st.sampled_from(["fixed", "linear"]),
}


def problem(seed, loss, rows=70):
    """Sparse rows with long gaps, empty rows and row weights, as a matrix and as VW lines in
    which some features are split in two."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, FEATURES)) * (
        rng.random((rows, FEATURES)) < np.geomspace(0.9, 0.03, FEATURES)
    )
    X[rng.random(rows) < 0.1] = 0
    X[rows // 2] = rng.normal(size=FEATURES)
    labels = {
        "squared": rng.normal(1, 2, rows),
        "poisson": rng.poisson(2, rows),
        "softmax": rng.integers(CLASSES, size=rows),
    }.get(loss, rng.integers(2, size=rows)).tolist()
    row_weights = rng.choice([1, 1, 0.37, 2.3, 0], rows).tolist()
    lines = []
    for x, y, weight in zip(X.tolist(), labels, row_weights, strict=True):
        words = [
            f"{j}:{v / parts!r}"
            for j, v in enumerate(x)
            for parts in [1 + j % 2]
            for _ in range(parts)
        ]
        lines.append(f"{y} {weight} | {' '.join(rng.permutation(words))}\n")
    return X, labels, row_weights, lines


def as_matrix(model, outputs=1):
    matrix = np.zeros((FEATURES + 1, outputs))
    for row in model.weights().to_pylist():
        at = FEATURES if row["feature"] == "(intercept)" else int(row["feature"])
        matrix[at, int(row.get("class", 0))] = row["weight"]
    return matrix


@pytest.mark.parametrize(("method", "schedule", "loss"), CASES)
@settings(max_examples=5)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_the_lazy_kernel_is_the_dense_rule_however_it_is_driven(method, schedule, loss, data, seed):
    spec = method_named(method)
    rule = {
        name: data.draw(OPTIONS[name])
        for name in OPTIONS
        if name in (spec.sparsity, *spec.defaults)
    }
    rule |= {
        "method": method,
        "schedule": schedule,
        "loss": loss,
        "intercept": data.draw(st.booleans()),
    }
    rule["learning_rate"] = data.draw(st.sampled_from([0.013, 0.07]))
    rule["beta"] = data.draw(st.sampled_from([1, 0.11] + [0] * (not spec.needs_beta)))
    outputs = CLASSES if loss == "softmax" else 1
    task = {"classes": range(CLASSES)} if loss == "softmax" else {}
    X, labels, row_weights, lines = problem(seed, loss)
    expected, progressive = dense(X, labels, row_weights, outputs=outputs, **rule)

    whole = leanline.train(write("all.vw", "".join(lines)), predictions="p.csv", **rule, **task)
    found = as_matrix(whole, outputs)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_array_equal(found[:-1] == 0, expected[:-1] == 0)
    names = list(map(str, range(CLASSES))) if loss == "softmax" else ["prediction"]
    written = np.column_stack([floats(Path("p.csv").read_text(), name) for name in names])
    np.testing.assert_allclose(written, progressive, rtol=1e-9, atol=1e-9)
    scores = whole.predict_proba("all.vw") if outputs > 1 else whole.predict("all.vw")[:, None]
    np.testing.assert_allclose(
        scores, link(loss, X @ expected[:-1] + expected[-1]), rtol=1e-9, atol=1e-9
    )

    cuts = sorted(data.draw(st.sets(st.integers(1, len(lines) - 1), min_size=1, max_size=4)))
    pieces = leanline.Model(**rule, **task)
    for start, stop in zip([0, *cuts], [*cuts, len(lines)], strict=True):
        pieces.learn(write(f"from-{start}.vw", "".join(lines[start:stop])))
        pieces.predict("all.vw")
        pieces.weights()
        pieces = pickle.loads(pickle.dumps(pieces))
    assert weights(pieces) == weights(whole)


def learned(**rule):
    data = write("rows.vw", "".join(problem(1, "logistic", 300)[-1]))
    return as_matrix(leanline.train(data, **{"learning_rate": 0.1, "beta": 1, **rule}))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"method": "truncated-gradient", "l1": 0.01}, {"method": "fobos", "l1": 0.01}),
        ({"method": "truncated-gradient", "l1": 0.01, "threshold": 0}, {"method": "sgd"}),
        (
            {"method": "truncated-gradient", "l1": 100, "threshold": 0.05, "every": 3},
            {"method": "simple-truncation", "threshold": 0.05, "every": 3},
        ),
        ({"method": "ftrl", "l1": 0}, {"method": "sgd"}),
        ({"l1": 0.2, "l2": 3, "intercept": False}, {"l1": 0.2, "beta": 1.3, "intercept": False}),
    ],
)
def test_identities(one, other):
    assert np.count_nonzero(learned(**one)) > 2
    np.testing.assert_allclose(learned(**one), learned(**other), atol=1e-12)


def test_known_values_of_ftrl():
    model, found = leanline.Model(learning_rate=0.1, beta=1, l1=0.4, intercept=False), []
    for label in 1, 0, 0:
        model.learn_one({"x": "a"}, label)
        found.append(weights(model).get("x=a", 0))
    assert found == pytest.approx([0.006667, 0, -0.004702], abs=1e-6)

    model = leanline.Model(learning_rate=0.1, beta=1, l1=0, l2=1, intercept=False)
    model.learn_one({"x": "a"}, 1)
    assert weights(model) == {"x=a": pytest.approx(0.03125)}


def test_ftrl_agrees_with_vowpal_wabbit():
    rng = np.random.default_rng(0)
    rows = (
        " ".join(f"f{j}:{rng.normal():.3f}" for j in rng.choice(60, 12, replace=False))
        for _ in range(3000)
    )
    write(
        "rows.vw",
        "".join(f"{1 if 'f1:-' in row or rng.random() < 0.3 else -1} |n {row}\n" for row in rows),
    )
    flags = (
        "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1 --l1 0.5 --l2 0.2 --loss_function logistic "
        "--link logistic --noconstant -b 22"
    )
    subprocess.run(
        [
            sys.executable,
            "-m",
            "vowpalwabbit",
            "-d",
            "rows.vw",
            "-p",
            "vw.txt",
            "--quiet",
            *flags.split(),
        ],
        check=True,
    )
    leanline.train(
        "rows.vw", learning_rate=0.1, beta=1, l1=0.5, l2=0.2, intercept=False, predictions="p.csv"
    )
    np.testing.assert_allclose(floats(Path("p.csv").read_text()), np.loadtxt("vw.txt"), atol=1e-4)


def test_fobos_catches_up_over_a_gap_that_would_overflow_a_product():
    data = write("gap.vw", "1 | rare\n" + "1 | common\n" * 5000)
    model = leanline.train(data, method="fobos", schedule="constant", learning_rate=1, l1=0, l2=1)
    assert abs(weights(model).get("rare", 0)) < 1e-300


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"method": "sgd", "l1": 1}, "`l1` has no use with method='sgd'"),
        ({"rho": 1}, "`rho` has no use"),
        ({"schedule": "sqrt"}, "only schedule='adaptive'"),
        ({"method": "subgradient", "schedule": "sqrt"}, "'adaptive' or constant"),
        ({"method": "subgradient", "beta": 0}, "`beta` above 0"),
        ({"learning_rate": 0}, "above 0"),
        ({"l1": math.nan}, "`l1` must be a number"),
        ({"every": 1.5, "method": "simple-truncation"}, "whole number"),
        ({"memory": "lots"}, "not a size"),
        ({"cross": ["a"]}, "two to four"),
    ],
)
def test_settings_that_make_no_sense_are_refused(rule, message):
    with pytest.raises(leanline.UsageError, match=message):
        leanline.Model(**rule)


def test_divergence_stops_at_its_row_and_stores_nothing_of_it():
    data = write("rows.vw", "1 | x:1\n2 | x:1\n1e90 | x:1e90\n1 | x:1\n")
    model = leanline.Model(method="sgd", schedule="constant", learning_rate=0.1, loss="squared")
    with pytest.raises(leanline.DataError, match=r"line 3: .*`learning_rate`"):
        model.learn(data)
    assert model.rows == 2
    assert weights(model)["x"] == pytest.approx(0.28)
