"""The same rows, however they come, give the same model."""

import bz2
import enum
import gzip
import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leanline
from leanline.read.columns import text_cells
from leanline.read.spelling import cell_text
from tests.helpers import FIXED, clicks, csv_text, values, vw_text, weights, write

ROWS = clicks(600)
TEXT = csv_text(ROWS)
TABLE = pa.Table.from_pylist(ROWS)


def parquet(name, table=TABLE, **options):
    pq.write_table(table, name, **options)
    return name


def retyped(**types):
    return TABLE.cast(pa.schema([(f.name, types.get(f.name, f.type)) for f in TABLE.schema]))


def folder():
    Path("logs").mkdir()
    for day, first in (1, 0), (2, 200), (10, 400):
        write(f"logs/day_{day}.csv", ROWS[first : first + 200])
    write("logs/_SUCCESS", "")
    write("logs/README.md", "# notes")
    return "logs"


INPUTS = {
    "gzip": lambda: write(
        "a.csv.gz", gzip.compress(TEXT[:999].encode()) + gzip.compress(TEXT[999:].encode())
    ),
    "bz2": lambda: write("a.CSV.bz2", bz2.compress(TEXT.encode())),
    "zstd, unnamed": lambda: write("data", pa.compress(TEXT.encode(), "zstd", asbytes=True)),
    "tsv, unnamed": lambda: write("data.txt", csv_text(ROWS, delimiter="\t")),
    "bars, unnamed": lambda: write("data.txt", csv_text(ROWS, delimiter="|")),
    "json lines": lambda: write("a.jsonl", ROWS),
    "json without nulls, unnamed": lambda: write(
        "data",
        "\n".join(
            json.dumps({k: v for k, v in reversed(r.items()) if v is not None}) for r in ROWS
        ),
    ),
    "parquet": lambda: parquet("a.parquet", row_group_size=250),
    "parquet, unnamed": lambda: parquet("data"),
    "folder": folder,
    "glob": lambda: folder() + "/day_*.csv",
    "pandas": lambda: pd.DataFrame(ROWS, index=np.arange(600)[::-1] * 3),
    "pandas, ids as floats": lambda: pd.DataFrame(ROWS).astype(
        {"ad": float, "site": "category", "label": bool}
    ),
    "pandas, mixed objects": lambda: pd.DataFrame(ROWS).assign(
        ad=[r["ad"] if r["label"] else str(r["ad"]) for r in ROWS]
    ),
    "polars": lambda: pl.DataFrame(ROWS),
    "polars categories": lambda: pl.DataFrame(ROWS).with_columns(
        pl.col("site").cast(
            pl.Enum([*map(str, range(700)), *{row["site"] for row in ROWS} - {None}])
        )
    ),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "arrow views": lambda: retyped(site=pa.string_view(), note=pa.large_string()),
    "arrow dictionary": lambda: retyped(site=pa.dictionary(pa.int8(), pa.string()), ad=pa.uint16()),
    "arrow slices": lambda: pa.concat_tables(
        [TABLE.slice(0, 13), TABLE.slice(13, 0), TABLE.slice(13)]
    ),
    "arrow nulls": lambda: TABLE.append_column("nothing", pa.nulls(600)),
    "arrow stream": lambda: TABLE.to_reader(77),
    "generator": lambda: (row for row in ROWS),
}


@pytest.fixture(scope="module")
def reference():
    return leanline.train(ROWS, **FIXED)


@pytest.mark.parametrize("name", INPUTS)
def test_every_input_gives_the_same_model_and_predictions(name, reference):
    data = INPUTS[name]()
    assert weights(leanline.train(data, **FIXED)) == weights(reference)
    data = INPUTS[name]() if name in ("arrow stream", "generator") else data
    assert reference.predict(data).tolist() == [reference.predict_one(row) for row in ROWS]


def test_categories_of_views_with_long_names_and_nulls():
    names = pa.array(["unused", "a", None, "a name that a view can't hold", "b"], pa.string_view())
    site = pa.DictionaryArray.from_arrays(pa.array([2, None, 1, 0]), names.slice(1))
    found = text_cells(site.slice(0, 3)).to_pylist()
    assert found == [b"a name that a view can't hold", None, None]


