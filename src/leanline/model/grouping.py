"""Notice input that is grouped by label, which would ruin an online learner."""

import collections

import numpy as np

from leanline.features.examples import RawLabels

FEW = 0.1
"""Of the label changes that chance would give."""

ENOUGH = 20
"""Where chance would give fewer changes, their lack shows nothing. Clicks can be that rare."""


class LabelRuns:
    """Counts the labels, and the rows whose label differs from the one before."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._changes, self._last = 0, None  # type: int, str | None

    def add(self, labels: RawLabels) -> None:
        codes = labels.codes[labels.codes >= 0]
        if len(codes):
            self._changes += int(np.count_nonzero(codes[1:] != codes[:-1]))
            self._changes += self._last not in (None, labels.names[codes[0]])
            self._last = labels.names[codes[-1]]
            self.counts.update(labels.counted())

    def _by_chance(self) -> float:
        rows = self.counts.total()
        return rows - sum(count * count for count in self.counts.values()) / max(rows, 1)

    @property
    def grouped(self) -> bool:
        return self._changes < FEW * self._by_chance() and self._by_chance() >= ENOUGH

    @property
    def mixed(self) -> bool:
        """Neither this nor `grouped` holds while there is too little to go by."""
        return self._changes >= max(3 * FEW * self._by_chance(), ENOUGH)
