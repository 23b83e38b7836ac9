"""The errors that leanline raises on purpose."""

import importlib.util
from collections.abc import Sequence


class LeanlineError(ValueError):
    """An expected failure, whose message says what to do about it."""


class DataError(LeanlineError):
    """The input is broken or ambiguous."""


class ModelError(LeanlineError):
    """A model file is damaged, or the model cannot do what was asked."""


class UsageError(LeanlineError):
    """A setting is out of range, or contradicts another one."""


class MissingExtraError(ImportError):
    """A feature needs packages that are not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Say what to install if one of `modules` is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"this needs {module}, which comes with leanline's '{extra}' extra. "
                f'In a clone of leanline, run: pip install ".[{extra}]"'
            )


def quoted(text: object, limit: int = 60) -> str:
    """A user's value, fit for a one-line message."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(texts: Sequence[object], most: int = 8, limit: int = 60) -> str:
    """The first of a user's values."""
    shown = [quoted(text, limit) for text in texts[:most]]
    return ", ".join([*shown, "…"] if len(texts) > most else shown)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: object) -> str:
    """Users' text with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
