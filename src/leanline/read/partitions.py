"""Hive's partitions: folders named like `site=a` are a column of the files below them."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from leanline.jit import I32
from leanline.read.batches import Batch, Grid, Job, Mark, Table, Want
from leanline.read.columns import string_array
from leanline.read.options import find_name, tidy_name
from leanline.read.widening import Spans


def partition_keys(folders: Iterable[str]) -> list[str]:
    return [name.partition("=")[0] for name in folders if "=" in name[1:]]


def partition_of(path: Path, wanted: Callable[[str], bool]) -> dict[str, str]:
    keys = list(filter(wanted, partition_keys(path.parent.parts)))
    if not keys:
        return {}
    import pyarrow.dataset as ds

    hive = ds.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
    values = ds.get_partition_keys(hive.parse(path.as_posix()))
    return {key: tidy_name(values.get(key) or "") for key in keys}


def partitioned(job: Job, values: Mapping[str, str]) -> Batch:
    batch = job()
    return _Partitioned(batch, values) if isinstance(batch, Table) else batch


class _Partitioned(Table):
    """A file's own column comes before a folder's of the same name."""

    def __init__(self, table: Table, values: Mapping[str, str]) -> None:
        self._table, self._values = table, values
        self.source, self.size, self.maps = table.source, table.size, table.maps
        self.faults, self.kinds, self.opens_file = table.faults, table.kinds, table.opens_file
        self.names = table.names and (*table.names, *self._lacking(table.names))

    def _lacking(self, names: tuple[str, ...]) -> list[str]:
        return [key for key in self._values if find_name(key, names) is None]

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def place(self, row: int) -> str:
        return self._table.place(row)

    def mark(self, rows: int | None = None) -> Mark | None:
        return self._table.mark(rows)

    def head(self, rows: int) -> Table:
        return _Partitioned(self._table.head(rows), self._values)

    def column(self, name: str) -> pa.Array | None:
        keys = self._lacking(self._table.names or ())
        if (at := find_name(name, keys)) is None:
            return self._table.column(name)
        return string_array([self._values[keys[at]]] * self.size)

    def grid(self, wants: Callable[[str], Want]) -> Grid:
        grid = self._table.grid(wants)
        if all(wants(key) is Want.NOTHING for key in self._values):
            return grid
        spans = Spans(grid)
        places: I32 = spans.place(list(self._values.values()))
        for at, shape in enumerate(grid.shapes):
            keys = self._lacking(shape.names)
            spans.append(at, keys, places[[key in keys for key in self._values]])
        return spans.grid()
