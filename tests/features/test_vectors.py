"""What is read many words or cells at a time, beside plain Python that reads one at a time."""

import collections
import itertools
import os
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import leanline
from tests.helpers import COMMAND, FIXED, FLAGS, values, vw_text, weights, write

SIZES = st.sampled_from([1, 2, 7, 8, 9, 15, 16, 17, 32, 33, 70, 255, 256])
NAMES = st.builds(lambda size, last: last.rjust(size, "x"), SIZES, st.sampled_from("ab=7é"))
NUMBERS = st.sampled_from(["0", "1", "2", "-3", "0.5", "-0.25", "+4", ".5", "25e-2", "12345678.5"])
GAPS = st.sampled_from([" "] * 6 + ["  ", "\t"])


def nonzero(features):
    return {name: value for name, value in features.items() if value}


@st.composite
def vw_lines(draw):
    """A line, and its features."""
    line, features = draw(st.sampled_from(["1 ", "1 tag", "1 1 'a:b "])), collections.Counter()
    for at in range(draw(st.integers(1, 12))):
        space = draw(NAMES | st.just(""))
        scale = draw(st.sampled_from([""] * 5 + [":2"]))
        line += (draw(GAPS | st.just("")) if at else "") + f"|{space}{scale}"
        valued = draw(st.booleans())
        for name in draw(st.lists(NAMES, max_size=25)):
            value = draw(NUMBERS | st.just("") | st.just("text")) if valued else ""
            line += draw(GAPS) + name + f":{value}" * bool(value)
            name, value = (f"{name}=text", "") if value == "text" else (name, value)
            features[f"{space}^" * bool(space) + name] += (
                float(value) * (1 + bool(scale))
                if value
                else (1 if name.endswith("=text") else 1 + bool(scale))
            )
    return line, nonzero(features)


@st.composite
def svmlight_lines(draw):
    line, features = draw(st.sampled_from(["1", " 1", "1 qid:4"])), collections.Counter()
    indices = st.integers(0, 30) | st.integers(0, 2**64 - 1)
    for index, value in draw(st.lists(st.tuples(indices, NUMBERS), max_size=60)):
        line += draw(GAPS) + draw(st.sampled_from([""] * 9 + ["00"])) + f"{index}:{value}"
        features[str(index)] += float(value)
    return line + draw(st.sampled_from(["", " ", "#c", " # 1:1 |"])), nonzero(features)


@pytest.mark.parametrize(("suffix", "lines"), [("vw", vw_lines()), ("svm", svmlight_lines())])
@given(data=st.data(), ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]))
def test_sparse_text(suffix, lines, data, ending):
    texts, expected = zip(*data.draw(st.lists(lines, min_size=1, max_size=4)), strict=True)
    assume(any(expected))
    assert values(write(f"a.{suffix}", texts[0])) == expected[0]

    # Many copies put the ends of windows all through the lines.
    model = leanline.train(write(f"b.{suffix}", ending.join(texts * 30)), intercept=False, **FIXED)
    learned = weights(model)
    margins = [sum(learned.get(n, 0) * x for n, x in row.items()) for row in expected]
    assert learned.keys() <= {name for row in expected for name in row}
    assert model.margins(f"b.{suffix}") == pytest.approx(margins * 30, rel=1e-9, abs=1e-6)


SPELLINGS = {
    "": None,
    "null": None,
    "NaN": None,
    "7.0": "7",
    "TRUE": "true",
    " a ": "a",
    "\xa0a": "a",
    "a\xa0": "a",
    "\ufeffa": "a",
}


@given(st.lists(NAMES | NAMES | st.sampled_from([*SPELLINGS, "Nan", "70", "日本"]), max_size=40))
def test_many_categories(cells):
    row = {f"c{at}": cell for at, cell in enumerate(["first", *cells])}
    expected = {f"{c}={SPELLINGS.get(v, v)}": 1 for c, v in row.items() if SPELLINGS.get(v, v)}
    for data in [{"label": 1, **row}], write("a.csv", [{"label": 1, **row}]):
        assert values(data, category="*") == expected


