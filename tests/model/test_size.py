"""--max-weights, --memory and --min-count."""

import json
from pathlib import Path

import numpy as np
import pytest

import leanline
from leanline.store import file
from tests.helpers import FIXED, clicks, column, floats, vw_text, weights, write


def test_max_weights_cuts_the_scoring_model_and_keeps_the_state():
    first, second = clicks(), clicks(seed=1)
    full = leanline.train(first, **FIXED)
    small = leanline.train(first, max_weights=5, output="m", **FIXED)
    assert list(weights(small).items()) == list(weights(full).items())[:6]
    assert (
        small.predict(second).tolist()
        == leanline.load("m").predict(second).tolist()
        != full.predict(second).tolist()
    )
    assert small.predict_one(second[0]) == small.predict(second)[0]
    assert (
        list(weights(small.learn(second)).items()) == list(weights(full.learn(second)).items())[:6]
    )


def test_weights_are_ranked_by_evidence_and_not_by_size():
    lines = ["1 | common\n", "1 | common\n", "-1 | common\n"] * 300 + ["1 | rare\n"]
    model = leanline.train(
        write("a.vw", "".join(lines)), learning_rate=1, beta=0, l1=0, intercept=False
    )
    assert list(weights(model)) == ["common", "rare"]
    assert weights(model)["rare"] > weights(model)["common"]


@pytest.mark.parametrize("settings", [{"cross": "site,note"}, {"label": "site", "method": "fobos"}])
def test_a_parquet_export_scores_alike_and_cannot_be_resumed(settings):
    rows = clicks()
    model = leanline.train(rows, max_weights=20, **settings)
    model.export("small.parquet")
    export = leanline.load("small.parquet")
    assert export.margins(rows).tolist() == model.margins(rows).tolist()
    assert weights(export) == weights(model)
    model.save("m")
    for name in "m", "small.parquet":
        lean = leanline.Model.around(file.load_scorer(Path(name)))
        assert lean.margins(rows).tolist() == model.margins(rows).tolist()
    with pytest.raises(leanline.ModelError, match="scoring export"):
        export.learn(rows)
    with pytest.raises(leanline.ModelError, match="scoring export"):
        export.learn_one(rows[0], rows[0][settings.get("label", "label")])


def test_named_exports_are_not_formulas():
    model = leanline.train(write("a.vw", '1 | =cmd() -1 @x a,"b"\n'), **FIXED)
    model.export("w.csv")
    model.export("w.json", max_weights=1)
    text = Path("w.csv").read_text()
    assert text.startswith("feature,weight\n")
    assert column(text, "feature") == ["(intercept)", "'=cmd()", "-1", "'@x", 'a,"b"']
    assert floats(text, "weight").tolist() == list(weights(model).values())
    assert len(json.loads(Path("w.json").read_text())) == 2


@pytest.mark.parametrize(
    "settings", [FIXED, {**FIXED, "cross": "user,ad", "min_count": 2}, {**FIXED, "average": True}]
)
def test_eviction_depends_on_the_rows_alone_and_costs_little(settings):
    lines = vw_text(30_000, ids=10**6).splitlines(keepends=True)
    whole = leanline.train(write("all.vw", "".join(lines)), memory="64KB", **settings)
    assert whole.inspect().evicted > 0
    assert whole.features < 64 * 1024 // 60
    leanline.train(write("a.vw", "".join(lines[:12_345])), memory="64KB", output="m", **settings)
    assert weights(leanline.train(write("b.vw", "".join(lines[12_345:])), resume="m")) == weights(
        whole
    )
    assert all(
        part.startswith(("user^", "ad^", "("))
        for name in weights(whole)
        for part in name.split(" & ")
    )
    test = write("t.vw", vw_text(10_000, 1, ids=10**6))
    assert (
        whole.evaluate(test).loss < 1.01 * leanline.train("all.vw", **settings).evaluate(test).loss
    )


def test_single_rows_are_evicted_at_the_same_points():
    rng = np.random.default_rng(0)
    rows = [{"id": f"u{i}", "label": int(i % 3 == 0)} for i in rng.zipf(1.1, 3000).tolist()]
    model = leanline.Model(memory="64KB", **FIXED)
    for row in rows:
        model.learn_one(row, row["label"])
    assert model.inspect().evicted > 0
    assert weights(model) == weights(leanline.train(rows, memory="64KB", **FIXED))


def test_min_count_admits_a_feature_at_that_sighting():
    data = write("a.vw", "1 | once twice thrice\n1 | twice thrice\n1 | thrice\n")
    model = leanline.train(data, min_count=3, learning_rate=0.1, beta=1, l1=0, intercept=False)
    assert weights(model) == {"thrice": pytest.approx(0.1 * 0.5 / 1.5)}
