import re

import numpy as np
import pytest

import leanline
from tests.helpers import FIXED, ROLES, clicks, column, floats, vw_text, weights, write

ROWS = clicks()


@pytest.mark.parametrize("cross", [None, "site,ad", "*,*"])
@pytest.mark.parametrize("settings", [FIXED, {}, {"label": "site"}])
def test_the_parts_sum_to_the_margin(cross, settings):
    model = leanline.train(ROWS, cross=cross and cross.replace("site", "price"), **settings)
    margins = model.margins(ROWS[:20]).reshape(20, -1).max(axis=1)
    assert [sum(model.explain(row).values()) for row in ROWS[:20]] == pytest.approx(margins)


def test_each_part_is_that_of_its_column_or_cross():
    model = leanline.train(ROWS, cross="site,ad", **FIXED, **ROLES)
    learned = weights(model)
    assert model.explain({"site": "s4", "ad": 1}) == {
        "(intercept)": learned["(intercept)"],
        "site": learned["site=s4"],
        "ad": learned["ad=1"],
        "site & ad": learned["site=s4 & ad=1"],
        "price": 0,
        "note": 0,
    }


def test_sparse_rows_are_explained_by_namespace_or_else_by_feature():
    model = leanline.train(write("a.vw", vw_text(300) + "1 | bare:2 f=a\n" * 9), **FIXED)
    found, learned = model.explain({"ad^a3": 1, "bare": 3, "f": "a"}), weights(model)
    assert (found["ad"], found["f"]) == (learned["ad^a3"], learned["f=a"])
    assert found["bare"] == 3 * learned["bare"]


def test_predict_gives_the_largest_parts(cli, small_blocks):
    model = leanline.train(ROWS, output="m", cross="site,ad", **FIXED)
    out = cli("predict", "m", write("a.csv", ROWS), "--explain", 7, "--keep", "ad").out
    expected = [list(model.explain(row).items())[1:3] for row in ROWS]
    for at, pairs in enumerate(zip(*expected, strict=True), 1):
        assert column(out, f"reason_{at}") == [name for name, _ in pairs]
        np.testing.assert_allclose(floats(out, f"contribution_{at}"), [part for _, part in pairs])
    assert set(column(out, "reason_7")) == {""}
    assert model.predict(ROWS, explain=1)["reason_1"].to_pylist() == column(out, "reason_1")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda site: None, "'site' is empty in 100%"),
        (lambda site: f"x{site}", "'site' adds nothing: .* 100% .* 'xs"),
        (lambda site: site.replace("s4", "S4"), "'site' has values such as 'S4' in 2.%.* 's4'"),
    ],
)
def test_a_column_that_is_not_as_it_was_learned_is_named(cli, change, message):
    leanline.train(ROWS, output="m", **FIXED)
    assert "column" not in cli("predict", "m", write("a.csv", clicks(seed=1))).err
    changed = write("b.csv", [{**row, "site": change(row["site"])} for row in ROWS])
    assert re.search(message, cli("predict", "m", changed).err)
