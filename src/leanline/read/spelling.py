"""How a typed value is spelled as a cell, from a frame, a dict, a request or a file alike."""

import datetime as dt
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from leanline.errors import DataError

LIST_MARK = "\x1f"
"""Stands before each item of a list."""
MOST_POSITIONS = 4096
SPARK_VECTOR = ("type", "size", "indices", "values")
"""The fields in which Spark ML stores a vector."""
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


def cell_text(value: Any) -> str:
    """A value as it would stand in a CSV file. Moments are in UTC, and durations in seconds."""
    if isinstance(value, str):
        return str.__str__(value)  # of an enum's member too, as `join` takes it
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e20 else repr(float(value))
    if isinstance(value, Collection) and not isinstance(value, bytes | bytearray):
        return _collection_text(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # those of pandas
        return ""
    match value:
        case _ if (kind := getattr(getattr(value, "dtype", None), "kind", "")) == "f":  # of NumPy
            return cell_text(float(value))
        case _ if kind in ("M", "m"):
            is_fine = value.dtype.name.endswith("[ns]")
            return cell_text((value.astype(f"{kind}8[us]") if is_fine else value).item())
        case dt.datetime():
            moment = value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
            return _without_zeros(moment.isoformat(" ")[:26])
        case dt.timedelta():
            return cell_text(value.total_seconds())
        case Decimal():
            return _without_zeros(f"{value:f}")
        case bytes() | bytearray():
            return value.decode(errors="backslashreplace")
        case _ if type(value).__name__ == "Interval":
            left, right = tuple(_BRACKETS[value.closed])
            return f"{left}{cell_text(value.left)}, {cell_text(value.right)}{right}"
        case _ if hasattr(value, "toArray"):  # a vector of pyspark
            return cell_text(value.toArray())
    return str(value)


def _without_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def _collection_text(value: Any) -> str:
    if hasattr(value, "ndim"):
        return cell_text(value[()] if value.ndim == 0 else list(value))
    if (members := members_of(value)) is not None:
        pairs = ((cell_text(key), cell_text(item)) for key, item in members.items())
        return " ".join(sorted(f"{key}={text}" for key, text in pairs if text not in ("", "nan")))
    items = map(cell_text, _dense(value) if isinstance(value, Mapping) else value)
    return "".join(LIST_MARK + i for i in (sorted(items) if isinstance(value, set) else items))


def members_of(value: Any) -> Mapping[Any, Any] | None:
    """Of a value that has columns of its own: a dict, or the pairs that Arrow gives for a map."""
    if isinstance(value, Mapping):
        return None if len(value) == 4 and value.keys() == set(SPARK_VECTOR) else value
    is_map = type(value) is list and value and type(value[0]) is tuple
    return dict(value) if is_map and all(type(v) is tuple and len(v) == 2 for v in value) else None


def _dense(vector: Mapping[str, Any]) -> Any:
    try:
        if vector["indices"] is None:
            return () if vector["values"] is None else list(vector["values"])
        items = [0.0] * min(int(vector["size"]), MOST_POSITIONS + 1)  # enough to be refused
        for at, item in zip(vector["indices"], vector["values"], strict=True):
            items[min(int(at), MOST_POSITIONS)] = item
    except (TypeError, ValueError, IndexError):
        raise DataError("a Spark vector's size, indices and values don't agree") from None
    return items
