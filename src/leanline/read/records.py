"""Find the records of delimited text, and rewrite irregular ones for Arrow's CSV parser.

Arrow is fast and strict about width, but it knows no line numbers, takes a trailing separator for
a ragged row, and lets an unclosed quote swallow the rows after it. Text with quotes, and text that
Arrow refuses, goes through here first.
"""

from typing import NamedTuple

import numpy as np

from leanline.jit import I32, U8, inline, kernel, scratch
from leanline.jit.memory import PADDING, copy16, equal_bits, trailing_zeros
from leanline.read.batches import SPACE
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
    text: U8
    """The records, each of the full width. A bad one is all empty cells."""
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
def _copy_unescaped(out: U8, to: int, data: U8, at: int, end: int) -> int:
    """With doubled quotes in place of escaped ones. Returns where the copy ends."""
    while at < end:
        if data[at] == BACKSLASH and _is_escape(data, at, BACKSLASH):
            at += 1
            out[to] = QUOTE
            to += data[at] == QUOTE
        out[to] = data[at]
        to, at = to + 1, at + 1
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
    data: U8, size: int, final: bool, dialect: Dialect, out: U8, lines: I32, widths: I32
) -> tuple[int, int, int, bool]:
    delimiter, width = dialect.delimiter, dialect.width
    escape = BACKSLASH if dialect.escaped else QUOTE
    at, line, rows, written, well_formed = 0, 0, 0, 0, True
    while at < size:
        start, spanned, cells, filled, end = at, 0, 0, 0, written
        while True:
            first = at = _skip_spaces(data, at, delimiter)
            if dialect.quoted and data[at] == QUOTE:
                close, inner_lines = _closing_quote(data, at, size, escape)
                if close == size and not final:
                    return start, written, rows, well_formed
                at = min(close + 1, size)
                at = at if delimiter == SPACE else _skip_spaces(data, at, delimiter)
                closed = close < size and (data[at] == delimiter or data[at] in (LF, CR))
                well_formed &= closed
                if not closed and (inner_lines or close == size):
                    at, spanned, cells = _find(data, start, size, LF, LF), 0, UNCLOSED
                    break
                spanned += inner_lines
            at = _find(data, at, size, delimiter, QUOTE)
            while data[at] == QUOTE:
                at, well_formed = _find(data, at + 1, size, delimiter, QUOTE), False
            cells += 1
            if at > first:
                filled = cells
            if cells <= width and dialect.escaped and data[first] == QUOTE:
                end = _copy_unescaped(out, end, data, first, at) + 1
                out[end - 1] = delimiter
            elif cells <= width:
                for i in range(0, at - first, 16):
                    copy16(out, end + i, data, first + i)
                end += at - first + 1
                out[end - 1] = delimiter
            if data[at] != delimiter:
                break
            at += 1

        if cells == UNCLOSED or filled > 0 or cells >= max(width, 2):
            widths[rows] = width if filled <= width <= cells else cells
            if widths[rows] != width:
                out[written] = (
                    TAB if delimiter == SPACE else SPACE
                )  # or a lone empty cell would be a blank line
                for i in range(width):
                    out[written + 1 + i] = delimiter
                end = written + 1 + width
            elif end == written + 1:
                out[written], end = SPACE, end + 1
            out[end - 1] = LF
            lines[rows], written = line, end
            rows += 1
        at += 2 if data[at] == CR and data[at + 1] == LF else 1
        line += spanned + 1
    return size, written, rows, well_formed


def find_records(block: Block, dialect: Dialect, final: bool = True) -> Records:
    """The records of a block. Blank lines and short rows of bare separators are not records."""
    most = block.line_ends + 1
    out = scratch(block.size + min(most, block.size) * (dialect.width + 1) + PADDING, np.uint8)
    lines, widths = np.empty((2, most), np.int32)
    consumed, written, rows, well_formed = _tidy(
        block.data, block.size, final, dialect, out, lines, widths
    )
    return Records(out[:written], lines[:rows], widths[:rows], consumed, well_formed)
