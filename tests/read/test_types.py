"""A typed value has one spelling, whatever holds it."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leanline
from tests.helpers import FIXED

START = dt.datetime(2024, 1, 5, 10, 30)


def moment(n):
    return START + dt.timedelta(hours=n, microseconds=250 * n)


def span(n):
    return dt.timedelta(seconds=n * 1.5)


def arrow(make, kind):
    return lambda ns: pa.table({"x": pa.array([None if n is None else make(n) for n in ns], kind)})


def polars(make, kind):
    return lambda ns: pl.DataFrame(
        [pl.Series("x", [None if n is None else make(n) for n in ns], kind)]
    )


def pandas(make, kind=None):
    return lambda ns: pd.DataFrame(
        {"x": pd.Series([None if n is None else make(n) for n in ns], dtype=kind)}
    )


COLUMNS = {
    **{str(kind): arrow(int, kind) for kind in (pa.int8(), pa.uint64(), pa.float64())},
    **{
        str(k): arrow(str, k)
        for k in (pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string()))
    },
    **{f"timestamp {u}": arrow(moment, pa.timestamp(u, "Asia/Tokyo")) for u in ("us", "ns")},
    **{f"duration {unit}": arrow(span, pa.duration(unit)) for unit in ("ms", "ns")},
    "bool": arrow(lambda n: n % 2 == 0, pa.bool_()),
    "float32": arrow(lambda n: n / 10, pa.float32()),
    "float16": arrow(lambda n: np.float16(n / 10), pa.float16()),
    "decimal": arrow(lambda n: Decimal(n) / 4, pa.decimal128(9, 3)),
    "date": arrow(lambda n: moment(24 * n).date(), pa.date64()),
    "time": arrow(lambda n: moment(n).time(), pa.time64("us")),
    "binary": arrow(lambda n: bytes([250 + n % 6]), pa.binary()),
    "list": arrow(lambda n: [str(n), None, "a"], pa.list_(pa.string())),
    "floats": arrow(lambda n: [n / 3, 0.1], pa.list_(pa.float32())),
    "times": arrow(lambda n: [moment(n)], pa.large_list(pa.timestamp("us"))),
    "struct": arrow(lambda n: {"a": n, "b": {"c": span(n)}}, None),
    "map": arrow(lambda n: {f"k{n % 2}": n}, pa.map_(pa.string(), pa.int8())),
    "polars Int128": polars(lambda n: 2**100 + n, pl.Int128),
    "polars Decimal": polars(lambda n: Decimal(n) / 4, pl.Decimal(9, 2)),
    "polars Duration": polars(span, pl.Duration("ns")),
    "polars Datetime": polars(moment, pl.Datetime("ms")),
    "polars Categorical": polars(str, pl.Categorical),
    "polars Array": polars(lambda n: [n / 3, 1.0], pl.Array(pl.Float32, 2)),
    "pandas Int64": pandas(int, "Int64"),
    "pandas boolean": pandas(lambda n: n % 2 == 0, "boolean"),
    "pandas float32": pandas(lambda n: n / 10, "float32"),
    "pandas category": pandas(int, "category"),
    "pandas datetime": pandas(lambda n: pd.Timestamp(moment(n), tz="Europe/Oslo")),
    "pandas timedelta": pandas(span, "timedelta64[ns]"),
    "pandas period": pandas(lambda n: pd.Period("2024-01") + n, "period[M]"),
    "pandas interval": pandas(lambda n: pd.Interval(n / 2, n + 1.0), "interval[float64, right]"),
    "pandas cut": lambda ns: pd.DataFrame({"x": pd.cut(np.array(ns, float), [-1, 2.5, 6, 99])}),
    "pandas decimals": pandas(lambda n: Decimal(n) / 4),
}


def as_dicts_and_file(frame):
    if isinstance(frame, pa.Table):
        pq.write_table(frame, "a.parquet")
        return frame.to_pylist(), "a.parquet"
    if isinstance(frame, pl.DataFrame):
        frame.write_parquet("a.parquet")
        return frame.to_dicts(), "a.parquet"
    frame.astype(
        {"x": frame.x.dtype.categories.dtype}
        if frame.x.dtype == "category" and frame.x.cat.ordered
        else {}
    ).to_parquet("a.parquet")
    return frame.to_dict("records"), "a.parquet"


@pytest.mark.parametrize("kind", COLUMNS)
@settings(max_examples=6)
@given(st.lists(st.none() | st.integers(0, 12), max_size=20), st.sampled_from([None, "x*"]))
def test_a_row_scores_the_same_from_a_frame_its_dicts_and_its_file(kind, numbers, category):
    frame = COLUMNS[kind]([1, 2, 7, *numbers])
    rows, path = as_dicts_and_file(frame)
    labelled = [{**row, "label": at % 2} for at, row in enumerate(rows)]
    model = leanline.train(labelled, category=category, **FIXED | {"l1": 0})
    expected = [model.predict_one(row) for row in rows]
    assert len(set(expected)) > 1
    assert model.predict(frame).tolist() == expected
    if kind == "polars Int128":  # whose file Arrow can't open
        with pytest.raises(leanline.DataError, match="more than 64 bits"):
            model.predict(path)
    else:
        assert model.predict(path).tolist() == expected


def test_an_integer_categorical_is_a_category():
    frame = pd.DataFrame({"label": [0, 1] * 30, "x": pd.Categorical(np.arange(60) % 7)})
    assert leanline.train(frame, **FIXED).columns == {"x": "category"}
