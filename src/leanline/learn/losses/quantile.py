"""The pinball loss: Q·(y − m) where the label is above the margin, and (1 − Q)·(m − y) where it is
below. The prediction is the margin, which a share Q of the labels do not exceed."""

from leanline.jit import F64, inline
from leanline.learn.losses.rule import Loss


@inline
def value(margins: F64, predictions: F64, y: float) -> float:
    return abs(float(margins[0]) - y)


@inline
def slope(predictions: F64, y: float, output: int) -> float:
    return -1.0 if y > predictions[0] else 1.0


LOSS = Loss(
    "quantile",
    "regression",
    value,
    slope=slope,
    margin_has_unit=True,
    predicts_mean=False,
    is_tilted=True,
)
