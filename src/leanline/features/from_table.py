"""Encode a batch of cells: its labels and weights here, its features in `encode_table`."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from leanline.errors import DataError, quoted
from leanline.features.cells import SPARE_SIZE, number_in, span
from leanline.features.examples import Examples, RawLabels, raw_labels, set_classes, set_numbers
from leanline.features.keys import seed_of
from leanline.features.knots import MOST_ENTRIES
from leanline.features.rows import TOO_MANY_FEATURES, Detail, RowWriter, blank_names
from leanline.features.schema import ABSENT, Binding, Column, Schema
from leanline.features.table import (
    CATEGORY,
    NUMBER,
    POSITION,
    ROLE,
    TEXT,
    Pass,
    encode_table,
)
from leanline.jit import F64, I32, U8, U64, kernel
from leanline.read.batches import DATA, Cells, Grid, Table

FEW_ROWS = 20
"""In fewer rows of JSON, a key may be absent throughout by chance."""


@kernel
def _read_ids(cells: Cells, chosen: I32, ids: U64) -> None:
    for row in range(len(chosen)):
        start, end = span(cells, chosen[row]) if chosen[row] != ABSENT else (0, 0)
        ids[row] = seed_of(cells.data, start, end)


@kernel
def _read_numbers(cells: Cells, chosen: I32, form: int, spare: U8, numbers: F64) -> None:
    for row in range(len(chosen)):
        numbers[row] = (
            number_in(cells, chosen[row], form, spare) if chosen[row] != ABSENT else math.nan
        )


def bad_cell(column: Column, text: str) -> str:
    """Why a cell does not suit its column's role."""
    remedy = f"If the column holds other things too, train with --category {column.name!r}"
    if column.role == "number" and any(mark in text for mark in ",."):
        remedy = f"A CSV file's decimal mark can be named with --decimal. {remedy}"
    if column.role == "timestamp":
        remedy = f"2024-01-31T09:30:00 is always understood. {remedy}"
    kind = "a finite number" if column.role == "number" else "a timestamp"
    return f"column {column.name!r}: {quoted(text)} is not {kind}. {remedy}"


class _Field:
    """The label or the weight of each row."""

    def __init__(self, grid: Grid, positions: Sequence[int]) -> None:
        self._grid, cells = grid, grid.cells
        at = np.array(positions, np.int32)[cells.shapes]
        self._cells = np.where(at == ABSENT, ABSENT, cells.firsts + at * cells.stride)
        self._form = (
            grid.shapes[0].forms[positions[0]] if positions and positions[0] != ABSENT else 0
        )

    def text(self, row: int) -> str:
        return self._grid.text(self._cells[row], self._form)

    def numbers(self) -> F64:
        numbers = np.empty(len(self._cells))
        _read_numbers(
            self._grid.cells, self._cells, self._form, np.zeros(SPARE_SIZE, np.uint8), numbers
        )
        return numbers

    def raw(self, unlabelled: np.ndarray) -> RawLabels:
        ids = np.empty(len(self._cells), np.uint64)
        _read_ids(self._grid.cells, self._cells, ids)

        def text(row: int) -> str:
            written = self.text(row)
            return (
                written.replace(",", ".")
                if self._form == ord(",") and "." not in written
                else written
            )

        return raw_labels(ids, unlabelled, text)


