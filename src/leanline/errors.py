"""The errors that leanline raises on purpose."""

import importlib.util
import re
import shlex
from collections.abc import Sequence

QUOTES = "'\""
_SWITCHES = ("force", "header", "overwrite", "shuffle", "skip_bad_rows")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CHOICES = r"softmax|squared|poisson|adaptive|none|ftrl|rda|fobos|sgd|\S*(?:gradient|truncation)"
_VALUE = rf"{_QUOTED}|\d\w*|[.,](?= or|$)|{_CHOICES}"
_OPTION = re.compile(
    rf"(?<![\w/])(?:{_QUOTED}|-o(?: \(--output\))?(?!\w)|--(no-)?([a-z][-a-z\d]*)(?: ({_VALUE}))?)"
)


class LeanlineError(ValueError):
    """An expected failure, whose message says what to do about it. That is written with the command
    line's flags, and shown elsewhere with Python's keywords."""

    speaks_flags = False

    def __str__(self) -> str:
        text = super().__str__()
        return text if self.speaks_flags else in_keywords(text)


def in_keywords(text: str) -> str:
    return _OPTION.sub(_as_keyword, text)


def _as_keyword(match: re.Match[str]) -> str:
    negated, name, value = match.groups()
    if not name:
        return "`output`" if match[0][0] == "-" else match[0]
    name = name.replace("-", "_")
    if negated or name in _SWITCHES:
        return f"{name}={not negated}" + (f" {value}" if value else "")
    if not value:
        return f"`{name}`"
    return f"{name}={value if value.isdigit() or value[0] in QUOTES else repr(value)}"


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
                f"Run: pip install {shlex.join(_requirements(extra)) or module}"
            )


def _requirements(extra: str) -> list[str]:
    """By their own names, which works however leanline was installed."""
    from importlib import metadata

    try:
        lines = metadata.requires("leanline") or []
    except metadata.PackageNotFoundError:
        return []
    return [line.partition(";")[0] for line in lines if re.search(f"extra == .{extra}.$", line)]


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
