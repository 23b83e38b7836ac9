"""Ordinary cells, many at a time. The table kernel takes any other, and defines what cells mean."""

import math

import numpy as np

from leanline.features.keys import group_of, hash_many, key_of_word
from leanline.features.names import (
    CELL,
    COLUMN_SHIFT,
    LINE,
    LONGEST_BORROWED,
    borrowed,
    numbered,
)
from leanline.features.rows import (
    Cursor,
    Rows,
    append_many,
)
from leanline.features.table.cells import (
    may_need_care,
)
from leanline.features.table.steps import (
    FORM,
    NAME_START,
    POSITION,
    SEED,
    Steps,
)
from leanline.jit import F64, I64_2, inline, outline
from leanline.jit.decimals import parse_numbers
from leanline.jit.lanes import copysign, fabs
from leanline.jit.memory import (
    float_from_bits,
    load_two_words,
    load_word,
    rarely,
)
from leanline.jit.vectors import (
    WIDE,
    Words,
    counting_wide,
    lane_bits,
    load_wide,
    splat_wide,
    store,
    where,
)
from leanline.read.batches import BINARY, Cells


@inline
def _spans(
    cells: Cells, first_cell: int, steps: I64_2, index: int, last: int
) -> tuple[Words, Words]:
    """Of the next `WIDE` steps. From `last` on, they are empty."""
    places = load_wide(steps[POSITION], index, last) * cells.stride
    offsets = load_word(cells.offsets, first_cell + places)
    starts, ends = offsets & 0xFFFFFFFF, (offsets >> 32) - cells.gap
    return starts, where(counting_wide(index) < last, ends, starts)


@inline
def many_categories(
    out: Rows, cursor: Cursor, cells: Cells, first_cell: int, steps: I64_2, index: int, last: int
) -> tuple[bool, Cursor]:
    """Most cells of a click log are categories that stand as they are. If those of the next `WIDE`
    steps before `last` are, take them at once."""
    data, (starts, ends) = cells.data, _spans(cells, first_cell, steps, index, last)
    first, second = load_two_words(data, starts)
    kept, sizes = ends > starts, ends - starts
    odd = kept & (may_need_care(data, first, ends) | (sizes > LONGEST_BORROWED))
    if rarely(odd) or rarely(cursor.entries + WIDE > cursor.limit):
        return False, cursor
    seeds = load_wide(steps[SEED], index, last)
    keys = hash_many(data, starts, ends, first, second) * seeds
    notes = borrowed(CELL, load_wide(steps[NAME_START], index, last), starts, sizes)
    return True, append_many(out, cursor, kept, keys, splat_wide(1.0), group_of(seeds), notes)


@outline
def many_lines(
    out: Rows,
    cursor: Cursor,
    cells: Cells,
    first_cell: int,
    program: Steps,
    index: int,
    last: int,
    numbers: F64,
) -> tuple[bool, Cursor]:
    """The same for the numbers of a wide table, most of which are only a straight line."""
    steps, lines = program.steps, program.lines
    starts, ends = _spans(cells, first_cell, steps, index, last)
    first, second = load_two_words(cells.data, starts)
    is_binary, x = load_wide(steps[FORM], index, last) == BINARY, float_from_bits(first)
    if lane_bits(~is_binary & (ends > starts)):
        x = where(is_binary, x, parse_numbers(cells.data, starts, ends, first, second))
    if rarely((ends > starts) & ~(fabs(x) < math.inf)) or cursor.entries + WIDE > cursor.limit:
        return False, cursor
    store(numbers, index, where(ends > starts, x, math.nan))
    z = (x - load_wide(lines[0], index, last)) / load_wide(lines[1], index, last)
    clip, seeds = load_wide(lines[2], index, last), load_wide(steps[SEED], index, last)
    values = where(fabs(z) > clip, copysign(clip, z), z) * load_wide(lines[3], index, last)
    keys = seeds * key_of_word(np.uint64(0), -LINE, np.uint64(1))
    notes = load_wide(steps[NAME_START], index, last) << COLUMN_SHIFT | numbered(LINE, 0, 0)
    kept = (ends > starts) & (values != 0.0)
    return True, append_many(out, cursor, kept, keys, values, group_of(seeds) ^ 1, notes)
