"""What the table kernel is told to do with each cell."""

from typing import NamedTuple

from leanline.jit import F64_2, I64, I64_2

CATEGORY, NUMBER, TEXT, TIMESTAMP, TAGS = range(5)

STEP_SIZE = 9
POSITION, FORM, ROLE, VARIANT, PARTS, COLUMN, SEED, NAME_START, NAME_END = range(STEP_SIZE)
"""What a step knows of its cell and its column."""

ANY_TEXT, STRAY_WORDS = 1, 2
"""The variants of a number column that takes some cells as categories: all that are no numbers,
since it may hold ids in hex, or those that don't look like a number gone wrong."""

LISTS = 1
"""The variant of a category column that has held lists."""


class Steps(NamedTuple):
    """What to do with the cells of each shape of row: steps `starts[shape]:starts[shape + 1]`."""

    starts: I64
    categories: I64
    """For each shape, how many of its steps are categories. Those come first."""
    steps: I64_2
    """By field and step."""
    lines: F64_2
    """By term and step: `knots.line_terms`."""
