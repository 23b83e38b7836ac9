"""CSV and TSV, a block at a time."""

import functools
import logging
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from leanline.errors import DataError, counted
from leanline.jit import I32, U8, kernel
from leanline.read.batches import (
    BLANK,
    DATA,
    HEADER,
    Cells,
    Grid,
    Job,
    Mark,
    Shape,
    Table,
    Want,
    padded,
    trimmed,
)
from leanline.read.blocks import LONGEST_LINE, Block, Blocks
from leanline.read.columns import binary_array, from_numpy
from leanline.read.layout import Layout, TooFewRowsError, find_layout
from leanline.read.options import Request, find_name
from leanline.read.records import TAB, UNCLOSED, Dialect, Records, find_records, plain_cells

log = logging.getLogger("leanline")

_OPENING_BYTES = 1 << 18


def read_header(blocks: Blocks, request: Request, likely: str) -> Layout:
    """Settle the layout, and move past the header."""
    more = False
    while block := blocks.peek(more):
        block.check_encoding()
        end = block.line_start(2) + _OPENING_BYTES
        text = str(block.view[:end], "utf-8", "ignore")
        if end < block.size:
            text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
        try:
            layout = find_layout(blocks.source.name, text, request, likely)
            break
        except TooFewRowsError:
            if blocks.ended or end < block.size:
                raise
            more = True
    assert block is not None
    if "" in layout.names:
        log.info("%s: left out the columns that have no name", blocks.source.name)
    blocks.skip_to(block.mark(layout.skip_lines))
    return layout


def delimited_jobs(blocks: Blocks, layout: Layout) -> Iterator[Job]:
    dialect = Dialect(ord(layout.delimiter), len(layout.names), quoted=True)
    more, rows = False, False
    while block := blocks.read(more):
        records = None
        if block.has_quotes and dialect.quoted:
            records = find_records(block, dialect, final=blocks.ended)
            if not records.well_formed and not dialect.escaped:
                other = find_records(block, dialect._replace(escaped=True), final=blocks.ended)
                if other.well_formed:
                    dialect, records = dialect._replace(escaped=True), other
            if dialect.delimiter <= TAB and not records.well_formed:
                dialect, records = dialect._replace(quoted=False), None
        more = records is not None and records.consumed < block.size
        if records is not None and more:
            if block.size - records.consumed > LONGEST_LINE:
                raise DataError(
                    f"{block.place(blocks.give_back(block, records.consumed).line_ends)}: a quote "
                    "is not closed within the limit of 64 MiB a row"
                )
            block = blocks.give_back(block, records.consumed)
        if block.size:
            rows = True
            yield functools.partial(DelimitedTable, block, layout, dialect, records)
    if not rows:  # so that a file with only a header still has its columns checked
        empty = Block(blocks.source, padded(b"\0" * 2), 0, 0, 1)
        yield functools.partial(DelimitedTable, empty, layout, dialect, None)


class DelimitedTable(Table):
    def __init__(self, block: Block, layout: Layout, dialect: Dialect, records: Records | None):
        self.source, self.names = block.source, layout.names
        self._block, self._dialect, self._found = block, dialect, records
        block.check_encoding()
        if records or (cells := plain_cells(block, dialect)) is None:
            cells, widths = self._records.cells, self._records.widths
            bad = np.flatnonzero(widths != dialect.width).tolist()
            self.faults = {row: _describe(int(widths[row]), dialect.width) for row in bad}
        self.size = len(cells.firsts)
        self._grid = Grid(cells, [Shape(layout.names, layout.forms)])
        kinds = np.empty(self.size, np.uint8)
        if _find_idle_rows(cells, *_header_cells(layout.names), layout.can_repeat, kinds):
            kinds[list(self.faults)] = DATA
            self.kinds = kinds

    @property
    def _records(self) -> Records:
        self._found = self._found or find_records(self._block, self._dialect)
        return self._found

    @property
    def nbytes(self) -> int:
        return (2 if self._found else 1) * self._block.size + self._grid.cells.offsets.nbytes

    def grid(self, wants: Callable[[str], Want]) -> Grid:
        return self._grid.composed() if self._block.foreign else self._grid

    def column(self, name: str) -> pa.Array | None:
        if (at := find_name(name, self._grid.shapes[0].names)) is None:
            return None
        data, offsets, firsts, *_ = self._grid.cells
        spans = np.column_stack([offsets[firsts + at], offsets[firsts + at + 1] - np.int32(1)])
        with_the_rest = binary_array(np.append(np.int32(0), spans), data, pa.string())
        return with_the_rest.take(from_numpy(np.arange(1, spans.size, 2)))

    def place(self, row: int) -> str:
        return self._block.place(self._records.lines[row])

    def mark(self, rows: int | None = None) -> Mark | None:
        if not self._block.size:
            return None
        return self._block.mark(None if rows is None else int(self._records.lines[rows]))


def _describe(found: int, width: int) -> str:
    if found == UNCLOSED:
        return "a quote is not closed. A quote inside a quoted cell must be doubled"
    remedy = ". A cell that holds the separator must be quoted" if found > width else ""
    return f"the row has {counted(found, 'cell')}, and the file has {width} columns{remedy}"


@functools.lru_cache(maxsize=16)
def _header_cells(names: tuple[str, ...]) -> tuple[U8, I32]:
    encoded = [name.encode() for name in names]
    return padded(b"".join(encoded)), np.cumsum([0, *map(len, encoded)], dtype=np.int32)


@kernel
def _find_idle_rows(cells: Cells, header: U8, ends: I32, can_repeat: bool, kinds: U8) -> bool:
    """Mark rows of empty cells and repeats of the header. Returns whether there are any."""
    found = False
    for row in range(len(kinds)):
        blank, repeat = True, can_repeat
        position = 0
        while (blank or repeat) and position < len(ends) - 1:
            cell = cells.firsts[row] + position
            start, end = trimmed(cells.data, cells.offsets[cell], cells.offsets[cell + 1] - 1)
            blank &= start == end
            repeat &= end - start == ends[position + 1] - ends[position]
            for i in range(end - start if repeat else 0):
                repeat &= cells.data[start + i] | 0x20 == header[ends[position] + i] | 0x20
            position += 1
        kinds[row] = BLANK if blank else HEADER if repeat else DATA
        found |= blank or repeat
    return found
