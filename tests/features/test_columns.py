"""Roles, and the features that each role makes."""

import datetime
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leanline
from tests.helpers import FIXED, FLAGS, clicks, values, weights, write


def features(value, role, **others):
    return values([{"label": 1, "x": value, **others}], **{role: "x"})


def table(cells, name="x"):
    return [{"label": i % 2, name: cell} for i, cell in enumerate(cells)]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (7, "7"),
        (7.0, "7"),
        ("7.0", "7"),
        (" 7\xa0", "7"),
        ("-7.0", "-7"),
        ("007", "007"),
        ("1.10", "1.10"),
        ("v1.0", "v1.0"),
        ("9e172790", "9e172790"),
        (12345678901234567890, "12345678901234567890"),
        ("e\u0301", "é"),
        (True, "true"),
        ("TRUE", "true"),
        ("NA", "NA"),
        ("None", "None"),
        ("Nan", "Nan"),
        ("a\0b", "a\0b"),
    ],
)
def test_category_values(cell, value):
    assert features(cell, "category") == {f"x={value}": 1}


@pytest.mark.parametrize("role", ["category", "number", "text", "timestamp"])
@pytest.mark.parametrize("cell", [None, math.nan, "", "  ", "NaN", "null"])
def test_a_missing_cell_adds_nothing(role, cell):
    assert features(cell, role, y="a") == {"y=a": 1}


def test_lists_are_bags_of_categories():
    assert features(["a", 7.0, "a", None], "category") == {"x=a": 2, "x=7": 1}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Very TASTY, very!", {"very", "tasty"}),
        ("Ça va ＯＫ 👍", {"ça", "va", "ok", "👍"}),
        ("很好吃，ok了", {"很", "好", "吃", "很好", "好吃", "ok", "了"}),
        ("हिन्दी Ελλάς", {"हिन्दी", "ελλάσ"}),
    ],
)
def test_words(text, words):
    assert features(text, "text").keys() == {f"x:{word}" for word in words}


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-05T10:30:00",
        "2024-01-05 10:30",
        "2024/1/5 10:30:59.123",
        "2024-01-05T12:30:00+02:00",
        "2024-01-04T23:00:00-1130",
        "2024-01-05T10:00:00Z",
        "05.01.2024 10:30",
        "Jan 5, 2024 10:30 AM",
        "05/Jan/2024:10:30:00 +0000",
        1704450600,
        1704450600123,
        datetime.datetime(2024, 1, 5, 10, 30),
    ],
)
def test_timestamps(cell):
    assert features(cell, "timestamp") == {"x.hour=10": 1, "x.weekday=5": 1}


@given(st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1)))
def test_the_calendar(moment):
    assert features(moment, "timestamp").keys() == {
        f"x.hour={moment.hour}",
        f"x.weekday={moment.isoweekday()}",
    }


def test_the_order_of_day_and_month_comes_from_the_data_or_is_refused():
    assert "x.weekday=4" in weights(leanline.train(table(["01/02/2024", "13/02/2024"]), **FIXED))
    assert "x.weekday=4" not in weights(
        leanline.train(table(["01/02/2024", "02/13/2024"]), **FIXED)
    )
    with pytest.raises(leanline.DataError, match="day or the month first"):
        leanline.train(table(["01/02/2024", "03/04/2024"]))


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        ([i / 7 for i in range(50)], "number"),
        ([*range(50), "NA", "n/a", "None"], "number"),
        ([f"{i:03}" for i in range(50)], "category"),
        ([10**18 + i for i in range(50)], "category"),
        ([f"{i * 7919**3 % 16**8:08x}" for i in range(200)], "category"),
        (["1", "2", "3", "5more"] * 20, "category"),
        (["New York", "Rio de Janeiro", "Oslo"] * 20, "category"),
        ([f"10.0.{i}.{i + 100}" for i in range(50)], "category"),
        ([f"order {i} was very late" for i in range(50)], "text"),
        ([f"味道很好送餐很快{i}" for i in range(50)], "text"),
        ([f"2024-01-{i + 1:02}" for i in range(28)], "timestamp"),
    ],
)
def test_inferred_roles(cells, role):
    assert leanline.train(table(cells), **FIXED).columns == {"x": role}


