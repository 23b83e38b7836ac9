import numpy as np
import pandas as pd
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
        (range(0, 63, 3), {}, "squared"),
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
        (["a", "b"] * 9, {}, "`positive`"),
        ([1, 2, 3] * 9, {}, "loss='softmax'"),
        ([0, 1, -1] * 9, {}, "loss='softmax'"),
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


@pytest.mark.parametrize(("no", "yes"), [("f", "t"), ("N", "Y")])
def test_true_is_positive_even_where_it_is_commoner(no, yes):
    assert leanline.train(labelled([yes, yes, no] * 9), **FIXED).classes == [no, yes]


def test_class_numbers_are_asked_about_and_counts_are_not():
    with pytest.raises(leanline.DataError, match="numbers of 26 classes"):
        leanline.train(labelled([*range(26)] * 9), shuffle=False, **FIXED)
    counts = np.random.default_rng(0).geometric(0.2, 5000).tolist()
    assert leanline.train(labelled(counts), **FIXED).settings["loss"] == "squared"


def test_a_list_is_no_label():
    with pytest.raises(leanline.DataError, match="a label is a list"):
        leanline.train(labelled([["a", "b"], ["a"]] * 9), **FIXED)


def test_with_a_positive_class_any_new_label_is_negative():
    model = leanline.train(labelled("ab" * 9), positive="a", **FIXED)
    assert model.learn(labelled("c")).last_run.observed == 0


def test_classes_that_differ_in_case_are_reported(caplog):
    leanline.train(labelled("aAbc" * 9), **FIXED)
    assert "took the labels 'a', 'A' as one class" in caplog.text


@pytest.mark.parametrize("classes", [[False, True], [0.0, 0.5, 1.0]])
def test_classes_keep_their_type(classes):
    found = leanline.train(labelled(classes * 9), loss="softmax", **FIXED).classes
    assert [(type(c), c) for c in found] == [(type(c), c) for c in classes]


def impressions(seed):
    rng = np.random.default_rng(seed)
    site, ad = rng.integers(20, size=(2, 100_000))
    clicked = np.sin(site) + np.cos(ad) - 2 + rng.logistic(size=len(ad)) > 0
    return pd.DataFrame({"label": clicked * 1, "site": site, "ad": ad})


@pytest.mark.parametrize("form", ["trials", "rates", "counts"])
def test_grouped_impressions_learn_as_much_as_raw_ones(form):
    raw, test = impressions(0), impressions(1)
    rows = raw.groupby(["site", "ad"], as_index=False).agg(
        label=("label", "sum"), n=("label", "size")
    )
    data, settings = {
        "trials": (rows, {"trials": "n"}),
        "rates": (rows.assign(label=rows.label / rows.n), {"weight": "n"}),
        "counts": (raw.value_counts().reset_index(name="n"), {"weight": "n"}),
    }[form]
    best = leanline.train(raw, category=["site", "ad"]).evaluate(test).loss
    assert (
        leanline.train(data, category=["site", "ad"], **settings).evaluate(test).loss < 1.01 * best
    )


def test_more_successes_than_trials_is_a_bad_row():
    with pytest.raises(leanline.DataError, match="row 2: there can't be '4' of '3' trials"):
        leanline.train([{"label": n, "n": 3, "a": "x"} for n in (1, 4)], trials="n", **FIXED)


def test_a_quantile_covers_its_share_where_the_spread_differs():
    rng = np.random.default_rng(0)
    size = rng.choice([1, 10], 20_000)
    rows = pd.DataFrame({"label": rng.exponential(size), "size": size})
    model = leanline.train(rows, loss="quantile", quantile=0.9)
    slices = model.evaluate(rows, by="size").slices
    assert [each["coverage"] for each in slices] == pytest.approx([0.9, 0.9], abs=0.02)


def test_one_row_of_many_trials_is_evidence_enough():
    rows = pd.DataFrame(
        {"site": [f"s{i}" for i in range(30)], "label": range(10, 310, 10), "n": 5000}
    )
    model = leanline.train(rows.sample(frac=1, random_state=0), trials="n")
    assert model.predict(rows) == pytest.approx(rows.label / 5000, abs=0.002)


@pytest.mark.parametrize(
    "codes", [["01001", "02134", "94105"], ["1.1", "1.10", "1.2"], ["250.0", "250.00", "V57"]]
)
@pytest.mark.parametrize("are_named", [False, True])
def test_classes_keep_the_zeros_of_codes(codes, are_named):
    rows = [{"kind": f"k{at % 3}", "label": codes[at % 3]} for at in range(90)]
    settings = {"classes": codes} if are_named else {"loss": "softmax"}
    assert leanline.train(rows, **settings, **FIXED).predict(rows[:3]).tolist() == codes


def test_labels_with_leading_zeros_are_not_taken_for_a_quantity():
    rows = [{"kind": "k", "label": f"{at * 37 % 1000 * 7:05}"} for at in range(90)]
    with pytest.raises(leanline.DataError, match="look like codes"):
        leanline.train(rows)


def test_sampled_negatives_are_not_counts_to_repeat():
    assert "passes" not in leanline.train(clicks(), negative_rate=0.1).settings
