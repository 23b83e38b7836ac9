"""Progressive metrics in bounded memory.

Sums give the loss and the rates. A sketch of (score, mass) pairs gives AUC and calibration. It is
exact until it fills, and then neighbouring scores merge into bins of equal mass, so that its
precision does not depend on where the scores lie.
"""

import math
from typing import Any

import numpy as np

from leanline.jit import F64, F64_2, U64, Word, inline, kernel
from leanline.learn.loop import LEAST, LOSS, MARGINS
from leanline.learn.losses.rule import Loss
from leanline.learn.losses.softmax import likeliest

ROWS, WEIGHT, SUM_LOSS, SUM_LEAST, OBSERVED, PREDICTED, CORRECT, SQUARED_ERROR = range(8)
FILLED, STRIDE = 8, 9
"""The sums, then the pairs in the sketch and how many rows lie between those of a regression."""

BINARY, MULTICLASS, REGRESSION = range(3)

CAPACITY, BINS = 1 << 16, 1 << 12

_HALF, _SIGN, _LOW = np.uint64(32), np.uint64(1 << 31), np.uint64(0xFFFFFFFF)


@inline
def _pack(score: float, mass: float) -> Word:
    """Two float32s in a word that sorts by the score."""
    bits = np.uint64(np.float32(score + 0.0).view(np.uint32))
    order = bits ^ (_LOW if bits & _SIGN else _SIGN)
    return order << _HALF | np.uint64(np.float32(min(max(mass, -3e38), 3e38)).view(np.uint32))


def _unpack(pairs: U64) -> tuple[F64, F64]:
    order = (pairs >> _HALF).astype(np.uint32)
    bits = np.where(order >> 31, order ^ np.uint32(_SIGN), ~order)
    return bits.view(np.float32).astype(np.float64), pairs.astype(np.uint32).view(
        np.float32
    ).astype(np.float64)


