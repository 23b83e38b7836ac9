"""Arrow's less usual types as plain ones, spelled as their values are in Python."""

import importlib.util
import json
from typing import Any

import numpy as np
import pyarrow as pa

from leanline.errors import DataError
from leanline.read.columns import string_array
from leanline.read.spelling import MOST_POSITIONS, SPARK_VECTOR, cell_text

_NAME, _DETAILS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_vector(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and tuple(kind.names) == SPARK_VECTOR)


def vector_bytes(batch: pa.RecordBatch) -> int:
    """What its sparse vectors take as cells, once their zeros are written out."""
    sizes = (c.field("size").fill_null(0).to_numpy() for c in batch.columns if is_vector(c.type))
    return sum(10 * int(np.minimum(some, MOST_POSITIONS).sum()) for some in sizes)


def plain(field: pa.Field, array: pa.Array) -> pa.Array:
    kind, tags = array.type, field.metadata or {}
    if pa.types.is_dictionary(kind) and isinstance(kind.value_type, pa.BaseExtensionType):
        return plain(field, array.dictionary).take(array.indices)
    if isinstance(kind, pa.ExtensionType):  # one that pandas has registered
        array = array.storage
        tags = {_NAME: kind.extension_name.encode(), _DETAILS: kind.__arrow_ext_serialize__()}
    if tags.get(_NAME) in (b"pandas.period", b"pandas.interval"):
        return _pandas_text(field.name, array, json.loads(tags[_DETAILS]))
    if pa.types.is_duration(kind):
        import pyarrow.compute as pc

        return pc.divide(array.view(pa.int64()).cast(pa.float64(), False), _TICKS[kind.unit])
    return array


def _pandas_text(name: str, storage: pa.Array, details: dict[str, Any]) -> pa.Array:
    if not importlib.util.find_spec("pandas"):
        raise DataError(f"column {name!r} has one of pandas' own types. Install pandas to read it")
    import pandas as pd

    if "freq" in details:
        kind: Any = pd.PeriodDtype(details["freq"])
        values = kind.__from_arrow__(storage)
    else:
        ends = (end.to_pandas() for end in storage.flatten())
        values = pd.arrays.IntervalArray.from_arrays(*ends, details["closed"])
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return string_array(list(map(cell_text, distinct))).take(codes)
