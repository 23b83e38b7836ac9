"""FTRL-Proximal (McMahan 2011; McMahan et al. 2013): RDA's sparsity with SGD's steps.

    z ← z + g − (√n − √n′)/α · w
    w = −S(z, Λ) / ((β + √n)/α + l2)

Λ is l1 in the 2013 paper (`l1_growth="fixed"`) and t·l1 in the 2011 one (`"linear"`).
Nothing needs catching up.
"""

from leanline.jit import inline
from leanline.jit.lanes import Lanes
from leanline.learn.methods.rule import Method, Now, Parameters, State, ratio, shrink, unshrunk


@inline
def bar_and_scale(s: Parameters, now: Now, root_n: Lanes) -> tuple[float, Lanes]:
    return now.t * s.l1 if s.linear else s.l1, (s.beta + root_n) * (1 / s.alpha) + s.l2


@inline
def weight(s: Parameters, now: Now, state: State) -> Lanes:
    z, root_n = state
    bar, scale = bar_and_scale(s, now, root_n)
    return ratio(shrink(0.0 - z, bar), scale)


@inline
def update(
    s: Parameters, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
) -> State:
    z, old_root_n = state
    return z + g - (root_n - old_root_n) * (1 / s.alpha) * w, root_n


@inline
def seat(s: Parameters, now: Now, state: State, w: Lanes, root_n: Lanes) -> State:
    bar, scale = bar_and_scale(s, now, root_n)
    return unshrunk(state[0], w, scale, bar), root_n


METHOD = Method(
    "ftrl",
    ("z", "root_n"),
    weight,
    update,
    seat=seat,
    defaults={"l2": 0.0, "l1_growth": "fixed"},
    sparsity="l1",
    schedules=("adaptive",),
)
