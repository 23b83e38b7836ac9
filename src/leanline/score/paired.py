"""The difference between two models' losses on the same rows, with its doubt."""

import math

import numpy as np

from leanline.jit import F64

Z_95 = 1.959964


class Paired:
    def __init__(self) -> None:
        self.rows, self._sums = 0, np.zeros(6)

    def add(self, ours: F64, theirs: F64, weights: F64) -> None:
        """A row whose loss is NaN under either model counts for nothing."""
        both = ~np.isnan(ours + theirs)
        w, theirs = weights[both], theirs[both]
        wd = w * (ours[both] - theirs)
        self.rows += len(w)
        self._sums += [w.sum(), wd.sum(), w @ theirs, wd @ wd, wd @ w, w @ w]

    @property
    def weight(self) -> float:
        return float(self._sums[0])

    def summary(self) -> dict[str, float]:
        """Ours minus theirs, its 95% interval, and their own mean `loss`."""
        weight, total, theirs, squares, products, square_weights = self._sums.tolist()
        mean = total / weight
        spread = squares - 2 * mean * products + mean * mean * square_weights
        reach = Z_95 * math.sqrt(max(spread, 0)) / weight
        return {
            "difference": mean,
            "low": mean - reach,
            "high": mean + reach,
            "loss": theirs / weight,
        }
