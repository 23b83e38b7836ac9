"""Cross-entropy over several classes. The predictions are the classes' probabilities."""

import math

from leanline.jit import F64, inline
from leanline.learn.losses.rule import Loss


@inline
def likeliest(margins: F64) -> int:
    best = 0
    for c in range(1, len(margins)):
        if margins[c] > margins[best]:
            best = c
    return best


@inline
def predict(margins: F64, predictions: F64) -> None:
    top = margins[likeliest(margins)]
    total = 0.0
    for c in range(len(margins)):
        predictions[c] = math.exp(margins[c] - top)
        total += predictions[c]
    for c in range(len(margins)):
        predictions[c] /= total


@inline
def value(margins: F64, predictions: F64, y: float) -> float:
    best = likeliest(margins)
    return float(margins[best] - margins[int(y)]) - math.log(predictions[best])


@inline
def slope(predictions: F64, y: float, output: int) -> float:
    return float(predictions[output] - (output == y))


LOSS = Loss(
    "softmax",
    "multiclass",
    value,
    predict,
    slope,
    curvature=lambda p: p * (1 - p),
    predicts_mean=False,
)
