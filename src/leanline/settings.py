"""The settings of a model: each is declared, checked and documented here, and nowhere else.

`learning_rate` in Python is `--learning-rate` on the command line, whose help is these docstrings.
"""

import dataclasses
import math
import numbers
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args, get_origin

from leanline.errors import UsageError
from leanline.learn.losses import LOSSES
from leanline.learn.methods import METHODS

if TYPE_CHECKING:
    MethodName: TypeAlias = str
    LossName: TypeAlias = str
else:
    MethodName, LossName = Literal[METHODS], Literal[LOSSES]

_HUGE = 1e50
_ABOVE_ZERO, _FROM_ZERO, _COUNT = (1 / _HUGE, _HUGE), (0.0, _HUGE), (1, 2**53)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def setting(default: Any, *kinds: str, span: tuple[float, float] | None = None) -> Any:
    """A field of these kinds: a `role` of columns; one of the `method`'s own; one that says what
    the `labels` mean; or one that is `adjustable` once a model has learned. A number must lie in
    `span`, and be whole if its ends are."""
    return dataclasses.field(default=default, metadata={"kinds": kinds, "span": span})


def check_fields(options: Any) -> None:
    """Hold a dataclass to its spans and `Literal` choices, and give its values plain types."""
    for field in dataclasses.fields(options):
        name, value = field.name, getattr(options, field.name)
        types = [field.type, *get_args(field.type)]
        choices = [c for kind in types if get_origin(kind) is Literal for c in get_args(kind)]
        if value is None or (isinstance(value, str) and value in choices):
            continue
        if span := field.metadata.get("span"):
            value = _number(name, value, *span)
        elif choices:
            raise UsageError(f"{flag(name)} must be one of {', '.join(choices)}")
        elif field.type in (bool, bool | None):
            value = bool(value)
        elif field.type in (str, str | None):
            if getattr(value, "ndim", 0):
                raise UsageError(f"{flag(name)} takes a name, not a {type(value).__name__}")
            value = str(value)
        object.__setattr__(options, name, value)


