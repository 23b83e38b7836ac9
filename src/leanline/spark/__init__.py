"""Train and score on Spark. Needs the `spark` extra, and leanline on the executors."""

import importlib
from typing import TYPE_CHECKING, Any

from leanline.errors import require_extra

if TYPE_CHECKING:
    from leanline.spark.driver import predict, train

__all__ = ["predict", "train"]


def __getattr__(name: str) -> Any:
    """Import pyspark on first use: the merge and the executors' tasks do without it."""
    if name not in __all__:
        raise AttributeError(f"module 'leanline.spark' has no attribute {name!r}")
    require_extra("spark", "pyspark")
    return getattr(importlib.import_module("leanline.spark.driver"), name)
