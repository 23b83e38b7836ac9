"""A model's columns and their roles, and how the columns of an input map onto them."""

import copy
import dataclasses
import fnmatch
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from leanline.errors import DataError
from leanline.features.keys import seed_and_group
from leanline.features.names import NOT_TEXT
from leanline.features.table import knots, parts
from leanline.features.table.cells import ABSENT
from leanline.features.table.steps import (
    CATEGORY,
    FORM,
    NUMBER,
    POSITION,
    ROLE,
    STEP_SIZE,
    STRAY_WORDS,
    TAGS,
    TEXT,
    TIMESTAMP,
    Steps,
)
from leanline.jit import F64_2, U8
from leanline.read.batches import COMMA, Shape, padded
from leanline.read.options import find_name, fold, tidy_name
from leanline.settings import Settings

REMEMBERED_NAMES = 1 << 17
"""In all the shapes whose bindings are kept."""

COLUMN_BYTES, FEWEST_COLUMNS = 4096, 10_000
"""Features are evicted but columns stay, so ever-new keys must stop somewhere."""

_CODES = {
    "category": CATEGORY,
    "number": NUMBER,
    "text": TEXT,
    "timestamp": TIMESTAMP,
    "tags": TAGS,
    "vector": TAGS,  # whose cell is empty, once its positions are columns
}
_WILD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Column:
    name: str
    role: str
    variant: int
    """A timestamp's date order, what a number column takes besides numbers, or `steps.LISTS`."""
    usual: bool
    """Whether most of the first rows had a value."""
    scale: tuple[float, ...] = ()
    """Of a number, as `knots` lays it out."""
    format: str = ""
    """Of a timestamp that the kernel does not read."""
    deviation: float = 0.0
    """A number's standard deviation, if its scale was measured on the opening."""

    @functools.cached_property
    def seed(self) -> int:
        return seed_and_group(self.name)[0]


class Binding(NamedTuple):
    """One shape of row, matched to the columns."""

    names: tuple[str, ...]
    """Of the columns that it has, in the order in which they are encoded."""
    positions: tuple[int, ...]
    forms: tuple[int, ...]
    label: int
    weight: int
    trials: int
    unknown: tuple[int, ...]
    """The positions that are neither known nor ignored."""


class Program(NamedTuple):
    """What the table kernel needs for some shapes of row."""

    steps: Steps
    columns: list[Column]
    scales: F64_2
    """A private copy, with a row for each of `columns`."""
    names: U8


class Patterns:
    """Names and globs, each with a value. The most specific one that matches a name counts."""

    def __init__(self, patterns: Mapping[str, Sequence[str]]) -> None:
        self.by_value = patterns
        pairs = [(fold(pattern), value) for value, some in patterns.items() for pattern in some]
        self._exact, self._globs = dict(pairs), [pair for pair in pairs if _WILD.search(pair[0])]

    def names(self, name: str) -> bool:
        """Whether it is there in full."""
        return fold(name) in self._exact

    def value_for(self, name: str) -> str | None:
        if not self._exact or (name := fold(name)) in self._exact:
            return self._exact.get(name)
        matches = [
            (len(pattern.replace("*", "")), value == "ignore", value)
            for pattern, value in self._globs
            if fnmatch.fnmatchcase(name, pattern)
        ]
        return max(matches)[-1] if matches else None


