"""The one encoder of tables: files, frames, dicts and requests all come through it."""

import math
from typing import NamedTuple

import numpy as np

from leanline.features import knots
from leanline.features.cells import (
    NOT_A_NUMBER,
    is_missing,
    is_missing_number,
    is_truth_value,
    may_need_care,
    number_in,
    span,
    without_point_zero,
)
from leanline.features.keys import group_of, hash_bytes
from leanline.features.rows import (
    Draft,
    Prefix,
    Rows,
    add,
    append,
    begin_row,
    end_row,
    has_room,
    overflowed,
    put,
    put_integer,
)
from leanline.features.timestamps import NO_TIME, epoch_hour_of_week, hour_of_week
from leanline.features.words import add_words
from leanline.jit import F64, F64_2, I32, I64, I64_2, U8, Word, inline, kernel, outline
from leanline.jit.memory import PADDING, prefetch, rarely
from leanline.read.batches import LIST_MARK, Cells, trimmed

CATEGORY, NUMBER, TEXT, TIMESTAMP = range(4)

POSITION, FORM, ROLE, VARIANT, SCALE, SEED, NAME_START, NAME_END = range(8)
"""A step of a plan. VARIANT is a timestamp's date order, or 1 for numbers that may be ids."""

SHORT = 32

_MARK = ord(LIST_MARK)
_HOUR, _WEEKDAY = (np.frombuffer(t.ljust(32), np.uint8).copy() for t in (b".hour=", b".weekday="))


class Plan(NamedTuple):
    """What to do with the cells of each shape of row: `steps[starts[shape]:starts[shape + 1]]`."""

    starts: I64
    steps: I64_2
    names: U8


class Pass(NamedTuple):
    """What an encoding may change, and what it reports."""

    scales: F64_2
    teaches: U8
    """For each row, whether its numbers join the scales' samples. Empty if none do."""
    halts: bool
    """Whether the rows after a bad one will go unlearned, and so teach nothing."""
    faults: I32
    """For each row, 1 + the step whose cell is bad, or 0. One more element is set to 1 if a
    number met a scale that is still sampling."""
    numbers: F64
    spare: U8


@inline
def _category(
    out: Rows, draft: Draft, column: Prefix, data: U8, start: int, end: int
) -> tuple[Word, int]:
    """Write a value's name. Returns its key and where the name ends."""
    names, name_start, name_end, seed = column
    at = put(out.names, draft.name_end, names, name_start, name_end + 1)
    end = without_point_zero(data, start, end)
    to = put(out.names, at, data, start, end)
    if is_truth_value(data, start, end):
        for i in range(at, to):
            out.names[i] |= 0x20
        return hash_bytes(out.names, at, to, seed), to
    return hash_bytes(data, start, end, seed), to


@outline
def _add_list(
    out: Rows,
    seen: I32,
    draft: Draft,
    column: Prefix,
    data: U8,
    at: int,
    end: int,
) -> Draft:
    while at < end:
        stop = at + 1
        while stop < end and data[stop] != _MARK:
            stop += 1
        first, last = trimmed(data, at, stop)
        if not has_room(out, draft, column.end - column.start + stop - at):
            return overflowed(draft)
        if not is_missing(data, first, last):
            key, name_end = _category(out, draft, column, data, first, last)
            draft = add(out, seen, draft, key, 1.0, group_of(column.seed), name_end)
        at = stop
    return draft


