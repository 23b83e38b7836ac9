"""Simple truncation (Langford, Li and Zhang 2009): every K rows, round small weights to 0.

    w ← 0 if K divides t and |v| ≤ θ, else v

It also erases weights that are small only because they have had few updates.

Lazily: the clock counts the rows that truncate, and a small weight is 0 once one has passed.
"""

from leanline.jit import inline
from leanline.jit.lanes import Lanes, fabs, where
from leanline.learn.methods.rule import (
    Method,
    Now,
    Parameters,
    State,
    descend_and_stamp,
    store_and_stamp,
)


@inline
def tick(s: Parameters, t: int) -> float:
    return 1.0 if t % int(s.every) == 0 else 0.0


@inline
def weight(s: Parameters, now: Now, state: State) -> Lanes:
    v, _, stamp = state
    return where(fabs(v) <= s.threshold, where(now.clock > stamp, 0.0, v), v)


METHOD = Method(
    "simple-truncation",
    ("v", "root_n", "stamp"),
    weight,
    descend_and_stamp,
    tick,
    defaults={"every": 1},
    seat=store_and_stamp,
    sparsity="threshold",
)
