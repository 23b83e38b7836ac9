"""Parquet files, and anything that offers an Arrow stream: pandas, polars, DuckDB, Arrow."""

import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from leanline.jit import I64
from leanline.read.batches import (
    BINARY,
    PLAIN,
    Grid,
    Job,
    Mark,
    Shape,
    Source,
    Table,
    Want,
    cell_text,
)
from leanline.read.columns import (
    column_cells,
    float_cells,
    has_plain_numbers,
    is_list,
    is_numeric,
    string_array,
    text_cells,
)
from leanline.read.maps import MapRows, holds_columns, is_wanted
from leanline.read.options import Request, find_name
from leanline.read.streams import reading

BATCH_BYTES = 4 << 20

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class ArrowTable(Table):
    def __init__(self, source: Source, batch: pa.RecordBatch, first_row: int) -> None:
        self.source, self.size, self._first_row = source, batch.num_rows, first_row
        self._batch = batch
        columns = list(_flat_columns(batch.schema.names, batch.columns))
        self._columns = [pair for pair in columns if not pa.types.is_map(pair[1].type)]
        self._maps = [pair for pair in columns if pa.types.is_map(pair[1].type)]
        self.names = tuple(name for name, _ in self._columns)
        self.maps = tuple(f"{name}." for name, _ in self._maps)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for _, column in self._columns + self._maps)

    def place(self, row: int) -> str:
        return self.source.row_name(self._first_row + row)

    def mark(self, rows: int | None = None) -> Mark:
        return Mark(self._first_row + (self.size if rows is None else rows))

    def column(self, name: str) -> pa.Array | None:
        if (at := find_name(name, self.names or ())) is None:
            return MapRows(self, self._maps).column(name) if self.is_in_map(name) else None
        column = self._columns[at][1]
        return column if is_numeric(column.type) else text_cells(column).view(pa.string())

    def head(self, rows: int) -> Table:
        return ArrowTable(self.source, self._batch.slice(0, rows), self._first_row)

    def grid(self, wants: Callable[[str], Want]) -> Grid:
        texts, floats = [], []
        with reading(self.source.name):
            if maps := [pair for pair in self._maps if is_wanted(*pair, wants)]:
                columns = [pair for pair in self._columns if wants(pair[0]) is not Want.NOTHING]
                return MapRows(self, columns + maps).grid(wants)
            for name, column in self._columns:
                want = wants(name)
                if (want is Want.NUMBERS and is_numeric(column.type)) or (
                    want is Want.SAMPLE and has_plain_numbers(column)
                ):
                    floats.append((name, BINARY, float_cells(column)))
                elif want is not Want.NOTHING:
                    texts.append((name, PLAIN, text_cells(column)))
            names, forms, pieces = (
                zip(*texts, *floats, strict=True) if texts or floats else [()] * 3
            )
            return Grid(column_cells(list(pieces), self.size), [Shape(names, forms)]).composed()


def _flat_columns(
    names: Iterable[str], columns: Iterable[pa.Array]
) -> Iterator[tuple[str, pa.Array]]:
    for name, column in zip(names, columns, strict=True):
        if pa.types.is_struct(column.type):
            yield from _flat_columns((f"{name}.{f.name}" for f in column.type), column.flatten())
        elif not _PANDAS_INDEX.fullmatch(name):
            yield name, column


def _arrow_jobs(
    source: Source, schema: pa.Schema, batches: Iterable[pa.RecordBatch], row: int
) -> Iterator[Job]:
    """Slices of a handy size. An input without rows still shows its columns."""
    empty = True
    for batch in batches:
        step = max(1, batch.num_rows * BATCH_BYTES // max(batch.nbytes, 4 * batch.num_rows, 1))
        for at in range(0, batch.num_rows, step):
            empty = False
            yield functools.partial(ArrowTable, source, batch.slice(at, step), row + at)
        row += batch.num_rows
    if empty:
        columns = [pa.nulls(0, field.type) for field in schema]
        yield functools.partial(ArrowTable, source, pa.record_batch(columns, schema), row)


def parquet_jobs(source: Source, file: Any, request: Request, start: int) -> Iterator[Job]:
    """A Parquet file from row `start`, in memory that does not depend on its row groups."""
    import pyarrow.parquet as pq

    with reading(source.name):
        parquet = pq.ParquetFile(
            file, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True
        )
        fields = [f for f in parquet.schema_arrow if holds_columns(f.type) or request.reads(f.name)]
        source.all_names = [f.name for f in parquet.schema_arrow if not holds_columns(f.type)]
        groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
        # Dictionary pages hide the size of the values, so allow at least 12 bytes a cell.
        row_bytes = sum(g.total_byte_size for g in groups) // max(parquet.metadata.num_rows, 1)
        rows = max(1, 4 * BATCH_BYTES // max(row_bytes, 12 * len(fields), 64))

        def batches() -> Iterator[pa.RecordBatch]:
            first = 0
            for index, group in enumerate(groups):
                if first + group.num_rows <= start:
                    first += group.num_rows
                    continue
                for batch in parquet.iter_batches(rows, [index], [f.name for f in fields] or None):
                    yield batch.slice(min(max(start - first, 0), batch.num_rows))
                    first += batch.num_rows

        yield from _arrow_jobs(source, pa.schema(fields), batches(), start)


def as_arrow(frame: Any) -> pa.Table:
    return _from_pandas(frame, lambda name: True) if _is_pandas(frame) else pa.table(frame)


def reordered(table: pa.Table, order: I64) -> pa.Table:
    fields = [field.with_type(_without_views(field.type)) for field in table.schema]
    return table.cast(pa.schema(fields)).take(order)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow can't take from them, and polars has no other text."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if is_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


def _is_pandas(frame: Any) -> bool:
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


class FrameSource(Source):
    name = "the table"

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        one_shot = isinstance(frame, pa.RecordBatchReader | Iterator)
        self.rereadable = self.threadsafe = not one_shot

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        frame = self._frame
        if _is_pandas(frame):
            self.all_names = [str(name) for name, column in frame.items() if not _is_nested(column)]
            frame = _from_pandas(frame, request.reads)
        with reading(self.name):
            reader = pa.RecordBatchReader.from_stream(frame)
            yield from _arrow_jobs(self, reader.schema, reader, 0)


def _is_nested(column: Any) -> bool:
    """Whether a pandas column holds columns of its own."""
    if kind := getattr(column.dtype, "pyarrow_dtype", None):
        return holds_columns(kind)
    values = column if column.dtype == object else ()
    return isinstance(next((v for v in values if cell_text(v) not in ("", "nan")), None), Mapping)


def _from_pandas(frame: Any, reads: Callable[[str], bool]) -> pa.Table:
    """pandas' own export makes a column of the index, and refuses a column of mixed types."""

    def convert(column: Any) -> Any:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            return string_array([cell_text(value) for value in column])

    columns = [(str(name), column) for name, column in frame.items()]
    kept = [
        (name, column) for name, column in columns if reads(name) or _is_nested(column)
    ] or columns
    return pa.table([convert(column) for _, column in kept], names=[name for name, _ in kept])
