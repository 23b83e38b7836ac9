"""max(0, 1 − y·m) for y = ±1, as in a support vector machine. The prediction is the margin."""

from leanline.jit import F64, inline
from leanline.learn.losses.rule import Loss


@inline
def value(margins: F64, predictions: F64, y: float) -> float:
    return max(0.0, 1 - (2 * y - 1) * float(margins[0]))


@inline
def slope(predictions: F64, y: float, output: int) -> float:
    sign = 2 * y - 1
    return -sign if sign * predictions[0] < 1 else 0.0


LOSS = Loss("hinge", "binary", value, slope=slope, predicts_mean=False)
