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
from leanline.features.keys import group_of, hash_many, key_of
from leanline.features.names import CELL, EQUALS, LONGEST_BORROWED, LONGEST_TEXT, borrowed
from leanline.features.rows import (
    Draft,
    Pad,
    Prefix,
    Rows,
    add,
    append,
    append_many,
    begin_row,
    end_row,
    has_room,
    overflowed,
)
from leanline.features.text import put, put_integer
from leanline.features.timestamps import NO_TIME, epoch_hour_of_week, hour_of_week
from leanline.features.words import add_words
from leanline.jit import F64, F64_2, I32, I64, I64_2, U8, Word, inline, kernel, outline
from leanline.jit.memory import load_two_words, load_word, prefetch, rarely
from leanline.jit.vectors import WIDE, counting_wide, load_wide, splat_wide, where
from leanline.read.batches import LIST_MARK, Cells, trimmed

CATEGORY, NUMBER, TEXT, TIMESTAMP = range(4)

POSITION, FORM, ROLE, VARIANT, SCALE, SEED, NAME_START, NAME_END = range(8)
"""A step of a plan. VARIANT is a timestamp's date order, or 1 for numbers that may be ids."""

FEW_CATEGORIES = 3
"""Fewer are quicker one at a time."""

_MARK = ord(LIST_MARK)
_HOUR, _WEEKDAY = (np.frombuffer(t.ljust(32), np.uint8).copy() for t in (b".hour=", b".weekday="))


class Plan(NamedTuple):
    """What to do with the cells of each shape of row: steps `starts[shape]:starts[shape + 1]`."""

    starts: I64
    categories: I64
    """For each shape, how many of its steps are categories. Those come first."""
    steps: I64_2
    """By field and step."""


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
    name = out.names.written
    at = put(name, draft.name_end, out.names.columns, column.start, column.end) + 1
    name[at - 1], end = EQUALS, without_point_zero(data, start, end)
    to = put(name, at, data, start, end)
    if is_truth_value(data, start, end):
        for i in range(at, to):
            name[i] |= 0x20
        return key_of(name, at, to, column.seed), to
    return key_of(data, start, end, column.seed), to


