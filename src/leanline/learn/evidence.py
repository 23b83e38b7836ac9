"""Which weights and features have earned their place. Size alone says little: a rare feature gets
a large weight from a single row."""

import numpy as np

from leanline.jit import F64_2
from leanline.learn.state import State


def of_weights(state: State, slots: np.ndarray, weights: F64_2) -> F64_2:
    """|w|·√n, for the weights of these slots, faded if they have been idle."""
    return np.asarray(np.abs(weights) * state.field("root_n")[slots] * state.freshness(slots))


def of_features(state: State) -> np.ndarray:
    """For eviction, on a log scale. Having been seen often counts too, even with a weight of 0,
    since a feature that came back would start again with large steps."""
    rate, root_n = state.rule.parameters.alpha, state.field("root_n")
    evidence = np.empty(state.slots, np.float32)
    for first, stop in state.stretches():
        sizes = (np.abs(state.weights(first, stop)) / rate + 1) * root_n[first:stop]
        sizes *= state.freshness(slice(first, stop))
        evidence[first:stop] = np.log(sizes.max(axis=1) + 1e-300)
    return evidence


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` largest values. Of equal ones, the later are taken."""
    if count < 1:
        return np.zeros(len(values), bool)
    bar = np.partition(values, -count)[-count]
    mask = values > bar
    mask[np.flatnonzero(values == bar)[np.count_nonzero(mask) - count :]] = True
    return np.asarray(mask)
