"""What may change in a trained model, and what keeps a bad day from replacing a good one."""

from pathlib import Path

import numpy as np
import pytest

import leanline
from leanline.learn.methods import METHODS
from leanline.sklearn import Classifier
from tests.helpers import FIXED, clicks, weights, write

MONDAY, TUESDAY = clicks(3000), clicks(3000, seed=1)


@pytest.fixture
def model():
    return leanline.train(MONDAY, output="m", **FIXED)


def weightless(rows):
    """They change nothing but the settings that they are given with."""
    return [{**row, "w": 0} for row in rows]


@pytest.mark.parametrize("method", METHODS)
def test_a_new_rate_keeps_every_weight(method):
    model = leanline.train([{**row, "w": 1} for row in MONDAY], weight="w", method=method)
    model.learn(weightless(TUESDAY[:1]), average=False)
    before = model.predict(TUESDAY)
    model.learn(weightless(TUESDAY[:1]), learning_rate=0.001, beta=3)
    assert (model.settings["learning_rate"], model.settings["beta"]) == (0.001, 3)
    np.testing.assert_allclose(model.predict(TUESDAY), before, atol=1e-4)


def test_a_new_rate_and_penalty_apply(model):
    before = model.predict(TUESDAY)
    frozen = leanline.train(TUESDAY, resume="m", learning_rate=1e-9)
    np.testing.assert_allclose(frozen.predict(TUESDAY), before, atol=1e-6)
    assert leanline.train(TUESDAY, resume="m", l1=30).nonzeros < model.nonzeros / 3


def test_a_cross_is_added_to_those_it_has():
    model = leanline.train(MONDAY, cross="site,ad", **FIXED)
    before = weights(model)
    model.learn(TUESDAY[:5], cross="site,note")
    assert model.settings["cross"] == ("site,ad", "site,note")
    assert any(" & note:" in name for name in weights(model).keys() - before.keys())
    with pytest.raises(leanline.UsageError, match="not a feature column"):
        model.learn(TUESDAY, cross="site,typo")


def test_an_ignored_column_leaves_with_its_features_and_crosses():
    model = leanline.train(MONDAY, cross=["site,ad", "site,note"], category="ad", **FIXED)
    before = weights(model)
    rest = [{name: row[name] for name in row if name != "ad"} for row in TUESDAY]
    model.learn(rest[:1], ignore="ad", learning_rate=1e-12).save("m")
    kept = {name: weight for name, weight in before.items() if "ad=" not in name}
    assert weights(leanline.load("m")) == pytest.approx(kept, abs=1e-9)
    assert (model.settings["cross"], "ad" in model.columns) == (("site,note",), False)
    assert leanline.Model(**model.settings).learn(TUESDAY).rows == len(TUESDAY)


@pytest.mark.parametrize("named", [None, ["a", "b", "c", "d"]])
def test_a_new_class_is_taken_on(named):
    def week(labels):
        return [{"label": label, "topic": f"about {label}"} for label in labels * 50]

    model = leanline.train(week("abc"), classes=named and named[:3]).learn(
        week("abcd"), classes=named
    )
    assert [model.predict_one({"topic": f"about {label}"}) for label in "bd"] == ["b", "d"]
    assert named or "took on the new class 'd'" in model.last_run.changes


def test_set_params_applies_or_is_refused():
    X = np.random.default_rng(0).normal(size=(400, 5))
    estimator = Classifier(**FIXED).partial_fit(X, X[:, 0] > 0)
    before = estimator.coef_
    estimator.set_params(learning_rate=1e-9).partial_fit(X, X[:, 0] < 0)
    np.testing.assert_allclose(estimator.coef_, before, atol=1e-6)
    assert (
        np.count_nonzero(estimator.set_params(max_weights=1).partial_fit(X, X[:, 0] > 0).coef_) == 1
    )
    with pytest.raises(leanline.UsageError, match="contradicts"):
        estimator.set_params(method="rda").partial_fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [({"label": 0}, "have the same label"), ({"site": None}, "'site' is empty")],
)
def test_a_bad_day_is_refused_unless_it_is_forced(model, cli, fault, message):
    bad, saved = [{**row, **fault} for row in TUESDAY], Path("m").read_bytes()
    command = "train", write("bad.csv", bad), "--resume", "m", "-o", "m"
    assert message in cli(*command, status=1).err
    with pytest.raises(leanline.DataError, match=message):
        model.learn(bad)
    with pytest.raises(leanline.DataError, match=message):
        leanline.train(iter(bad), resume="m", output="m")
    assert (Path("m").read_bytes(), model.rows) == (saved, len(MONDAY))
    assert leanline.load("m.partial").rows == 6000
    assert cli(*command, "--force", "--json").json["total_rows"] == 6000


def test_a_column_that_is_only_empty_at_first_or_clicks_that_are_rare_are_no_bad_day(model):
    late = [{**row, "site": None} for row in TUESDAY[:2900]] + TUESDAY[2900:]
    assert model.learn(late).rows == 6000
    rare = [{"label": int(at % 1000 == 7), "a": "x"} for at in range(30_000)]
    assert leanline.train(rare, **FIXED).learn([rare[0]] * 2000).rows == 32_000


def test_validation_keeps_a_worse_model_beside_the_old_one(model, cli):
    held, saved = write("held.csv", clicks(2000, seed=2)), Path("m").read_bytes()
    flipped = write("bad.csv", [{**row, "label": 1 - row["label"]} for row in TUESDAY])
    command = "--resume", "m", "-o", "m", "--validate", held
    assert "clearly worse" in cli("train", flipped, *command, status=1).err
    assert (Path("m").read_bytes(), leanline.load("m.rejected").rows) == (saved, 6000)
    assert "the loss went from" in cli("train", write("good.csv", TUESDAY), *command).err
    assert leanline.load("m").rows == 6000
    cli("train", "good.csv", "--validate", held, status=2)


def test_a_run_says_what_differs_and_inspect_shows_it(cli):
    leanline.train(MONDAY, output="m", negative_rate=0.5, **FIXED)
    usual = cli("train", write("a.csv", clicks(3000, seed=3)), "--resume", "m", "-o", "m", "--json")
    assert usual.json["changes"] == []
    assert "--negative-rate 0.5" in usual.err
    odd = [
        {**row, "site": f"new{at}", "leak": row["label"]}
        for at, row in enumerate(TUESDAY)
        if row["label"] or at % 2
    ]
    done = cli("train", write("b.csv", odd), "--resume", "m", "-o", "m", "--quiet")
    for text in done.err, cli("inspect", "m").out:
        assert "new column 'leak'" in text
        assert "100% of the first values of site" in text
        assert "the mean label is" in text
    assert cli("inspect", "m", "--json").json["last_run"]["rows"] == len(odd)
