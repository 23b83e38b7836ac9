"""Sort scored rows into slices by a column, and keep each slice's metrics in bounded memory."""

import collections
import datetime as dt
import glob
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features.keys import distinct
from leanline.features.schema import Schema
from leanline.features.table.columns import Column
from leanline.features.table.encoder import BoundTable
from leanline.features.table.fields import Field
from leanline.features.table.inference import new_columns
from leanline.features.table.plain_cells import as_value, is_missing_text
from leanline.features.table.timestamps import NO_TIME, ORIGIN
from leanline.jit import F64, F64_2, I32, U64
from leanline.learn.metrics import BINS, CAPACITY, Metrics
from leanline.model.plan import Plan
from leanline.read.batches import Batch, Table
from leanline.read.options import find_name
from leanline.read.spelling import LIST_MARK
from leanline.settings import Settings

MOST_SLICES, EXACT_SLICES = 1000, 64
"""The first slices have a sketch of full size."""
OTHERS = "(others)"
RANGES, FEW_NUMBERS = 10, 24
HELD_FLOATS = 1 << 21


class Slicer:
    """Numbers the values of a column: days for a timestamp, and ranges for varied fractions. The
    first batch says which. Values beyond the limit share the slice `OTHERS`."""

    def __init__(self, name: str, plan: Plan, first: Batch, most: int = MOST_SLICES) -> None:
        if not isinstance(first, Table) or plan.schema.kind != "table":
            raise UsageError(f"--by names a column, but {first.source.name} has none")
        self.values: dict[str | None, int] = {}
        """In the order of their numbers. None is a missing value."""
        self._most, self._known, self._edges = most, dict[int, int](), np.empty(0)
        only = Settings(label="\0", ignore="*", category=glob.escape(name))
        self.column = plan.schema.columns.find(name) or _inferred(name, plan, first)
        self._schema = Schema.blank(only).with_columns([self.column])
        if self.column.role == "number":
            numbers = (numbers := self.field(first).numbers())[np.isfinite(numbers)]
            if (numbers % 1).any() and len(np.unique(numbers)) > FEW_NUMBERS:
                tenths = np.quantile(numbers, np.arange(1, RANGES) / RANGES)
                self._edges = np.unique([_short(edge, np.ptp(tenths)) for edge in tenths])
                self.values = {name: at for at, name in enumerate(_ranges(self._edges))}

    @property
    def has_order(self) -> bool:
        return self.column.role == "timestamp" or bool(len(self._edges))

    def field(self, batch: Batch) -> Field:
        """Any thread may ask."""
        assert isinstance(batch, Table)
        bound = BoundTable(batch, self._schema, labelled=False, growing=False)
        if batch.names is not None:
            bound.require_columns()
        return bound.field(self.column.name)

    def codes(self, field: Field) -> I32:
        if self.column.role == "timestamp":
            hours = field.hours(self.column.variant)
            days = np.where(hours == NO_TIME, NO_TIME, hours // 24)
            return self._numbered(days.view(np.uint64), lambda row: day_name(days.item(row)))
        if len(self._edges):
            numbers = field.numbers()
            places = self._edges.searchsorted(numbers, "right").astype(np.int32)
            if (missing := ~np.isfinite(numbers)).any():
                places[missing] = self._code(None)
            return places
        return self._numbered(field.ids(), lambda row: _value(field.text(row)))

    def _code(self, value: str | None) -> int:
        return self.values.setdefault(value, len(self.values))

    def _numbered(self, ids: U64, text: Callable[[int], str | None]) -> I32:
        """Where there is no room for all new values, the commonest come first."""
        if len(self._known) < self._most:
            codes, firsts = distinct(ids)
            for row in firsts[np.argsort(-np.bincount(codes), kind="stable")][
                : self._most
            ].tolist():
                if len(self._known) < self._most and ids.item(row) not in self._known:
                    self._known[ids.item(row)] = self._code(text(row))
        known = np.fromiter(self._known, np.uint64)
        places = np.minimum(distinct(np.append(known, ids))[0][len(known) :], len(known))
        others = self._code(OTHERS) if (places == len(known)).any() else 0
        return np.array([*self._known.values(), others], np.int32)[places]


def day_name(day: int) -> str | None:
    return None if day == NO_TIME else str(ORIGIN + dt.timedelta(day))


def _value(text: str) -> str | None:
    return None if is_missing_text(text) else as_value(text.replace(LIST_MARK, "|"))


def _short(edge: float, span: float) -> float:
    """To four digits, beyond those that all the edges share."""
    shared = int(np.log10(max(abs(edge) / span, 1))) if span else 0
    return float(f"{edge:.{4 + shared}g}")


def _ranges(edges: F64) -> list[str]:
    ends = [f"{edge:.15g}" for edge in edges]
    between = (f"{low} to {high}" for low, high in itertools.pairwise(ends))
    return [f"below {ends[0]}", *between, f"{ends[-1]} or more"]


def _inferred(name: str, plan: Plan, table: Table) -> Column:
    """A column that the model does not use."""
    if (
        table.names is not None
        and find_name(name, table.names) is None
        and not table.is_in_map(name)
    ):
        raise DataError(f"{table.source.name} has no column {name!r} to slice by")
    blank = Schema.blank(Settings(label="\0", time_format=plan.given.time_format))
    bound = BoundTable(table, blank, labelled=False, growing=True)
    sample = [(bound.grid, bound.data_rows()[:1000])]
    found = blank.with_columns(new_columns(blank.columns, sample, provisional=True)).columns
    if not (column := found.find(name)) and table.names is None:
        raise DataError(f"{table.source.name} has no column {name!r} to slice by")
    is_plain = column and column.role in ("number", "timestamp")
    return column if column and is_plain else Column(name, "category", 0, False)


class SliceMetrics:
    """Rows are held for a while, so that each slice gets many at a time."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._floats = plan, 0
        self._held: list[Sequence[np.ndarray]] = []
        self._metrics: dict[int, Metrics] = collections.defaultdict(self._new_metrics)

    def _new_metrics(self) -> Metrics:
        return self._plan.new_metrics(CAPACITY if len(self._metrics) < EXACT_SLICES else 4 * BINS)

    def add(self, codes: I32, outcomes: F64_2, labels: F64, weights: F64) -> None:
        self._held.append((codes, outcomes, labels, weights))
        if (floats := self._floats + outcomes.size) > HELD_FLOATS:
            floats = 0
            self._share_out()
        self._floats = floats

    def _share_out(self) -> None:
        if not self._held:
            return
        (codes, *columns), self._held = map(np.concatenate, zip(*self._held, strict=True)), []
        order, counts = np.argsort(codes.astype(np.uint16), kind="stable"), np.bincount(codes)
        ends = counts.cumsum()
        outcomes, labels, weights = (np.split(c.take(order, axis=0), ends) for c in columns)
        for code in np.flatnonzero(counts).tolist():
            self._metrics[code].add(outcomes[code], labels[code], weights[code])

    def summary(self, slicer: Slicer) -> list[dict[str, Any]]:
        """Days and ranges in their order, and other values with the largest first."""
        self._share_out()
        found = [
            {"value": value, **metrics.summary()}
            for value, code in slicer.values.items()
            if (metrics := self._metrics.get(code)) and metrics.rows
        ]
        if slicer.column.role == "timestamp":
            return sorted(found, key=lambda each: each["value"] or "~")
        return found if slicer.has_order else sorted(found, key=lambda each: -each["rows"])
