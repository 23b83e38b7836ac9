"""Metrics in bounded memory, however many rows there are."""

import math
from typing import Any, Final

import numpy as np

from leanline.jit import F64, F64_2
from leanline.learn.arrays import MARGINS
from leanline.learn.losses.rule import Loss
from leanline.learn.tally import (
    BINARY,
    CORRECT,
    FILLED,
    MULTICLASS,
    OBSERVED,
    PREDICTED,
    QUANTILE,
    REGRESSION,
    ROWS,
    SQUARED_ERROR,
    STRIDE,
    SUM_LEAST,
    SUM_LOSS,
    WEIGHT,
    merge_neighbours,
    tally,
    unpacked,
)

CAPACITY, BINS = 1 << 16, 1 << 12
_STEPS: Final = "inverted_cdf"


class Metrics:
    def __init__(self, loss: Loss, quantile: float = 0.5, capacity: int = CAPACITY) -> None:
        self.loss, self.quantile = loss, quantile
        self.sums, self._spread = np.zeros(STRIDE + 1), np.zeros(3)
        self.sums[STRIDE] = 1
        task = ("binary", "multiclass", "regression").index(loss.task)
        self._task = QUANTILE if loss.is_tilted else task
        self._sketch = np.empty(capacity + 1, np.uint64)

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
        copy = Metrics(self.loss, self.quantile)
        copy.sums[:FILLED], copy._spread = self.sums[:FILLED], self._spread.copy()
        return copy

    def copy(self) -> "Metrics":
        copy = Metrics(self.loss, self.quantile)
        copy.unpack(self._as_bytes())
        return copy

    def add(
        self, outcomes: F64_2, labels: F64, weights: F64, first: int = 0, stop: int | None = None
    ) -> None:
        """`outcomes` belong to the rows from `first` on, which count up to `stop`."""
        row, stop = first, first + len(outcomes) if stop is None else stop
        if self._task == MULTICLASS:
            self._spread = _lengthened(self._spread, (outcomes.shape[1] - MARGINS) // 2)
        state = self.sums, self._spread, self._sketch, self._task
        while (row := tally(*state, outcomes, labels, weights, first, row, stop)) < stop:
            self._compact()

    def _compact(self) -> None:
        pairs = self._sketch[: int(self.sums[FILLED])]
        if self._task == REGRESSION:
            step = 1 << (len(pairs) // (2 * BINS + 1)).bit_length()
            self.sums[FILLED], self.sums[STRIDE] = len(pairs[::step]), self.sums[STRIDE] * step
            pairs[: int(self.sums[FILLED])] = pairs[::step].copy()
        elif len(pairs) > 2 * BINS:
            pairs.sort()
            positive = self.sums[WEIGHT if self._task == QUANTILE else OBSERVED]
            masses = positive, self.sums[WEIGHT] - positive
            shares = (BINS / 2 / mass if mass > 1e-12 * self.sums[WEIGHT] else 0 for mass in masses)
            self.sums[FILLED] = merge_neighbours(pairs, *shares)

    def _pairs(self) -> tuple[F64, F64]:
        return unpacked(np.sort(self._sketch[: int(self.sums[FILLED])]))

    def _areas(self) -> dict[str, float | None]:
        """Under the ROC curve, where ties count for half, and under that of precision and recall.
        None until both classes have been seen."""
        scores, masses = self._pairs()
        if not ((masses > 0).any() and (masses < 0).any()):
            return {"auc": None, "pr_auc": None}
        starts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))
        positive, negative = (np.add.reduceat(np.maximum(m, 0), starts) for m in (masses, -masses))
        shares, below = positive / positive.sum(), np.cumsum(negative) - negative / 2
        hits, picked = (np.cumsum(mass[::-1])[::-1] for mass in (positive, positive + negative))
        precision = np.divide(hits, picked, np.zeros(len(hits)), where=picked > 0)
        return {"auc": float(shares @ below / negative.sum()), "pr_auc": float(shares @ precision)}

    def constant_loss(self) -> float | None:
        """The mean loss of the best constant, above the least possible. None if it is not known."""
        weight, mean, spread = self.weight, self.mean_label, self._spread
        counted = spread.sum() if self._task == MULTICLASS else spread[0]
        if not weight or (self._task != BINARY and not math.isclose(counted, weight, rel_tol=1e-6)):
            return None
        if self._task == QUANTILE:
            labels, weights = self._pairs()
            if not weights.any():
                return None
            errors = labels - np.quantile(labels, self.quantile, weights=weights, method=_STEPS)
            return float(np.average(errors * (self.quantile - (errors < 0)), weights=weights))
        if self._task == REGRESSION and self.loss.margin_has_unit:
            return float(spread[2] / weight / 2)
        if self._task == REGRESSION:
            return float(mean - mean * math.log(mean or 1) - self.sums[SUM_LEAST] / weight)
        shares = spread / weight if self._task == MULTICLASS else np.array([mean, 1 - mean])
        if self._task == BINARY and not self.loss.predicts_mean:
            return float(2 * shares.min())
        return float(-shares[shares > 0] @ np.log(shares[shares > 0]))

    def calibration(self, bins: int = 10) -> list[dict[str, float]]:
        """The mean prediction and the mean label in bins of equal weight, lowest first. For many
        classes, the likeliest one's probability and how often it was right."""
        predicted, observed = self._pairs()
        weights = np.ones(len(predicted)) if self._task == REGRESSION else np.abs(observed)
        if not weights.sum() or self._task == QUANTILE:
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

        found: dict[str, Any] = {"rows": self.rows, "weight": self.weight}
        found["loss"] = mean(self.sums[SUM_LOSS])
        excess, constant = mean(self.sums[SUM_LOSS] - self.sums[SUM_LEAST]), self.constant_loss()
        is_known = excess is not None and constant is not None and constant > 1e-12 * abs(excess)
        found["normalized_loss"] = excess / constant if is_known else None  # type: ignore[operator]
        if self._task == BINARY:
            found |= self._areas()
        if self._task < REGRESSION:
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
        return copy._as_bytes()

    def _as_bytes(self) -> bytes:
        parts = self.sums, self._sketch[: int(self.sums[FILLED])], self._spread
        return b"".join(part.tobytes() for part in parts)

    def unpack(self, packed: bytes) -> None:
        floats = np.frombuffer(packed, np.float64).copy()
        self.sums, rest = np.split(floats, [len(self.sums)])
        pairs, spread = np.split(rest, [int(self.sums[FILLED])])
        self._sketch[: len(pairs)], self._spread = pairs.view(np.uint64), _lengthened(spread, 3)

    def absorb(self, packed: bytes) -> None:
        """Add the rows of other, packed, metrics."""
        (other := Metrics(self.loss)).unpack(packed)
        self._compact()
        filled, size = int(self.sums[FILLED]), max(len(self._spread), len(other._spread))
        self.sums[:STRIDE] += other.sums[:STRIDE]
        self._sketch[filled : int(self.sums[FILLED])] = other._sketch[: int(other.sums[FILLED])]
        ours, theirs = _lengthened(self._spread, size), _lengthened(other._spread, size)
        self._spread = ours + theirs
        if self._task >= REGRESSION and (weight := self._spread[0]):
            step = theirs[1] - ours[1]
            self._spread[1] = ours[1] + step * theirs[0] / weight
            self._spread[2] += step * step * ours[0] * theirs[0] / weight


def _lengthened(values: F64, size: int) -> F64:
    return values if len(values) >= size else np.pad(values, (0, size - len(values)))
