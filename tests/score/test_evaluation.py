"""Metrics, slices, comparisons, importance and reports."""

import html
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import leanline
from leanline.learn.losses import loss_named
from leanline.score import wording
from leanline.score.paired import Paired
from tests.helpers import FIXED, FLAGS, clicks, column, vw_text, write


def traffic(days, seed=0, rows=6000):
    """Campaign c3 turns bad on 5 March. Only `campaign` and `bid` bear on the label."""
    rng = np.random.default_rng(seed)
    count = rows * len(days)
    day, campaign, bid = (
        np.repeat(days, rows),
        rng.integers(6, size=count),
        rng.lognormal(size=count),
    )
    margin = np.where((campaign == 3) & (day < 5), 2, -campaign / 4) + np.log(bid) / 2 - 1
    seconds = pd.to_timedelta(np.sort(day * 86_400 + rng.integers(86_400, size=count)), "s")
    return pd.DataFrame(
        {
            "label": (margin + rng.logistic(size=count) > 0) * 1,
            "at": pd.Timestamp("2026-02-28") + seconds,
            "campaign": [f"c{c}" for c in campaign],
            "bid": bid,
            "noise": rng.choice(list("abcdef"), count),
            "w": rng.choice([0.5, 1, 4], count),
        }
    )


TRAIN, TEST = traffic([1, 2, 3]), traffic([4, 5], 1)


@pytest.fixture(scope="module")
def model():
    return leanline.train(TRAIN, ignore="w")


@pytest.mark.parametrize("weighted", [False, True])
def test_two_classes_agree_with_scikit_learn(weighted):
    model = leanline.train(TRAIN, weight="w", **FIXED)
    test, w = (TEST, TEST.w) if weighted else (TEST.drop(columns="w"), None)
    y, p, scores = test.label, model.predict(test), model.evaluate(test, by="campaign")
    assert scores.pr_auc == pytest.approx(
        metrics.average_precision_score(y, p, sample_weight=w), abs=1e-5
    )
    assert scores.normalized_loss == pytest.approx(
        1 - metrics.d2_log_loss_score(y, p, sample_weight=w)
    )
    assert sum(each["rows"] for each in scores.slices) == len(test)
    for each in scores.slices:
        own = (test.campaign == each["value"]).to_numpy()
        rows = {"sample_weight": w[own] if weighted else None}
        assert each["loss"] == pytest.approx(metrics.log_loss(y[own], p[own], **rows))
        assert each["auc"] == pytest.approx(metrics.roc_auc_score(y[own], p[own], **rows), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "skill"),
    [
        ({"loss": "squared"}, metrics.r2_score),
        ({"loss": "poisson"}, lambda *a, **k: metrics.d2_tweedie_score(*a, **k, power=1)),
        ({"quantile": 0.8}, lambda *a, **k: metrics.d2_pinball_score(*a, **k, alpha=0.8)),
        ({"label": "campaign"}, metrics.d2_log_loss_score),
    ],
)
def test_normalized_loss_under_other_losses(settings, skill):
    settings = {"label": "bid", "weight": "w", **FIXED, **settings}
    model = leanline.train(TRAIN, output="m", **settings)
    predicted = model.predict_proba(TEST) if model.classes else model.predict(TEST)
    expected = 1 - skill(TEST[settings["label"]], predicted, sample_weight=TEST.w)
    assert model.evaluate(TEST).normalized_loss == pytest.approx(expected, rel=1e-4)
    assert leanline.load("m").inspect().normalized_loss == pytest.approx(
        model.last_run.normalized_loss, rel=1e-2
    )


