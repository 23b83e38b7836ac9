"""Vowpal Wabbit text, in which a line is:

[tag TAB][label [importance [initial margin]]] [tag]|namespace[:scale] name[:value] ... |...
"""

import math

import numpy as np

from leanline.features.keys import group_of, key_of, seed_of
from leanline.features.names import BAR, CARET, COLON, EQUALS, token_end
from leanline.features.rows import (
    LARGEST_VALUE,
    Cursor,
    Rows,
    SeenKeys,
    append,
    begin_row,
    end_row,
    has_room,
    merge_twins,
    overflowed,
)
from leanline.features.sparse.heads import (
    LABEL,
    OFFSET,
    Fault,
    Heads,
    after_line_end,
    begin_head,
    is_line_end,
    line_end,
    read_head,
    reject,
)
from leanline.features.sparse.plain_words import Space, read_run
from leanline.features.sparse.window import Window, clear
from leanline.features.table.cells import is_not_finite
from leanline.jit import U8, Word, inline, kernel, outline
from leanline.jit.buffers import put, put_integer
from leanline.jit.decimals import DOT, MINUS, PLUS, is_digit, parse_number_rarely
from leanline.jit.memory import below_bits, equal_bits, rarely, trailing_zeros
from leanline.read.batches import SPACE
from leanline.read.blocks import CR, LF
from leanline.read.records import TAB

TICK = ord("'")


@inline
def _head_marks(data: U8, at: int) -> Word:
    """Tabs, bars and line ends."""
    return below_bits(data, at, CR + 1) | equal_bits(data, at, BAR)


@outline
def _is_followed_by_label(data: U8, start: int, tab: int) -> bool:
    bar, word = line_end(data, start, BAR), tab
    while word < bar and data[word] <= SPACE:
        word += 1
    return word < bar and data[word] != TICK and token_end(data, word, BAR) < bar


@inline
def _read_before_bar(data: U8, heads: Heads, row: int, start: int) -> tuple[int, bool]:
    """Read up to the first bar or the line's end. Returns that place, and whether there was a
    word."""
    field, tab = LABEL, start + trailing_zeros(_head_marks(data, start))
    tab = line_end(data, start, TAB) if rarely(tab == start + 64) else tab
    if rarely(data[tab] == TAB) and _is_followed_by_label(data, start, tab):
        heads.tags[row, 0], heads.tags[row, 1], start = start, tab, tab + 1
    while data[start] != BAR:
        end = token_end(data, start, BAR)
        while rarely(data[end] == COLON):
            end = token_end(data, end + 1, BAR)
        if end > start and not heads.faults[row, 0]:
            ticked = data[start] == TICK
            if field > OFFSET + 1 or (field > OFFSET and not ticked and data[end] != BAR):
                reject(data, heads, row, Fault.WORDS, start)
            elif ticked or data[end] == BAR:
                heads.tags[row, 0], heads.tags[row, 1] = start + ticked, end
                field = OFFSET + 1
            elif not read_head(data, heads, row, field, start, end):
                reject(data, heads, row, Fault.LABEL if field == LABEL else Fault.WEIGHT, start)
            field += 1
        if data[end] == BAR or is_line_end(data[end]):
            return end, field > LABEL
        start = end + 1
    return start, field > LABEL


@outline
def _is_category(data: U8, start: int, end: int) -> bool:
    """Whether the text after a colon is plainly not meant as a number."""
    digit = start + (data[start] in (PLUS, MINUS))
    digit += data[digit] == DOT
    is_word = end > start and not is_digit(data[digit]) and data[start] != COLON
    return is_word and not is_not_finite(data, start, end)


@inline
def _put_odd_name(
    name: U8, to: int, data: U8, start: int, colon: int, end: int, value: float, position: int
) -> int:
    """Write the name of `:number` or `name:text`, and return where it ends, or 0 if it is
    neither."""
    if abs(value) < LARGEST_VALUE:
        return put_integer(name, to, position)
    if not (math.isnan(value) and _is_category(data, colon + 1, end)):
        return 0
    written = put(name, to, data, start, end)
    name[to + colon - start] = EQUALS
    return written


@outline
def _read_word(
    out: Rows, cursor: Cursor, heads: Heads, row: int, at: int, space: Space
) -> tuple[Cursor, Space, int]:
    """The tokens from `at` up to the next space. Also returns where the next word starts."""
    data, name, mark = out.names.text, out.names.written, COLON
    space_end = token_end(data, space.start, BAR)
    while mark > SPACE and cursor.name_end >= 0:
        start, opens, value, odd = at, mark == BAR, 1.0, False
        name_end = end = token_end(data, start, BAR)
        if data[end] == COLON:
            while data[end] == COLON:
                end = token_end(data, end + 1, BAR)
            value = parse_number_rarely(data, name_end + 1, end)
            odd = not abs(value) < LARGEST_VALUE
            odd |= name_end == start and not opens
        mark, at = data[end], end + 1
        if opens and odd:
            reject(data, heads, row, Fault.VALUE, start)
            break
        if opens:
            space, space_end = Space(start, seed_of(data, start - 1, name_end), value, 0), name_end
        if opens or start == end:
            continue
        if not has_room(out, cursor, space_end - space.start + end - start):
            return overflowed(cursor), space, at

        # The token overwrites the caret if the namespace has no name.
        caret = put(name, cursor.name_end, data, space.start, space_end)
        name[caret], to = CARET, caret + (space_end > space.start)
        if odd:
            written = _put_odd_name(name, to, data, start, name_end, end, value, space.position)
            if not written:
                reject(data, heads, row, Fault.VALUE, start)
                break
            key = key_of(name, to, written, space.seed)
            if not math.isnan(value):
                space = Space(space.start, space.seed, space.scale, space.position + 1)
        else:
            key = key_of(data, start, name_end, space.seed)
            written = put(name, to, data, start, name_end)
        value = 1.0 if math.isnan(value) else value * space.scale
        if value != 0:
            cursor = append(out, cursor, key, value, group_of(space.seed), written)
    return cursor, space, at


@kernel
def parse_vw(out: Rows, seen: SeenKeys, row: int, window: Window, heads: Heads) -> tuple[int, bool]:
    data, start, line = out.names.text, heads.cursor[0], heads.cursor[1]
    clear(window)
    while start <= window.size:
        begin_head(heads, row, line)
        cursor, end = begin_row(out, seen, row), line_end(data, start, LF)
        at, has_head = _read_before_bar(data, heads, row, start)
        is_row, space = has_head or at < end, Space(end, np.uint64(0), 1.0, 0)
        while at < end and cursor.name_end >= 0 and not heads.faults[row, 0]:
            cursor, space, at = read_run(out, cursor, window, at, end, space, False)
            if rarely(at < end):
                cursor, space, at = _read_word(out, cursor, heads, row, at, space)
        if not end_row(out, seen, row, merge_twins(out, seen, cursor), not heads.faults[row, 0]):
            heads.cursor[0], heads.cursor[1] = start, line
            return row, False
        row, start, line = row + is_row, after_line_end(data, end), line + 1
    return row, True
