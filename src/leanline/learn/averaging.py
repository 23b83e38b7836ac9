"""Score with a running average of the weights (Polyak and Juditsky 1992). Learning is unchanged.

Early in a stream the last few rows push the weights about, most of all under an unbounded slope.
So at 16 points in each doubling of the rows, a mean moves a quarter of the way to the weights. It
is dropped at `LENGTH` rows, when steps have become small and following drift matters more.
"""

import dataclasses
import functools

from leanline.jit import inline
from leanline.jit.lanes import Lanes
from leanline.learn.methods.rule import Method, Now, Setting, State

FIELD = "mean"
FIRST, LENGTH = 16, 1 << 18
POINTS_A_DOUBLING = 16
PULL = 0.25


@functools.cache
def with_mean(method: Method) -> Method:
    """The method with one more field, which it carries and never reads."""
    own_weight, own_update = method.weight, method.update

    @inline
    def weight(s: Setting, now: Now, state: State) -> Lanes:
        return own_weight(s, now, state[:-1])

    @inline
    def update(
        s: Setting, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
    ) -> State:
        return own_update(s, before, now, state[:-1], w, g, root_n) + state[-1:]

    return dataclasses.replace(method, fields=(*method.fields, FIELD), weight=weight, update=update)