SPACES = st.dictionaries(
    st.sampled_from("abcdefghijkl"), st.lists(st.sampled_from("xyz"), min_size=1, unique=True)
)
CROSSES = st.lists(
    st.lists(st.sampled_from("ab**"), min_size=2, max_size=4), min_size=1, max_size=3
)


def line_of(spaces):
    words = (f"|{space} " + " ".join(f"{t}:2" for t in tokens) for space, tokens in spaces.items())
    return f"1 {' '.join(words)} |\n"


@given(SPACES, CROSSES)
def test_crosses_are_every_wanted_set_of_entries_once(spaces, crosses):
    spaces, wanted = {"a": ["x", "y"], "b": ["z"]} | spaces, set()
    for cross in crosses:
        fixed = [name for name in cross if name != "*"]
        for wild in itertools.combinations(spaces.keys() - fixed, cross.count("*")):
            names = ([f"{space}^{token}" for token in spaces[space]] for space in [*fixed, *wild])
            wanted |= {tuple(sorted(parents)) for parents in itertools.product(*names)}
    found = values(write("a.vw", line_of(spaces)), cross=list(map(tuple, crosses)))
    crossed = [(tuple(sorted(name.split(" & "))), x) for name, x in found.items() if "&" in name]
    assert sorted(crossed) == sorted((parents, 2 ** len(parents)) for parents in wanted)


@given(st.lists(SPACES, min_size=2, max_size=4), CROSSES)
def test_a_row_has_the_same_crosses_whatever_else_is_in_its_batch(rows, crosses):
    lines = [line_of(spaces) for spaces in [{"a": "xy", "b": "xy"}, *rows]] * 2
    settings = {"cross": list(map(tuple, crosses)), "loss": "squared", "learning_rate": 0.01}
    whole = leanline.train(write("a.vw", "".join(lines)), **FIXED | settings)
    parts = [write(f"{at}.vw", line) for at, line in enumerate(lines)]
    assert weights(leanline.train(parts, **FIXED | settings)) == weights(whole)


def test_no_two_crosses_of_similar_names_share_a_key():
    """Keys add up, so any order in them would show here."""
    tokens = " ".join(f"id{i:011d}" if i % 2 else str(i) for i in range(400))
    data = write("a.vw", f"1 |a {tokens} |b {tokens} |c {tokens}")
    model = leanline.train(data, cross=["*,*", "a,a"], **FIXED)
    assert model.features == 3 * 400 + 3 * 400**2 + 400 * 401 // 2


def test_a_cpu_without_wide_vectors_gives_the_same_bits():
    prices = np.random.default_rng(0).normal(size=2000)
    lines = zip(vw_text(2000).splitlines(), prices.tolist(), strict=True)
    data = write("a.vw", "".join(f"{line} price:{price}\n" for line, price in lines))
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([*COMMAND, "train", data, "-o", "m", *FLAGS], env=plain, check=True)
    assert weights(leanline.load("m")) == weights(leanline.train(data, **FIXED))


def test_a_row_that_just_fills_its_arrays_leaves_room_for_a_vector():
    for count in range(1, 80):
        model = leanline.train([{"label": 1, "tags": list(range(count))}], **FIXED)
        assert model.features == count


@pytest.mark.parametrize("part", ["line", "scaled", "raw"])
def test_a_run_of_straight_lines_scores_as_its_columns_do_one_by_one(part):
    rng = np.random.default_rng(0)
    names, odd = [f"x{at}" for at in range(40)], [None, " 2", "$3", 0, 1e30, "n/a", 1.5e-7]
    rows = [dict(zip(names, rng.normal(size=40).tolist(), strict=True)) for _ in range(400)]
    for row in rows[200:]:
        row[rng.choice(names)] = odd[rng.integers(len(odd))]
    labelled = [row | {"label": at % 2} for at, row in enumerate(rows)]
    model = leanline.train(labelled, parts=f"*={part}", number="*", **FIXED | {"l1": 0})
    intercept, cells = model.margins([{"x0": None}]), [{n: r[n]} for r in rows for n in names]
    expected = (model.margins(cells) - intercept).reshape(400, 40).sum(axis=1) + intercept
    assert model.margins(rows) == pytest.approx(expected)
    assert model.margins(pa.Table.from_pylist(rows[:200])) == pytest.approx(expected[:200])
