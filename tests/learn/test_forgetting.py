import numpy as np
import pandas as pd
import pytest

import leanline
from leanline.learn.methods import METHODS
from tests.helpers import FIXED, clicks, vw_text, weights, write

SLOW = {"learning_rate": 0.1, "beta": 1, "l1": 0}


def traffic(rows, effect, seed, unit=None):
    """One of four campaigns has this effect. With a unit, the labels are amounts."""
    rng = np.random.default_rng(seed)
    campaign = rng.integers(4, size=rows)
    margin = np.where(campaign == 0, effect, 0) - 1
    coins = rng.random(rows) < 1 / (1 + np.exp(-margin))
    label = coins if unit is None else unit * (margin + rng.normal(size=rows))
    return pd.DataFrame({"campaign": np.char.add("c", campaign.astype(str)), "label": label})


def test_it_follows_its_definition():
    rng, (alpha, beta) = np.random.default_rng(0), (0.3, 1.0)
    labels = (rng.random(3000) < np.repeat([0.1, 0.9, 0.3], 1000)).astype(int).tolist()
    w = n = m = halvings = 0.0
    for y in labels:
        g = 1 / (1 + np.exp(-w)) - y
        n += g * g
        w -= alpha * g / (beta + n**0.5)
        window = max((beta + n**0.5) / (2 * alpha), 4)
        m = m * (1 - g * g / window) + g
        if m * m > 3 * window:
            n, m, halvings = n / 4, 0.0, halvings + 1
    rule = {"learning_rate": alpha, "beta": beta, "l1": 0, "forget": True, "intercept": False}
    model = leanline.train([{"a": "x", "label": y} for y in labels], shuffle=False, **rule)
    assert halvings > 2
    assert weights(model)["a=x"] == pytest.approx(w, rel=1e-9)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"simple-truncation"}))
def test_a_campaign_that_turns_is_learned_again_sooner(method):
    days, test = [traffic(100_000, 1.5, 0), traffic(3000, -1.5, 1)], traffic(20_000, -1.5, 2)
    rule = {**SLOW, "l1": None if method == "sgd" else 0, "method": method, "shuffle": False}
    never, forgets = (leanline.train(days, forget=on, **rule) for on in (False, True))
    assert forgets.evaluate(test).loss < never.evaluate(test).loss - 0.01


def test_it_does_not_depend_on_the_label_s_unit():
    def predictions(unit):
        days = [traffic(5000, effect, 0, unit) for effect in (2, -2)]
        rule = {"learning_rate": unit / 8, "beta": unit, "l1": 0, "forget": True}
        return leanline.train(days, shuffle=False, **rule).predict(days[0][:20]) / unit

    np.testing.assert_allclose(predictions(1024.0), predictions(1.0), rtol=1e-9)


def test_it_is_on_when_self_tuning_and_only_then():
    assert leanline.train(clicks(3000)).settings["forget"]
    assert not leanline.train(clicks(), forget=False).settings["forget"]
    assert not leanline.train(clicks(), **FIXED).settings["forget"]


def test_a_resume_changes_no_bit():
    parts = [write(f"{seed}.vw", vw_text(3000, seed)) for seed in range(2)]
    leanline.train(parts[0], output="m", forget=True, **FIXED)
    whole = leanline.train(parts, forget=True, **FIXED)
    assert weights(leanline.train(parts[1], resume="m")) == weights(whole)


@pytest.mark.parametrize("limit", [{"max_weights": 60}, {"memory": "64KB"}])
def test_dead_ids_go_before_live_ones_and_a_weekday_stays(limit):
    rng, rows = np.random.default_rng(0), np.arange(420_000)
    weekday = rows // 20_000 % 7
    ad = np.where(
        rows < 200_000, rng.integers(500, size=len(rows)), 500 + rng.integers(40, size=len(rows))
    )
    margin = np.where(ad < 500, 2, 0.5) * (-1) ** ad + (weekday == 0)
    table = pd.DataFrame({"ad": ad, "day": weekday, "once": np.where(rows % 100, -1, rows)})
    table["label"] = rng.random(len(rows)) < 1 / (1 + np.exp(-margin))
    model = leanline.train(table, category="*", forget=True, shuffle=False, **SLOW, **limit)
    kept = weights(model)
    assert {"day=0", *(f"ad={live}" for live in range(500, 540))} <= kept.keys()
    assert sum(f"ad={dead}" in kept for dead in range(500)) < 100
