"""With no flags, the saved model is right on later rows, whatever came first."""

import pickle

import numpy as np
import pandas as pd
import pytest

import leanline
from leanline.river import Regressor
from tests.helpers import FIXED, clicks, vw_text, weights, write


def chance(margin):
    return 1 / (1 + np.exp(-margin))


def calibration(model, rows):
    scores = model.evaluate(rows)
    return scores.predicted / scores.observed


def day_of_clicks(day, rows=8000):
    rng = np.random.default_rng(day)
    site, seconds = rng.integers(30, size=rows), np.sort(rng.integers(86_400, size=rows))
    return pd.DataFrame(
        {
            "label": rng.random(rows) < chance(site % 3 / 2 - 3),
            "site": [f"s{s}" for s in site],
            "seen": pd.Timestamp("2026-03-02") + pd.to_timedelta(seconds + 86_400 * day, unit="s"),
        }
    )


def test_a_weekday_that_means_nothing_does_not_soak_up_the_base_rate():
    days = [day_of_clicks(day) for day in range(8)]
    assert calibration(leanline.train(days[:7]), days[7]) == pytest.approx(1, abs=0.15)
    daily = leanline.Model()
    ratios = [calibration(daily.learn(days[day]), days[day + 1]) for day in range(7)]
    assert ratios == pytest.approx([1] * 7, abs=0.25)


@pytest.mark.parametrize("as_input", [list, iter])
def test_positives_that_come_in_bursts_leave_it_calibrated(as_input):
    rng = np.random.default_rng(0)

    def day(frauds):
        shops = [*rng.integers(40, size=40 * frauds), *rng.integers(8, size=frauds)]
        return [{"label": int(i >= 40 * frauds), "shop": f"m{s}"} for i, s in enumerate(shops)]

    model = leanline.train(as_input([row for _ in range(15) for row in day(30)]))
    assert calibration(model, day(200)) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("loss", "by"), [("squared", "label"), ("squared", "x"), ("poisson", "x")])
def test_a_sorted_regression_is_as_good_as_a_shuffled_one(loss, by):
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    table = pd.DataFrame({"x": x, "label": rng.poisson(np.exp(3 + x / 2))})
    train, test = table[:9000], table[9000:]
    usual = leanline.train(train, loss=loss).evaluate(test).rmse
    assert leanline.train(train.sort_values(by), loss=loss).evaluate(test).rmse < 1.1 * usual


def test_a_sorted_file_is_noticed_after_a_mixed_one():
    test = clicks(2000, seed=2)
    first, second = write("a.csv", clicks(12_000)), clicks(12_000, seed=1)
    usual = leanline.train([first, write("b.csv", second)]).evaluate(test).loss
    write("b.csv", sorted(second, key=lambda row: row["label"]))
    assert leanline.train([first, "b.csv"]).evaluate(test).loss < 1.02 * usual


def test_row_numbers_and_one_off_ids_are_left_out_unless_they_have_a_role(cli):
    rng = np.random.default_rng(0)
    rows = [
        {**row, "row": at, "request": f"r{rng.integers(2**48):x}"}
        for at, row in enumerate(clicks(3000))
    ]
    done = cli("train", write("a.csv", rows), "--json")
    assert done.json["left_out"].keys() == {"row", "request"}
    assert "left out request" in done.err
    assert leanline.train(rows, category="request").columns["request"] == "category"


def test_a_short_first_message_does_not_fix_a_role():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1500).tolist()
    texts = [" ".join(f"w{w}" for w in rng.integers(100, size=8) + 50 * y) for y in labels]
    model = leanline.Model()
    for text, label in zip(["Ok thanks", *texts[:1000]], [0, *labels], strict=False):
        model.learn_one({"text": text}, label)
    assert (model.columns, model.rows) == ({"text": "text"}, 1001)
    test = [{"text": t, "label": y} for t, y in zip(texts, labels, strict=True)][1000:]
    assert model.evaluate(test).auc > 0.9


def test_a_small_first_label_does_not_fix_a_regression_s_scale():
    model = Regressor()
    model.learn_one({"x": 0.001}, 1.0)
    for x in np.random.default_rng(0).uniform(1, 9, 3000).tolist():
        model.learn_one({"x": x}, 1000 * x)
    assert model.predict_one({"x": 7}) == pytest.approx(7000, rel=0.05)


@pytest.mark.parametrize("classes", [["ham", "spam"], [0, 1, 2], ["a", "b", "c"]])
def test_single_rows_can_start_with_any_labels(classes):
    model = leanline.Model(loss="softmax" if len(classes) > 2 else None)
    for at in range(300):
        label = classes[at % 5 % len(classes)]
        model.learn_one({"word": f"about {label}"}, label)
    for label in classes:
        assert model.predict_proba_one({"word": f"about {label}"})[label] > 0.8


