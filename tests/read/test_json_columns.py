"""Arrow's quick way through JSON Lines must end where the standard library's does."""

import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import leanline
from leanline.read.json_columns import JsonColumns
from tests.helpers import FIXED, clicks, weights, write

ROWS = [
    row | {"user": {"new": at % 3 == 0, "tags": ["a", "é"][: at % 3]}}
    for at, row in enumerate(clicks(90))
]
LINES = [json.dumps(row) for row in ROWS]

SPELLINGS = [
    *("null", "true", "7", "-0", "7.0", "1.10", "1e2", "1e999", "1" * 20, "9007199254740993"),
    *("NaN", "-NaN", "Inf", "-Infinity", '"7"', '""', '"2024-01-31"', '"a\tb"', '"e\\u0301"'),
    *('"\\udc00"', '"\\u0000"', "[]", "[1,null]", "[1.10]", "[[1]]", "{}", '{"new":1.50}', "x"),
]
KEYS = ["label", "site", "Site", " ad", "ad", "price", "note", "user", "user.new", "other", ""]
MEMBERS = st.builds(
    '"{}":{}'.format, st.sampled_from([*KEYS, "__index_level_0__"]), st.sampled_from(SPELLINGS)
)
ODD_LINES = st.one_of(
    st.lists(MEMBERS, max_size=2).map(
        lambda members: "{" + ",".join(['"label":1', *members]) + "}"
    ),
    st.sampled_from(["", "{}", "7", '{"label":1}{"label":0}', '{"label":1,"user":{}\n}', " {} "]),
)


@pytest.fixture
def parsed(monkeypatch, small_blocks):
    """The rows that Arrow has read."""
    counts, parse = [], JsonColumns._parse

    def counting(self):
        table = parse(self)
        counts.append(table.size if table else 0)
        return table

    monkeypatch.setattr(JsonColumns, "_parse", counting)
    return counts


@pytest.fixture(scope="module")
def start():
    return pickle.dumps(leanline.train(ROWS, **FIXED))


def outcome(start, cli):
    model = pickle.loads(start)
    model.save("a.model")
    try:
        model.learn("a.jsonl", skip_bad_rows=True)
    except leanline.DataError as error:
        return str(error)
    kept = ["--keep", "ad", "--keep", "price", "--keep", "user.new", "--skip-bad-rows"]
    predicted = cli("predict", "a.model", "a.jsonl", *kept).out
    return predicted, weights(model), model.columns, model.last_run.skipped


def outcome_without_arrow(start, cli):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leanline.read.jsonl.count_plain_lines", lambda block: 0)
        return outcome(start, cli)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_regular_lines_go_through_arrow(start, cli, parsed, end):
    write("a.jsonl", end.join(LINES))
    assert (
        pickle.loads(start).predict("a.jsonl").tolist()
        == pickle.loads(start).predict(ROWS).tolist()
    )
    assert sum(parsed) > 0.9 * len(ROWS)
    assert outcome(start, cli) == outcome_without_arrow(start, cli)


@given(st.lists(ODD_LINES, min_size=1, max_size=3), st.integers(10, 89), st.sampled_from([1, 40]))
def test_odd_lines_mean_the_same(start, cli, parsed, odd, at, copies):
    write("a.jsonl", "\n".join([*LINES[:at], *odd * copies, *LINES[at:]]))
    assert outcome(start, cli) == outcome_without_arrow(start, cli)


def test_fractions_keep_their_digits_as_categories(parsed):
    model = leanline.train([{"label": 1, "v": "1.10"}], category="v", **FIXED)
    model.learn(write("a.jsonl", '{"label":1,"v":1.10}\n' * 200 + '{"label":1,"v":2.50}\n' * 9))
    assert weights(model).keys() == {"(intercept)", "v=1.10", "v=2.50"}


def test_rows_with_keys_of_their_own_do_not_become_a_square_table(parsed, monkeypatch):
    monkeypatch.setattr("leanline.read.blocks.BLOCK_SIZE", 10_000)
    model = leanline.train([{"label": 1, "k0": "x"}], **FIXED)
    assert (
        len(model.predict(write("a.jsonl", [{f"k{at}": "x", "k0": "x"} for at in range(2000)])))
        == 2000
    )
    assert not any(parsed)


def test_bytes_that_are_not_text_are_named(start, parsed):
    write("a.jsonl", "\n".join(LINES))
    Path("a.jsonl").write_bytes(Path("a.jsonl").read_bytes() + b'\n{"site":"\xff"}\n')
    with pytest.raises(leanline.DataError, match="line 91: this is not UTF-8"):
        pickle.loads(start).predict("a.jsonl")
