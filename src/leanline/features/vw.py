"""Vowpal Wabbit text, in which a line is:

[label [importance [initial margin]]] [tag]|namespace[:scale] name[:value] ... |namespace ...
"""

import math

import numpy as np

from leanline.features.cells import is_not_finite
from leanline.features.decimals import DOT, MINUS, PLUS, is_digit, parse_number_rarely
from leanline.features.keys import group_of, hash_bytes, seed_of
from leanline.features.rows import (
    LARGEST_VALUE,
    Draft,
    Rows,
    append,
    begin_row,
    end_row,
    has_room,
    merge_twins,
    overflowed,
    put,
    put_integer,
)
from leanline.features.runs import BAR, CARET, SHORT, Space, read_names, read_pairs
from leanline.features.sparse import (
    COLON,
    LABEL,
    OFFSET,
    Fault,
    Heads,
    Text,
    begin_head,
    byte_at,
    finish_line,
    is_line_end,
    read_head,
    reject,
    start_after,
    stop_at,
)
from leanline.jit import I32, U8, inline, kernel, outline
from leanline.jit.memory import rarely

TICK = ord("'")


@inline
def _read_before_bar(text: Text, heads: Heads, row: int, stop: int) -> tuple[int, bool]:
    """Read up to the first bar or the line's end. Returns that stop, and whether there was a
    word."""
    field, worded = LABEL, False
    while True:
        start = start_after(text, stop)
        while byte_at(text, stop_at(text, stop)) == COLON:
            stop += 1
        end = stop_at(text, stop)
        if end > start and not heads.faults[row, 0]:
            ticked = byte_at(text, start) == TICK
            if field > OFFSET + 1 or (field > OFFSET and not ticked and byte_at(text, end) != BAR):
                reject(text, heads, row, Fault.WORDS, start)
            elif ticked or byte_at(text, end) == BAR:
                heads.tags[row, 0], heads.tags[row, 1] = start + ticked, end
                field = OFFSET + 1
            elif not read_head(text, heads, row, field, start, end):
                reject(text, heads, row, Fault.LABEL if field == LABEL else Fault.WEIGHT, start)
            field, worded = field + 1, True
        if byte_at(text, end) == BAR or is_line_end(byte_at(text, end)):
            return stop, worded
        stop += 1


@outline
def _is_category(data: U8, start: int, end: int) -> bool:
    """Whether the text after a colon is plainly not meant as a number."""
    digit = start + (data[start] in (PLUS, MINUS))
    digit += data[digit] == DOT
    return end > start and not is_digit(data[digit]) and not is_not_finite(data, start, end)


@outline
def _rare_feature(
    out: Rows, to: int, data: U8, start: int, colon: int, end: int, value: float, position: int
) -> int:
    """Write the name of `:number` or `name:text`, and return where it ends, or 0 if it is
    neither."""
    if data[end] == COLON:
        return 0
    if abs(value) < LARGEST_VALUE:
        return put_integer(out.names, to, position)
    if not (math.isnan(value) and _is_category(data, colon + 1, end)):
        return 0
    written = put(out.names, to, data, start, end)
    out.names[to + colon - start] = ord("=")
    return written


@inline
def _read_features(
    out: Rows, draft: Draft, text: Text, heads: Heads, row: int, stop: int
) -> tuple[Draft, int]:
    """Read from the bar at `stop` to the line's end, and return that stop."""
    data, mark, space = text.data, BAR, Space(0, 0, np.uint64(0), 1.0, 0)
    short = valued = False  # of the last token, which the next ones are probably like
    while not is_line_end(mark):
        opens = mark == BAR
        if short and not opens and space.size < SHORT:
            if valued:
                draft, stop = read_pairs(out, draft, text, stop, space, False)
            elif space.scale == 1:
                draft, stop, space = read_names(out, draft, text, stop, space)
        start, stop = stop_at(text, stop) + 1, stop + 1
        name_end = end = stop_at(text, stop)
        mark, value, odd = byte_at(text, end), 1.0, False
        short, valued = end - start <= SHORT, mark == COLON
        if valued:
            stop += 1
            end = stop_at(text, stop)
            mark, value = byte_at(text, end), parse_number_rarely(data, name_end + 1, end)
            odd = (
                not abs(value) < LARGEST_VALUE or mark == COLON or (name_end == start and not opens)
            )
        if opens:
            if rarely(odd):
                reject(text, heads, row, Fault.VALUE, start)
                break
            space = Space(start, name_end - start, seed_of(data, start, name_end), value, 0)
            continue
        if start == end:
            continue
        if rarely(not has_room(out, draft, space.size + end - start)):
            return overflowed(draft), stop

        # The token overwrites the caret if the namespace has no name.
        caret = put(out.names, draft.name_end, data, space.start, space.start + space.size)
        out.names[caret], to = CARET, caret + (space.size > 0)
        if rarely(odd):
            written = _rare_feature(out, to, data, start, name_end, end, value, space.position)
            if not written:
                reject(text, heads, row, Fault.VALUE, start)
                break
            key = hash_bytes(out.names, to, written, space.seed)
            if math.isnan(value):
                value = 1.0
            else:
                space = Space(space.start, space.size, space.seed, space.scale, space.position + 1)
        else:
            key = hash_bytes(data, start, name_end, space.seed)
            written = put(out.names, to, data, start, name_end)
        if not rarely(value * space.scale == 0):
            draft = append(out, draft, key, value * space.scale, group_of(space.seed), written)
            if rarely(draft.name_end < 0):
                break
    return draft, stop


@kernel
def parse_vw(out: Rows, seen: I32, row: int, text: Text, heads: Heads) -> tuple[int, bool]:
    stop, line = text.cursor[0], text.cursor[1]
    while stop < len(text.stops):
        text.cursor[0], text.cursor[1] = stop, line
        begin_head(heads, row, line)
        draft = begin_row(out, seen, row)
        stop, is_row = _read_before_bar(text, heads, row, stop)
        if byte_at(text, stop_at(text, stop)) == BAR and not heads.faults[row, 0]:
            draft, stop = _read_features(out, draft, text, heads, row, stop)
            is_row = True
        if draft.name_end >= 0:
            draft = merge_twins(out, seen, draft)
        if not end_row(out, seen, row, draft, not heads.faults[row, 0]):
            return row, False
        row += is_row
        stop, line = finish_line(text, stop, line)
    return row, True