def test_a_spreadsheet_s_day_count_is_not_taken_for_seconds():
    with pytest.raises(leanline.DataError, match="'45292' is not a timestamp"):
        features(45292, "timestamp")


def test_epoch_times_are_told_from_ids_by_their_name():
    cells = [1704450600 + 1000 * i for i in range(50)]
    assert leanline.train(table(cells, "click_time"), **FIXED).columns == {
        "click_time": "timestamp"
    }
    assert leanline.train(table(cells, "user"), **FIXED).columns == {"user": "number"}


@pytest.mark.parametrize("dirt", ["１２", "inf", "1e999", "1,5"])
def test_a_dirty_cell_is_a_bad_row_and_not_a_change_of_role(dirt):
    rows = table([*range(30), dirt, *range(30)])
    with pytest.raises(leanline.DataError, match=r"row 31: column 'x': .* is not a finite number"):
        leanline.train(rows)
    skipping = leanline.train(rows, skip_bad_rows=True, **FIXED)
    assert weights(skipping) == weights(leanline.train(rows[:30] + rows[31:], **FIXED))


@pytest.mark.parametrize("word", ["V57", "?"])
@pytest.mark.parametrize("at", [30, 12_000])
def test_a_word_among_inferred_numbers_is_a_feature_and_is_counted(cli, word, at):
    data = write("a.csv", table([*range(at), word, *range(31), word]))
    result = cli("train", data, "-o", "m", "--json", *FLAGS)
    assert result.json["stray_words"] == {"x": 2}
    assert "took 2 words among the numbers of x" in result.err
    model = leanline.load("m")
    assert (model.columns, model.evaluate(data).rows) == ({"x": "number"}, at + 33)
    assert f"x={word}" in weights(model)
    with pytest.raises(leanline.DataError, match="is not a finite number"):
        leanline.train(data, number="x")


def test_a_word_among_numbers_is_refused_by_a_model_that_never_met_one():
    with pytest.raises(leanline.DataError, match="is not a finite number"):
        leanline.train(table(range(50))).predict_one({"x": "abc"})


def test_a_hex_id_that_happens_to_be_all_digits_does_not_make_later_ones_errors():
    model = leanline.Model(**FIXED)
    model.learn_one({"x": "68251064"}, 1)
    model.learn_one({"x": "68fd1e64"}, 1)
    assert "x=68fd1e64" in weights(model)


RELATIONS = {
    "line": (lambda rng, n: rng.normal(5000, 900, n), lambda x: x / 900),
    "latitude": (
        lambda rng, n: rng.uniform(37.6, 37.9, n),
        lambda x: 3 * np.exp(-(((x - 37.7) / 0.05) ** 2)),
    ),
    "year": (lambda rng, n: rng.integers(1990, 2020, n) * 1.0, lambda x: np.abs(x - 2005) / 5),
    "heavy tail": (lambda rng, n: rng.lognormal(0, 3, n), lambda x: np.log(x) / 3),
    "ids": (lambda rng, n: rng.integers(15000, 15030, n) * 1.0, lambda x: x * 7 % 4),
}


@pytest.mark.parametrize("relation", RELATIONS)
def test_numbers_need_no_preparation(relation):
    (draw, effect), rng = RELATIONS[relation], np.random.default_rng(0)
    x = draw(rng, 6000)
    rows = [
        {"x": a, "label": b} for a, b in zip(x, effect(x) + rng.normal(0, 0.3, len(x)), strict=True)
    ]
    rows[0]["x"] = 1e300
    assert leanline.train(rows[:4000]).evaluate(rows[4000:]).rmse < 0.34


