"""The losses by name. Each module defines `LOSS`, and is imported when first used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leanline.learn.losses.rule import Loss

LOSSES = ("logistic", "hinge", "squared", "poisson", "quantile", "softmax")


def loss_named(name: str) -> "Loss":
    loss: Loss = importlib.import_module(f"{__name__}.{name}").LOSS
    return loss
