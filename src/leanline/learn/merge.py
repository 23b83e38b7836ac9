"""Merge what shards of the rows have learned apart, under FTRL.

Summing the shards' changes diverges, and averaging their weights loses accuracy. So a shard that
holds the share 1/K of a round's rows learns as if each row stood for K (z takes K·g and n takes
K·g²), and the new state is the mean of the shards' states, weighted by those shares.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leanline.jit import F64_2
from leanline.learn.state import State


def sums_of(state: State, slots: np.ndarray | slice) -> F64_2:
    """For each slot, every output's z and then every output's n. These are what add up."""
    return np.hstack([state.field("z")[slots], state.field("root_n")[slots] ** 2])


def add_sums(state: State, slots: np.ndarray, changes: F64_2) -> None:
    z, n = np.hsplit(sums_of(state, slots) + changes, 2)
    state.field("z")[slots], state.field("root_n")[slots] = z, np.sqrt(np.maximum(n, 0))


def add_rows(state: State, rows: int, progress: Mapping[str, Any]) -> None:
    """Count the rows of a shard that ended with this progress, and take in its range of labels."""
    own = state.progress()
    own["rows"] += rows
    for name, extreme in ("lowest_label", min), ("highest_label", max):
        own[name] = extreme(own[name], progress[name])
    state.restore(own)