@pytest.mark.parametrize("saved", [False, True])
def test_the_keys_of_a_map_are_columns(saved):
    rows = [{**row, "by": {f"k{i % 3}": i / 7} if i % 5 else None} for i, row in enumerate(ROWS)]
    maps = pa.array([row["by"] for row in rows], pa.map_(pa.string(), pa.float64()))
    data = TABLE.append_column("by", maps)
    if saved:
        pq.write_table(data, data := "a.parquet")
    model = leanline.train(data, **FIXED)
    assert any(name.startswith("by.k2") for name in weights(model))
    assert weights(model) == weights(leanline.train(rows, **FIXED))
    assert model.predict(data).tolist() == [model.predict_one(row) for row in rows]


def with_map():
    maps = pa.array([{"k": 0.5}, None, {"j": 2}] * 200, pa.map_(pa.string(), pa.float32()))
    return TABLE.append_column("by", maps)


def test_a_map_excuses_only_its_own_keys_from_being_there():
    model = leanline.train(table := with_map(), **FIXED, category="by.*")
    assert {"by.k=0.5", "by.j=2"} <= weights(model).keys()
    assert model.predict(table.slice(1, 1)).tolist() == [model.predict_one(ROWS[1])]
    assert len(model.predict(table.slice(0, 0))) == 0
    with pytest.raises(leanline.DataError, match="no column 'site'"):
        model.predict(table.drop_columns("site"))
    with pytest.raises(leanline.DataError, match=r"no column 'by\.k'"):
        model.predict(TABLE)


def test_a_file_with_a_map_is_resumed_ignored_and_kept(cli, reference):
    pq.write_table(with_map(), "a.parquet")
    leanline.train("a.parquet", output="m", **FIXED)
    assert leanline.train("a.parquet", resume="m").rows == 600
    assert weights(leanline.train("a.parquet", ignore="by.*", **FIXED)) == weights(reference)
    with pytest.raises(leanline.UsageError, match=r"matches no column.*by\.k"):
        leanline.train("a.parquet", ignore="by")
    lines = cli("predict", "m", "a.parquet", "--keep", "by.k").out.splitlines()
    assert [line.split(",")[1].strip('"') for line in lines[:4]] == ["by.k", "0.5", "", ""]


def test_maps_within_maps():
    query = "select 1 as label, map {'a': map {'b': 0::decimal(18, 9)}, 'c': map {'d': 1}} as m"
    found = values(duckdb.sql(query), category="*")
    assert found == {"m.a.b=0": 1, "m.c.d=1": 1}


def test_a_pandas_column_of_dicts_is_scored():
    rows = [{"label": i % 2, "z": "q", "u": {"a": "xy"[i % 2]} if i else None} for i in range(50)]
    model = leanline.train(frame := pd.DataFrame(rows), **FIXED)
    assert model.predict(frame).tolist() == model.predict(rows).tolist()


def test_lists_structs_and_times_in_arrow():
    moments = pd.to_datetime(["2024-01-05 12:30+02:00"] * 2)
    table = pa.table(
        {
            "label": [0, 1],
            "tags": [["z"], ["a", None, "b"]],
            "user": [{"id": 1.5}, {"id": 7.0}],
            "at": moments,
        }
    )
    expected = {"tags=a": 1, "tags=b": 1, "user.id=7": 1, "at.hour=10": 1, "at.weekday=5": 1}
    assert values(table.slice(1), category="user.id") == expected
    assert values(table.slice(1).to_pylist(), category="user.id") == expected


def test_json_keeps_long_ids_and_lets_a_key_change_type():
    text = '{"label":1,"id":123456789012345678901234}\n{"label":0,"id":"x"}\n{"label":0,"id":NaN}\n'
    assert "id=123456789012345678901234" in weights(leanline.train(write("a.jsonl", text), **FIXED))


@pytest.mark.parametrize(
    "text",
    [
        vw_text(50),
        "1 3:0.5 9:1\n-1 2:1\n",
        "| a b\n1 | c\n",
        "1 1 tag|T a |f x:1\n-1 1 tag|T b |f y:2\n",
    ],
)
def test_sparse_formats_are_known_by_their_first_bytes(text):
    assert leanline.train(write("a.dat", text), **FIXED).columns == {}