@outline
def _add_time(out: Rows, draft: Draft, column: Prefix, hour: int) -> Draft:
    names, name_start, name_end, seed = column
    for weekday in range(2):
        at = put(out.names, draft.name_end, names, name_start, name_end)
        to = put(out.names, at, _WEEKDAY, 0, 9) if weekday else put(out.names, at, _HOUR, 0, 6)
        to = put_integer(out.names, to, hour // 24 + 1 if weekday else hour % 24)
        draft = append(out, draft, hash_bytes(out.names, at, to, seed), 1.0, group_of(seed), to)
    return draft


@outline
def _plain_categories(
    out: Rows, draft: Draft, cells: Cells, first_cell: int, plan: Plan, index: int, last: int
) -> tuple[Draft, int]:
    """Most cells of a click log are short categories that stand as they are. Take as many of those
    as follow step `index`, in a loop small enough to live in registers."""
    data, steps = cells.data, plan.steps
    room = min(
        draft.limit - draft.entries, (len(out.names) - PADDING - draft.name_end) // (2 * SHORT)
    )
    for at in range(index, min(last, index + room)):
        cell = first_cell + steps[at, POSITION] * cells.stride
        start, end = cells.offsets[cell], cells.offsets[cell + 1] - cells.gap
        prefetch(data, start + 128)
        prefetch(cells.offsets, cell + 32)
        if rarely(steps[at, ROLE] != CATEGORY):
            return draft, at
        if start == end:
            continue
        name_start = steps[at, NAME_START]
        name_end = steps[at, NAME_END] + 1
        seed = np.uint64(steps[at, SEED])
        written = 0
        long = (end - start > SHORT) | (name_end - name_start > SHORT)
        if rarely(long | may_need_care(data, start, end)):
            return draft, at
        if len(out.name_ends):
            written = put(out.names, draft.name_end, plan.names, name_start, name_end)
            written = put(out.names, written, data, start, end)
        draft = append(out, draft, hash_bytes(data, start, end, seed), 1.0, group_of(seed), written)
    return draft, min(last, index + max(room, 0))


@kernel
def encode_table(
    out: Rows, seen: I32, first_row: int, cells: Cells, plan: Plan, work: Pass
) -> tuple[int, bool]:
    data, rows = cells.data, len(cells.shapes)
    for row in range(first_row, rows):
        draft = begin_row(out, seen, row)
        first, last = plan.starts[cells.shapes[row]], plan.starts[cells.shapes[row] + 1]
        first_cell, fault = cells.firsts[row], 0
        following, plain = first, True
        while following < last:
            if plain and plan.steps[following, ROLE] == CATEGORY:
                before = following
                draft, following = _plain_categories(
                    out, draft, cells, first_cell, plan, following, last
                )
                plain = following > before  # or these are not that kind of cells
                if following == last:
                    break
            index, following = following, following + 1
            step = plan.steps[index]
            cell, role = first_cell + step[POSITION] * cells.stride, step[ROLE]
            seed = np.uint64(step[SEED])
            column = Prefix(plan.names, step[NAME_START], step[NAME_END], seed)
            name_size = step[NAME_END] - step[NAME_START] + knots.LONGEST_SUFFIX

            if role != CATEGORY:
                room = knots.MOST_ENTRIES
                if not has_room(out, draft, room * name_size) or draft.entries + room > draft.limit:
                    draft = overflowed(draft)
                    break
            if role == NUMBER:
                x = work.numbers[index] = number_in(cells, cell, step[FORM], work.spare)
                if x != NOT_A_NUMBER:
                    if not math.isnan(x):
                        scale = work.scales[step[SCALE]]
                        work.faults[rows] |= scale[knots.COUNT] < knots.SAMPLE
                        draft = knots.add_number(out, draft, column, group_of(seed), scale, x)
                    continue
                if not step[VARIANT]:
                    fault = index + 1
                    break

            start, end = span(cells, cell)
            if is_missing(data, start, end):
                continue
            if role == TEXT:
                draft = add_words(out, seen, draft, column, group_of(seed), data, start, end)
            elif role == TIMESTAMP:
                hour = hour_of_week(data, start, end, step[VARIANT])
                if hour == NO_TIME:
                    hour = epoch_hour_of_week(number_in(cells, cell, step[FORM], work.spare))
                if hour != NO_TIME:
                    draft = _add_time(out, draft, column, hour)
                elif not is_missing_number(data, start, end):
                    fault = index + 1
                    break
            elif data[cells.offsets[cell]] == _MARK:
                draft = _add_list(out, seen, draft, column, data, start, end)
            elif has_room(out, draft, name_size + end - start):
                key, name_end = _category(out, draft, column, data, start, end)
                draft = append(out, draft, key, 1.0, group_of(seed), name_end)
            else:
                draft = overflowed(draft)
            if draft.name_end < 0:
                break

        if not end_row(out, seen, row, draft, fault == 0):
            return row, False
        work.faults[row] = fault
        teaches = row < len(work.teaches) and work.teaches[row] != 0
        if teaches and fault and work.halts:
            for later in range(row, len(work.teaches)):
                work.teaches[later] = False
        if teaches and not fault:
            for index in range(first, last):
                if plan.steps[index, ROLE] == NUMBER and math.isfinite(work.numbers[index]):
                    knots.observe(work.scales[plan.steps[index, SCALE]], work.numbers[index])
    return rows, True
