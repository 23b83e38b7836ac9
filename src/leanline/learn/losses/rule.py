"""What a loss is.

Its functions see one row: a margin and a prediction for each output (one, or one for each class),
and the label y, which is from 0 to 1 for two classes and the class's index for more.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from leanline.jit import F64, F64_2, inline


@inline
def identity(margins: F64, predictions: F64) -> None:
    predictions[0] = margins[0]


@inline
def residual(predictions: F64, y: float, output: int) -> float:
    return float(predictions[0] - y)


@inline
def zero(y: float) -> float:
    return 0.0


@inline
def unlimited(low: float, high: float) -> tuple[float, float]:
    return -math.inf, math.inf


@dataclass(frozen=True, eq=False)
class Loss:
    name: str
    task: Literal["binary", "multiclass", "regression"]
    value: Callable[[F64, F64, float], float]
    """(margins, predictions, y): the loss."""
    predict: Callable[[F64, F64], None] = identity
    """(margins, predictions): fill in the predictions."""
    slope: Callable[[F64, float, int], float] = residual
    """(predictions, y, output): the derivative of the loss by that output's margin."""
    least: Callable[[float], float] = zero
    """The loss of a perfect prediction of y."""
    limits: Callable[[float, float], tuple[float, float]] = unlimited
    """The margins at which the slope may be taken, given the range of 0 and the labels so far.
    An unbounded slope needs limits, or one wild cell would freeze its whole row's features."""
    curvature: Callable[[F64_2], F64_2] = np.ones_like
    """The second derivative for each of many predictions, in NumPy. It only guides a search."""
    lowest_label: float = -math.inf
    margin_has_unit: bool = False
    """Whether margins, and so weights, are in the label's unit."""
    predicts_mean: bool = True
    """Whether the mean prediction should match the mean label."""
    is_tilted: bool = False
    """Whether a row counts Q times where its label is above its margin, and else 1 − Q times."""

    @property
    def is_unbounded(self) -> bool:
        """Whether its slope grows with the error, in the label's unit."""
        return self.task == "regression" and not self.is_tilted
