"""Arrow's maps. Their keys are columns that each row brings for itself, as in a dict."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from leanline.read.arrow_types import is_vector
from leanline.read.batches import Table, Want
from leanline.read.columns import text_cells
from leanline.read.dicts import DictTable
from leanline.read.spelling import cell_text


def holds_columns(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) or pa.types.is_map(kind)) and not is_vector(kind)


def _as_lists(maps: pa.MapArray) -> pa.ListArray:
    return maps.view(pa.list_(maps.type.field(0)))


def is_wanted(name: str, maps: pa.MapArray, wants: Callable[[str], Want]) -> bool:
    if holds_columns(maps.type.item_type):
        return True
    keys = text_cells(_as_lists(maps).flatten().field(0)).unique()
    return any(wants(f"{name}.{cell_text(key)}") is not Want.NOTHING for key in keys.to_pylist())


def _values(array: pa.Array) -> list[Any]:
    """As text, or as dicts of that."""
    if pa.types.is_struct(array.type) and not is_vector(array.type):
        return _rows(list(zip(array.type.names, array.flatten(), strict=True)), len(array))
    if pa.types.is_map(array.type):
        lists = _as_lists(array)
        keys, items = lists.flatten().flatten()
        pairs = zip(map(cell_text, text_cells(keys).to_pylist()), _values(items), strict=True)
        return [dict(itertools.islice(pairs, n or 0)) for n in lists.value_lengths().to_pylist()]
    return list(map(cell_text, text_cells(array).to_pylist()))


def _rows(columns: Sequence[tuple[str, pa.Array]], size: int) -> list[dict[str, Any]]:
    values = [(name, _values(column)) for name, column in columns]
    return [{name: column[row] for name, column in values} for row in range(size)]


class MapRows(DictTable):
    """Columns of any types, row by row."""

    def __init__(self, table: Table, columns: Sequence[tuple[str, pa.Array]]) -> None:
        super().__init__(table.source, table.size)
        self._table, self._columns = table, columns

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def parts(self) -> list[Sequence[Any]]:
        return [_rows(self._columns, self.size)]

    def place(self, row: int) -> str:
        return self._table.place(row)