def test_slices_by_day_by_range_and_by_a_column_that_the_model_lacks(model):
    test = TEST.assign(id=np.arange(len(TEST)), half=[None, "7.0", "7"] * (len(TEST) // 3))

    def sizes(by):
        return {each["value"]: each["rows"] for each in model.evaluate(test, by=by).slices}

    assert sizes("AT") == {"2026-03-04": 6000, "2026-03-05": 6000}
    assert list(sizes("bid").values()) == pytest.approx([1200] * 10, abs=10)
    assert sizes("half") == {"7": 8000, None: 4000}
    assert sizes("id")["(others)"] == 11_000
    with pytest.raises(leanline.DataError, match="no column 'nothing'"):
        sizes("nothing")


def test_against_another_model(cli, model):
    model.save("new")
    old = leanline.train(TRAIN, ignore=["campaign"], output="old", **FIXED)
    TEST[:6000].to_parquet("t.parquet")
    found = cli("evaluate", "new", "t.parquet", "--against", "old", "--json").json["against"]
    expected = model.evaluate("t.parquet").loss - old.evaluate("t.parquet").loss
    assert found["low"] < found["difference"] == pytest.approx(expected)
    assert found["high"] < 0
    assert model.evaluate("t.parquet", against=old).against == found
    assert (
        "better than the other model" in cli("evaluate", "new", "t.parquet", "--against", "old").out
    )
    with pytest.raises(leanline.UsageError, match="same loss"):
        model.evaluate(TEST, against=leanline.train(TRAIN, loss="hinge", **FIXED))


def test_the_paired_interval_covers_the_truth_95_times_in_100():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        theirs, paired = rng.exponential(size=1000), Paired()
        ours = theirs * rng.lognormal(size=1000, sigma=0.3)
        for half in np.split(np.arange(1000), 2):
            paired.add(ours[half], theirs[half], rng.choice([1.0, 5], 500))
        found = paired.summary()
        covered += found["low"] < np.exp(0.045) - 1 < found["high"]
    assert 0.935 < covered / 2000 < 0.965


def test_importance_is_the_rise_in_loss_without_a_column(model):
    test = TEST[:6000]
    found = model.evaluate(test, importance=True)
    for rises in found.importance, model.inspect().importance:
        assert list(rises)[:2] == ["campaign", "bid"]
        assert abs(rises["noise"]) < rises["bid"] / 20
    rest = model.margins(test.assign(bid=None))
    without = rest + (model.margins(test) - rest).mean()
    rise = metrics.log_loss(test.label, 1 / (1 + np.exp(-without))) - found.loss
    assert (found.importance["bid"], found.leaks) == (pytest.approx(rise), [])


def test_importance_of_many_rows_comes_from_a_sample(model, monkeypatch, small_blocks):
    TEST[:6000].to_csv("a.csv", index=False)
    exact = model.evaluate("a.csv", importance=True).importance
    monkeypatch.setattr("leanline.score.evaluation.SAMPLE_FLOATS", 20_000)
    sampled = model.evaluate("a.csv", importance=True).importance
    assert sampled["campaign"] != exact["campaign"] == pytest.approx(sampled["campaign"], rel=0.25)


def test_the_importance_of_namespaces():
    model = leanline.train(write("a.vw", vw_text(3000)), cross="user,ad", **FIXED)
    found = model.evaluate(write("b.vw", vw_text(3000, 1)), importance=True).importance
    assert found["ad"] > found["user"] > 0


@pytest.mark.parametrize("flags", [[], FLAGS])
def test_a_leak_is_called_out(cli, flags):
    TRAIN.assign(revenue=TRAIN.label * TRAIN.bid).to_csv("a.csv", index=False)
    assert "'revenue' alone predicts" in cli("train", "a.csv", "-o", "m", "--quiet", *flags).err
    assert cli("evaluate", "m", "a.csv", "--importance", "--json").json["leaks"] == ["revenue"]


def test_the_report_shows_the_day_and_the_campaign_that_went_wrong(cli, model):
    model.save("clicks.model")
    TEST.to_csv("later.csv", index=False)
    cli("evaluate", "clicks.model", "later.csv", "--report", "r.html", "--by", "noise")
    page = Path("r.html").read_text()
    verdict = re.search('class="verdict">(.*?)</div>', page)[1]
    for words in "too high", "off on 2026-03-05.", "where campaign is c3":
        assert words in verdict
    for words in (
        "clicks.model",
        "later.csv",
        "The effect of bid",
        "Calibration over time",
        "By noise",
    ):
        assert words in page
    assert "bid~" not in page
    assert "accuracy" not in page


@pytest.mark.parametrize(
    "settings",
    [
        {"shuffle": True},
        {"loss": "hinge"},
        {"label": "campaign"},
        {"label": "bid"},
        {"label": "bid", "quantile": 0.9},
    ],
)
def test_every_kind_of_model_has_its_reports(settings):
    model = leanline.train(TRAIN[:3000], report="a.html", **FIXED, **settings)
    model.evaluate(TEST[:3000], report="b.html")
    model.report("c.html")
    for name in "abc":
        assert "than giving every row the same prediction" in Path(f"{name}.html").read_text()


def test_inspect_reads_the_same_everywhere(cli, model):
    model.save("m")
    shown, found = cli("inspect", "m").out, leanline.load("m").inspect()
    assert shown == f"{found!r}\n"
    assert html.unescape(re.sub("<.*?>", " ", found._repr_html_())).split() == shown.split()
    assert vars(pickle.loads(pickle.dumps(found))) == vars(found)


@pytest.mark.parametrize("order", ["--shuffle", "--no-shuffle"])
def test_progressive_predictions_keep_a_column(cli, order):
    pd.DataFrame(rows := clicks()).to_parquet("a.parquet")
    cli("train", "a.parquet", "--predictions", "p.csv", "--keep", "site", "--ignore", "site", order)
    assert column(Path("p.csv").read_text(), "site") == [row["site"] for row in rows]


def counted_clicks(rate, trials, seed=0):
    rng = np.random.default_rng(seed)
    site = rng.integers(4, size=1000)
    clicked = rng.binomial(trials, rate * (1 + site))
    return pd.DataFrame({"site": [f"s{s}" for s in site], "n": trials, "label": clicked})


@pytest.mark.parametrize("is_swapped", [False, True])
def test_against_judges_both_models_on_the_same_labels(is_swapped):
    counted = counted_clicks(0.1, 50)
    single = counted_clicks(0.1, 1, seed=1).drop(columns="n")
    models = [leanline.train(counted, trials="n", **FIXED), leanline.train(single, **FIXED)]
    ours, theirs = models[::-1] if is_swapped else models
    test, rates = (single, single.label) if is_swapped else (counted, counted.label / 50)

    def loss(model):
        chances = model.predict(test)
        return -np.mean(rates * np.log(chances) + (1 - rates) * np.log1p(-chances))

    found = ours.evaluate(test, against=theirs).against["difference"]
    assert found == pytest.approx(loss(ours) - loss(theirs))


def test_the_verdict_counts_trials_and_not_rows(cli):
    leanline.train(counted_clicks(0.001, 10_000), trials="n", output="m")
    counted_clicks(0.002, 10_000).to_csv("later.csv", index=False)
    assert "% too low" in cli("evaluate", "m", "later.csv").out


def test_a_far_quantile_is_off_when_it_misses_thrice_as_often():
    scores, loss = {"rows": 30_000, "coverage": 0.97}, loss_named("quantile")
    assert "is off" in wording.on_calibration(scores, loss, 0.99)[0]
    assert "about right" in wording.on_calibration(scores, loss, 0.965)[0]


def test_the_first_of_many_passes_gets_no_verdict():
    shown = repr(leanline.train(clicks(), passes=3, **FIXED).inspect())
    assert "first of several passes" in shown
    assert "same prediction" not in shown


def test_tenths_of_numbers_that_share_their_first_digits():
    rows = pd.DataFrame(clicks(1000)).assign(longitude=np.linspace(-73.99, -73.97, 1000))
    slices = leanline.train(rows, **FIXED).evaluate(rows, by="longitude").slices
    assert [each["rows"] for each in slices] == pytest.approx([100] * 10, abs=2)


def test_python_evaluates_as_the_command_does(cli):
    model = leanline.train(clicks(), output="m", **FIXED)
    pd.DataFrame(clicks(seed=1)).rename(columns={"label": "y"}).to_csv("a.csv", index=False)
    shown = cli("evaluate", "m", "a.csv", "--label", "y", "--json").json
    assert vars(model.evaluate("a.csv", label="y")) == shown
    with pytest.raises(TypeError, match="no setting 'delimeter'; try 'delimiter'"):
        model.evaluate("a.csv", delimeter=",")


def test_the_warning_of_another_case_counts_every_such_value(cli):
    rows = [{"site": f"s{at % 40}", "label": int(at % 40 < 15)} for at in range(200)]
    leanline.train(rows, output="m", learning_rate=0.1, beta=1, l1=0)
    upper = write("a.csv", [{"site": row["site"].upper()} for row in rows])
    assert "in 100% of the first rows, which add nothing" in cli("predict", "m", upper).err
