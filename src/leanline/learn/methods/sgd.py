"""Plain online gradient descent: w ← w − η·g. Every feature that was ever seen keeps a weight."""

from leanline.jit import inline
from leanline.jit.lanes import Lanes
from leanline.learn.methods.rule import Method, Now, Parameters, State, descend


@inline
def weight(s: Parameters, now: Now, state: State) -> Lanes:
    return state[0]


@inline
def update(
    s: Parameters, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
) -> State:
    return descend(s, now, w, g, root_n), root_n


METHOD = Method("sgd", ("w", "root_n"), weight, update)