class BoundTable:
    """A table, matched to a schema as that stood."""

    def __init__(self, table: Table, schema: Schema, labelled: bool, growing: bool) -> None:
        self.table, self._schema, self._labelled = table, schema, labelled
        self.version = schema.version  # first, so that a later change makes the result stale
        self.grid = table.grid(functools.partial(schema.want, labelled=labelled, growing=growing))
        with schema.lock:
            try:
                self.bindings = [schema.bind(shape) for shape in self.grid.shapes]
            except DataError as error:
                raise DataError(f"{table.source.name}: {error}") from None
            self._plan, self._scales = schema.plan(self.bindings), schema.scales
            self._column_names = schema.column_names
        self.idle = np.zeros(table.size, bool) if table.kinds is None else table.kinds != DATA
        self.idle[list(table.faults)] = True
        if labelled and table.names is not None:
            label, weight = self.bindings[0].label, self.bindings[0].weight
            self._require([schema.label] * (label == ABSENT), "label. Name it with --label")
            self._require([schema.weight] if schema.weight and weight == ABSENT else [], "weight")

    def sample(self, most: int) -> tuple[Grid, I32]:
        return self.grid, np.flatnonzero(~self.idle)[:most].astype(np.int32)

    def raw_labels(self) -> RawLabels:
        return _Field(self.grid, [binding.label for binding in self.bindings]).raw(self.idle)

    def require_columns(self) -> None:
        """A file must have the model's columns. Rows with their own keys may leave some out."""
        table, columns = self.table, self._schema.columns
        if table.names is None and not table.opens_file:
            return
        present = {column.name for binding in self.bindings for column in binding.columns}
        lacking = [name for name in columns if name not in present and not table.is_in_map(name)]
        if table.names is None and (present or not any(b.unknown for b in self.bindings)):
            lacking = [name for name in lacking if columns[name].usual and table.size >= FEW_ROWS]
        self._require(lacking, "model's features")

    def _require(self, lacking: Sequence[str], purpose: str) -> None:
        if lacking:
            names = ", ".join(map(repr, lacking[:10])) + ", …" * (len(lacking) > 10)
            raise DataError(f"{self.table.source.name} has no column {names} for the {purpose}")

    def encode(self, detail: Detail, teach: bool = False, halts: bool = False) -> Examples:
        """With `teach`, the rows that will be learned join the samples of the number scales."""
        table, plan, size = self.table, self._plan, self.table.size
        roles, text = plan.steps[ROLE], self.grid.cells.data
        worded = len(text) * bool((roles == TEXT).any())
        cells = size * (len(roles) + (MOST_ENTRIES - 1) * int((roles == NUMBER).sum()))
        entries = cells // max(len(plan.categories), 1) + worded // 6
        names = blank_names(len(text) // 16 + 2 * worded, text, self._column_names)
        writer = RowWriter(size, entries, names, detail, valued=bool((roles != CATEGORY).any()))
        examples = Examples(
            table, writer.rows, np.full(size, np.nan), np.ones(size), np.zeros(size)
        )
        examples.reject(np.array(list(table.faults), np.int64), table.faults.__getitem__)
        if self._labelled:
            self._set_labels(examples)
        teaches = ~np.isnan(examples.labels[: size * teach])
        if halts:
            teaches[min(examples.problems, default=size) :] = False

        faults, spare = np.zeros(size + 1, np.int32), np.zeros(SPARE_SIZE, np.uint8)
        work = Pass(
            self._scales, teaches.view(np.uint8), halts, faults, np.empty(len(roles)), spare
        )
        row, done = writer.fill(encode_table, self.grid.cells, plan, work)
        if not done:
            raise table.error(row, TOO_MANY_FEATURES)
        examples.rows = writer.rows
        examples.version = None if faults[size] else self.version
        if len(bad := np.flatnonzero(faults[:size] * ~self.idle)):
            examples.reject(bad, functools.partial(self._explain, faults))
        return examples

    def _set_labels(self, examples: Examples) -> None:
        target = self._schema.target
        assert target is not None
        if target.classes:
            set_classes(examples, self.raw_labels(), target)
        else:
            labels = _Field(self.grid, [binding.label for binding in self.bindings])
            set_numbers(examples, labels.numbers(), self.idle, labels.text, target)
        if self.table.source.weight is not None:
            examples.weights[:] = self.table.source.weight
        elif self._schema.weight is not None:
            weights = _Field(self.grid, [binding.weight for binding in self.bindings])
            examples.weights = weights.numbers()
            examples.check_weights(
                lambda row: f"{quoted(weights.text(row))} in {self._schema.weight!r}"
            )

    def _explain(self, faults: I32, row: int) -> str:
        cells, shape = self.grid.cells, self.grid.cells.shapes[row]
        binding: Binding = self.bindings[shape]
        index = faults[row] - 1 - self._plan.starts[shape]
        position = binding.steps[index, POSITION]
        cell = cells.firsts[row] + position * cells.stride
        form = self.grid.shapes[shape].forms[position]
        return bad_cell(binding.columns[index], self.grid.text(cell, form))
