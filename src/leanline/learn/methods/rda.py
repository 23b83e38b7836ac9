"""Regularised dual averaging (Xiao 2010): solve for w from the sum of all gradients, u.

    w = −S(u, t·l1 + ρ·√t/α) / (1/η + t·l2)

A weight is 0 while its mean gradient is below l1, a far higher bar than FOBOS's η·l1. The `sqrt`
schedule is Xiao's, with γ = 1/α, and ρ > 0 is his enhanced form. Nothing needs catching up.
"""

import math

from leanline.jit import inline
from leanline.jit.lanes import Lanes
from leanline.learn.methods.rule import (
    Method,
    Now,
    Parameters,
    State,
    inverse_rate,
    ratio,
    shrink,
    unshrunk,
)


@inline
def bar_and_scale(s: Parameters, now: Now, root_n: Lanes) -> tuple[float, Lanes]:
    bar = now.t * s.l1 + s.rho / s.alpha * math.sqrt(now.t)
    return bar, inverse_rate(s, now, root_n) + now.t * s.l2


@inline
def weight(s: Parameters, now: Now, state: State) -> Lanes:
    u, root_n = state
    bar, scale = bar_and_scale(s, now, root_n)
    return ratio(shrink(0.0 - u, bar), scale)


@inline
def update(
    s: Parameters, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
) -> State:
    return state[0] + g, root_n


@inline
def seat(s: Parameters, now: Now, state: State, w: Lanes, root_n: Lanes) -> State:
    bar, scale = bar_and_scale(s, now, root_n)
    return unshrunk(state[0], w, scale, bar), root_n


METHOD = Method(
    "rda",
    ("u", "root_n"),
    weight,
    update,
    seat=seat,
    defaults={"l2": 0.0, "rho": 0.0},
    sparsity="l1",
)
