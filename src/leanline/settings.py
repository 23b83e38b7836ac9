"""The settings of a model: each is declared, checked and documented here, and nowhere else.

`learning_rate` in Python is `--learning-rate` on the command line, whose help is these docstrings.
"""

import dataclasses
import difflib
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

from leanline.errors import UsageError
from leanline.learn.losses import LOSSES
from leanline.learn.methods import METHODS
from leanline.read.options import ReadOptions

if TYPE_CHECKING:
    MethodName: TypeAlias = str
    LossName: TypeAlias = str
else:
    MethodName, LossName = Literal[METHODS], Literal[LOSSES]
Schedule: TypeAlias = Literal["adaptive", "sqrt", "constant"]
Growth: TypeAlias = Literal["fixed", "linear"]

ROLES = ("category", "number", "text", "timestamp", "ignore")
RULE = ("learning_rate", "beta", "l1", "l2", "schedule", "l1_growth", "threshold", "every", "rho")
"""The settings of the learning rule, in which the candidates of a race differ."""
PER_RUN = ("passes", "shuffle", "seed")
ADJUSTABLE = (*PER_RUN, "negative_rate", "max_weights", "memory", "min_count")
"""The settings that may change when a model is resumed."""

_CHOICES = {
    "method": METHODS,
    "loss": LOSSES,
    "schedule": get_args(Schedule),
    "l1_growth": get_args(Growth),
}
_HUGE = 1e50
_RANGES: dict[str, tuple[type, float, float]] = {
    "learning_rate": (float, 1 / _HUGE, _HUGE),
    "beta": (float, 0, _HUGE),
    "l1": (float, 0, _HUGE),
    "l2": (float, 0, _HUGE),
    "rho": (float, 0, _HUGE),
    "threshold": (float, 0, math.inf),
    "baseline": (float, -_HUGE, _HUGE),
    "negative_rate": (float, 1e-12, 1),
    "every": (int, 1, 2**53),
    "passes": (int, 1, math.inf),
    "seed": (int, 0, math.inf),
    "max_weights": (int, 1, math.inf),
    "min_count": (int, 1, 255),
}
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


