"""Regularised dual averaging (Xiao 2010): solve for w from the sum of all gradients, u.

    w = −S(u, t·l1 + ρ·√t/α) / (1/η + t·l2)

A weight is 0 while its mean gradient is below l1, a far higher bar than FOBOS's η·l1. The `sqrt`
schedule is Xiao's, with γ = 1/α, and ρ > 0 is his enhanced form. Nothing needs catching up.
"""

import math

from leanline.jit import inline
from leanline.jit.lanes import Lanes
from leanline.learn.methods.rule import Method, Now, Setting, State, inverse_rate, ratio, shrink


@inline
def weight(s: Setting, now: Now, state: State) -> Lanes:
    u, root_n = state
    bar = now.t * s.l1 + s.rho / s.alpha * math.sqrt(now.t)
    return ratio(shrink(0.0 - u, bar), inverse_rate(s, now, root_n) + now.t * s.l2)


@inline
def update(
    s: Setting, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
) -> State:
    return state[0] + g, root_n


METHOD = Method(
    "rda", ("u", "root_n"), weight, update, defaults={"l2": 0.0, "rho": 0.0}, sparsity="l1"
)
