"""The one encoder of tables: files, frames, dicts and requests all come through it."""

import math
from typing import NamedTuple

import numpy as np

from leanline.features.keys import group_of, key_of
from leanline.features.names import (
    EQUALS,
    LONGEST_TEXT,
)
from leanline.features.rows import (
    Cursor,
    Prefix,
    Rows,
    SeenKeys,
    add,
    append,
    begin_row,
    end_row,
    has_room,
    overflowed,
)
from leanline.features.table import knots
from leanline.features.table.cells import (
    NOT_A_NUMBER,
    SPARE_SIZE,
    is_missing,
    is_missing_number,
    is_truth_value,
    is_word,
    number_in,
    span,
    without_point_zero,
)
from leanline.features.table.items import MARK, next_item
from leanline.features.table.many_cells import many_categories, many_lines
from leanline.features.table.parts import FAINT, FAINT_VALUE, HOUR, WEEKDAY
from leanline.features.table.steps import (
    CATEGORY,
    COLUMN,
    FORM,
    NAME_END,
    NAME_START,
    NUMBER,
    PARTS,
    POSITION,
    ROLE,
    SEED,
    STRAY_WORDS,
    TAGS,
    TEXT,
    TIMESTAMP,
    VARIANT,
    Steps,
)
from leanline.features.table.timestamps import FORMATTED, NO_TIME, epoch_hours, hours_in
from leanline.features.table.words import add_text
from leanline.jit import F64, F64_2, I32, I64, U8, Word, inline, kernel, outline
from leanline.jit.buffers import put, put_integer
from leanline.jit.memory import (
    prefetch,
    trailing_zeros,
)
from leanline.jit.vectors import (
    WIDE,
    lane_bits,
    load_wide,
)
from leanline.read.batches import Cells

FEW_CELLS = 3
"""Fewer are quicker one at a time."""

_HOUR, _WEEKDAY = (np.frombuffer(t.ljust(32), np.uint8).copy() for t in (b".hour=", b".weekday="))


class Encoding(NamedTuple):
    """What an encoding may change, and what it reports."""

    scales: F64_2
    """By column."""
    teaches: U8
    """For each row, whether its numbers join the scales' samples. Empty if none do."""
    halts: bool
    """Whether the rows after a bad one will go unlearned, and so teach nothing."""
    faults: I32
    """For each row, 1 + the step whose cell is bad, or 0. One more element is set to 1 if a
    number met a scale that is still sampling."""
    strays: I64
    """For each number column, its cells that were taken as categories."""
    numbers: F64
    spare: U8


def new_encoding(scales: F64_2, rows: int, steps: int, teaches: U8, halts: bool) -> Encoding:
    faults, strays = np.zeros(rows + 1, np.int32), np.zeros(len(scales), np.int64)
    return Encoding(
        scales,
        teaches,
        halts,
        faults,
        strays,
        np.empty(steps + WIDE),
        np.zeros(SPARE_SIZE, np.uint8),
    )


@inline
def _category(
    out: Rows, cursor: Cursor, column: Prefix, data: U8, start: int, end: int
) -> tuple[Word, int]:
    """Write a value's name. Returns its key and where the name ends."""
    name = out.names.written
    at = put(name, cursor.name_end, out.names.columns, column.start, column.end) + 1
    name[at - 1], end = EQUALS, without_point_zero(data, start, end)
    to = put(name, at, data, start, end)
    if is_truth_value(data, start, end):
        for i in range(at, to):
            name[i] |= 0x20
        return key_of(name, at, to, column.seed), to
    return key_of(data, start, end, column.seed), to


@outline
def _add_items(
    out: Rows,
    seen: SeenKeys,
    cursor: Cursor,
    column: Prefix,
    data: U8,
    at: int,
    end: int,
    in_text: bool,
) -> Cursor:
    while at < end:
        first, last, at = next_item(data, at, end, in_text)
        if not has_room(out, cursor, column.end - column.start + last - first + 1):
            return overflowed(cursor)
        if not is_missing(data, first, last):
            key, name_end = _category(out, cursor, column, data, first, last)
            cursor = add(out, seen, cursor, key, 1.0, group_of(column.seed), name_end)
    return cursor