def cut(data):
    return data[: len(data) * 2 // 3]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", cut(gzip.compress(TEXT.encode())), "cut short or corrupt"),
        ("a.csv.gz", gzip.compress(TEXT.encode())[:-8] + bytes(8), "cut short or corrupt"),
        ("a.csv.bz2", cut(bz2.compress(TEXT.encode())), "cut short or corrupt"),
        (
            "a.csv.zst",
            cut(pa.compress(TEXT.encode(), "zstd", asbytes=True)),
            "cut short or corrupt",
        ),
        ("a.parquet", b"PAR1" + bytes(100), "cut short or corrupt"),
        ("a.csv", TEXT.encode("cp1252"), "line [23]: .*`encoding`"),
        ("a.csv", TEXT.encode("utf-16"), "`encoding`"),
        ("a.csv", b"", "no rows"),
        ("a.csv", b"label,a\n", "no rows"),
        ("a.vw", b"\n \n", "no rows"),
        ("a.vw", b"| a\n", "has a label"),
        ("a.jsonl", b'{"label":1}\n{"label":\n', "line 2: bad JSON"),
        ("a.jsonl", b'{"label":1}\n7\n', "line 2: a row must be an object"),
        ("a.jsonl", b'{"label":1}\n{"a":' + b"[" * 99 + b"]" * 99 + b"}", "nested too deeply"),
        ("a.json", b'[{"label":1}]', "JSON array"),
        ("a.xlsx", b"PK\x03\x04", "workbook"),
        ("a.vw", b"1 | a\n1 | " + b"x" * (65 << 20), "line 2: .* 64 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_input(name, content, message):
    with pytest.raises(leanline.DataError, match=message):
        leanline.train(write(name, content), **FIXED)


def test_a_row_with_too_many_crosses_is_refused():
    words = " ".join(map(str, range(4000)))
    with pytest.raises(leanline.DataError, match=r"line 2: .*10,000,000 features"):
        leanline.train(
            write("a.vw", f"1 |a x |b y\n1 |a {words} |b {words}\n"), cross="a,b", **FIXED
        )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings(encoding, reference):
    assert weights(
        leanline.train(write("a.csv", TEXT.encode(encoding)), encoding=encoding, **FIXED)
    ) == weights(reference)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_file_that_lacks_a_column_is_refused(name, reference):
    with pytest.raises(leanline.DataError, match="no column 'price'"):
        reference.predict(
            write(name, [{k: v for k, v in row.items() if k != "price"} for row in ROWS])
        )


def test_tables_and_sparse_text_do_not_mix(reference):
    with pytest.raises(leanline.DataError, match="the model learns from a table"):
        reference.predict(write("a.vw", vw_text(5)))


def test_broken_json_lines_do_not_mend_each_other():
    text = '{"label":1,"a":[{}\n{}]}\n{"label":0},{"label":1}\n{"label":1,"a":"x"}\n'
    run = leanline.train(write("a.jsonl", text), skip_bad_rows=True, **FIXED).last_run
    assert (run.rows, run.skipped) == (1, 3)


@given(st.lists(st.floats() | st.floats(-1e11, 1e11) | st.floats(-1e-3, 1e-3) | st.none()))
def test_a_column_of_floats_has_the_text_of_its_values(numbers):
    numbers = [0.5, *numbers]
    texts = text_cells(pa.array(numbers, pa.float64())).to_pylist()
    assert [(text or b"").decode() for text in texts] == list(map(cell_text, numbers))


class Colour(str, enum.Enum):  # noqa: UP042, for its `str` is not its value
    RED = "r"


@pytest.mark.parametrize("others", [{"label": "1"}, {"label": 1}, {"label": "1", "d": "a\0b"}])
def test_a_member_of_a_string_enum_is_its_value(others):
    assert "c=r" in weights(leanline.train([{"c": Colour.RED, **others}] * 50, **FIXED))


def test_equal_keys_are_one_column():
    rows = [{key: "x", "label": 1} for key in (True, 1.0, 1)]
    assert leanline.train(rows, **FIXED).columns == {"1": "category"}


def test_the_text_of_a_float32_does_not_depend_on_its_neighbours():
    whole, mixed = (text_cells(pa.array([123456792.0, x], pa.float32())) for x in (1, 0.5))
    assert whole[0] == mixed[0]


def test_a_deep_row_is_refused_whatever_is_beside_it():
    text = '{"label":1,"a":"x"}\n{"label":1,' + '"a":{' * 60 + "}" * 61 + "\n5" * 40
    assert leanline.train(write("a.jsonl", text), skip_bad_rows=True, **FIXED).rows == 1


def test_a_missing_label_key_is_named():
    with pytest.raises(leanline.DataError, match="it is 'yy', unless `label`"):
        leanline.train(write("a.jsonl", [{"y": 1, "a": "x"}]), label="yy")


def test_columns_keep_their_order_whatever_their_types():
    table = pa.table({"age": [1, 2], "site": ["a", "b"], "label": [0, 1], "price": [0.5, 1]})
    assert list(leanline.train(table, **FIXED).columns) == ["age", "site", "price"]