def test_crosses():
    row = [{"label": 1, "a": "x", "b": ["p", "q"], "c": "z"}]
    plain = {"a=x", "b=p", "b=q", "c=z"}
    assert values(row, cross=[("C", "a")]).keys() - plain == {"c=z & a=x"}
    assert values([row[0] | {"d": "w"}], cross="d,a,b,c").keys() - plain - {"d=w"} == {
        "d=w & a=x & b=p & c=z",
        "d=w & a=x & b=q & c=z",
    }
    assert values(row, cross="a,b,c").keys() - plain == {"a=x & b=p & c=z", "a=x & b=q & c=z"}
    pairs = {
        name: value for name, value in values(row, cross=["*,*", "a,c"]).items() if "&" in name
    }
    assert pairs == dict.fromkeys(
        ["a=x & b=p", "a=x & b=q", "a=x & c=z", "b=p & c=z", "b=q & c=z"], 1
    )


def test_crosses_of_namespaces_multiply_and_do_not_depend_on_order():
    assert (
        values(write("a.vw", "1 |user a:2 |unit z |ad b:3\n"), cross="user,ad")["user^a & ad^b"]
        == 6
    )
    model = leanline.train(write("b.vw", "1 |u a |v b\n1 |v b |u a\n"), cross="*,*", **FIXED)
    assert model.features == 3


def test_a_cross_learns_what_no_single_column_can():
    rng = np.random.default_rng(0)
    rows = [
        {"a": int(a), "b": f"b{b}", "label": int(a == b)} for a, b in rng.integers(2, size=(500, 2))
    ]
    assert leanline.train(rows, cross="a,b").evaluate(rows).accuracy == 1
    assert leanline.train(rows, cross="none").evaluate(rows).loss > 0.68


@pytest.mark.parametrize(
    "option",
    [
        {"category": "sight"},
        {"cross": "site,add"},
        {"cross": "site,label"},
        {"text": "ad", "number": "ad"},
    ],
)
def test_misspelled_options_are_refused(option):
    with pytest.raises(leanline.UsageError):
        leanline.train(write("a.csv", clicks()), **option)


def test_the_more_specific_pattern_wins():
    model = leanline.train(clicks(), category="*", number="pr*", ignore="NOTE", **FIXED)
    assert model.columns == {"site": "category", "ad": "category", "price": "number"}


def test_a_key_that_first_appears_late_is_learned():
    rows = [{"label": i % 2, "a": "x"} for i in range(13_000)] + [
        {"label": 1, "late": {"kind": "y"}}
    ] * 9
    assert weights(leanline.train(write("a.jsonl", rows), **FIXED))["late.kind=y"] > 0


def test_a_cross_of_an_unknown_column_lists_those_that_can_be_crossed():
    path = write("a.csv", "label,site,ad,id\n1,a,b,1\n0,c,d,2\n")
    with pytest.raises(leanline.UsageError, match=r"'sight'.*Those are: site, ad$"):
        leanline.train(path, cross="sight,ad", ignore="id")


@pytest.mark.parametrize(
    "cells",
    [
        [0.5, None, math.nan, -0.0] * 10,
        [math.nan, None] * 10,
        [123456, 654321],
        [1.5, 123456],
        [10**15 + i for i in range(30)],
        [1e15 + i for i in range(30)],
        [1704450600.0 + 1000 * i for i in range(30)],
        [math.inf, 1.0] * 15,
    ],
)
def test_a_column_of_numbers_gets_the_role_of_its_text(cells):
    rows = [{**row, "site": "a"} for row in table(cells, "time")]
    as_text, typed = (leanline.train(data, **FIXED) for data in (rows, pa.Table.from_pylist(rows)))
    assert typed.columns == as_text.columns
    later = [{"time": "a word"}]
    if cells[0] == 123456:  # so few might be ids in hex, so a word is no error
        assert typed.predict(later) == as_text.predict(later)
    assert weights(typed) == weights(as_text)
