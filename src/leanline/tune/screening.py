"""Guess cheaply what a set of features would gain, from what a model has left unexplained.

As in AutoCross (Luo et al. 2019): with g and h the slope and curvature of each row's loss, keep
their sums G and H for each value, and let the earlier rows predict the step −G/(H + prior) for
later ones.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from leanline.features.keys import distinct
from leanline.features.rows import Rows
from leanline.features.table.knots import SHARE
from leanline.jit import F64, F64_2, I32, I64, I64_2, U64, inline, kernel, scratch
from leanline.learn.arrays import SLOPE, SlotRows, predictions_of
from leanline.learn.losses.rule import Loss
from leanline.tune.scale import typical

PRIOR = 2.0
"""In rows' worth of curvature, where the loss is in nats."""

TABLE_BITS = 18
CLASSES = 3
"""Of many, those that are screened."""

LAG, STRETCHES = 64, 8
"""The rows before a sum is used. In an order that means something, one of so many stretches."""


class Factor(NamedTuple):
    """One column's or cross's entries, by row."""

    indptr: I64
    keys: U64
    values: F64

    @property
    def width(self) -> float:
        return len(self.keys) / max(len(self.indptr) - 1, 1)


def constant_factor(rows: int) -> Factor:
    return Factor(np.arange(rows + 1), np.zeros(rows, np.uint64), np.ones(rows))


@kernel
def _sort_by_group(
    rows: Rows, codes: I32, least: F64, indptrs: I64_2, starts: I64, keys: U64, values: F64
) -> None:
    """Each group's entries go to its own place from `starts`, unless they are below its `least`."""
    for row in range(indptrs.shape[0] - 1):
        for code in range(len(starts)):
            indptrs[row + 1, code] = indptrs[row, code]
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            code = codes[at]
            to = starts[code] + indptrs[row + 1, code]
            keys[to], values[to] = rows.keys[at], rows.values[at]
            indptrs[row + 1, code] += rows.values[at] >= least[code]


def factors_of(rows: Rows, count: int, numbers: Collection[int]) -> dict[int, Factor]:
    """For each group in the first rows that takes part in crosses, or is among `numbers`. Those
    stand at their nearest knots."""
    codes, firsts = distinct(rows.groups[: rows.indptr[count]].astype(np.uint64))
    groups, sizes = rows.groups[firsts].tolist(), np.bincount(codes)
    least = [SHARE / 2 if g in numbers else -np.inf if g & 1 else np.inf for g in groups]
    indptrs, starts = np.zeros((count + 1, len(groups)), np.int64), sizes.cumsum() - sizes
    keys, values = scratch(len(codes), np.uint64), scratch(len(codes), np.float64)
    _sort_by_group(rows, codes, np.array(least, float), indptrs, starts, keys, values)
    found = {}
    for group, start, indptr in zip(groups, starts, indptrs.T.copy(), strict=True):
        own = values[start : start + indptr[-1]]
        if group in numbers:
            own[:] = 1
        else:
            np.clip(own / typical(own[:1024]), -10, 10, out=own)
        if group & 1 or group in numbers:
            found[group] = Factor(indptr, keys[start : start + len(own)], own)
    return found


@kernel
def _multiply(a: Factor, b: Factor, out: Factor) -> None:
    to = 0
    for row in range(len(a.indptr) - 1):
        for i in range(a.indptr[row], a.indptr[row + 1]):
            for j in range(b.indptr[row], b.indptr[row + 1]):
                out.keys[to], out.values[to] = a.keys[i] + b.keys[j], a.values[i] * b.values[j]
                to += 1


def product(a: Factor, b: Factor) -> Factor:
    indptr = np.append(0, (np.diff(a.indptr) * np.diff(b.indptr)).cumsum())
    _multiply(a, b, out := Factor(indptr, np.empty(indptr[-1], np.uint64), np.empty(indptr[-1])))
    return out


@inline
def _cell(a: Factor, b: Factor, i: int, j: int, shift: int) -> int:
    return 2 * int(np.int64((a.keys[i] + b.keys[j]) >> np.uint64(shift)))


@kernel
def _screen(
    a: Factor, b: Factor, g: F64, h: F64, lag: int, bits: int, sums: F64, steps: F64
) -> tuple[float, float]:
    """Fill in each row's step. Returns what those gain to first order, and lose to second."""
    gain = cost = 0.0
    for first in range(0, len(steps), lag):
        stop = min(first + lag, len(steps))
        for row in range(first, stop):
            step = 0.0
            for i in range(a.indptr[row], a.indptr[row + 1]):
                for j in range(b.indptr[row], b.indptr[row + 1]):
                    at = _cell(a, b, i, j, 64 - bits)
                    step -= a.values[i] * b.values[j] * sums[at] / (sums[at + 1] + PRIOR)
            steps[row], gain, cost = step, gain - step * g[row], cost + step * step * h[row]
        for row in range(first, stop):
            for i in range(a.indptr[row], a.indptr[row + 1]):
                for j in range(b.indptr[row], b.indptr[row + 1]):
                    at, x = _cell(a, b, i, j, 64 - bits), a.values[i] * b.values[j]
                    sums[at], sums[at + 1] = sums[at] + x * g[row], sums[at + 1] + x * x * h[row]
    return gain, cost


class Residuals:
    """The slope and curvature of each row's loss, for one output or a few, scaled to nats."""

    def __init__(self, loss: Loss, rows: SlotRows, outcomes: F64_2, is_ordered: bool) -> None:
        predictions, weights = predictions_of(outcomes), rows.weights / typical(rows.weights)
        slopes = outcomes[:, SLOPE, None] / typical(rows.weights)
        if loss.task == "multiclass":
            classes = np.argsort(-np.bincount(rows.labels.astype(np.int64)), kind="stable")[
                :CLASSES
            ]
            predictions = predictions[:, classes]
            slopes = (predictions - (rows.labels[:, None] == classes)) * weights[:, None]
        g, h = slopes.T.copy(), (loss.curvature(predictions) * weights[:, None]).T.copy()
        if loss.task == "regression" or not loss.predicts_mean:  # no unit; a row is worth a coin's
            g, h = g / (2 * np.sqrt(np.mean(g * g)) or 1), h / (4 * h.mean() or 1)
        self._pairs, self._is_ordered = list(zip(g, h, strict=True)), is_ordered
        self.rows = len(outcomes)

    def gain(self, a: Factor, b: Factor, rows: int, taken: bool = False) -> float:
        """Of crossing two factors, on the first rows. If it is `taken`, the residuals become what
        it would leave."""
        total, steps = 0.0, np.empty(rows)
        bits = min(TABLE_BITS, int(2 * rows * max(a.width * b.width, 1)).bit_length())
        lag = max(rows // STRETCHES if self._is_ordered else LAG, 1)
        for g, h in self._pairs:
            gain, cost = _screen(a, b, g, h, lag, bits, np.zeros(2 << bits), steps)
            share = min(max(gain / cost, 0.0), 1.0) if cost > 0 else 0.0
            total += share * gain - share * share * cost / 2
            if taken:
                g[:rows] += share * steps * h[:rows]
        return total
