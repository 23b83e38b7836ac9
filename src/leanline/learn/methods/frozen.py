"""The state of a scoring model: the weights alone. The loop scores with it and never updates."""

from leanline.jit import inline
from leanline.jit.lanes import Lanes
from leanline.learn.methods.rule import Method, Now, Setting, State
from leanline.learn.methods.sgd import weight


@inline
def update(
    s: Setting, before: Now, now: Now, state: State, w: Lanes, g: Lanes, root_n: Lanes
) -> State:
    return state


METHOD = Method("frozen", ("w",), weight, update)
