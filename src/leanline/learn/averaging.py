"""Score with a running average of the weights (Polyak and Juditsky 1992). Learning is unchanged.

Early in a stream the last few rows push the weights about, most of all under an unbounded slope.
So at 16 points in each doubling of the rows, a mean moves a quarter of the way to the weights. It
is dropped at `LENGTH` rows, when steps have become small and following drift matters more.
"""

from leanline.learn.methods.rule import Method, carrying

FIELD = "mean"
FIRST, LENGTH = 16, 1 << 18
POINTS_A_DOUBLING = 16
PULL = 0.25


def next_point(rows: int, per_doubling: int = POINTS_A_DOUBLING) -> int:
    """The next of so many row counts in each doubling. For 2: 16, 24, 32, 48, 64, ..."""
    step = (1 << max(rows.bit_length() - 1, 4)) // per_doubling
    return max(FIRST, rows - rows % step + step)


def with_mean(method: Method) -> Method:
    return carrying(method, (FIELD,))
