"""What the kernels of `loop` take and give."""

from collections.abc import Callable
from typing import NamedTuple

from leanline.jit import F64, F64_2, I32, I64
from leanline.learn.methods.rule import Parameters

NOWHERE, INTERCEPT, FIRST_SLOT = 0, 1, 2
"""Slot 0 takes unknown features and padding, and its weight stays 0."""

LOSS, LEAST, SLOPE, MARGINS = range(4)
"""A row's outcome: its loss, the least loss that its label allows, the slope that the first output
learned from, its margins, and then its predictions."""

CLOCK, LOWEST_LABEL, HIGHEST_LABEL, CLIP_GROWTH, SLOPE_SIZE = range(5)
"""What the loop carries from row to row."""


class Arrays(NamedTuple):
    """A linear model as the kernels see it."""

    records: F64
    """The method's fields for each slot and output."""
    rows: I64
    """One counter: t."""
    carried: F64
    baselines: F64
    """One for each output."""
    parameters: Parameters
    intercept: bool
    clip: float
    quantile: float
    copies: float
    """How many rows each row stands for, when shards learn apart."""


class SlotRows(NamedTuple):
    """Rows of (slot, value), in which no slot but NOWHERE repeats."""

    indptr: I64
    slots: I32
    values: F64
    """Empty if they are all 1."""
    labels: F64
    """NaN for a row that is only predicted."""
    weights: F64
    offsets: F64
    """Initial margins."""


class Workspace(NamedTuple):
    """Scratch for the longest row, with the intercept as a block of its own in front."""

    places: I64
    values: F64
    gathered: F64
    clamped: F64
    by_class: F64


Loop = Callable[[Arrays, SlotRows, int, int, Workspace, F64_2], int]
"""`(model, rows, start, stop, workspace, outcomes)` fills the outcomes of rows `start:stop`. It
returns the row reached, which is short of `stop` if that row's numbers would overflow."""


def predictions_of(outcomes: F64_2) -> F64_2:
    return outcomes[:, MARGINS + (outcomes.shape[1] - MARGINS) // 2 :]


def margins_of(outcomes: F64_2) -> F64_2:
    return outcomes[:, MARGINS : MARGINS + (outcomes.shape[1] - MARGINS) // 2]
