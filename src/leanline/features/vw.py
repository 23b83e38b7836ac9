"""Vowpal Wabbit text.

[label [importance [initial margin]]] [tag]|namespace[:scale] name[:value] ... |namespace ...
"""

import math

from leanline.features.cells import is_not_finite
from leanline.features.decimals import DOT, MINUS, PLUS, is_digit, parse_number, parse_number_rarely
from leanline.features.keys import group_of, hash_bytes, seed_of
from leanline.features.rows import (
    LARGEST_VALUE,
    Draft,
    Rows,
    add,
    begin_row,
    end_row,
    has_room,
    overflowed,
    put,
    put_integer,
)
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
from leanline.read.batches import SPACE

BAR, TICK = b"|'"


@inline
def _read_before_bar(text: Text, heads: Heads, row: int, stop: int) -> tuple[int, bool]:
    """Read up to the first bar or the line's end. Returns that stop, and whether there was a word."""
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


@inline
def _read_namespace(
    out: Rows, seen: I32, draft: Draft, text: Text, heads: Heads, row: int, stop: int
) -> tuple[Draft, int]:
    """Read from the bar at `stop` to the next bar or the line's end, and return that stop."""
    data, space = text.data, stop_at(text, stop) + 1
    stop += 1
    space_end = end = stop_at(text, stop)
    seed, scale, position = seed_of(data, space, space_end), 1.0, 0
    prefix = space_end - space + (space_end > space)
    if byte_at(text, end) == COLON:
        stop += 1
        end = stop_at(text, stop)
        scale = parse_number_rarely(data, space_end + 1, end)
        if not abs(scale) < LARGEST_VALUE or byte_at(text, end) == COLON:
            reject(text, heads, row, Fault.VALUE, space)
            return draft, stop

    while byte_at(text, end) == SPACE or not (
        byte_at(text, end) == BAR or is_line_end(byte_at(text, end))
    ):
        start, stop = end + 1, stop + 1
        name_end = end = stop_at(text, stop)
        value, valued = scale, byte_at(text, end) == COLON
        if valued:
            stop += 1
            end = stop_at(text, stop)
            value *= parse_number(data, name_end + 1, end)
        elif start == end:
            continue
        if not has_room(out, draft, prefix + end - start):
            return overflowed(draft), stop
        to = draft.name_end + prefix
        if prefix:
            out.names[put(out.names, draft.name_end, data, space, space_end)] = ord("^")

        if not valued or (
            abs(value) < LARGEST_VALUE and name_end > start and byte_at(text, end) != COLON
        ):
            key, written = (
                hash_bytes(data, start, name_end, seed),
                put(out.names, to, data, start, name_end),
            )
        else:
            if byte_at(text, end) != COLON and abs(value) < LARGEST_VALUE:
                written, position = put_integer(out.names, to, position), position + 1
            elif (
                byte_at(text, end) != COLON
                and math.isnan(value)
                and _is_category(data, name_end + 1, end)
            ):
                written, value = put(out.names, to, data, start, end), scale
                out.names[to + name_end - start] = ord("=")
            else:
                reject(text, heads, row, Fault.VALUE, start)
                break
            key = hash_bytes(out.names, to, written, seed)
        if value != 0:
            draft = add(out, seen, draft, key, value, group_of(seed), written)
    return draft, stop


@kernel
def parse_vw(out: Rows, seen: I32, row: int, text: Text, heads: Heads) -> tuple[int, bool]:
    stop, line = text.cursor[0], text.cursor[1]
    while stop < len(text.stops):
        text.cursor[0], text.cursor[1] = stop, line
        begin_head(heads, row, line)
        draft = begin_row(out, seen, row)
        stop, is_row = _read_before_bar(text, heads, row, stop)
        while (
            byte_at(text, stop_at(text, stop)) == BAR
            and not heads.faults[row, 0]
            and draft.name_end >= 0
        ):
            draft, stop = _read_namespace(out, seen, draft, text, heads, row, stop)
            is_row = True
        if not end_row(out, seen, row, draft, not heads.faults[row, 0]):
            return row, False
        row += is_row
        stop, line = finish_line(text, stop, line)
    return row, True
