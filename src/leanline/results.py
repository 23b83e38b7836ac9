"""What the Python interface returns."""

import types
from collections.abc import Mapping
from typing import Any

from leanline.model.plan import Plan
from leanline.score import insight, wording


class Scores(types.SimpleNamespace):
    """The fields of the command line's `--json`, as attributes."""


class Inspection(Scores):
    """It reads as `leanline inspect` does, at a prompt and in a notebook."""

    __slots__ = ("_shown",)

    def __init__(self, described: Mapping[str, Any], plan: Plan) -> None:
        super().__init__(**described)
        self._shown = insight.inspection(described, plan)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scores, (), vars(self)

    def __repr__(self) -> str:
        return wording.as_text(*self._shown)

    def _repr_html_(self) -> str:
        return wording.as_html(*self._shown)
