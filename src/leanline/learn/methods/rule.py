"""What a method is, and the steps that methods share.

A method keeps a few floats for each feature. The second is always √n, the root of the feature's
summed squared gradients, which the loop advances. The functions work on eight features at once.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from leanline.jit import inline
from leanline.jit.lanes import Lanes, copysign, fabs, where

State: TypeAlias = tuple[Lanes, ...]

SCHEDULES = ("adaptive", "sqrt", "constant")
ADAPTIVE, SQRT, CONSTANT = range(3)


class Parameters(NamedTuple):
    """The settings of a method, as the kernels see them."""

    alpha: float
    beta: float
    l1: float
    l2: float
    rho: float
    threshold: float
    every: float
    linear: float
    schedule: float


class Now(NamedTuple):
    """A moment in the stream: after row `t`, with the method's ticks summed into `clock`."""

    t: int
    clock: float


@inline
def unpenalised(s: Parameters) -> Parameters:
    """The intercept's: the same rate, with no penalty and no truncation."""
    return Parameters(s.alpha, s.beta, 0.0, 0.0, 0.0, -1.0, s.every, s.linear, s.schedule)


@inline
def shrink(v: Lanes, amount: Lanes) -> Lanes:
    """S(v, a) = sign(v) · max(|v| − a, 0)."""
    left = fabs(v) - amount
    return where(left > 0.0, copysign(left, v), 0.0)


@inline
def ratio(a: Lanes, b: Lanes) -> Lanes:
    """a / b, or 0 where b is 0: with β = 0, a feature has no rate until it has a gradient."""
    return where(b > 0.0, a / b, 0.0)


@inline
def inverse_rate(s: Parameters, now: Now, root_n: Lanes) -> Lanes:
    """1/η under any schedule."""
    if s.schedule == ADAPTIVE:
        return (s.beta + root_n) * (1 / s.alpha)
    return root_n * 0.0 + (math.sqrt(now.t) if s.schedule == SQRT else 1.0) / s.alpha


@inline
def idle_rate(s: Parameters, now: Now, root_n: Lanes) -> Lanes:
    """The part of η that stands still while a feature is absent. `moving_rate` is the rest."""
    if s.schedule == SQRT:
        return root_n * 0.0 + 1.0
    return ratio(1.0, inverse_rate(s, now, root_n))


@inline
def moving_rate(s: Parameters, t: int) -> float:
    return s.alpha / math.sqrt(t) if s.schedule == SQRT else 1.0


@inline
def descend(s: Parameters, now: Now, w: Lanes, g: Lanes, root_n: Lanes) -> Lanes:
    """v = w − η·g."""
    return w - ratio(g, inverse_rate(s, now, root_n))


@inline
def descend_and_stamp(
    s: Parameters, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
) -> State:
    """Store v with the clock from before this row, so that `weight` applies this row's penalty
    together with those of the rows that the feature then misses."""
    return descend(s, now, w, g, root_n), root_n, root_n * 0.0 + before.clock


@inline
def store_weight(s: Parameters, now: Now, state: State, w: Lanes, root_n: Lanes) -> State:
    return w, root_n


@inline
def store_and_stamp(s: Parameters, now: Now, state: State, w: Lanes, root_n: Lanes) -> State:
    return w, root_n, root_n * 0.0 + now.clock


@inline
def unshrunk(old: Lanes, w: Lanes, scale: Lanes, bar: float) -> Lanes:
    """The sum that gives w = −S(sum, bar) / scale. Where w is 0, the old sum still does."""
    return where(fabs(w) > 0.0, 0.0 - (w * scale + copysign(bar, w)), old)


@inline
def count_rows(s: Parameters, t: int) -> float:
    return 1.0


@dataclass(frozen=True, eq=False)
class Method:
    """A learning rule in its lazy form."""

    name: str
    fields: tuple[str, ...]
    """The floats kept for each feature. They start at 0."""
    weight: Callable[[Parameters, Now, State], Lanes]
    """The caught-up weight, from the stored state."""
    update: Callable[[Parameters, Now, Now, State, Lanes, Lanes, Lanes], State]
    """(setting, before, now, state, w, g, the new √n): the state after a row."""
    tick: Callable[[Parameters, int], float] = count_rows
    """What row t adds to the clock."""
    seat: Callable[[Parameters, Now, State, Lanes, Lanes], State] = store_weight
    """(setting, now, state, w, √n): a state that gives this weight, so that a rate can change."""
    defaults: Mapping[str, float | str] = field(default_factory=dict)
    """The settings of this method that don't tune themselves."""
    sparsity: str | None = None
    """The setting that trades accuracy for size."""
    schedules: tuple[str, ...] = SCHEDULES
    needs_beta: bool = False

    @property
    def settings(self) -> set[str]:
        """The names of all that it can use."""
        return {"learning_rate", "beta", "schedule", *self.defaults, *filter(None, [self.sparsity])}


@functools.cache
def carrying(method: Method, more: tuple[str, ...]) -> Method:
    """The method with more fields, which it passes on and never reads."""
    own_weight, own_update, own_seat = method.weight, method.update, method.seat
    own = len(method.fields)

    @inline
    def weight(s: Parameters, now: Now, state: State) -> Lanes:
        return own_weight(s, now, state[:own])

    @inline
    def update(
        s: Parameters, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
    ) -> State:
        return own_update(s, before, now, state[:own], w, g, root_n) + state[own:]

    @inline
    def seat(s: Parameters, now: Now, state: State, w: Lanes, root_n: Lanes) -> State:
        return own_seat(s, now, state[:own], w, root_n) + state[own:]

    return replace(method, fields=method.fields + more, weight=weight, update=update, seat=seat)
