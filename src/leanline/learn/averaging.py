"""Score with a running average of the weights (Polyak and Juditsky 1992). Learning is unchanged.

Early in a stream the last few rows push the weights about, most of all under an unbounded slope.
So at 16 points in each doubling of the rows, a mean moves a quarter of the way to the weights. It
is dropped at `LENGTH` rows, when steps have become small and following drift matters more.
"""

import dataclasses
import functools

from leanline.jit import inline
from leanline.jit.lanes import Lanes
from leanline.learn.methods.rule import Method, Now, Parameters, State

FIELD = "mean"
FIRST, LENGTH = 16, 1 << 18
POINTS_A_DOUBLING = 16
PULL = 0.25


def next_point(rows: int, per_doubling: int = POINTS_A_DOUBLING) -> int:
    """The next of so many row counts in each doubling. For 2: 16, 24, 32, 48, 64, ..."""
    step = (1 << max(rows.bit_length() - 1, 4)) // per_doubling
    return max(FIRST, rows - rows % step + step)


@functools.cache
def with_mean(method: Method) -> Method:
    """The method with one more field, which it carries and never reads."""
    own_weight, own_update, own_seat = method.weight, method.update, method.seat

    @inline
    def weight(s: Parameters, now: Now, state: State) -> Lanes:
        return own_weight(s, now, state[:-1])

    @inline
    def update(
        s: Parameters, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
    ) -> State:
        return own_update(s, before, now, state[:-1], w, g, root_n) + state[-1:]

    @inline
    def seat(s: Parameters, now: Now, state: State, w: Lanes, root_n: Lanes) -> State:
        return own_seat(s, now, state[:-1], w, root_n) + state[-1:]

    fields = (*method.fields, FIELD)
    return dataclasses.replace(method, fields=fields, weight=weight, update=update, seat=seat)
