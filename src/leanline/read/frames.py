"""Arrow batches, and anything that offers them: pandas, polars, DuckDB, Arrow."""

import functools
import re
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import pyarrow as pa

from leanline.errors import DataError
from leanline.jit import I64
from leanline.read.arrow_types import plain, vector_bytes
from leanline.read.batches import BINARY, CODED, PLAIN, Grid, Job, Mark, Shape, Source, Table, Want
from leanline.read.columns import (
    column_cells,
    float_cells,
    has_plain_numbers,
    is_list,
    is_numeric,
    string_array,
    text_cells,
)
from leanline.read.dicts import flattened
from leanline.read.maps import MapRows, holds_columns, is_wanted
from leanline.read.options import Request, find_name
from leanline.read.spelling import cell_text, members_of
from leanline.read.streams import reading

BATCH_BYTES = 4 << 20

_EMPTY = ("", "nan")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class ArrowTable(Table):
    def __init__(self, source: Source, batch: pa.RecordBatch, first_row: int) -> None:
        self.source, self.size, self._first_row = source, batch.num_rows, first_row
        self._batch = batch
        columns = list(_flat_columns(batch.schema, batch.columns))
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
                    is_coded = want is Want.SAMPLE and _has_declared_numbers(column.type)
                    texts.append((name, CODED if is_coded else PLAIN, text_cells(column)))
            names, forms, pieces = (
                zip(*texts, *floats, strict=True) if texts or floats else [()] * 3
            )
            return Grid(column_cells(list(pieces), self.size), [Shape(names, forms)]).composed()


def _has_declared_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind)) and is_numeric(kind.value_type)


def _flat_columns(
    fields: Iterable[pa.Field], columns: Iterable[pa.Array], prefix: str = ""
) -> Iterator[tuple[str, pa.Array]]:
    for field, column in zip(fields, columns, strict=True):
        name, column = prefix + field.name, plain(field, column)
        if pa.types.is_struct(column.type) and holds_columns(column.type):
            yield from _flat_columns(column.type, column.flatten(), f"{name}.")
        elif not _PANDAS_INDEX.fullmatch(name):
            yield name, column


def arrow_jobs(
    source: Source, schema: pa.Schema, batches: Iterable[pa.RecordBatch], row: int
) -> Generator[Job, None, int]:
    """Slices of a handy size, from this row. An input without rows still shows its columns."""
    empty = True
    for batch in batches:
        size = max(batch.nbytes + vector_bytes(batch), 4 * batch.num_rows, 1)
        step = max(1, batch.num_rows * BATCH_BYTES // size)
        for at in range(0, batch.num_rows, step):
            empty = False
            yield functools.partial(ArrowTable, source, batch.slice(at, step), row + at)
        row += batch.num_rows
    if empty:
        columns = [pa.nulls(0, field.type) for field in schema]
        yield functools.partial(ArrowTable, source, pa.record_batch(columns, schema), row)
    return row


def as_arrow(frame: Any) -> pa.Table:
    return pa.table(_exportable(frame, lambda name: True))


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


def _is_from(library: str, frame: Any) -> bool:
    return library in sys.modules and isinstance(frame, sys.modules[library].DataFrame)


class FrameSource(Source):
    name = "the table"

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        one_shot = isinstance(frame, pa.RecordBatchReader | Iterator)
        self.rereadable = self.threadsafe = not one_shot

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        return frame_jobs(self, [self._frame], request)


def frame_jobs(source: Source, frames: Iterable[Any], request: Request) -> Iterator[Job]:
    """Frames that follow one another."""
    row = 0
    for frame in frames:
        if not is_frame(frame):
            raise DataError(f"{source.row_name(row)}: a {type(frame).__name__} is among the frames")
        if _is_from("pandas", frame):
            source.all_names = [str(n) for n, column in frame.items() if not _is_nested(column)]
        with reading(source.name):
            reader = pa.RecordBatchReader.from_stream(_exportable(frame, request.reads))
            row = yield from arrow_jobs(source, reader.schema, reader, row)


def is_frame(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__")


def _exportable(frame: Any, reads: Callable[[str], bool]) -> Any:
    if _is_from("pandas", frame):
        return _from_pandas(frame, reads)
    return _from_polars(frame) if _is_from("polars", frame) else frame


def _is_nested(column: Any) -> bool:
    """Whether a pandas column holds columns of its own."""
    if kind := getattr(column.dtype, "pyarrow_dtype", None):
        return holds_columns(kind)
    values = column if column.dtype == object else ()
    return members_of(next((v for v in values if cell_text(v) not in _EMPTY), None)) is not None


def _from_pandas(frame: Any, reads: Callable[[str], bool]) -> pa.Table:
    """pandas' own export makes a column of the index, and refuses a column of mixed types."""

    def convert(column: Any) -> Any:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            if not _is_nested(column):
                return string_array([cell_text(value) for value in column])
        rows = (flattened(members_of(value) or {}) for value in column)
        pairs = [[(cell_text(k), cell_text(v)) for k, v in row.items()] for row in rows]
        return pa.array(pairs, pa.map_(pa.string(), pa.string()))

    columns = [(str(name), column) for name, column in frame.items()]
    kept = [
        (name, column) for name, column in columns if reads(name) or _is_nested(column)
    ] or columns
    return pa.table([convert(column) for _, column in kept], names=[name for name, _ in kept])


def _from_polars(frame: Any) -> Any:
    """It exports 128-bit integers in a form of its own, and objects as their addresses."""
    polars = sys.modules["polars"]
    for name, kind in frame.schema.items():
        if kind == polars.Object:
            texts = polars.Series(name, list(map(cell_text, frame[name].to_list())), polars.String)
            frame = frame.with_columns(texts)
        elif str(kind) in ("Int128", "UInt128"):
            frame = frame.cast({name: polars.String})
    return frame
