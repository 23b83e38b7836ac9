"""Which weights and features have earned their place. Size alone says little: a rare feature gets
a large weight from a single row."""

import numpy as np

from leanline.jit import F64_2
from leanline.learn.loop import FIRST_SLOT
from leanline.learn.methods import frozen
from leanline.learn.team import Team


def of_weights(team: Team, weights: F64_2) -> F64_2:
    """|w|·√n. A scoring model has no n, and is stored best first instead."""
    if team.method is frozen.METHOD:
        return np.where(weights != 0, 1 / np.arange(1.0, len(weights) + 1)[:, None], 0.0)
    return np.abs(weights) * team.root_n(len(weights))


def of_features(team: Team, slots: int) -> np.ndarray:
    """For eviction, on a log scale. Having been seen often counts too, even with a weight of 0,
    since a feature that came back would start again with large steps."""
    rate, evidence = team.candidates[team.leader]["learning_rate"], np.empty(slots, np.float32)
    step = max(1, (1 << 16) // team.board.outputs)
    for first in range(0, slots, step):
        stop = min(first + step, slots)
        sizes = (np.abs(team.weights(stop, first=first)) / rate + 1) * team.root_n(stop)[first:]
        evidence[first:stop] = np.log(sizes.max(axis=1) + 1e-300)
    return evidence


def strongest_weights(team: Team, slots: int, most: int | None) -> F64_2:
    """By slot and output, with all but the `most` that have most evidence set to 0."""
    weights = team.averaged_weights(slots)
    if most is not None and most < np.count_nonzero(weights[FIRST_SLOT:]):
        evidence = of_weights(team, weights)[FIRST_SLOT:]
        weights[FIRST_SLOT:] *= largest(evidence.ravel(), most).reshape(evidence.shape)
    return weights


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` largest values. Of equal ones, the later are taken."""
    if count < 1:
        return np.zeros(len(values), bool)
    bar = np.partition(values, -count)[-count]
    mask = values > bar
    mask[np.flatnonzero(values == bar)[np.count_nonzero(mask) - count :]] = True
    return np.asarray(mask)
