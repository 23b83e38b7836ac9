"""A model's columns and their roles, and how the columns of an input map onto them."""

import fnmatch
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features import knots, table
from leanline.features.crosses import WILDCARD
from leanline.features.keys import seed_and_group
from leanline.features.labels import Target
from leanline.features.names import NOT_TEXT
from leanline.features.roles import Profile
from leanline.jit import F64_2, I32, U8
from leanline.jit.memory import PADDING
from leanline.read.batches import Grid, Shape, Want, padded
from leanline.read.options import find_name, fold, tidy_name

ABSENT = -1

_CODES = {
    "category": table.CATEGORY,
    "number": table.NUMBER,
    "text": table.TEXT,
    "timestamp": table.TIMESTAMP,
}


@dataclass(frozen=True)
class Column:
    name: str
    role: str
    variant: int
    usual: bool
    """Whether most of the first rows had a value."""


class Binding(NamedTuple):
    """One shape of row, matched to the schema."""

    steps: np.ndarray
    columns: tuple[Column, ...]
    """The column of each step."""
    label: int
    weight: int
    unknown: tuple[int, ...]
    """The positions that are neither known nor ignored."""


class Schema:
    """Readers on other threads hold `lock` while they plan, and whoever changes the schema holds it
    and advances `version`."""

    def __init__(
        self,
        label: str,
        weight: str | None,
        patterns: Mapping[str, Sequence[str]],
        crosses: Sequence[tuple[str, ...]] = (),
    ) -> None:
        self.label, self.weight, self.patterns, self.crosses = label, weight, patterns, crosses
        self.kind: Literal["table", "sparse"] | None = None
        self.target: Target | None = None
        self.header: tuple[str, ...] = ()
        self.columns: dict[str, Column] = {}
        self.scales: F64_2 = np.zeros((8, knots.SCALE_SIZE))
        self.lock, self.version = threading.RLock(), 0
        self._by_fold: dict[str, Column] = {}
        self._steps: dict[str, tuple[int, ...]] = {}
        self._bindings: dict[Shape, Binding] = {}
        self._names, self._padded_names, self._numbers = bytearray(), padded(b""), 0

    def given_role(self, name: str) -> str | None:
        """The role from the most specific pattern that matches."""
        name = fold(name)
        matches = [
            (pattern == name, len(pattern.replace("*", "")), role == "ignore", role)
            for role, patterns in self.patterns.items()
            for pattern in map(fold, patterns)
            if pattern == name or fnmatch.fnmatchcase(name, pattern)
        ]
        return max(matches)[-1] if matches else None

    def add(self, column: Column) -> None:
        self.columns[column.name] = column
        self._by_fold.setdefault(fold(column.name), column)
        scale = self._numbers
        self._numbers += column.role == "number"
        if self._numbers > len(self.scales):
            self.scales = np.concatenate([self.scales, np.zeros_like(self.scales)])
        start = len(self._names)
        self._names += column.name.encode(errors="replace") + bytes([NOT_TEXT])
        seed = seed_and_group(column.name)[0]
        self._steps[column.name] = (
            _CODES[column.role],
            column.variant,
            scale,
            seed,
            start,
            len(self._names) - 1,
        )
        self._bindings.clear()
        self.version += 1

    def bind(self, shape: Shape) -> Binding:
        if (binding := self._bindings.get(shape)) is None:
            if len(self._bindings) > 4096:
                self._bindings.clear()
            binding = self._bindings[shape] = self._bind(shape)
        return binding

    def _bind(self, shape: Shape) -> Binding:
        names = list(map(tidy_name, shape.names))
        places = {name: at for at, name in enumerate(names)}
        for name in (n for at, n in enumerate(names) if n and places[n] != at and self.reads(n)):
            raise DataError(f"two columns are named {name!r}. Rename one")
        places.pop("", None)
        label, weight = (self._take(places, name) for name in (self.label, self.weight))
        found = {name: places.pop(name) for name in list(places) if name in self.columns}
        for name in list(places):  # what is left may differ in case
            if (column := self._by_fold.get(fold(name))) and column.name not in found:
                found[column.name] = places.pop(name)
        # In an order of their own, so that the order of an input's columns changes no bit.
        order = sorted(found, key=lambda name: (self.columns[name].role != "category", name))
        steps = [(found[name], shape.forms[found[name]], *self._steps[name]) for name in order]
        unknown = tuple(at for name, at in places.items() if self.given_role(name) != "ignore")
        columns = tuple(self.columns[name] for name in order)
        return Binding(np.array(steps, np.int64).reshape(-1, 8), columns, label, weight, unknown)

    @staticmethod
    def _take(places: dict[str, int], name: str | None) -> int:
        names = list(places)
        at = None if name is None else find_name(name, names)
        return ABSENT if at is None else places.pop(names[at])

    def plan(self, bindings: Sequence[Binding]) -> table.Plan:
        starts = np.cumsum([0, *(len(binding.steps) for binding in bindings)])
        steps = np.concatenate([np.empty((0, 8), np.int64), *(b.steps for b in bindings)]).T.copy()
        categories = np.append(0, np.cumsum(steps[table.ROLE] == table.CATEGORY))[starts]
        return table.Plan(starts, np.diff(categories), steps)

    @property
    def column_names(self) -> U8:
        """The text that a plan's steps point into."""
        if len(self._padded_names) < len(self._names) + PADDING:
            self._padded_names = padded(bytes(self._names))
        return self._padded_names

    def reads(self, name: str) -> bool:
        return self._is_special(name) or self.given_role(name) != "ignore"

    def role_of(self, name: str) -> str | None:
        column = self._column(name)
        return column.role if column else None

    def _column(self, name: str) -> Column | None:
        return self.columns.get(tidy_name(name)) or self._by_fold.get(fold(name))

    def _is_special(self, name: str) -> bool:
        return fold(name) in (fold(self.label), self.weight and fold(self.weight))

    def want(self, name: str, labelled: bool, growing: bool) -> Want:
        """How a column is best read, with or without labels, and when new columns are welcome."""
        if self._is_special(name):
            classes = fold(name) == fold(self.label) and (not self.target or self.target.classes)
            return Want.NOTHING if not labelled else Want.TEXT if classes else Want.NUMBERS
        if column := self._column(name):
            return Want.NUMBERS if column.role == "number" else Want.TEXT
        return Want.SAMPLE if growing and self.reads(name) else Want.NOTHING

    def newcomers(self, samples: Iterable[tuple[Grid, I32]]) -> list[Column]:
        """The unknown columns that have values in these rows of these grids, with their roles."""
        parts: dict[str, list[tuple[Grid, I32, int]]] = {}
        spelled: dict[str, str] = {}
        total = 0
        for grid, rows in samples:
            total += len(rows)
            for name, cells, form in self._unknown_cells(grid, rows):
                if not any(
                    name in s.names and spelled.get(fold(name)) in s.names for s in grid.shapes[:1]
                ):
                    name = spelled.setdefault(fold(name), name)
                parts.setdefault(name, []).append((grid, cells, form))
        columns = []
        for name, sample in parts.items():
            given = self.given_role(name)
            profile = Profile(name, sample, thorough=given in (None, "timestamp"))
            variant = profile.date_order() if given == "timestamp" else 0
            if profile.count and (role := (given, variant) if given else profile.role()):
                columns.append(Column(name, *role, usual=2 * profile.count > total))
        return columns

    def _unknown_cells(self, grid: Grid, rows: I32) -> Iterable[tuple[str, I32, int]]:
        with self.lock:
            unknown = [self.bind(shape).unknown for shape in grid.shapes]
        cells = grid.cells
        if len(grid.shapes) == 1:
            names, forms = grid.shapes[0]
            firsts = cells.firsts[rows]
            return [
                (tidy_name(names[at]), firsts + at * cells.stride, forms[at]) for at in unknown[0]
            ]
        found: dict[str, list[int]] = {}
        for first, shape in zip(
            cells.firsts[rows].tolist(), cells.shapes[rows].tolist(), strict=True
        ):
            for at in unknown[shape]:
                found.setdefault(grid.shapes[shape].names[at], []).append(first + at)
        return [(tidy_name(name), np.array(cells, np.int32), 0) for name, cells in found.items()]

    def resolved_crosses(self) -> list[tuple[str, ...]]:
        """Crosses with their columns spelled as the schema has them."""

        def spelled(name: str) -> str:
            column = self._column(name)
            return column.name if column else name

        return [tuple(map(spelled, cross)) for cross in self.crosses]

    def check_options(self, names: Sequence[str]) -> None:
        """An option that names no column of the input is most likely misspelled."""
        folded = [fold(name) for name in names]
        known = f"The columns are: {', '.join(names[:50])}"
        for role, patterns in self.patterns.items():
            for pattern in patterns:
                if fold(pattern) not in folded and not fnmatch.filter(folded, fold(pattern)):
                    raise UsageError(f"--{role} {pattern} matches no column. {known}")
                if any(
                    fold(pattern) in map(fold, p) for r, p in self.patterns.items() if r != role
                ):
                    raise UsageError(f"{pattern} is given two roles")
        features = [name for name in names if self.reads(name) and not self._is_special(name)]
        for name in sorted({name for cross in self.crosses for name in cross} - {WILDCARD}):
            if fold(name) not in map(fold, features):
                raise UsageError(
                    f"--cross names {name!r}, which is not a feature column. "
                    f"Those are: {', '.join(features[:50])}"
                )

    def describe(self, samples: bool = True) -> dict[str, Any]:
        """As JSON. A scale's sample is kept only while it is still filling."""
        scales = [
            scale[: knots.VALUES + int(scale[knots.COUNT]) % knots.SAMPLE * samples].tolist()
            for scale in self.scales[: self._numbers]
        ]
        return {
            "kind": self.kind,
            "target": self.target and asdict(self.target),
            "header": self.header,
            "columns": [asdict(column) for column in self.columns.values()],
            "scales": scales,
        }

    def restore(self, described: Mapping[str, Any]) -> None:
        self.kind, self.header = described["kind"], tuple(described["header"])
        if target := described["target"]:
            self.target = Target(**{**target, "classes": tuple(target["classes"])})
        for column in described["columns"]:
            self.add(Column(**column))
        for scale, stored in zip(self.scales, described["scales"], strict=False):
            scale[: len(stored)] = stored
