"""Notice input that is sorted by its label, or by what decides it. That ruins an online learner,
whose last rows are then unlike the future, while its progressive loss looks perfect."""

import enum

import numpy as np

from leanline.jit import F64
from leanline.read.batches import Source

KEPT, STRETCHES = 1 << 16, 32

ENOUGH = 20
"""Where chance would give fewer changes of label, their lack shows nothing. Clicks can be that
rare."""

FEW, SOME = 0.1, 0.3
"""Of the changes that chance would give."""

DRIFT, TREND, CLIMB = 0.1, 0.5, 0.9
"""Of the label's variance, the share that lies between the stretches. Logs in time order stay well
under the first, and sorted input nears 1. One file of many may follow the time of day."""


class Order(enum.IntEnum):
    MIXED = 0
    UNCLEAR = 1
    """There is too little to go by."""
    UNEVEN = 2
    """Labels drift or come in bursts, so that a shuffle is likely to help."""
    GROUPED = 3
    """They come in long runs, so that any model that is not tuned to them needs a shuffle."""
    SORTED = 4


class _Labels:
    """A sequence of labels, of which it keeps an evenly spaced sample."""

    def __init__(self) -> None:
        self._rows = self._changes = self._unlike_first = 0
        self._first = self._last = np.nan
        self._kept: list[F64] = []
        self._step = 1

    def add(self, labels: F64) -> None:
        if not self._rows:
            self._first = self._last = labels[0]
        self._changes += int(
            np.count_nonzero(labels[1:] != labels[:-1]) + (labels[0] != self._last)
        )
        self._unlike_first += int(np.count_nonzero(labels != self._first))
        self._kept.append(labels[-self._rows % self._step :: self._step].copy())
        self._rows, self._last = self._rows + len(labels), labels[-1]
        while self._rows > KEPT * self._step:
            self._kept, self._step = [np.concatenate(self._kept)[::2]], 2 * self._step

    def order(self, uneven: float, ruinous: float) -> Order:
        if not self._unlike_first:
            return Order.UNCLEAR
        self._kept = [sample := np.concatenate(self._kept)]
        _, codes, counts = np.unique(sample, return_inverse=True, return_counts=True)
        chance = max(
            self._rows * (1 - ((counts / len(sample)) ** 2).sum()),
            2 * self._unlike_first * (1 - self._unlike_first / self._rows),
        )
        if chance < ENOUGH:
            return Order.UNCLEAR
        share = _share_between_stretches((counts.cumsum() - counts / 2)[codes])
        if share > ruinous or self._changes < min(FEW * chance, 2 * max(len(counts), 2)):
            return Order.SORTED
        if self._changes < FEW * chance:
            return Order.GROUPED
        if share > uneven or self._changes < SOME * chance:
            return Order.UNEVEN
        return Order.MIXED if self._changes >= ENOUGH else Order.UNCLEAR


def _share_between_stretches(ranks: F64) -> float:
    """Less what chance could give."""
    count = min(STRETCHES, len(ranks) // 16)
    if count < 2 or not (spread := ranks.var()):
        return 0.0
    means = [stretch.mean() for stretch in np.array_split(ranks, count)]
    return float(np.var(means) / spread - (2 * count + 10) / len(ranks))


class OrderWatch:
    """Follows the labels of a run, as a whole and in each of its sources."""

    def __init__(self) -> None:
        self._whole = self._part = _Labels()
        self._source: Source | None = None
        self._worst_part = Order.MIXED

    def add(self, source: Source, labels: F64) -> None:
        """Labels are any numbers, and NaN for none."""
        if self._source not in (None, source):
            self._worst_part, self._part = self._of_parts(), _Labels()
        self._source, labels = source, labels[~np.isnan(labels)]
        if len(labels):
            self._whole.add(labels)
            if self._part is not self._whole:
                self._part.add(labels)

    def _of_parts(self) -> Order:
        order = self._part.order(TREND, CLIMB)
        return max(self._worst_part, Order.MIXED if order is Order.UNCLEAR else order)

    def order(self) -> Order:
        return max(self._whole.order(DRIFT, TREND), self._of_parts())
