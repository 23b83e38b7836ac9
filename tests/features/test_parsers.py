"""svmlight, Vowpal Wabbit text and numbers. Bounds checks are on, so an overrun is a failure."""

import contextlib
import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import leanline
from leanline.jit import F64, I64, U8, kernel
from leanline.jit.decimals import parse_number, parse_numbers
from leanline.jit.memory import load_two_words
from leanline.jit.vectors import WIDE, load_wide, store
from leanline.read.batches import padded
from tests.helpers import FIXED, column, values, write


@kernel
def parse(data: U8, size: int) -> float:
    return parse_number(data, 0, size)


def parsed(text):
    return parse(padded(text.encode() + b"7e5"), len(text.encode()))


@settings(max_examples=3000)
@given(
    st.one_of(
        st.floats(allow_nan=False, allow_infinity=False).map(repr),
        st.from_regex(
            r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,40})([eE][-+]?[0-9]{1,3})?", fullmatch=True
        ),
    )
)
@example("4.9e-324")
@example("1.7976931348623157e308")
@example("0." + "0" * 400 + "1e401")
@example("1e99999999999999999999")
@example("18446744073709551616")
def test_numbers_are_within_one_ulp_of_float(text):
    exact = float(text)
    assert parsed(text) == exact or abs(parsed(text) - exact) <= math.ulp(exact) < math.inf


@kernel
def parse_many(data: U8, ends: I64, out: F64) -> None:
    starts = load_wide(ends, 0)
    first, second = load_two_words(data, starts)
    store(out, 0, parse_numbers(data, starts, load_wide(ends, 1), first, second))


def parsed_together(texts):
    """With nothing between them, so that reading past an end would show."""
    texts, out = (texts * WIDE)[:WIDE], np.empty(WIDE)
    parse_many(padded("".join(texts).encode() + b"7"), np.cumsum([0, *map(len, texts)]), out)
    return dict(zip(texts, out.tolist(), strict=True))


ORDINARY = st.builds(
    str.__mod__,
    st.sampled_from(["%r", "%.7f", "%.7e", "%.16g", "%d", "%.3E"]),
    st.floats(-1e9, 1e9).filter(lambda x: x == 0 or abs(x) > 1e-90),
)


@settings(max_examples=1000)
@given(st.lists(ORDINARY, min_size=1))
@example(["0.5", "-1.25", "0.039656971", "3.9656971e-02", "0.00012345678901234567", "-0.0"])
def test_ordinary_numbers_are_parsed_many_at_a_time_to_the_same_bits(texts):
    for text, value in parsed_together(texts).items():
        assert value.hex() == parsed(text).hex()


@settings(max_examples=2000)
@given(st.lists(st.text("0019..-+eE", max_size=26) | st.text("0123456789.") | ORDINARY, min_size=1))
@example(["0.5", "7", ".5"])
@example(["12345678", ".5", "-", "5"])
def test_any_other_text_is_parsed_the_same_or_left_alone(texts):
    for text, value in parsed_together(texts).items():
        assert math.isnan(value) or value.hex() == parsed(text).hex()


@pytest.mark.parametrize(
    "text",
    ["", "-", ".", "e5", "1e", "1e+", "1.2.3", "1,5", "0x10", "1_0", "nan", "--1", "1 ", "１"],
)
def test_what_is_not_a_number(text):
    assert math.isnan(parsed(text))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("1 | a b:2", {"a": 1, "b": 2}),
        ("1 |user age:0.5 |ad:2 x y:3", {"user^age": 0.5, "ad^x": 2, "ad^y": 6}),
        ("1 |:2 a", {"a": 2}),
        ("1 | a a b:0 a:0.5 c", {"a": 2.5, "c": 1}),
        ("1 |n city:Paris city=Paris", {"n^city=Paris": 2}),
        ("1 |n :3 :0 :5 |m :7", {"n^0": 3, "n^2": 5, "m^0": 7}),
        ("1 |empty |n a||", {"n^a": 1}),
        ("1 2 | a", {"a": 2}),
        ("1 1 0.25 | a", {"a": 0.75}),
        ("1 'tag |n\ta  b \r", {"n^a": 1, "n^b": 1}),
        ("1 2 id:7|n a", {"n^a": 2}),
        ("1 |cafe\u0301 e\u0301 é", {"café^é": 2}),
        (
            f"1 |{'n' * 40} {'x' * 70} {'x' * 70}y",
            {f"{'n' * 40}^{'x' * 70}": 1, f"{'n' * 40}^{'x' * 70}y": 1},
        ),
    ],
)
def test_vw_lines(line, expected):
    assert values(write("a.vw", f"\n{line}\n\n")) == expected


