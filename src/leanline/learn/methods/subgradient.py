"""Gradient descent on the loss plus l1·|w|.

    w ← w − η·g − η·l1·sign(w)        a result within 10⁻⁶·η·l1 of 0 is 0

It is hardly sparser than SGD, since a sum of floats almost never lands on 0.

Lazily: with a = η·l1 and |w| = q·a + r, an absent weight walks q steps towards 0, and then hops
between r and r − a for ever, unless one of those is 0. That needs η to stand still, so there is no
`sqrt` schedule, and an a that is finite, so β must be positive.
"""

from leanline.jit import inline
from leanline.jit.lanes import Lanes, copysign, fabs, floor, where
from leanline.learn.methods.rule import Method, Now, Parameters, State, idle_rate, store_and_stamp

NEAR = 1e-6


@inline
def weight(s: Parameters, now: Now, state: State) -> Lanes:
    w, root_n, stamp = state
    if s.l1 == 0:
        return w
    a = idle_rate(s, now, root_n) * s.l1
    missed = now.clock - stamp
    q = floor(fabs(w) / a)
    r = fabs(w) - q * a
    half_hops = (missed - q) * 0.5
    hopping = where(half_hops > floor(half_hops), r - a, r)
    hopping = where(fabs(r - 0.5 * a) > (0.5 - NEAR) * a, 0.0, hopping)
    size = where(missed > q, hopping, fabs(w) - missed * a)
    return where(fabs(size) > NEAR * a, copysign(1.0, w) * size, 0.0)


@inline
def update(
    s: Parameters, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
) -> State:
    pull = where(fabs(w) > 0.0, copysign(s.l1, w), 0.0)
    return w - idle_rate(s, now, root_n) * (g + pull), root_n, root_n * 0.0 + now.clock


METHOD = Method(
    "subgradient",
    ("w", "root_n", "stamp"),
    weight,
    update,
    seat=store_and_stamp,
    sparsity="l1",
    schedules=("adaptive", "constant"),
    needs_beta=True,
)
