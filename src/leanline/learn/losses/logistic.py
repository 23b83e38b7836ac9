"""log(1 + eᵐ) − y·m. The prediction is the probability of the positive class."""

import math

from leanline.jit import F64, inline
from leanline.learn.losses.rule import Loss


@inline
def predict(margins: F64, predictions: F64) -> None:
    predictions[0] = 1 / (1 + math.exp(-margins[0]))


@inline
def value(margins: F64, predictions: F64, y: float) -> float:
    # The likelier class has probability 1/(1 + e^−|m|), which never rounds to 0.
    m, p = float(margins[0]), predictions[0]
    return max(m, 0.0) - y * m - math.log(max(p, 1 - p))


LOSS = Loss("logistic", "binary", value, predict, curvature=lambda p: p * (1 - p))
