"""½(m − y)². The prediction is the margin."""

from leanline.jit import F64, inline
from leanline.learn.losses.rule import Loss


@inline
def value(margins: F64, predictions: F64, y: float) -> float:
    error = float(margins[0]) - y
    return 0.5 * error * error


@inline
def limits(low: float, high: float) -> tuple[float, float]:
    return low - (high - low), high + (high - low)


LOSS = Loss("squared", "regression", value, limits=limits, margin_has_unit=True)
