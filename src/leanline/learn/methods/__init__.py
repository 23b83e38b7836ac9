"""The methods by name. Each module defines `METHOD`, and is imported when first used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leanline.learn.methods.rule import Method

METHODS = (
    "ftrl",
    "rda",
    "fobos",
    "truncated-gradient",
    "simple-truncation",
    "subgradient",
    "sgd",
)


def method_named(name: str) -> "Method":
    method: Method = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return method