@dataclass(frozen=True, kw_only=True)
class Settings:
    label: str = setting("label", "labels")
    """The label column. Default: label. Without a header, the columns are c1, c2, ..."""
    weight: str | None = setting(None, "labels")
    """A column of row weights."""
    trials: str | None = setting(None, "labels")
    """A column of how many trials each row stands for. The label counts those that succeeded."""
    category: Sequence[str] = setting((), "role")
    """Columns with one feature for each value. Every role is repeatable and takes globs."""
    number: Sequence[str] = setting((), "role")
    """Columns of numbers, in any unit."""
    text: Sequence[str] = setting((), "role")
    """Columns of free text."""
    timestamp: Sequence[str] = setting((), "role")
    """Columns of dates or epoch times, which give the hour and the weekday."""
    tags: Sequence[str] = setting((), "role")
    """Columns of cells such as a|b|c, with one feature for each tag."""
    vector: Sequence[str] = setting((), "role")
    """Columns of lists of numbers, with a number column for each position."""
    ignore: Sequence[str] = setting((), "role")
    """Columns to leave out."""
    time_format: Sequence[str] = ()
    """A strptime format, such as %d/%m/%Y, for the columns that it fits. Repeatable."""
    bags: float | None = setting(None, span=_ABOVE_ZERO)
    """Rows are bags of words: each key is a feature, whose value is used as given, up to this
    size. Default: when self-tuning on single rows that look so."""
    cross: Sequence[str] = ()
    """A,B: cross two to four columns or namespaces. Repeatable; '*,*' is all pairs, auto finds
    those that help, and none finds none. Default: auto when self-tuning."""
    parts: Sequence[str] = ()
    """COL=A+B: the features of a number (line, bends, tails, values, ranges, scaled, raw), a text
    (words, pairs, subwords) or a timestamp (hour, weekday, faint). Repeatable, with globs. Default:
    those that help, when self-tuning."""

    method: MethodName = "ftrl"
    """The learning rule. Default: ftrl."""
    loss: LossName | None = None
    """Default: from the labels."""
    quantile: float | None = setting(None, span=(1e-6, 1 - 1e-6))
    """For the quantile loss: the share of labels that a prediction should cover. Default: 0.5."""
    learning_rate: float | None = setting(None, "method", "adjustable", span=_ABOVE_ZERO)
    """α. Default: tunes itself, and then so does the rest of the plan."""
    beta: float | None = setting(None, "method", "adjustable", span=_FROM_ZERO)
    """β in the adaptive rate α/(β + √n). Default: tunes itself."""
    l1: float | None = setting(None, "method", "adjustable", span=_FROM_ZERO)
    """The L1 penalty: a total for ftrl, and per row for the others. Default: tunes itself."""
    l2: float | None = setting(None, "method", "adjustable", span=_FROM_ZERO)
    """The L2 penalty of ftrl, rda and fobos. Default: 0."""
    schedule: Literal["adaptive", "sqrt", "constant"] | None = setting(None, "method")
    """The rate: α/(β + √n), α/√t or α. Default: adaptive."""
    l1_growth: Literal["fixed", "linear"] | None = setting(None, "method")
    """Whether ftrl's bar is l1 or t·l1. Default: fixed."""
    threshold: float | None = setting(None, "method", "adjustable", span=(0.0, math.inf))
    """θ: only smaller weights are truncated. Default: ∞; tunes itself in simple-truncation."""
    every: int | None = setting(None, "method", span=_COUNT)
    """K: truncate on every K-th row. Default: 1."""
    rho: float | None = setting(None, "method", "adjustable", span=_FROM_ZERO)
    """ρ of enhanced rda. Default: 0."""
    intercept: bool = True
    """Learn an intercept."""
    baseline: float | Literal["auto"] | None = setting(None, span=(-_HUGE, _HUGE))
    """A constant added to every margin (a row's sum of weights), or auto: the best constant for the
    opening rows. Default: auto when self-tuning, and otherwise 0."""
    clip: float | None = setting(None, "adjustable", span=(1 / _HUGE, math.inf))
    """The largest error that a regression learns from, so that a wild label does little harm.
    Default: far beyond the opening's labels when self-tuning, and otherwise none."""
    forget: bool | None = setting(None, "adjustable")
    """Let a feature whose gradients show a change learn fast again, and let the evidence of idle
    ones fade. Default: when self-tuning, unless it does harm."""
    average: bool | None = setting(None, "adjustable")
    """Early on, score with a running mean of the weights. Default: if it helps self-tuning."""
    shift: float | None = setting(None, span=(-_HUGE, _HUGE))
    """Added to the margins of averaged weights, and faded out after the opening. Default: when
    self-tuning, what a quantile needs to cover its share."""
    opening: int | None = setting(None, span=_COUNT)
    """The first rows, which settle roles, classes, the scales of numbers, and whatever tunes
    itself. Default: up to 262,144 when anything tunes itself."""
    horizon: int | None = setting(None, "adjustable", span=_COUNT)
    """How many rows after learning the model is used, which self-tuning aims for. Default: a good
    part of the opening; 1 for single rows; the rows between checkpoints for a live stream."""

    positive: str | None = setting(None, "labels")
    """The positive class. Default: 1, true, yes or positive, or else the clearly rarer label."""
    classes: Sequence[str] = setting((), "labels")
    """A,B,...: all the classes, when the first rows don't show them."""
    negative_rate: float = setting(1.0, "labels", "adjustable", span=(1e-12, 1.0))
    """The share of its negatives that the data kept. Predictions are for the full traffic."""
    max_weights: int | None = setting(None, "adjustable", span=_COUNT)
    """Score with only the N weights that have the most evidence: large, and often seen."""
    memory: str = setting("4GB", "adjustable")
    """The budget for training state. When it fills, the features with least evidence go. Default:
    4GB."""
    min_count: int = setting(1, "adjustable", span=(1, 255))
    """The sightings after which a feature gets state. Default: 1."""

    if TYPE_CHECKING:
        given: frozenset[str] = dataclasses.field(init=False)

    def __new__(cls, **given: Any) -> Self:
        """Remember what was given, since a default contradicts nothing in a resumed model."""
        settings = super().__new__(cls)
        object.__setattr__(settings, "given", frozenset(given))
        return settings

    def __post_init__(self) -> None:
        check_fields(self)
        tidy: dict[str, Any] = {
            role: tuple(map(str, _listed(self, role))) for role in (*ROLES, "parts", "time_format")
        }
        tidy["cross"] = tuple(map(_cross, _listed(self, "cross")))
        classes = list(map(str, _listed(self, "classes")))
        classes = classes[0].split(",") if len(classes) == 1 else classes
        tidy["classes"] = tuple(name.strip() for name in classes)
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        if "none" in self.cross and len(self.cross) > 1:
            raise UsageError("--cross none contradicts any other --cross")
        if self.memory_bytes < 1 << 16:
            raise UsageError("--memory must be at least 64KB")
        special = [name.casefold() for name in (self.label, self.weight, self.trials) if name]
        if len(set(special)) < len(special):
            raise UsageError("--label, --weight and --trials can't name the same column")
        if self.quantile is not None and self.loss not in (None, "quantile"):
            raise UsageError(f"--quantile has no use with the {self.loss} loss")
        if self.trials and (self.loss not in (None, "logistic") or self.positive or self.classes):
            raise UsageError("--trials takes the logistic loss, and no --positive or --classes")

    @property
    def memory_bytes(self) -> int:
        if not (match := re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(i?b)?", self.memory.lower())):
            raise UsageError(f"--memory {self.memory} is not a size such as 512MB or 4GB")
        return int(float(match[1]) * _UNITS[match[2]])

    @property
    def crosses(self) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(cross.split(",")) for cross in self.cross if "," in cross)

    def of_kind(self, kind: str) -> dict[str, Any]:
        """Those that are set."""
        return {n: value for n in names_of(kind) if (value := getattr(self, n)) is not None}

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def names_of(kind: str) -> tuple[str, ...]:
    fields = dataclasses.fields(Settings)
    return tuple(field.name for field in fields if kind in field.metadata.get("kinds", ()))


