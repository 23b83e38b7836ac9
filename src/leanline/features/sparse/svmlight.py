"""svmlight text: `label[:weight] [qid:n] [field:]index:value ... [# comment]`.

An index is a name, the same feature as that word in Vowpal Wabbit text, where a field, as libffm
has them, would be its namespace.
"""

import math

import numpy as np

from leanline.features.keys import default_seed, group_of, key_of, seed_of
from leanline.features.names import BAR, CARET, COLON, token_end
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
    WEIGHT,
    Fault,
    Heads,
    after_line_end,
    begin_head,
    line_end,
    read_head,
    reject,
)
from leanline.features.sparse.plain_words import Space, read_run
from leanline.features.sparse.window import Window, clear
from leanline.jit import U8, inline, kernel, outline
from leanline.jit.buffers import put
from leanline.jit.decimals import DOT, MINUS, PLUS, ZERO, are_digits, is_digit, parse_number_rarely
from leanline.jit.memory import load_word, rarely
from leanline.read.batches import SPACE
from leanline.read.blocks import LF

HASH = ord("#")

_QID = np.uint64(int.from_bytes(b"qid:", "little"))


@inline
def _name_start(data: U8, start: int, end: int) -> int:
    """Past an index's leading zeros, or -1 for what is neither a whole number nor a word."""
    if start == end or data[start] in (PLUS, MINUS, DOT) or is_digit(data[start]):
        if start == end or not are_digits(data, start, end):
            return (
                start if math.isnan(parse_number_rarely(data, start, end)) and end > start else -1
            )
        while data[start] == ZERO and start + 1 < end:
            start += 1
    return start


@outline
def _read_pair(out: Rows, cursor: Cursor, heads: Heads, row: int, start: int) -> tuple[Cursor, int]:
    """The word at `start`. Also returns where the next one starts."""
    data, text, first = out.names.text, out.names.written, start
    colon = token_end(data, start, HASH)
    end = token_end(data, colon + 1, HASH) if data[colon] == COLON else colon
    if start == end or load_word(data, start) & np.uint64(0xFFFFFFFF) == _QID:
        return cursor, end + 1
    if data[end] == COLON:  # after a field
        first, colon, end = colon + 1, end, token_end(data, end + 1, HASH)
    name, value = (
        _name_start(data, first, colon),
        parse_number_rarely(data, min(colon + 1, end), end),
    )
    if colon == end or name < 0 or first == start + 1:
        reject(data, heads, row, Fault.PAIR, start)
    elif not abs(value) < LARGEST_VALUE or data[end] == COLON:
        reject(data, heads, row, Fault.VALUE, start)
    elif not has_room(out, cursor, colon - start + 1):
        cursor = overflowed(cursor)
    elif value != 0:
        to, seed = cursor.name_end, default_seed()
        if first > start:
            text[to] = BAR
            seed = seed_of(text, to, put(text, to + 1, data, start, first - 1))
            to = put(text, to, data, start, first)
            text[to - 1] = CARET
        written = put(text, to, data, name, colon)
        cursor = append(
            out, cursor, key_of(data, name, colon, seed), value, group_of(seed), written
        )
    return cursor, end + 1


@kernel
def parse_svmlight(
    out: Rows, seen: SeenKeys, row: int, window: Window, heads: Heads
) -> tuple[int, bool]:
    data, start, line = out.names.text, heads.cursor[0], heads.cursor[1]
    space = Space(window.size, default_seed(), 1.0, 0)
    clear(window)
    while start <= window.size:
        begin_head(heads, row, line)
        cursor, at, end = begin_row(out, seen, row), start, line_end(data, start, HASH)
        while rarely(data[at] <= SPACE) and at < end:
            at += 1
        is_row, label_end = at < end, token_end(data, at, HASH)
        if is_row and (data[label_end] != COLON or heads.weighted):
            if not read_head(data, heads, row, LABEL, at, label_end):
                reject(data, heads, row, Fault.LABEL, at)
            at = label_end + 1
            if rarely(data[label_end] == COLON):
                weight, label_end = at, token_end(data, at, HASH)
                if not read_head(data, heads, row, WEIGHT, weight, label_end):
                    reject(data, heads, row, Fault.WEIGHT, weight)
                at = label_end + 1
        while at < end and cursor.name_end >= 0 and not heads.faults[row, 0]:
            cursor, _, at = read_run(out, cursor, window, at, end, space, True)
            if rarely(at < end):
                cursor, at = _read_pair(out, cursor, heads, row, at)
        if not end_row(out, seen, row, merge_twins(out, seen, cursor), not heads.faults[row, 0]):
            heads.cursor[0], heads.cursor[1] = start, line
            return row, False
        row, start, line = row + is_row, after_line_end(data, line_end(data, end, LF)), line + 1
    return row, True
