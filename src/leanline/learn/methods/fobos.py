"""FOBOS (Duchi and Singer 2009): a gradient step, then the exact minimiser of the penalty.

    w ← S(v, η·l1) / (1 + η·l2)

Lazily: shrinkages add. With l2 > 0 and D = Σ log1p(η·l2) over the missed rows,
w = S(v·e^−D, −(l1/l2)·expm1(−D)). D is a sum because the running product would overflow.
"""

import math

from leanline.jit import inline
from leanline.jit.lanes import Lanes, exp, expm1, log1p
from leanline.learn.methods.rule import (
    SQRT,
    Method,
    Now,
    Parameters,
    State,
    descend_and_stamp,
    idle_rate,
    moving_rate,
    shrink,
    store_and_stamp,
)


@inline
def tick(s: Parameters, t: int) -> float:
    rate = moving_rate(s, t)
    return math.log1p(rate * s.l2) if s.l2 > 0 and s.schedule == SQRT else rate


@inline
def weight(s: Parameters, now: Now, state: State) -> Lanes:
    v, root_n, stamp = state
    rate, missed = idle_rate(s, now, root_n), now.clock - stamp
    if s.l2 == 0:
        return shrink(v, rate * s.l1 * missed)
    minus_d = -1.0 * (missed if s.schedule == SQRT else missed * log1p(rate * s.l2))
    return shrink(v * exp(minus_d), -(s.l1 / s.l2) * expm1(minus_d))


METHOD = Method(
    "fobos",
    ("v", "root_n", "stamp"),
    weight,
    descend_and_stamp,
    tick,
    defaults={"l2": 0.0},
    seat=store_and_stamp,
    sparsity="l1",
)