@pytest.mark.parametrize(
    "line",
    [
        "1 | t:12:30",
        "1 | price:1,5",
        "1 | x:NaN",
        "1 | x:inf",
        "1 | x:",
        "1 | x:1e200",
        "1 |n:x a",
        "one | a",
        "1 -2 | a",
        "1 x | a",
        "1 1 0 9 | a",
        "2 | a",
        "nan | a",
    ],
)
def test_vw_lines_that_would_need_a_guess(line):
    data = write("a.vw", "1 | a\r\n\r\n-1 | b\r\n" * 150 + line + "\r\n1 | c\r\n")
    with pytest.raises(leanline.DataError, match=r"a\.vw, line 451: "):
        leanline.train(data, **FIXED)
    run = leanline.train(data, skip_bad_rows=True, **FIXED).last_run
    assert (run.rows, run.skipped) == (301, 1)


def test_a_vw_row_without_a_label_is_predicted_and_not_learned(cli):
    write("a.vw", "1 'x | a\n'y | a new\n-1 =z| b\n| a\n")
    summary = cli("train", "a.vw", "-o", "m", "--json").json
    assert (summary["rows"], summary["unlabelled"], summary["features"]) == (2, 2, 2)
    assert column(cli("predict", "m", "a.vw").out, "tag") == ["x", "y", "'=z", ""]


def test_svmlight_lines():
    text = "# a comment\n1 qid:3 17:0.5 0:2 007:1 7:1 18446744073709551615:-1e-3 4:0 # 9:9\n"
    assert values(write("a.svm", text)) == {
        "17": 0.5,
        "0": 2,
        "7": 2,
        "18446744073709551615": -1e-3,
    }


@pytest.mark.parametrize(
    "line",
    ["1 3", "1 3:x", "1 -3:1", "1,2 3:1", "1 3:1:2:1", "1 :1"],
)
def test_bad_svmlight_lines(line):
    with pytest.raises(leanline.DataError, match="line 2: "):
        leanline.train(write("a.svm", f"1 1:1\n{line}\n0 1:1\n"), **FIXED)


def test_a_long_row_outgrows_every_buffer():
    names = [f"feature{i}" for i in range(30_000)]
    found = values(write("a.vw", f"1 |{'n' * 100} " + " ".join(names + names[::2])))
    assert list(found.values()).count(2) == list(found.values()).count(1) == 15_000


def test_dicts_score_with_a_model_of_sparse_text():
    model = leanline.train(write("a.vw", "1 |user age:2 city=Oslo | 7:3\n-1 | b\n"), **FIXED)
    expected = model.predict("a.vw")[0]
    assert model.predict_one({"user^age": 2, "user^city": "Oslo", 7: 3}) == expected
    assert model.predict_one({"user": {"age": 2, "city": "Oslo"}, "7": 3.0, "b": None}) == expected


PIECES = [
    *"10-+.e:|'\"#,;\t \r\n{}[]a\0é\ufeff",
    "label",
    "qid:",
    "1e400",
    "9" * 30,
    "2024-01-05",
    "\x1f",
]
OPENINGS = {
    "vw": "1 | a\n",
    "svm": "1 1:1\n",
    "csv": "label,a,b\n",
    "tsv": "label\ta\n",
    "jsonl": '{"label":1,"a":2}\n',
    "txt": "",
}


@pytest.mark.parametrize("suffix", OPENINGS)
@settings(max_examples=250)
@given(
    text=st.lists(st.sampled_from(PIECES), max_size=60).map("".join),
    junk=st.binary(max_size=2),
    skip=st.booleans(),
)
def test_any_input_gives_a_model_or_a_data_error(suffix, text, junk, skip):
    data = write(f"fuzz.{suffix}", (OPENINGS[suffix] + text).encode() + junk)
    with contextlib.suppress(leanline.DataError):
        model = leanline.train(data, loss="squared", skip_bad_rows=skip, **FIXED)
        assert all(math.isfinite(w) for w in model.weights()["weight"].to_pylist())
        assert len(model.predict(data, skip_bad_rows=True)) >= model.rows
