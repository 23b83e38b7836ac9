"""The search finds the crosses and encodings that help, and no others."""

import shlex

import numpy as np
import pandas as pd
import pytest

import leanline
from tests.helpers import FIXED, weights, write

EFFECTS = np.random.default_rng(0).normal(size=(8, 8))
EFFECTS -= EFFECTS.mean(0) + EFFECTS.mean(1)[:, None]


def table(loss="logistic", rows=8000, seed=1, planted=1.5):
    """Of six columns, only a and b interact."""
    rng = np.random.default_rng(seed)
    cells = rng.integers(8, size=(6, rows))
    margin = planted * EFFECTS[cells[0], cells[1]] + (cells[2] - 3.5) / 4
    coin = rng.random(rows) < 1 / (1 + np.exp(-margin))
    labels = {
        "squared": margin + rng.normal(size=rows),
        "poisson": rng.poisson(np.exp(margin / 2)),
        "softmax": np.where(rng.random(rows) < 0.2, "other", np.where(coin, "up", "down")),
    }
    columns = {
        name: np.char.add("v", c.astype(str)) for name, c in zip("abcdef", cells, strict=True)
    }
    return pd.DataFrame({**columns, "label": labels.get(loss, coin)})


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared", "poisson", "softmax"])
def test_a_planted_cross_is_found_under_every_loss(loss):
    train, test = table(loss), table(loss, seed=2)
    found, plain = (leanline.train(train, loss=loss, cross=cross) for cross in (None, "none"))
    assert found.settings["cross"] == ("a,b",)
    assert found.evaluate(test).loss < plain.evaluate(test).loss - 0.05


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_crossed_where_nothing_helps(seed):
    assert "cross" not in leanline.train(table(seed=seed, planted=0)).settings


def test_namespaces_are_crossed():
    lines = (f"{int(r.label)} |a {r.a} |b {r.b} |c {r.c} |d {r.d}\n" for r in table().itertuples())
    assert leanline.train(write("a.vw", "".join(lines))).settings["cross"] == ("a,b",)


def test_a_cross_grows_by_a_third_column():
    rng = np.random.default_rng(0)
    a, b, c, d = rng.integers(3, size=(4, 20_000))
    margin = 1.5 * (a == b) + 3 * ((a == b) & (c == a)) - 3 * ((a != b) & (c == b)) - 1
    rows = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "label": margin + rng.normal(size=len(a))})
    found = [set(cross.split(",")) for cross in leanline.train(rows).settings["cross"]]
    assert {"a", "b", "c"} in found
    assert not any("d" in cross for cross in found)


def test_numbers_cross_by_their_ranges():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, 8000))
    rows = pd.DataFrame({"x": x, "y": (y * 1000).round(), "label": 10 * x * y})
    assert leanline.train(rows[:6000]).evaluate(rows[6000:]).rmse < 0.2 * rows.label.std()


def test_auto_can_be_asked_for_beside_given_settings_and_crosses():
    assert "cross" not in leanline.train(table(), **FIXED).settings
    model = leanline.train(table(), cross=["c,d", "auto"], **FIXED)
    assert model.settings["cross"][:2] == ("c,d", "a,b")


def test_the_summary_and_inspect_list_it_and_the_printed_flags_give_the_same_model(cli):
    table().to_csv("a.csv", index=False)
    summary = cli("train", "a.csv", "-o", "tuned").err
    assert "crossed a with b, which saved" in summary
    assert "crossed a with b, which saved" in cli("inspect", "tuned").out
    flags = shlex.split(summary.partition("tuned: ")[2].splitlines()[0])
    assert "chose" not in cli("train", "a.csv", "-o", "given", *flags).err
    assert weights(leanline.load("given")) == weights(leanline.load("tuned"))


@pytest.mark.parametrize("limit", [{"max_weights": 60}, {"min_count": 3}, {"memory": "64KB"}])
def test_limits_on_size_keep_what_a_cross_gains(limit):
    train, test = table(), table(seed=2)
    best = leanline.train(train).evaluate(test).loss
    assert leanline.train(train, **limit).evaluate(test).loss < 1.03 * best


def test_whole_numbers_that_are_ids_become_categories():
    rng = np.random.default_rng(0)
    shop, age = rng.integers(300, size=10_000), rng.integers(18, 90, 10_000)
    label = rng.normal(size=300)[shop] + age / 20 + rng.normal(size=len(age))
    model = leanline.train(pd.DataFrame({"shop": shop, "age": age, "label": label}))
    assert model.columns == {"shop": "category", "age": "number"}
    assert [name for name in weights(model) if name.startswith("age")] == ["age"]


def reviews(phrases, rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=rows).tolist()
    return [
        {"label": y, "text": f"film{rng.integers(500)} is so {phrases(y, rng)}"} for y in labels
    ]


@pytest.mark.parametrize(
    ("part", "phrases"),
    [
        ("pairs", lambda y, rng: "good not bad" if y else "bad not good"),
        ("subwords", lambda y, rng: f"{'lovely' if y else 'horrid'}{rng.integers(10**6)}"),
    ],
)
def test_a_text_gains_the_parts_that_pay(part, phrases):
    model = leanline.train(reviews(phrases, 2000, 0))
    assert part in model.settings["parts"][0]
    assert model.evaluate(reviews(phrases, 500, 1)).auc > 0.99
