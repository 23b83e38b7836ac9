"""Give `train` and `Model` their real keywords, for `help` and for type checkers, from the one
place where each is declared."""

import dataclasses
import inspect
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from leanline.errors import in_keywords
from leanline.read.options import ReadOptions
from leanline.settings import Settings
from leanline.training.options import RunOptions

PathLike: TypeAlias = str | os.PathLike[str]
P = ParamSpec("P")
First = TypeVar("First")
Result = TypeVar("Result")
_DECLARATION = re.compile(r'^    (\w+): .*\n    """([^"]*)"""', re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class ModelKeywords(ReadOptions, Settings):
    """Some take more types in Python than they keep."""

    cross: str | Iterable[str | Iterable[str]] = ()  # type: ignore[assignment]
    positive: Any = None
    classes: Iterable[Any] = ()  # type: ignore[assignment]
    passes: int | None = None
    shuffle: bool | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class TrainKeywords(RunOptions, ModelKeywords):
    output: PathLike | None = None  # type: ignore[assignment]
    resume: PathLike | None = None  # type: ignore[assignment]
    predictions: PathLike | None = None  # type: ignore[assignment]
    report: PathLike | None = None  # type: ignore[assignment]
    checkpoint_every: str | int | None = None  # type: ignore[assignment]


def taking(
    keywords: Callable[P, Any],
) -> Callable[[Callable[Concatenate[First, ...], Result]], Callable[Concatenate[First, P], Result]]:
    """For a function of one argument and `**settings`."""
    fields = dataclasses.fields(keywords)  # type: ignore[arg-type]

    def decorate(function: Any) -> Any:
        signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        own = [inspect.Parameter(field.name, kind, default=field.default) for field in fields]
        first, _ = signature.parameters.values()
        function.__signature__ = signature.replace(parameters=[first, *own])
        lines = (f"{f.name}\n{_MEANINGS[f.name]}" for f in fields if f.name in _MEANINGS)
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return function

    return decorate


_MEANINGS = {
    name: textwrap.indent(in_keywords(meaning).replace("\n    ", "\n"), "    ")
    for options in (Settings, ReadOptions, RunOptions)
    for name, meaning in _DECLARATION.findall(inspect.getsource(sys.modules[options.__module__]))
}
