"""Truncated gradient (Langford, Li and Zhang 2009): every K rows, pull small weights towards 0.

    w ← S(v, η·K·l1) if K divides t and |v| ≤ θ, else v

Lazily: shrinkages add, and a weight inside [−θ, θ] stays inside, so one shrinkage by the summed
gravity stands for all the rows that a feature missed.
"""

import math

from leanline.jit import inline
from leanline.jit.lanes import Lanes, fabs, where
from leanline.learn.methods.rule import (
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
    return s.every * moving_rate(s, t) if t % int(s.every) == 0 else 0.0


@inline
def weight(s: Parameters, now: Now, state: State) -> Lanes:
    v, root_n, stamp = state
    gravity = idle_rate(s, now, root_n) * s.l1 * (now.clock - stamp)
    return where(fabs(v) <= s.threshold, shrink(v, gravity), v)


METHOD = Method(
    "truncated-gradient",
    ("v", "root_n", "stamp"),
    weight,
    descend_and_stamp,
    tick,
    defaults={"threshold": math.inf, "every": 1},
    seat=store_and_stamp,
    sparsity="l1",
)