@kernel
def tally(
    sums: F64,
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
    (prediction, label) instead.
    """
    outputs, filled = (outcomes.shape[1] - MARGINS) // 2, int(sums[FILLED])
    while row < stop and filled < len(sketch) - 1:
        outcome, y, weight = outcomes[row - first], labels[row], weights[row]
        row += 1
        if math.isnan(y):
            continue
        margin, prediction = outcome[MARGINS], outcome[MARGINS + outputs]
        right = 1.0 * (y <= margin) if task == REGRESSION else y if margin > 0 else 1 - y
        if task == MULTICLASS:
            best = likeliest(outcome[MARGINS : MARGINS + outputs])
            margin = prediction = outcome[MARGINS + outputs + best]
            right = y = 1.0 if best == y else 0.0
        if task != REGRESSION:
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
def merge_neighbours(pairs: U64, bin_mass: float) -> int:
    """Merge sorted pairs in place, and return how many are left. A bin takes the score at which
    it is half full, so a score that many rows share stays as it is."""
    count, score, positive, negative = 0, np.uint64(0), 0.0, 0.0
    for i in range(len(pairs)):
        order, mass = pairs[i] >> _HALF, float(np.uint32(pairs[i]).view(np.float32))
        if positive + negative <= bin_mass / 2:
            score = order
        positive, negative = positive + max(mass, 0), negative + max(-mass, 0)
        if i + 1 == len(pairs) or (
            positive + negative >= bin_mass and pairs[i + 1] >> _HALF != order
        ):
            for part in (positive, -negative):
                if part != 0:
                    pairs[count] = score << _HALF | _pack(0.0, part) & _LOW
                    count += 1
            positive = negative = 0.0
    return count


class Metrics:
    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self.sums = np.zeros(STRIDE + 1)
        self.sums[STRIDE] = 1
        self._task = ("binary", "multiclass", "regression").index(loss.task)
        self._sketch = np.empty(CAPACITY + 1, np.uint64)

    @property
    def rows(self) -> int:
        return int(self.sums[ROWS])

    @property
    def weight(self) -> float:
        return float(self.sums[WEIGHT])

    @property
    def total_loss(self) -> float:
        return float(self.sums[SUM_LOSS])

    def without_sketch(self) -> "Metrics":
        """The sums alone, which say nothing of any one row."""
        copy = Metrics(self.loss)
        copy.sums[:FILLED] = self.sums[:FILLED]
        return copy

    def copy(self) -> "Metrics":
        copy = Metrics(self.loss)
        copy.unpack(self.sums.tobytes() + self._sketch[: int(self.sums[FILLED])].tobytes())
        return copy

    def add(
        self, outcomes: F64_2, labels: F64, weights: F64, first: int = 0, stop: int | None = None
    ) -> None:
        """`outcomes` belong to the rows from `first` on, which count up to `stop`."""
        row, stop = first, first + len(outcomes) if stop is None else stop
        while True:
            row = tally(
                self.sums, self._sketch, self._task, outcomes, labels, weights, first, row, stop
            )
            if row == stop:
                return
            self._compact()

    def _compact(self) -> None:
        pairs = self._sketch[: int(self.sums[FILLED])]
        if self._task == REGRESSION:
            step = 1 << (len(pairs) // (2 * BINS + 1)).bit_length()
            self.sums[FILLED], self.sums[STRIDE] = len(pairs[::step]), self.sums[STRIDE] * step
            pairs[: int(self.sums[FILLED])] = pairs[::step].copy()
        elif len(pairs) > 2 * BINS:
            pairs.sort()
            self.sums[FILLED] = merge_neighbours(pairs, self.sums[WEIGHT] / BINS)

    def _pairs(self) -> tuple[F64, F64]:
        return _unpack(np.sort(self._sketch[: int(self.sums[FILLED])]))

    def auc(self) -> float | None:
        """Ties count for half. None until both classes have been seen."""
        scores, masses = self._pairs()
        if not ((masses > 0).any() and (masses < 0).any()):
            return None
        starts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))
        positive, negative = (np.add.reduceat(np.maximum(m, 0), starts) for m in (masses, -masses))
        below = np.cumsum(negative) - negative / 2
        return float((positive * below).sum() / (positive.sum() * negative.sum()))

    def calibration(self, bins: int = 10) -> list[dict[str, float]]:
        """The mean prediction and the mean label in bins of equal weight, lowest first. For many
        classes, the likeliest one's probability and how often it was right."""
        predicted, observed = self._pairs()
        weights = np.ones(len(predicted)) if self._task == REGRESSION else np.abs(observed)
        if not weights.sum():
            return []
        starts = np.searchsorted(predicted, predicted)  # equal scores stay in one bin
        if self._task != REGRESSION:
            observed = (observed > 0).astype(np.float64)
        if self._task == BINARY and self.loss.predicts_mean:
            predicted = np.exp(-np.logaddexp(0, -predicted))
        places = ((np.cumsum(weights) - weights)[starts] * bins / weights.sum()).astype(np.int64)
        mass, p, o = (np.bincount(places, weights * v) for v in (1, predicted, observed))
        return [
            {"predicted": a / m, "observed": b / m}
            for m, a, b in zip(mass.tolist(), p.tolist(), o.tolist(), strict=True)
            if m
        ]

    @property
    def mean_label(self) -> float:
        return float(self.sums[OBSERVED] / (self.sums[WEIGHT] or 1))

    def summary(self) -> dict[str, Any]:
        """Weighted means, None while there is nothing to average."""
        weight = self.sums[WEIGHT]

        def mean(total: float) -> float | None:
            return float(total / weight) if weight else None

        found: dict[str, Any] = {"rows": self.rows, "loss": mean(self.sums[SUM_LOSS])}
        if self._task == BINARY:
            found["auc"] = self.auc()
        if self._task != REGRESSION:
            found["accuracy"] = mean(self.sums[CORRECT])
        else:
            squared = mean(self.sums[SQUARED_ERROR])
            found["rmse"] = squared and math.sqrt(squared)
            if not self.loss.margin_has_unit:
                found["deviance"] = mean(2 * (self.sums[SUM_LOSS] - self.sums[SUM_LEAST]))
            if self.loss.is_tilted:
                found["coverage"] = mean(self.sums[CORRECT])
        if self.loss.predicts_mean:
            found["predicted"] = mean(self.sums[PREDICTED])
            found["observed"] = mean(self.sums[OBSERVED])
        return found

    def packed(self) -> bytes:
        """Small enough to store. The metrics themselves keep their precision."""
        copy = self.copy()
        copy._compact()
        return copy.sums.tobytes() + copy._sketch[: int(copy.sums[FILLED])].tobytes()

    def absorb(self, packed: bytes) -> None:
        """Add the rows of other, packed, metrics."""
        self._compact()
        filled, sums = int(self.sums[FILLED]), np.frombuffer(packed, np.float64, len(self.sums))
        self.sums[:STRIDE] += sums[:STRIDE]
        self._sketch[filled : int(self.sums[FILLED])] = np.frombuffer(
            packed, np.uint64, offset=sums.nbytes
        )

    def unpack(self, packed: bytes) -> None:
        self.sums = np.frombuffer(packed, np.float64, len(self.sums)).copy()
        self._sketch[: int(self.sums[FILLED])] = np.frombuffer(
            packed, np.uint64, offset=self.sums.nbytes
        )
