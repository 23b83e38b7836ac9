"""Forget only where the gradients say that the world has changed.

A feature's drift m sums its recent gradients, over a window W that matches the time it takes to
learn. While nothing changes, m² is about W/2. Beyond 3W, √n is halved and the weight is kept, so
the feature learns fast again. It also notes when it was last seen, so that its evidence can fade.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leanline.jit import F64_2, inline
from leanline.jit.lanes import Lanes, floor, where
from leanline.jit.vectors import lane_bits
from leanline.learn.methods.rule import Method, Now, Parameters, State, carrying, ratio

DRIFT, SEEN = "drift", "seen"
"""The whole part of SEEN is the feature's last row, and the fraction is its longest absence as a
share of the rows until then."""

ALARM = 3.0

MEMORY = 1024
"""The rows over which the size of the slopes is followed."""

GRACE = 1 << 15
"""So short an absence means nothing."""


class Units(NamedTuple):
    """They make the window independent of the units of labels and weights."""

    noise: float
    """The variance of a slope, over the curvature."""
    steep: float
    """The square of a large slope."""


def with_forgetting(method: Method) -> Method:
    return carrying(method, (DRIFT, SEEN))


@inline
def _larger(a: Lanes, b: Lanes) -> Lanes:
    return where(a > b, a, b)


@inline
def _unchanged(s: Parameters, now: Now, units: Units, state: State, x: Lanes, g: Lanes) -> State:
    return state


@functools.cache
def forgetting_step(method: Method) -> Callable[..., State]:
    """What follows the method's update, for features with values `x` and gradients `g`."""
    if DRIFT not in method.fields:
        return _unchanged
    weight, seat, at = method.weight, method.seat, method.fields.index(DRIFT)
    after = at + 2

    @inline
    def step(s: Parameters, now: Now, units: Units, state: State, x: Lanes, g: Lanes) -> State:
        root_n, last = state[1], floor(state[after - 1])
        window = _larger((s.beta + root_n) * (units.noise / (2 * s.alpha)), x * x * units.steep)
        drift = state[at] * _larger(1.0 - ratio(g * g, window), x * 0.0) + g
        changed = drift * drift > window * ALARM
        if lane_bits(changed):
            halved = where(changed, root_n * 0.5, root_n)
            state = seat(s, now, state, weight(s, now, state), halved)
            drift = where(changed, 0.0, drift)
        absence = where(last > 0.0, _larger((state[after - 1] - last) * last, now.t - last), 0.0)
        return state[:at] + (drift, absence * (1 / (now.t + 1)) + now.t) + state[after:]  # noqa: RUF005

    return step


def freshness(seen: F64_2, rows: int) -> F64_2:
    """1, unless a feature has been idle for over twice its longest absence. So a weekday stays,
    and an id that was seen often and then never again fades quickly."""
    share, last = np.modf(seen)
    allowed = np.maximum(2 * share * last, GRACE)
    return np.asarray(np.square(np.square(allowed / np.maximum(rows - last, allowed))))
