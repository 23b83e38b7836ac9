"""Every export scores as the model does, or refuses."""

import datetime as dt
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import leanline
from leanline.learn.losses import LOSSES
from tests.export.targets import awkward_table, in_duckdb, in_onnx, in_python
from tests.helpers import FIXED, ROLES, ROOT, clicks, vw_text, write

RULE = {"learning_rate": 0.3, "beta": 1, "l1": 0}
NUMBER_PARTS = [
    "line+bends+tails+values",
    "line+bends+values+ranges",
    "bends",
    "tails+values",
    "scaled",
    "raw",
]
CATEGORIES = st.sampled_from(["a", "b", " a ", "7", "7.0", "True", "true", "é", "e\u0301", "null"])
NUMBERS = (
    st.integers(-3, 9).map(float) | st.floats(-50, 50, width=16) | st.sampled_from([1e9, 3e-7])
)


def agree(found, expected, tolerance=1e-9):
    is_number = all(type(value) is float for value in expected)
    assert found == (
        pytest.approx(expected, rel=tolerance, abs=tolerance) if is_number else expected
    )


@st.composite
def models(draw, cells, **given):
    """One that has learned some such rows, and those rows with others."""
    row = st.fixed_dictionaries({name: st.none() | cell for name, cell in cells.items()})
    first = draw(st.fixed_dictionaries(cells))
    rows, loss = (
        [first, *draw(st.lists(row, min_size=8, max_size=30))],
        draw(st.sampled_from(LOSSES)),
    )
    labelled = [
        {**row, "label": at % (3 if loss == "softmax" else 2)} for at, row in enumerate(rows)
    ]
    cross = st.lists(st.sampled_from([*cells, "*"]), min_size=2, max_size=4)
    given |= {"cross": draw(st.lists(cross, max_size=2)), "intercept": draw(st.booleans())}
    try:
        model = leanline.train(labelled[:-4] * 2, loss=loss, shuffle=False, **RULE, **given)
    except leanline.DataError:  # it diverges, or no cell has a value
        reject()
    return model, rows


@settings(max_examples=30)
@given(st.data(), st.sampled_from(NUMBER_PARTS))
def test_categories_and_numbers_score_alike_everywhere(data, parts):
    cells = {"a": CATEGORIES, "a=b": CATEGORIES, "x": NUMBERS, "x~+1": NUMBERS}
    roles = {"category": "a*", "number": "x*", "parts": f"x={parts}"}
    model, rows = data.draw(models(cells, **roles))
    types = {name: pa.float64() if name[0] == "x" else pa.string() for name in cells}
    table = pa.Table.from_pylist(rows, pa.schema(types))
    expected = model.predict(table).tolist()
    agree(in_python(model, rows), expected)
    agree(in_duckdb(model, table), expected)
    agree(in_onnx(model, table), expected, 1e-5)


WORDS = [
    "good",
    "GOOD",
    "a",
    "so",
    "Straße",
    "co\xadop",
    "很好吃",
    "好",
    "👍",
    "ｆｕｌｌ",
    "𠮷",
    "-",
    " ",
    "null",
]
TEXTS = st.lists(st.sampled_from(WORDS) | st.text(max_size=3)).flatmap(
    lambda words: st.sampled_from([" ".join(words), "".join(words)])
)
MOMENTS = st.datetimes(dt.datetime(1975, 1, 1), dt.datetime(2040, 1, 1)).flatmap(
    lambda t: st.sampled_from(
        [
            t,
            t.date(),
            f"{t:%Y-%m-%dT%H:%M:%S}+05:30",
            f"{t:%d %b %Y %I:%M %p}",
            t.timestamp() * 1000,
        ]
    )
)
ITEMS = st.lists(st.sampled_from(["a", " b", "7.0", 7, None, "c,d"]), max_size=4)


@settings(max_examples=80)
@given(st.data(), st.sampled_from(["words", "words+pairs+subwords", "pairs"]))
def test_python_scores_every_role(data, parts):
    cells = {
        "note": TEXTS,
        "at": MOMENTS,
        "tags": ITEMS | ITEMS.map(str) | st.just("a|b;a"),
        "list": ITEMS,
    }
    roles = {"text": "note", "timestamp": "at", "tags": "tags", "category": "list"}
    model, rows = data.draw(
        models(cells, parts=[f"note={parts}", "at=hour+weekday+faint"], **roles)
    )
    agree(in_python(model, rows), [model.predict_one(row) for row in rows])


def test_python_scores_vectors_nested_fields_formats_and_dressed_numbers():
    rng = np.random.default_rng(0)
    rows = [
        {
            "label": i % 2,
            "v": rng.normal(size=3).tolist(),
            "u": {"Id": i % 3},
            "hour": 14102100 + i % 24,
            "x": i / 7,
        }
        for i in range(200)
    ]
    model = leanline.train(rows, cross="u.Id,v.1", **RULE)
    assert (model.columns["v"], model.columns["hour"]) == ("vector", "timestamp")
    rows += [{"V": np.float32([0.1, 2]), " U.id": np.int8(1), 3: "x"}, {"v": "[1.5, 2, 3, 4]"}]
    rows += [{"x": text} for text in ("$5", "-€1 200.5", "7%", "−3", "n/a", Decimal("1.50"))]
    agree(in_python(model, rows), [model.predict_one(row) for row in rows])
    for bad in {"x": "V57"}, {"x": float("inf")}, {"hour": "soon"}:
        with pytest.raises(ValueError, match=f"column {next(iter(bad))!r}"):
            in_python(model, [bad])