ROLES = names_of("role")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(settings: Mapping[str, Any]) -> str:
    """As a shell takes them."""
    words = []
    for name, value in settings.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, bool):
                words.append(flag(name if item else f"no_{name}"))
            elif isinstance(item, str):
                words.append(flag(name) + ("=" if item[:1] == "-" else " ") + shlex.quote(item))
            else:
                words.append(f"{flag(name)} {str(item).removesuffix('.0')}")
    return " ".join(words)


def _listed(settings: Settings, name: str) -> list[Any]:
    value = getattr(settings, name)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _cross(cross: Any) -> str:
    parts = [str(part).strip() for part in (cross.split(",") if isinstance(cross, str) else cross)]
    if not 2 <= len(parts) <= 4 and cross not in ("auto", "none"):
        raise UsageError(f"--cross {cross} must name two to four columns, as in site,ad")
    return ",".join(parts)


def _number(name: str, value: Any, low: float, high: float) -> Any:
    kind = type(low)
    if (
        not isinstance(value, numbers.Real)
        or not low <= float(value) <= high
        or kind(value) != value
    ):
        span = f"from {low:g}" + (f" to {high:g}" if high < _COUNT[1] else "")
        span = "above 0" if low == 1 / _HUGE else span
        noun = "whole number" if kind is int else "number"
        raise UsageError(f"{flag(name)} must be a {noun} {span}, not {value!r}")
    return kind(value)