class Columns(Mapping[str, Column]):
    """Never changes, so any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self.most = max(settings.memory_bytes // COLUMN_BYTES, FEWEST_COLUMNS)
        self.label, self.weight, self.trials = settings.label, settings.weight, settings.trials
        self.given_roles = Patterns(settings.of_kind("role"))
        self.given_parts = Patterns(parts.by_names(settings.parts))
        self.time_formats = settings.time_format
        self.derive = False
        """Whether any has cells that follow from its own."""
        self._special = {fold(name) for name in (self.label, self.weight, self.trials) if name}
        self._by_name: dict[str, Column] = {}
        self._by_fold: dict[str, str] = {}
        self._bindings: dict[Shape, Binding] = {}
        self._latest: tuple[object, Program] | None = None

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def updated(self, columns: Iterable[Column]) -> Self:
        """With these added, or in place of those that have their names and roles."""
        changed, new = {column.name: column for column in columns}, copy.copy(self)
        new._by_name, new._latest = self._by_name | changed, None
        new.derive |= any(c.format or c.role == "vector" for c in changed.values())
        if len(new) > len(self):
            new._by_fold = {fold(name): name for name in reversed(changed)} | self._by_fold
            new._bindings = {}
        return new

    def find(self, name: str) -> Column | None:
        """As it is written, or else whatever its case."""
        known = self._by_name
        return known.get(tidy_name(name)) or known.get(self._by_fold.get(fold(name), ""))

    def is_special(self, name: str) -> bool:
        """Whether it is the label, the weight or the trials."""
        return fold(name) in self._special

    def vector_of(self, name: str) -> str | None:
        """If it is a position, such as `embedding.3`."""
        owner, _, position = name.rpartition(".")
        is_one = position.isdigit() and owner in self and self[owner].role == "vector"
        return owner if is_one else None

    def reads(self, name: str) -> bool:
        return self.is_special(name) or self.given_roles.value_for(name) != "ignore"

    def parts_of(self, column: Column) -> int:
        """A glob passes over the columns of other roles."""
        names, known = self.given_parts.value_for(column.name), parts.BY_ROLE.get(column.role, {})
        is_meant = names and (names.split("+")[0] in known or self.given_parts.names(column.name))
        if names and is_meant:
            return parts.parsed(names, column.name, column.role)
        return parts.USUAL.get(column.role, 0)

    def scale_of(self, column: Column) -> tuple[float, ...]:
        """An unclipped line is measured against its outliers too, or they would swamp the rest."""
        if not (column.deviation and self.parts_of(column) & parts.SCALED):
            return column.scale
        count, centre, spread = column.scale
        return count, centre, max(spread, column.deviation)

    def bind(self, shape: Shape) -> Binding:
        if (binding := self._bindings.get(shape)) is None:
            if (len(self._bindings) + 1) * (len(shape.names) + 32) > REMEMBERED_NAMES:
                self._bindings.clear()
            binding = self._bindings[shape] = self._bind(shape)
        return binding

    def _bind(self, shape: Shape) -> Binding:
        names, known = list(map(tidy_name, shape.names)), self._by_name
        places = {name: at for at, name in enumerate(names)}
        for name in (n for at, n in enumerate(names) if n and places[n] != at and self.reads(n)):
            raise DataError(f"two columns are named {name!r}. Rename one")
        places.pop("", None)
        label, weight, trials = (_take(places, n) for n in (self.label, self.weight, self.trials))
        found = {name: places.pop(name) for name in list(places) if name in known}
        for name in list(places):  # what is left may differ in case
            if (spelled := self._by_fold.get(fold(name))) and spelled not in found:
                found[spelled] = places.pop(name)
        # In an order of their own, so that the order of an input's columns changes no bit.
        order = sorted(found, key=lambda name: (known[name].role != "category", name))
        positions = tuple(found[name] for name in order)
        forms = tuple(shape.forms[at] for at in positions)
        unknown = tuple(at for name, at in places.items() if self.reads(name))
        return Binding(tuple(order), positions, forms, label, weight, trials, unknown)

    def program(self, bindings: Sequence[Binding], learning: bool) -> Program:
        """The caller's own copy. In learning, a number column whose role was inferred takes stray
        words too."""
        if not (latest := self._latest) or latest[0] != (bindings, learning):
            latest = self._latest = (bindings, learning), self._program(bindings, learning)
        steps, columns, scales, names = latest[1]
        return Program(steps._replace(steps=steps.steps.copy()), columns, scales.copy(), names)

    def _program(self, bindings: Sequence[Binding], learning: bool) -> Program:
        def joined(field: str) -> Iterator[Any]:
            return itertools.chain.from_iterable(getattr(b, field) for b in bindings)

        places = dict(zip(dict.fromkeys(joined("names")), itertools.count()))
        columns = [self._by_name[name] for name in places]
        names = [c.name.encode(errors="replace") + bytes([NOT_TEXT]) for c in columns]
        scales, fields, start = np.zeros((len(columns), knots.SCALE_SIZE)), [], 0
        for at, (column, name) in enumerate(zip(columns, names, strict=True)):
            variant, end = column.variant, start + len(name)
            if column.role == "number":
                scales[at, : len(column.scale)] = self.scale_of(column)
                if learning and not variant and not self.given_roles.value_for(column.name):
                    variant = STRAY_WORDS
            fields.append(
                (
                    _CODES[column.role],
                    variant,
                    self.parts_of(column),
                    at,
                    column.seed,
                    start,
                    end - 1,
                )
            )
            start = end

        chosen = np.fromiter(map(places.__getitem__, joined("names")), np.int64)
        steps = np.empty((STEP_SIZE, len(chosen)), np.int64)
        steps[POSITION], steps[FORM] = [*joined("positions")], [*joined("forms")]
        steps[ROLE:] = np.array(fields, np.int64).reshape(-1, len(steps) - 2)[chosen].T
        terms = [knots.line_terms(self.scale_of(c), self.parts_of(c)) for c in columns]
        lines = np.array(terms, float).reshape(-1, 4)[chosen].T.copy()
        lines[:, steps[FORM] == COMMA] = 0
        starts = np.cumsum([0, *(len(binding.names) for binding in bindings)])
        categories = np.append(0, np.cumsum(steps[ROLE] == CATEGORY))[starts]
        return Program(
            Steps(starts, np.diff(categories), steps, lines),
            columns,
            scales,
            padded(b"".join(names)),
        )


def taught(program: Program, strays: np.ndarray) -> list[Column]:
    """The columns that an encoding has changed, by sampling their numbers or meeting words."""
    changed = []
    for column, scale, count in zip(program.columns, program.scales, strays.tolist(), strict=True):
        if column.role == "number":
            variant = column.variant or (STRAY_WORDS if count else 0)
            if variant != column.variant or scale[0] != (column.scale or [0])[0]:
                changed.append(
                    dataclasses.replace(column, variant=variant, scale=knots.kept(scale))
                )
    return changed


def _take(places: dict[str, int], name: str | None) -> int:
    names = list(places)
    at = None if name is None else find_name(name, names)
    return ABSENT if at is None else places.pop(names[at])