@pytest.mark.parametrize("settings", [{}, FIXED])
def test_a_class_that_comes_late_is_learned(settings):
    rows = pd.DataFrame({"x": [*"pqr" * 4000, *"s" * 300], "label": [*"abc" * 4000, *"d" * 300]})
    model = leanline.train(rows, **settings)
    assert [model.predict_one({"x": x}) for x in "pqrs"] == list("abcd")


def test_the_positive_class_is_the_rarer_in_the_whole_file():
    shares = np.repeat([0.65, 0.1], [10_000, 40_000])
    churns = np.random.default_rng(0).random(len(shares)) < shares
    table = pd.DataFrame({"a": "u", "label": np.where(churns, "churn", "stay")})
    assert leanline.train(table, **FIXED).classes == ["stay", "churn"]


@pytest.mark.parametrize("place", [3, 9000])
def test_one_wild_label_costs_little(place):
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    table = pd.DataFrame({"x": x, "label": 3 * x + rng.normal(size=len(x))})
    table.loc[place, "label"] = 1e9
    assert leanline.train(table[:10_000]).evaluate(table[10_000:]).rmse < 1.1


def test_a_resumed_model_can_still_change_its_rate():
    first = leanline.train(write("a.vw", vw_text(300)), output="m")
    later = leanline.train(write("b.vw", vw_text(30_000, seed=1)), resume="m")
    assert later.settings["learning_rate"] != first.settings["learning_rate"]
    assert "after row" in later.inspect().reasons[0]


def drifting(rows=20_000):
    rng = np.random.default_rng(0)
    mood = np.repeat(rng.normal(0, 2, rows // 200), 200)
    site = rng.integers(5, size=rows)
    return pd.DataFrame({"site": site.astype(str), "label": rng.random(rows) < chance(mood + site)})


def test_the_horizon_says_whether_to_follow_the_latest_rows():
    near, far = (leanline.train(drifting(), horizon=rows) for rows in (1, 5000))
    assert near.settings["learning_rate"] > 3 * far.settings["learning_rate"]
    assert near.last_run.loss < 0.9 * far.last_run.loss


def test_a_flattering_progressive_loss_comes_with_that_of_later_rows(cli):
    drifting().to_csv("a.csv", index=False)
    done = cli("train", "a.csv", "--json", "--no-shuffle", "--learning-rate", 5, "--beta", 1)
    assert done.json["later_loss"] > 1.05 * done.json["loss"]
    assert "flatters" in done.err
    assert "later_loss" not in cli("train", write("b.csv", clicks(3000)), "--json").json


def test_no_training_row_is_in_a_model():
    model = leanline.Model(ignore="secret")
    for at, row in enumerate(clicks(100)):
        model.learn_one({**row, "price": 1234.5 + at, "secret": "swordfish"}, row["label"])
    saved = pickle.dumps(model)
    assert not any(text in saved for text in (b"swordfish", b"1234.5", np.float64(1234.5).data))
    assert weights(pickle.loads(saved)) == weights(model)


def test_a_rank_is_no_row_number():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"rank": rng.permutation(3000), "user_id": rng.permutation(3000)})
    model = leanline.train(rows.assign(label=rows["rank"] / 100 + rng.normal(size=3000)))
    assert list(model.last_run.left_out) == ["user_id"]
    assert model.predict_one({"rank": 2000}) == pytest.approx(20, abs=0.5)


def test_rows_grouped_by_a_category_are_not_taken_to_be_in_time():
    rng = np.random.default_rng(0)
    effects = {"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": -1, "": -2}
    rows = pd.DataFrame({"site": rng.choice([*effects], 30_000), "x": rng.normal(size=30_000)})
    rows["label"] = rng.random(30_000) < chance(rows.site.map(effects) + rows.x + 0.5)
    mixed, test = rows[:20_000], rows[20_000:]
    grouped = mixed.sort_values("site", kind="stable")
    loss, usual = (leanline.train(each).evaluate(test).loss for each in (grouped, mixed))
    assert loss < 1.01 * usual


def test_a_sum_of_skewed_amounts_is_learned_to_its_noise():
    rng = np.random.default_rng(0)
    amounts = pd.DataFrame(rng.lognormal(size=(12_000, 5))).add_prefix("x")
    rows = amounts.assign(label=amounts @ [1, -2, 0.5, 3, -1] + rng.normal(0, 0.3, 12_000))
    assert leanline.train(rows[:10_000]).evaluate(rows[10_000:]).rmse < 0.33
