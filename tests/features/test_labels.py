import numpy as np
import pytest

import leanline
from tests.helpers import FIXED, clicks, weights, write


def labelled(labels):
    return [{"label": label, "x": f"v{i % 3}"} for i, label in enumerate(labels)]


@pytest.mark.parametrize(
    "pair",
    [
        ("-1", "+1"),
        (False, True),
        ("No", "YES"),
        ("negative", "positive"),
        (0.0, 1.0),
        ("ham", "spam"),
        (1, 2),
    ],
)
def test_every_spelling_gives_the_same_model(pair):
    codes = [0, 0, 1, 0, 0, 1, 0] * 9
    assert weights(leanline.train(labelled(pair[c] for c in codes), **FIXED)) == weights(
        leanline.train(labelled(codes), **FIXED)
    )


def test_one_class_of_a_usual_pair_is_enough():
    model = leanline.train(labelled(["no"]), **FIXED).learn(labelled(["yes"]))
    assert model.classes == ["no", "yes"]


@pytest.mark.parametrize(
    ("labels", "settings", "loss"),
    [
        (["a", "b", "c"] * 9, {}, "softmax"),
        ([0.5, 1.5] * 9, {}, "squared"),
        (range(21), {}, "squared"),
        ([1, 2, 3] * 9, {"loss": "poisson"}, "poisson"),
        ([1, 2, 3] * 9, {"classes": "1,2,3,4"}, "softmax"),
        (["a", "b"] * 9, {"positive": "a"}, "logistic"),
    ],
)
def test_the_loss_comes_from_the_labels(labels, settings, loss):
    assert leanline.train(labelled(labels), **settings, **FIXED).settings["loss"] == loss


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (["a", "b"] * 9, {}, "--positive"),
        ([1, 2, 3] * 9, {}, "--loss"),
        ([0, 1, -1] * 9, {}, "--loss"),
        (["a", "b"] * 9, {"positive": "c"}, "not among the labels"),
        ([0, 1] * 3 + ["maybe"], {}, "row 7: the label 'maybe'"),
        ([0, 1] * 200 + [7], {}, "row 401: the label '7'"),
        (["ham", "ham", "spam"] * 99 + ["spma"], {}, "row 298: the label 'spma'"),
        ([0.5, 1.5, 2.5, "tall"], {}, "row 4: the label 'tall' is not a number"),
        ([0, 1, None], {}, "row 3: the label is missing"),
        ([3, -1], {"loss": "poisson"}, "row 2: .* 0 or more"),
        ([0, 1] * 5100 + [-1], {}, "row 10201: the label '-1'"),
        (
            [f"c{i}" for i in range(9)],
            {"classes": [f"c{i}" for i in range(10_001)]},
            "limit of 10,000",
        ),
    ],
)
def test_doubtful_labels_are_refused_by_name(labels, settings, message):
    with pytest.raises(ValueError, match=message):
        leanline.train(labelled(labels), **settings, **FIXED)


def test_positive_flips_a_usual_pair():
    rows = clicks()
    flipped = leanline.train(rows, positive=0, **FIXED).predict(rows)
    np.testing.assert_allclose(flipped, 1 - leanline.train(rows, **FIXED).predict(rows))


def test_softmax_predicts_classes():
    model = leanline.train(labelled([10, 2, 33] * 30), loss="softmax")
    assert model.predict(labelled(range(3))).tolist() == [10, 2, 33]
    assert model.predict_one({"x": "v1"}) == 2
    assert model.classes == [2, 10, 33]


def test_row_weights():
    rows = [{"label": i % 2, "x": "a", "w": 3 if i % 2 else 1} for i in range(2000)]
    model = leanline.train(rows, weight="w", **FIXED)
    assert model.predict_one({"x": "a"}) == pytest.approx(0.75, abs=0.01)
    assert model.columns == {"x": "category"}
    for bad in -1, None, "heavy":
        with pytest.raises(leanline.DataError, match="row 1: the weight"):
            model.learn([{"label": 1, "x": "a", "w": bad}])


def test_negative_rate_gives_the_rate_of_the_full_traffic():
    rng = np.random.default_rng(0)
    labels = rng.random(300_000) < 0.02
    kept = labels[labels | (rng.random(len(labels)) < 0.1)]
    model = leanline.train(
        write("a.vw", "".join(f"{int(y)} | a\n" for y in kept)), negative_rate=0.1
    )
    assert model.predict_one({"a": 1}) == pytest.approx(0.02, rel=0.1)
    assert model.last_run.observed == pytest.approx(0.02, rel=0.05)