@outline
def _add_time(out: Rows, cursor: Cursor, column: Prefix, parts: int, hour: int) -> Cursor:
    name, seed = out.names.written, column.seed
    for weekday in range(2):
        if not parts & (WEEKDAY if weekday else HOUR):
            continue
        value = FAINT_VALUE if weekday and parts & FAINT else 1.0
        at = put(name, cursor.name_end, out.names.columns, column.start, column.end)
        to = put(name, at, _WEEKDAY, 0, 9) if weekday else put(name, at, _HOUR, 0, 6)
        to = put_integer(name, to, hour // 24 % 7 + 1 if weekday else hour % 24)
        cursor = append(out, cursor, key_of(name, at, to, seed), value, group_of(seed), to)
    return cursor


@inline
def hours_of(cells: Cells, cell: int, form: int, variant: int, spare: U8) -> int:
    start, end = span(cells, cell)
    hours = hours_in(cells.data, start, end, variant)
    is_read = hours != NO_TIME or variant == FORMATTED
    return hours if is_read else epoch_hours(number_in(cells, cell, form, spare))


@inline
def _fetch_ahead(cells: Cells, row: int, positions: I64) -> None:
    """A table that lies by columns is too many streams for the CPU to follow by itself."""
    if cells.stride == len(cells.shapes) and row % 4 == 0 and row + 16 < len(cells.shapes):
        for step in range(len(positions)):
            cell = cells.firsts[row] + positions[step] * cells.stride
            prefetch(cells.offsets, cell + 48)
            prefetch(cells.data, cells.offsets[cell + 16])


@kernel
def encode_table(
    out: Rows, seen: SeenKeys, first_row: int, cells: Cells, program: Steps, work: Encoding
) -> tuple[int, bool]:
    data, steps, rows = cells.data, program.steps, len(cells.shapes)
    borrows = max(len(data), len(out.names.columns)) < LONGEST_TEXT
    for row in range(first_row, rows):
        _fetch_ahead(cells, row, steps[POSITION])
        cursor, shape = begin_row(out, seen, row), cells.shapes[row]
        first, last = program.starts[shape], program.starts[shape + 1]
        first_cell, fault, strayed = cells.firsts[row], 0, False
        following, careful, others = first, first, first + program.categories[shape] * borrows
        while following < last:
            if careful <= following <= others - FEW_CELLS:
                done, cursor = many_categories(
                    out, cursor, cells, first_cell, steps, following, others
                )
                careful = min(following + WIDE, others)
                if done:
                    following = careful
                    continue
            elif careful <= following and program.lines[1, following] > 0:
                are_lines = load_wide(program.lines[1], following, last) > 0.0
                careful = following + trailing_zeros(~lane_bits(are_lines))
                if careful - following >= FEW_CELLS:
                    done, cursor = many_lines(
                        out, cursor, cells, first_cell, program, following, careful, work.numbers
                    )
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
                if (
                    not has_room(out, cursor, room * name_size)
                    or cursor.entries + room > cursor.limit
                ):
                    cursor = overflowed(cursor)
                    break
            if role == NUMBER:
                x = work.numbers[index] = number_in(cells, cell, form, work.spare)
                if x != NOT_A_NUMBER:
                    if not math.isnan(x):
                        scale = work.scales[steps[COLUMN, index]]
                        work.faults[rows] |= scale[knots.COUNT] < knots.SAMPLE
                        cursor = knots.add_number(
                            out, cursor, column, group_of(seed), steps[PARTS, index], scale, x
                        )
                    continue
                if not variant or (variant == STRAY_WORDS and not is_word(cells, cell, form)):
                    fault = index + 1
                    break
                strayed = True

            start, end = span(cells, cell)
            if is_missing(data, start, end):
                continue
            if role == TEXT:
                cursor = add_text(out, seen, cursor, column, steps[PARTS, index], data, start, end)
            elif role == TIMESTAMP:
                hour = hours_of(cells, cell, form, variant, work.spare)
                if hour != NO_TIME:
                    cursor = _add_time(out, cursor, column, steps[PARTS, index], hour)
                elif not is_missing_number(data, start, end):
                    fault = index + 1
                    break
            elif role == TAGS or data[cells.offsets[cell]] == MARK:
                cursor = _add_items(out, seen, cursor, column, data, start, end, role == TAGS)
            elif has_room(out, cursor, name_size + end - start):
                key, name_end = _category(out, cursor, column, data, start, end)
                cursor = append(out, cursor, key, 1.0, group_of(seed), name_end)
            else:
                cursor = overflowed(cursor)
            if cursor.name_end < 0:
                break

        if not end_row(out, seen, row, cursor, fault == 0):
            return row, False
        work.faults[row] = fault
        teaches = row < len(work.teaches) and work.teaches[row] != 0
        if teaches and fault and work.halts:
            for later in range(row, len(work.teaches)):
                work.teaches[later] = False
        for index in range(first, last if (teaches or strayed) and not fault else first):
            if steps[ROLE, index] == NUMBER:
                x = work.numbers[index]
                work.strays[steps[COLUMN, index]] += x == NOT_A_NUMBER
                if teaches and math.isfinite(x):
                    knots.observe(work.scales[steps[COLUMN, index]], x)
    return rows, True