def test_python_takes_words_among_numbers_if_the_model_does():
    rows = [
        {"label": i % 2, "x": "V57" if i % 50 == 9 else i % 70, "a": "ab"[i % 2]}
        for i in range(300)
    ]
    model = leanline.train(rows, cross="x,a", **RULE)
    rows.append({"x": "new"})
    agree(in_python(model, rows), [model.predict_one(row) for row in rows])


@pytest.mark.parametrize("cross", [None, "user,ad", "*,*", "ad,ad"])
def test_python_scores_models_of_sparse_text(cross):
    text = vw_text(300) + "1 |s w^the city:Oslo | bare:2 a^b\n" * 9
    model = leanline.train(write("a.vw", text), cross=cross, **RULE)
    rows = [
        {"user^u1": 1, "ad^a3": 1, "ad^x": 0.5, "user^never": 1},
        {"s^w^the": True, "s": {"city": "Oslo"}, "bare": [2, 3], "a^b": 1},
    ]
    agree(in_python(model, rows), [model.predict_one(row) for row in rows])


def test_users_text_stays_text():
    table, test = awkward_table(600, 0), awkward_table(100, 1)
    crosses = [table.column_names[1:3], ["select", "Price"]]
    model = leanline.train(table, cross=[*crosses, ["at", "flag"]], category="select", **RULE)
    expected = model.predict(test).tolist()
    agree(in_python(model, test.to_pylist()), expected)
    agree(in_duckdb(model, test), expected)
    model = leanline.train(table, cross=crosses, ignore="at", **RULE)
    agree(in_onnx(model, test), model.predict(test).tolist(), 1e-5)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: f"{t:%Y-%m-%dT%H:%M:%S}Z",
        lambda t: f"{t:%Y-%m-%d %H:%M:%S}.25-09:30",
        lambda t: f"{t:%Y-%m-%dT%H:%M}+0200",
        lambda t: f"{t:%Y-%m-%d %I:%M %p}",
        lambda t: f"{t:%Y/%m/%d %H:%M}",
        lambda t: t.date(),
        lambda t: t.replace(tzinfo=dt.UTC),
        lambda t: int(t.timestamp()),
        lambda t: int(t.timestamp() * 1e9),
    ],
)
def test_sql_reads_times_as_they_are_stored(form):
    table = awkward_table(600, 0).select(["label", "at"])
    model = leanline.train(table, **RULE)
    test = pa.table({"at": [None, *map(form, table["at"].to_pylist()[:99])]})
    agree(in_duckdb(model, test), model.predict(test).tolist())


@pytest.mark.parametrize("kind", ["sql", "onnx"])
@pytest.mark.parametrize(
    "cell",
    [
        lambda i: f"a b c d{i}",
        lambda i: [f"t{i % 3}"],
        lambda i: f"t{i % 7}|u{i % 11}",
        lambda i: [i / 7, 0.5],
        lambda i: "V57" if i == 9 else i % 50,
        lambda i: f"{13 + i % 9}/01/2024",
    ],
)
def test_what_a_target_cannot_express_is_refused_by_name(kind, cell):
    model = leanline.train([{"label": i % 2, "odd": cell(i)} for i in range(300)], **RULE)
    with pytest.raises(leanline.UsageError, match=r"can't express .* 'odd'"):
        model.export(f"scorer.{kind}")
    assert not list(Path().iterdir())


def test_the_python_file_needs_only_the_standard_library():
    model = leanline.train(clicks(), **FIXED, **ROLES)
    model.export("scorer.py")
    code = f"import runpy; print(runpy.run_path('scorer.py')['predict']({clicks()[0]!r}))"
    out = subprocess.run(
        [sys.executable, "-IS", "-c", code], capture_output=True, check=True
    ).stdout
    assert float(out) == pytest.approx(model.predict_one(clicks()[0]))


def test_a_model_of_format_1_exports():
    model = leanline.load(ROOT / "tests/data/format-1.model")
    rows = clicks(50)
    agree(in_python(model, rows), model.predict(rows).tolist())


def test_export_says_what_the_cut_costs(cli):
    model = leanline.train(clicks(3000), output="m", **FIXED)
    arguments = (
        "export",
        "m",
        write("t.csv", clicks(2000, 1)),
        "-o",
        "s.parquet",
        "--max-weights",
        3,
    )
    found = cli(*arguments, "--json").json
    cost = leanline.load("s.parquet").evaluate("t.csv").loss - model.evaluate("t.csv").loss
    assert found["against"]["difference"] == pytest.approx(cost)
    assert "worse than the whole model" in cli(*arguments).out
    assert vars(model.export("s.py", 3, data="t.csv")) == json.loads(json.dumps(found))


def test_sql_fails_rather_than_show_an_old_prediction():
    table = awkward_table(100, 0).select(["label", "at"])
    with pytest.raises(duckdb.BinderException, match=r"Ambiguous.*prediction"):
        in_duckdb(leanline.train(table, **RULE), table.append_column("prediction", [[9] * 100]))