@dataclass(frozen=True, kw_only=True)
class Settings:
    label: str = "label"
    """The label column. Default: label. Without a header, the columns are c1, c2, ..."""
    weight: str | None = None
    """A column of row weights."""
    category: Sequence[str] = ()
    """Columns with one feature for each value. Every role is repeatable and takes globs."""
    number: Sequence[str] = ()
    """Columns of numbers, in any unit."""
    text: Sequence[str] = ()
    """Columns of free text."""
    timestamp: Sequence[str] = ()
    """Columns of dates or epoch times, which give the hour and the weekday."""
    ignore: Sequence[str] = ()
    """Columns to leave out."""
    cross: Sequence[str] = ()
    """A,B or A,B,C: cross these columns or namespaces. Repeatable; '*,*' is all pairs."""

    method: MethodName = "ftrl"
    """The learning rule."""
    loss: LossName | None = None
    """Default: from the labels."""
    learning_rate: float | None = None
    """α. Default: tunes itself."""
    beta: float | None = None
    """β in the adaptive rate α/(β + √n). Default: tunes itself."""
    l1: float | None = None
    """The L1 penalty: a total for ftrl, and per row for the others. Default: tunes itself."""
    l2: float | None = None
    """The L2 penalty of ftrl, rda and fobos. Default: 0."""
    schedule: Schedule | None = None
    """The rate: α/(β + √n), α/√t or α. Default: adaptive."""
    l1_growth: Growth | None = None
    """Whether ftrl's bar is l1 or t·l1. Default: fixed."""
    threshold: float | None = None
    """θ: only smaller weights are truncated. Default: ∞; tunes itself in simple-truncation."""
    every: int | None = None
    """K: truncate on every K-th row. Default: 1."""
    rho: float | None = None
    """ρ of enhanced rda. Default: 0."""
    intercept: bool = True
    """Learn an intercept."""
    baseline: float | None = None
    """A constant added to every margin. Default: 0, unless a self-tuned regression needs one."""
    average: bool | None = None
    """Early on, score with a running mean of the weights. Default: on when softmax or a
    regression tunes its own learning rate."""

    passes: int = 1
    """Passes over the data. Metrics come from the first."""
    shuffle: bool | None = None
    """Learn in a seeded random order. Default: only if the input is grouped by label."""
    seed: int = 0
    """The seed of the shuffle."""
    positive: str | None = None
    """The positive class. Default: 1, true, yes or positive, or else the clearly rarer label."""
    classes: Sequence[str] = ()
    """A,B,...: all the classes, when the first rows don't show them."""
    negative_rate: float = 1.0
    """The share of its negatives that the data kept. Predictions are for the full traffic."""
    max_weights: int | None = None
    """Score with only the N weights that have the most evidence."""
    memory: str = "4GB"
    """The budget for training state. When it fills, the features with least evidence go."""
    min_count: int = 1
    """The sightings after which a feature gets state."""

    if TYPE_CHECKING:
        given: frozenset[str] = dataclasses.field(init=False)

    def __new__(cls, **given: Any) -> Self:
        """Remember what was given, since a default contradicts nothing in a resumed model."""
        settings = super().__new__(cls)
        object.__setattr__(settings, "given", frozenset(given))
        return settings

    def __post_init__(self) -> None:
        tidy: dict[str, Any] = {role: _names(getattr(self, role)) for role in ROLES}
        tidy["cross"] = tuple(map(_cross, _names(self.cross, keep_groups=True)))
        classes = _names(self.classes)
        classes = classes[0].split(",") if len(classes) == 1 else classes
        tidy["classes"] = tuple(str(name).strip() for name in classes)
        tidy["label"], tidy["memory"] = str(self.label), str(self.memory)
        tidy |= {n: str(v) for n in ("weight", "positive") if (v := getattr(self, n)) is not None}
        tidy |= {n: _number(n, v) for n in _RANGES if (v := getattr(self, n)) is not None}
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UsageError(f"{flag(name)} must be one of {', '.join(choices)}")
        if self.memory_bytes < 1 << 16:
            raise UsageError("--memory must be at least 64KB")
        if self.weight is not None and self.weight.casefold() == self.label.casefold():
            raise UsageError("--label and --weight name the same column")

    @property
    def memory_bytes(self) -> int:
        if not (match := re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(i?b)?", self.memory.lower())):
            raise UsageError(f"--memory {self.memory} is not a size such as 512MB or 4GB")
        return int(float(match[1]) * _UNITS[match[2]])

    @property
    def crosses(self) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(cross.split(",")) for cross in self.cross)

    @property
    def rule(self) -> dict[str, Any]:
        """The settings of the learning rule that were given."""
        return {name: value for name in RULE if (value := getattr(self, name)) is not None}

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(settings: Mapping[str, Any]) -> str:
    return " ".join(
        f"{flag(name)} {str(value).removesuffix('.0')}" for name, value in settings.items()
    )


def split_keywords(keywords: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Python keywords as settings and options for reading. None is the same as leaving one out."""
    settings, reading = ({f.name for f in dataclasses.fields(c)} for c in (Settings, ReadOptions))
    given = {name: value for name, value in keywords.items() if value is not None}
    for switch in ("intercept", "average", "shuffle", "header"):
        if given.pop(f"no_{switch}", False):
            given[switch] = False
    for name in given.keys() - settings - reading:
        close = difflib.get_close_matches(name, settings | reading, 1)
        raise TypeError(f"there is no setting {name!r}" + "".join(f"; try {c!r}" for c in close))
    return (
        Settings(**{name: value for name, value in given.items() if name in settings}),
        {name: value for name, value in given.items() if name in reading},
    )


def _names(value: Any, keep_groups: bool = False) -> tuple[Any, ...]:
    values = [value] if isinstance(value, str | int) else value
    return tuple(values if keep_groups else map(str, values))


def _cross(cross: Any) -> str:
    parts = [str(part).strip() for part in (cross.split(",") if isinstance(cross, str) else cross)]
    if len(parts) not in (2, 3):
        raise UsageError(f"--cross {cross} must name two or three columns, as in site,ad")
    return ",".join(parts)


def _number(name: str, value: Any) -> Any:
    kind, low, high = _RANGES[name]
    if (
        not isinstance(value, numbers.Real)
        or not low <= float(value) <= high
        or kind(value) != value
    ):
        span = f"from {low:g}" + (f" to {high:g}" if high < _HUGE else "")
        span = "above 0" if low == 1 / _HUGE else span
        raise UsageError(
            f"{flag(name)} must be a {'whole ' * (kind is int)}number {span}, not {value!r}"
        )
    return kind(value)
