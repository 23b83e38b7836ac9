"""Score with a running average of the weights (Polyak and Juditsky 1992). Learning is unchanged.

Early in a stream the last few rows push the weights about, most of all under an unbounded slope.
So at 16 points in each doubling of the rows, a mean moves a quarter of the way to the weights. It
is dropped at `LENGTH` rows, when steps have become small and following drift matters more.
"""

from collections.abc import Mapping
from typing import Any

from leanline.learn.methods.rule import Method, carrying

FIELD = "mean"
FIRST, LENGTH = 16, 1 << 18
POINTS_A_DOUBLING = 16
PULL = 0.25
FINER = 8
"""A quantile's steps don't shrink near the answer, so its mean takes so many times the points."""


def next_point(rows: int, per_doubling: int) -> int:
    """The next of so many row counts in each doubling. For 2: 16, 24, 32, 48, 64, ..."""
    step = max((1 << max(rows.bit_length() - 1, 4)) // per_doubling, 1)
    return max(FIRST, rows - rows % step + step)


def shift(settings: Mapping[str, Any], rows: int) -> float:
    """Weights that jump about must aim wide to cover a quantile's share, and their mean then covers
    too much. The search measures that, and the jumps shrink as the root of the rows."""
    return float(
        settings.get("shift", 0) * min(settings.get("opening", rows) / max(rows, 1), 1) ** 0.5
    )


def with_mean(method: Method) -> Method:
    return carrying(method, (FIELD,))