@outline
def _add_list(
    out: Rows,
    pad: Pad,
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
            draft = add(out, pad, draft, key, 1.0, group_of(column.seed), name_end)
        at = stop
    return draft


@outline
def _add_time(out: Rows, draft: Draft, column: Prefix, hour: int) -> Draft:
    name, seed = out.names.written, column.seed
    for weekday in range(2):
        at = put(name, draft.name_end, out.names.columns, column.start, column.end)
        to = put(name, at, _WEEKDAY, 0, 9) if weekday else put(name, at, _HOUR, 0, 6)
        to = put_integer(name, to, hour // 24 + 1 if weekday else hour % 24)
        draft = append(out, draft, key_of(name, at, to, seed), 1.0, group_of(seed), to)
    return draft


@inline
def _many_categories(
    out: Rows, draft: Draft, cells: Cells, first_cell: int, steps: I64_2, index: int, last: int
) -> tuple[bool, Draft]:
    """Most cells of a click log are categories that stand as they are. If those of the next `WIDE`
    steps before `last` are, take them at once."""
    data, places = cells.data, load_wide(steps[POSITION], index, last) * cells.stride
    offsets = load_word(cells.offsets, first_cell + places)
    starts, ends = offsets & 0xFFFFFFFF, (offsets >> 32) - cells.gap
    ends = where(counting_wide(index) < last, ends, starts)
    first, second = load_two_words(data, starts)
    kept, sizes = ends > starts, ends - starts
    odd = kept & (may_need_care(data, first, ends) | (sizes > LONGEST_BORROWED))
    if rarely(odd) or rarely(draft.entries + WIDE > draft.limit):
        return False, draft
    seeds = load_wide(steps[SEED], index, last)
    keys = hash_many(data, starts, ends, first, second) * seeds
    notes = borrowed(CELL, load_wide(steps[NAME_START], index, last), starts, sizes)
    return True, append_many(out, draft, kept, keys, splat_wide(1.0), group_of(seeds), notes)


@inline
def _fetch_ahead(cells: Cells, row: int, positions: I64) -> None:
    """A table that lies by columns is too many streams for the CPU to follow by itself."""
    if cells.stride > 1 and row % 4 == 0 and row + 16 < len(cells.shapes):
        for step in range(len(positions)):
            cell = cells.firsts[row] + positions[step] * cells.stride
            prefetch(cells.offsets, cell + 48)
            prefetch(cells.data, cells.offsets[cell + 16])


@kernel
def encode_table(
    out: Rows, pad: Pad, first_row: int, cells: Cells, plan: Plan, work: Pass
) -> tuple[int, bool]:
    data, steps, rows = cells.data, plan.steps, len(cells.shapes)
    borrows = max(len(data), len(out.names.columns)) < LONGEST_TEXT
    for row in range(first_row, rows):
        _fetch_ahead(cells, row, steps[POSITION])
        draft, shape = begin_row(out, pad, row), cells.shapes[row]
        first, last = plan.starts[shape], plan.starts[shape + 1]
        first_cell, fault = cells.firsts[row], 0
        following, careful, others = first, first, first + plan.categories[shape] * borrows
        while following < last:
            if careful <= following <= others - FEW_CATEGORIES:
                done, draft = _many_categories(
                    out, draft, cells, first_cell, steps, following, others
                )
                careful = min(following + WIDE, others)
                if done:
                    following = careful
                    continue
            index, following = following, following + 1
            cell, role = first_cell + steps[POSITION, index] * cells.stride, steps[ROLE, index]
            form, variant = steps[FORM, index], steps[VARIANT, index]
            seed = np.uint64(steps[SEED, index])
            column = Prefix(steps[NAME_START, index], steps[NAME_END, index], seed)
            name_size = column.end - column.start + knots.LONGEST_SUFFIX

            if role != CATEGORY:
                room = knots.MOST_ENTRIES
                if not has_room(out, draft, room * name_size) or draft.entries + room > draft.limit:
                    draft = overflowed(draft)
                    break
            if role == NUMBER:
                x = work.numbers[index] = number_in(cells, cell, form, work.spare)
                if x != NOT_A_NUMBER:
                    if not math.isnan(x):
                        scale = work.scales[steps[SCALE, index]]
                        work.faults[rows] |= scale[knots.COUNT] < knots.SAMPLE
                        draft = knots.add_number(out, draft, column, group_of(seed), scale, x)
                    continue
                if not variant:
                    fault = index + 1
                    break

            start, end = span(cells, cell)
            if is_missing(data, start, end):
                continue
            if role == TEXT:
                draft = add_words(out, pad, draft, column, group_of(seed), data, start, end)
            elif role == TIMESTAMP:
                hour = hour_of_week(data, start, end, variant)
                if hour == NO_TIME:
                    hour = epoch_hour_of_week(number_in(cells, cell, form, work.spare))
                if hour != NO_TIME:
                    draft = _add_time(out, draft, column, hour)
                elif not is_missing_number(data, start, end):
                    fault = index + 1
                    break
            elif data[cells.offsets[cell]] == _MARK:
                draft = _add_list(out, pad, draft, column, data, start, end)
            elif has_room(out, draft, name_size + end - start):
                key, name_end = _category(out, draft, column, data, start, end)
                draft = append(out, draft, key, 1.0, group_of(seed), name_end)
            else:
                draft = overflowed(draft)
            if draft.name_end < 0:
                break

        if not end_row(out, pad, row, draft, fault == 0):
            return row, False
        work.faults[row] = fault
        teaches = row < len(work.teaches) and work.teaches[row] != 0
        if teaches and fault and work.halts:
            for later in range(row, len(work.teaches)):
                work.teaches[later] = False
        if teaches and not fault:
            for index in range(first, last):
                if steps[ROLE, index] == NUMBER and math.isfinite(work.numbers[index]):
                    knots.observe(work.scales[steps[SCALE, index]], work.numbers[index])
    return rows, True
