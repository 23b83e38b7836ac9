"""eᵐ − y·m, for counts. The prediction is the mean, eᵐ."""

import math

from leanline.jit import F64, inline
from leanline.learn.losses.rule import Loss

LARGEST_MARGIN = 300.0
"""Keeps the prediction for a wild row finite, and its square too."""


@inline
def predict(margins: F64, predictions: F64) -> None:
    predictions[0] = math.exp(min(margins[0], LARGEST_MARGIN))


@inline
def value(margins: F64, predictions: F64, y: float) -> float:
    return float(predictions[0] - y * min(margins[0], LARGEST_MARGIN))


@inline
def least(y: float) -> float:
    return y - y * math.log(y) if y > 0 else 0.0


@inline
def limits(low: float, high: float) -> tuple[float, float]:
    return -math.inf, 1 + math.log1p(high)


LOSS = Loss(
    "poisson",
    "regression",
    value,
    predict,
    least=least,
    limits=limits,
    curvature=lambda mean: mean,
    lowest_label=0.0,
)
