"""Sparse online learning: linear models, one row at a time, with only the weights that matter."""

import importlib
from typing import TYPE_CHECKING, Any

from leanline.errors import DataError, ModelError, UsageError
from leanline.version import __version__ as __version__

if TYPE_CHECKING:
    from leanline.api import Model, load, train

__all__ = ["DataError", "Model", "ModelError", "UsageError", "load", "train"]


def __getattr__(name: str) -> Any:
    """Import Numba and Arrow on first use, so that `leanline --help` never does."""
    if name in __all__:
        return getattr(importlib.import_module("leanline.api"), name)
    raise AttributeError(f"module 'leanline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
