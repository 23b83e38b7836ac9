"""The kernels of `Metrics`.

Sums give the loss and the rates. A sketch of (score, mass) pairs gives AUC and calibration. It is
exact until it fills, and then neighbouring scores merge into bins of equal mass, so that its
precision does not depend on where the scores lie.
"""

import math

import numpy as np

from leanline.jit import F64, F64_2, U64, Word, inline, kernel
from leanline.learn.arrays import LEAST, LOSS, MARGINS
from leanline.learn.losses.softmax import likeliest

ROWS, WEIGHT, SUM_LOSS, SUM_LEAST, OBSERVED, PREDICTED, CORRECT, SQUARED_ERROR = range(8)
FILLED, STRIDE = 8, 9
"""The sums, then the pairs in the sketch and how many rows lie between those of a regression."""

BINARY, MULTICLASS, REGRESSION, QUANTILE = range(4)


_HALF, _SIGN, _LOW = np.uint64(32), np.uint64(1 << 31), np.uint64(0xFFFFFFFF)


@inline
def _pack(score: float, mass: float) -> Word:
    """Two float32s in a word that sorts by the score."""
    bits = np.uint64(np.float32(score + 0.0).view(np.uint32))
    order = bits ^ (_LOW if bits & _SIGN else _SIGN)
    return order << _HALF | np.uint64(np.float32(min(max(mass, -3e38), 3e38)).view(np.uint32))


def unpacked(pairs: U64) -> tuple[F64, F64]:
    order = (pairs >> _HALF).astype(np.uint32)
    bits = np.where(order >> 31, order ^ np.uint32(_SIGN), ~order)
    return bits.view(np.float32).astype(np.float64), pairs.astype(np.uint32).view(
        np.float32
    ).astype(np.float64)


@kernel
def tally(
    sums: F64,
    spread: F64,
    sketch: U64,
    task: int,
    outcomes: F64_2,
    labels: F64,
    weights: F64,
    first: int,
    row: int,
    stop: int,
) -> int:
    """Add rows `row:stop`, whose outcomes start at row `first`. Returns the row reached,
    which is short of the end if the sketch is full.

    Mass is positive for a positive label or a right class. Regression keeps evenly spaced pairs of
    (prediction, label) instead, and a quantile's has the labels with their weights.

    `spread` is what the best constant needs: each class's weight, or else the labels' weight, mean
    and summed squared distance from it.
    """
    outputs, filled = (outcomes.shape[1] - MARGINS) // 2, int(sums[FILLED])
    while row < stop and filled < len(sketch) - 1:
        outcome, y, weight = outcomes[row - first], labels[row], weights[row]
        row += 1
        if math.isnan(y):
            continue
        margin, prediction = outcome[MARGINS], outcome[MARGINS + outputs]
        right = 1.0 * (y <= margin) if task >= REGRESSION else y if margin > 0 else 1 - y
        if task >= REGRESSION and weight > 0:
            step = y - spread[1]
            spread[0] += weight
            spread[1] += step * weight / spread[0]
            spread[2] += weight * step * (y - spread[1])
        if task == MULTICLASS:
            spread[int(y)] += weight
            best = likeliest(outcome[MARGINS : MARGINS + outputs])
            margin = prediction = outcome[MARGINS + outputs + best]
            right = y = 1.0 if best == y else 0.0
        if task == QUANTILE:
            sketch[filled] = _pack(y, weight)
            filled += 1
        elif task != REGRESSION:
            is_rate = 0 < y < 1  # which stands for rows of both classes
            sketch[filled] = _pack(margin, weight * (y if is_rate else 2 * y - 1))
            sketch[filled + 1] = _pack(margin, weight * (y - 1))
            filled += 1 + is_rate
        elif sums[ROWS] % sums[STRIDE] == 0:
            sketch[filled] = _pack(prediction, y)
            filled += 1
        sums[ROWS] += 1
        sums[WEIGHT] += weight
        sums[SUM_LOSS] += weight * outcome[LOSS]
        sums[SUM_LEAST] += weight * outcome[LEAST]
        sums[OBSERVED] += weight * y
        sums[PREDICTED] += weight * prediction
        sums[CORRECT] += weight * right
        sums[SQUARED_ERROR] += weight * (prediction - y) * (prediction - y)
    sums[FILLED] = filled
    return row


@kernel
def merge_neighbours(pairs: U64, per_positive: float, per_negative: float) -> int:
    """Merge sorted pairs in place, and return how many are left. A unit of each class's mass fills
    so much of a bin, so that a rare class keeps its detail. A bin takes the score at which it is
    half full, so a score that many rows share stays as it is."""
    count, score, positive, negative = 0, np.uint64(0), 0.0, 0.0
    for i in range(len(pairs)):
        order, mass = pairs[i] >> _HALF, float(np.uint32(pairs[i]).view(np.float32))
        if positive * per_positive + negative * per_negative <= 0.5:
            score = order
        positive, negative = positive + max(mass, 0), negative + max(-mass, 0)
        is_full = positive * per_positive + negative * per_negative >= 1
        if i + 1 == len(pairs) or (is_full and pairs[i + 1] >> _HALF != order):
            for part in (positive, -negative):
                if part != 0:
                    pairs[count] = score << _HALF | _pack(0.0, part) & _LOW
                    count += 1
            positive = negative = 0.0
    return count
