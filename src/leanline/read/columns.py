"""Arrow columns of any type as cells."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from leanline.jit import F64
from leanline.jit.memory import PADDING
from leanline.read.batches import Cells
from leanline.read.spelling import LIST_MARK, cell_text


def from_numpy(values: Any) -> pa.Array:
    """Like `pa.array`, which would import pandas if it is installed."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(array: pa.Array, dtype: Any) -> Any:
    """The values of a fixed-width array, whatever stands behind its nulls."""
    size = array.type.byte_width
    return np.frombuffer(array.buffers()[1].slice(array.offset * size, len(array) * size), dtype)


def binary_array(offsets: Any, data: Any, kind: Any = None) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind or pa.binary(), len(offsets) - 1, buffers)


def string_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return binary_array(offsets, b"".join(encoded), pa.string())


_PADDING = binary_array(np.array([0, PADDING], np.int32), bytes(PADDING))
_TRUTH = string_array([cell_text(False), cell_text(True)])


@functools.lru_cache(maxsize=8)
def _positions(rows: int) -> tuple[Any, Any]:
    return np.arange(rows, dtype=np.int32), np.zeros(rows, np.int32)


def column_cells(pieces: list[pa.Array], rows: int) -> Cells:
    """Binary arrays, one column after another, joined into one buffer."""
    _, offsets, data = pa.concat_arrays([*pieces, _PADDING]).buffers()
    ends = np.frombuffer(offsets, np.int32)[: sum(map(len, pieces)) + 1]
    firsts, shapes = _positions(rows)
    return Cells(np.frombuffer(data, np.uint8), ends, firsts, rows, shapes)


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _validity(array: pa.Array) -> Any:
    """0 for each null and 1 for each value, of an array that has nulls."""
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)]


def _floats(array: pa.Array) -> F64:
    floats: F64 = to_numpy(array, array.type.to_pandas_dtype()).astype(np.float64)
    if array.null_count:
        floats[_validity(array) == 0] = np.nan
    return floats


def has_plain_numbers(array: pa.Array) -> bool:
    """Whether it is numeric, with nothing infinite or so long that it might be a code."""
    return is_numeric(array.type) and not (np.abs(_floats(array)) >= 1e15).any()


def float_cells(array: pa.Array) -> pa.Array:
    """A numeric column as cells of 8 bytes, with NaN for null."""
    return binary_array(np.arange(0, 8 * len(array) + 1, 8, dtype=np.int32), _floats(array))


def text_cells(array: pa.Array) -> pa.Array:
    """Any column as the text that `cell_text` gives its values, through Arrow where it can."""
    kind, types = array.type, pa.types
    if isinstance(kind, pa.FixedShapeTensorType):
        return text_cells(array.storage)
    if types.is_dictionary(kind):
        if len(array.dictionary) > len(array):
            return text_cells(_looked_up(array))
        array = text_cells(array.dictionary).take(array.indices)
    elif types.is_timestamp(kind):
        array = _moment_text(array)
    elif types.is_floating(kind):
        array = _float_text(array)
    elif is_list(kind):
        array = _list_text(array)
    elif types.is_string(kind):
        pass
    elif types.is_boolean(kind):
        array = _TRUTH.take(array.cast(pa.int8()))
    elif is_numeric(kind) or types.is_null(kind) or types.is_date(kind) or is_text(kind):
        array = array.cast(pa.string())
    else:
        array = _python_text(array)
    array = array.view(pa.binary())
    if array.null_count and _has_hidden_text(array):
        array = array.fill_null(string_array([""]).view(pa.binary())[0])
    return array


def _looked_up(array: pa.DictionaryArray) -> pa.Array:
    """Arrow can't take from an array of views, such as polars' categories, but it can from their
    16-byte records."""
    values = array.dictionary
    if values.type not in (pa.string_view(), pa.binary_view()):
        return array.dictionary_decode()
    nulls, records, *texts = values.buffers()
    plain = pa.Array.from_buffers(
        pa.binary(16), len(values), [nulls, records], offset=values.offset
    )
    taken = plain.take(array.indices)
    return pa.Array.from_buffers(values.type, len(taken), [*taken.buffers(), *texts])


def _has_hidden_text(array: pa.Array) -> bool:
    """Arrow allows bytes behind a null, though few writers leave any."""
    ends = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
    return bool(((ends[1:] != ends[:-1]) > _validity(array)).any())


def _python_text(array: pa.Array) -> pa.Array:
    return string_array([cell_text(value) for value in array.to_pylist()])


def _moment_text(array: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    text = array.view(pa.timestamp(array.type.unit)).cast(pa.string())  # the instant, in UTC
    if array.type.unit == "ns":
        text = pc.binary_slice(text.view(pa.binary()), 0, 26).view(pa.string())
    return text if array.type.unit == "s" else pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")


def _float_text(array: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    array = array.cast(pa.float64())
    with contextlib.suppress(pa.ArrowException):  # ids that a missing cell has turned into floats
        whole = pc.if_else(pc.is_nan(array), pa.nulls(len(array), array.type), array)
        return whole.cast(pa.int64()).cast(pa.string())
    # Arrow writes what Python does, ten times as fast, except where either uses an exponent.
    values = np.where((values := to_numpy(array, np.float64)) == 0, 0.0, values)
    unusual = (values != 0) & ((np.abs(values) < 1e-4) | (np.abs(values) >= 1e10))
    text = pc.if_else(array.is_valid(), from_numpy(values), array).cast(pa.string())
    spelled = _python_text(array.take(from_numpy(np.flatnonzero(unusual))))
    return pc.replace_with_mask(text, from_numpy(unusual.view(np.uint8)).cast(pa.bool_()), spelled)


def _list_text(array: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    if not (is_numeric(array.type.value_type) or is_text(array.type.value_type)):
        return _python_text(array)
    mark, empty = string_array([LIST_MARK, ""])
    items = text_cells(array.flatten()).view(pa.string()).fill_null(empty)
    marked = pc.binary_join_element_wise(empty, items, mark)
    sizes = to_numpy(pc.list_value_length(array).cast(pa.int64()).fill_null(0), np.int64)
    ends = np.frombuffer(marked.buffers()[1], np.int32)[np.cumsum(np.append(0, sizes))]
    return binary_array(ends, marked.buffers()[2] or b"", pa.string())
