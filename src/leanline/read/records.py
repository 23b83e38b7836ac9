"""Split delimited text into cells.

Most blocks have no quotes and no odd rows, so their cells stay where they are, between their
separators. Any other is copied cell by cell. A CSV library would take four times as long over the
first kind. In the second it would know no line numbers, take a trailing separator for a ragged row,
and let an unclosed quote swallow the rows after it.
"""

from typing import NamedTuple

import numpy as np

from leanline.jit import I32, U8, inline, kernel, scratch
from leanline.jit.buffers import put
from leanline.jit.memory import PADDING, equal_bits, trailing_zeros
from leanline.read.batches import SPACE, Cells, cells_by_rows, list_cells
from leanline.read.blocks import CR, LF, QUOTE, Block, ends_line

TAB, BACKSLASH = b"\t\\"
UNCLOSED = -1


class Dialect(NamedTuple):
    delimiter: int
    width: int
    quoted: bool
    escaped: bool = False
    """Whether, as Spark writes it, a backslash stands before a quote or a backslash in quotes."""


class Records(NamedTuple):
    cells: Cells
    """Of the records, each of the full width. A bad one is all empty cells."""
    lines: I32
    """The line of the block on which each record starts."""
    widths: I32
    """The cells that each record had, or UNCLOSED. A good record has the dialect's width."""
    consumed: int
    """The bytes of the block that these came from. A quoted cell may go on in the next block."""
    well_formed: bool
    """Whether every quote opens a cell, closes one, or is doubled inside one."""


@inline
def _find(data: U8, at: int, size: int, a: int, b: int) -> int:
    """The first `a`, `b` or line end from `at`."""
    while True:
        ends = equal_bits(data, at, LF) | equal_bits(data, at, CR)
        found = ends | equal_bits(data, at, a) | equal_bits(data, at, b)
        if found:
            return int(min(at + trailing_zeros(found), size))
        at += 64


@inline
def _skip_spaces(data: U8, at: int, delimiter: int) -> int:
    while data[at] == SPACE or (data[at] == TAB and delimiter != TAB):
        at += 1
    return at


@inline
def _is_escape(data: U8, at: int, escape: int) -> bool:
    return bool(data[at] == QUOTE or (data[at] == escape and data[at + 1] in (QUOTE, BACKSLASH)))


@inline
def _copy_unescaped(out: U8, to: int, data: U8, at: int, end: int, escape: int) -> int:
    """What stands between a cell's quotes. Returns where the copy ends."""
    while at < end:
        plain = _find(data, at + 1, end, QUOTE, escape)
        if _is_escape(data, at, escape):
            at, plain = at + 1, at + 2
        to, at = put(out, to, data, at, plain), plain
    return to


@inline
def _closing_quote(data: U8, at: int, size: int, escape: int) -> tuple[int, int]:
    """Where the quoted cell that opens at `at` closes, or `size`, and the line ends on the way."""
    lines = 0
    while True:
        at = _find(data, at + 1, size, QUOTE, escape)
        if at == size or (data[at] == QUOTE and data[at + 1] != QUOTE):
            return at, lines
        lines += ends_line(data, at)
        at += at + 1 < size and _is_escape(data, at, escape)


@kernel
def _tidy(
    data: U8,
    size: int,
    final: bool,
    dialect: Dialect,
    out: U8,
    offsets: I32,
    lines: I32,
    widths: I32,
) -> tuple[int, int, bool]:
    delimiter, width = dialect.delimiter, dialect.width
    escape = BACKSLASH if dialect.escaped else QUOTE
    at, line, rows, offsets[0], well_formed = 0, 0, 0, 0, True
    while at < size:
        start, spanned, cells, filled, end = at, 0, 0, 0, offsets[rows * width]
        while True:
            first = rest = at = _skip_spaces(data, at, delimiter)
            if dialect.quoted and data[at] == QUOTE:
                close, inner_lines = _closing_quote(data, at, size, escape)
                if close == size and not final:
                    return start, rows, well_formed
                at = min(close + 1, size)
                at = at if delimiter == SPACE else _skip_spaces(data, at, delimiter)
                closed = close < size and (data[at] == delimiter or data[at] in (LF, CR))
                well_formed &= closed
                if not closed and (inner_lines or close == size):
                    at, spanned, cells = _find(data, start, size, LF, LF), 0, UNCLOSED
                    break
                spanned, rest = spanned + inner_lines, close + 1
                if cells < width:
                    end = _copy_unescaped(out, end, data, first + 1, close, escape)
            at = _find(data, at, size, delimiter, QUOTE)
            while data[at] == QUOTE:
                at, well_formed = _find(data, at + 1, size, delimiter, QUOTE), False
            cells += 1
            if at > first:
                filled = cells
            if cells <= width:
                end = offsets[rows * width + cells] = put(out, end, data, rest, at) + 1
                out[end - 1] = delimiter
            if data[at] != delimiter:
                break
            at += 1

        if cells == UNCLOSED or filled > 0 or cells >= max(width, 2):
            widths[rows] = width if filled <= width <= cells else cells
            for cell in range(rows * width, (rows + (widths[rows] != width)) * width):
                out[offsets[cell]], offsets[cell + 1] = delimiter, offsets[cell] + 1
            lines[rows] = line
            rows += 1
        at += 2 if data[at] == CR and data[at + 1] == LF else 1
        line += spanned + 1
    return size, rows, well_formed


def find_records(block: Block, dialect: Dialect, final: bool = True) -> Records:
    """The records of a block. Blank lines and short rows of bare separators are not records."""
    most = block.line_ends + 1
    out = scratch(block.size + most * (dialect.width + 1) + PADDING, np.uint8)
    offsets, (lines, widths) = (
        scratch(most * dialect.width + 1, np.int32),
        np.empty((2, most), np.int32),
    )
    consumed, rows, well_formed = _tidy(
        block.data, block.size, final, dialect, out, offsets, lines, widths
    )
    cells = cells_by_rows(
        out[: offsets[rows * dialect.width] + PADDING], offsets, rows, dialect.width
    )
    return Records(cells, lines[:rows], widths[:rows], consumed, well_formed)


def plain_cells(block: Block, dialect: Dialect) -> Cells | None:
    """None unless each line has the full width, and the same line end. CRLF holds an empty cell."""
    data, rows = block.data, block.line_ends
    if dialect.width == 1 or block.size < 2 or data[block.size - 1] != LF:
        return None
    has_returns = bool(data[block.size - 2] == CR)
    width = dialect.width + has_returns
    offsets = scratch(min(rows * width, block.size) + 2 * PADDING, np.int32)
    if list_cells(data, block.size, dialect.delimiter, CR, LF, offsets) != rows * width:
        return None
    ends = offsets[width : rows * width + 1 : width]
    is_even = (data[ends - 1] == LF).all() and ((data[ends - 2] == CR) == has_returns).all()
    return cells_by_rows(data, offsets, rows, width) if is_even else None
