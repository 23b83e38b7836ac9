"""Parquet, Arrow IPC and ORC files, as groups of rows that can be read apart."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from leanline.read.batches import Job, Source
from leanline.read.frames import BATCH_BYTES, arrow_jobs
from leanline.read.maps import holds_columns
from leanline.read.options import Request
from leanline.read.streams import reading


class Group(NamedTuple):
    rows: int | None
    """None if they are known only once it is read."""
    read: Callable[[list[str]], Iterable[pa.RecordBatch]]
    """These columns at least."""


def _parquet(file: Any) -> tuple[pa.Schema, list[Group]]:
    """In memory that does not depend on the size of its row groups."""
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(
        file, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True
    )
    groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
    row_bytes = sum(g.total_byte_size for g in groups) // max(parquet.metadata.num_rows, 1)

    def read(index: int, names: list[str]) -> Any:
        # Dictionary pages hide the size of the values, so allow at least 12 bytes a cell.
        rows = max(1, 4 * BATCH_BYTES // max(row_bytes, 12 * len(names), 64))
        return parquet.iter_batches(rows, [index], names or None)

    return parquet.schema_arrow, [
        Group(group.num_rows, functools.partial(read, i)) for i, group in enumerate(groups)
    ]


def _arrow(file: Any) -> tuple[pa.Schema, list[Group]]:
    file.seek(8 if file.read_at(6, 0) == b"ARROW1" else 0)  # a file is a stream with an index
    if not file.tell():
        stream = pa.ipc.open_stream(file)
        return stream.schema, [Group(None, lambda names: stream)]
    ipc = pa.ipc.open_file(file)
    batches = map(ipc.get_batch, range(ipc.num_record_batches))
    return ipc.schema, [Group(None, lambda names: batches)]


def _orc(file: Any) -> tuple[pa.Schema, list[Group]]:
    import pyarrow.orc

    orc = pyarrow.orc.ORCFile(file)
    return orc.schema, [Group(None, lambda names: map(orc.read_stripe, range(orc.nstripes)))]


OPENERS = {"parquet": _parquet, "arrow": _arrow, "orc": _orc}


def first_rows(kind: str, file: Any, count: int) -> tuple[pa.RecordBatch | None, float]:
    """And how many it has in all, which is infinite if that is not known."""
    _, groups = OPENERS[kind](file)
    first = next((b.slice(0, count) for group in groups for b in group.read([]) if len(b)), None)
    return first, sum(float("inf") if group.rows is None else group.rows for group in groups)


def columnar_jobs(
    source: Source, kind: str, file: Any, request: Request, start: int
) -> Iterator[Job]:
    """From row `start`."""
    with reading(source.name):
        schema, groups = OPENERS[kind](file)
        fields = [f for f in schema if holds_columns(f.type) or request.reads(f.name)]
        source.all_names = [f.name for f in schema if not holds_columns(f.type)]

        def batches() -> Iterator[pa.RecordBatch]:
            first = 0
            for rows, read in groups:
                if rows is not None and first + rows <= start:
                    first += rows
                    continue
                for batch in read([field.name for field in fields]):
                    yield batch.slice(min(max(start - first, 0), batch.num_rows))
                    first += batch.num_rows

        yield from arrow_jobs(source, pa.schema(fields), batches(), start)
