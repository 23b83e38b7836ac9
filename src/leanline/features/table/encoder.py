"""Encode a batch of cells: its labels and weights here, its features in `encode_table`."""

import contextlib
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from leanline.errors import DataError, listed, quoted
from leanline.features.examples import Examples, RawLabels, set_classes, set_numbers, set_successes
from leanline.features.rows import TOO_MANY_FEATURES, Detail, RowWriter, blank_names
from leanline.features.schema import Schema
from leanline.features.table.cells import ABSENT
from leanline.features.table.columns import Column, Program, taught
from leanline.features.table.derived import with_derived_cells
from leanline.features.table.fields import Field
from leanline.features.table.kernel import encode_table, new_encoding
from leanline.features.table.knots import most_entries
from leanline.features.table.roles import Profile
from leanline.features.table.steps import (
    CATEGORY,
    COLUMN,
    NUMBER,
    PARTS,
    POSITION,
    ROLE,
    TEXT,
    TIMESTAMP,
    VARIANT,
)
from leanline.features.table.timestamps import NEITHER
from leanline.jit import I32
from leanline.read.batches import DATA, Table

FEW_ROWS = 20
"""In fewer rows of JSON, a key may be absent throughout by chance."""


def bad_cell(column: Column, text: str) -> str:
    """Why a cell does not suit its column's role."""
    remedy = f"If the column holds other things too, train with --category {column.name!r}"
    if column.role == "number" and any(mark in text for mark in ",."):
        remedy = f"A CSV file's decimal mark can be named with --decimal. {remedy}"
    if column.role == "timestamp":
        remedy = f"Write it as 2024-01-31T09:30:00, or train with --time-format. {remedy}"
    kind = "a finite number" if column.role == "number" else "a timestamp"
    return f"column {column.name!r}: {quoted(text)} is not {kind}. {remedy}"


class BoundTable:
    """A table, matched to a schema."""

    def __init__(self, table: Table, schema: Schema, labelled: bool, growing: bool) -> None:
        self.table, self._schema, self._labelled, self._growing = table, schema, labelled, growing
        grid = table.grid(functools.partial(schema.want, labelled=labelled, growing=growing))
        try:
            self.grid = with_derived_cells(grid, schema.columns)
            self.bindings = [schema.columns.bind(shape) for shape in self.grid.shapes]
        except DataError as error:
            raise DataError(f"{table.source.name}: {error}") from None
        self._idle = np.zeros(table.size, bool) if table.kinds is None else table.kinds != DATA
        self._idle[list(table.faults)] = True
        if labelled and table.names is not None:
            if self.bindings[0].label == ABSENT:
                raise self._lacks([schema.label], "label. Name it with --label")
            for purpose in ("weight", "trials") if growing else ():
                name = getattr(schema.columns, purpose)
                if name and getattr(self.bindings[0], purpose) == ABSENT:
                    raise self._lacks([name], purpose)

    def data_rows(self) -> I32:
        return np.flatnonzero(~self._idle).astype(np.int32)

    def field(self, name: str) -> Field:
        """One of the schema's columns."""
        places = (dict(zip(b.names, b.positions, strict=True)) for b in self.bindings)
        return Field(self.grid, [positions.get(name, ABSENT) for positions in places])

    def _labels(self) -> Field:
        return Field(self.grid, [binding.label for binding in self.bindings])

    def raw_labels(self) -> RawLabels:
        return self._labels().raw(self._idle)

    def require_columns(self) -> None:
        """A file must have the model's columns. Rows with their own keys may leave some out."""
        table, columns = self.table, self._schema.columns
        if table.names is None and not table.opens_file:
            return
        present = {name for binding in self.bindings for name in binding.names}
        lacking = [name for name in columns if name not in present and not table.is_in_map(name)]
        lacking = [name for name in lacking if not columns.vector_of(name)]
        if table.names is None and (present or not any(b.unknown for b in self.bindings)):
            lacking = [name for name in lacking if columns[name].usual and table.size >= FEW_ROWS]
        if lacking:
            raise self._lacks(lacking, "model's features")

    def _lacks(self, names: Sequence[str], purpose: str) -> DataError:
        return DataError(
            f"{self.table.source.name} has no column {listed(names, 10)} for the {purpose}"
        )

    def _date_orders(self, program: Program, faults: I32) -> dict[int, int]:
        """By step, for the columns of ISO dates whose bad cells show another order beyond doubt."""
        steps, cells, orders = program.steps.steps, self.grid.cells, {}
        for step in (np.unique(faults[faults > 0]) - 1).tolist():
            if (steps[ROLE, step], steps[VARIANT, step]) == (TIMESTAMP, NEITHER):
                chosen = (
                    cells.firsts[faults == step + 1] + int(steps[POSITION, step]) * cells.stride
                )
                with contextlib.suppress(DataError):
                    orders[step] = Profile("", [(self.grid, chosen, 0)], True).date_order()
        return {step: order for step, order in orders.items() if order != NEITHER}

    def _writer(self, program: Program, detail: Detail) -> RowWriter:
        """With about the room that it will need, since spare room is paid for in page faults."""
        steps, cells, size = program.steps.steps, self.grid.cells, self.table.size
        widths = np.where(steps[ROLE] == NUMBER, most_entries(steps[PARTS]), 1)
        text = int(len(cells.data) * self.table.share)
        worded = text if (steps[ROLE] == TEXT).any() else 0
        entries = size * int(widths.sum()) // max(len(self.bindings), 1) + worded // 6
        names = blank_names(text // 16 + 2 * worded, cells.data, program.names)
        return RowWriter(size, entries, names, detail, bool((steps[ROLE] != CATEGORY).any()))

    def encode(
        self, detail: Detail, teaching: slice | None, halts: bool, orders: Mapping[int, int] = {}
    ) -> Examples:
        table, schema, size = self.table, self._schema, self.table.size
        program = schema.columns.program(self.bindings, self._growing)
        program.steps.steps[VARIANT, list(orders)] = list(orders.values())
        steps, writer = program.steps.steps, self._writer(program, detail)
        examples = Examples(
            table, writer.rows, np.full(size, np.nan), np.ones(size), np.zeros(size), schema=schema
        )
        examples.reject(np.array(list(table.faults), np.int64), table.faults.__getitem__)
        if self._labelled:
            self._set_labels(examples)
        teaches = np.zeros(size if teaching else 0, np.uint8)
        if teaching:
            first, stop, _ = teaching.indices(size)
            stop = examples.usable(first, stop) if halts else stop
            teaches[first:stop] = ~np.isnan(examples.labels[first:stop])

        work = new_encoding(program.scales, size, len(steps[ROLE]), teaches, halts)
        row, done = writer.fill(encode_table, self.grid.cells, program.steps, work)
        if not done:
            raise table.error(row, TOO_MANY_FEATURES)
        if found := self._date_orders(program, work.faults[:size]):
            return self.encode(detail, teaching, halts, {**orders, **found})
        examples.rows = writer.rows
        for at in np.flatnonzero(work.strays).tolist():
            examples.strays[program.columns[at].name] = int(work.strays[at])
        if self._growing and (work.faults[size] or examples.strays):
            changed = taught(program, work.strays)
            if not teaching and (changed or work.faults[size]):
                examples.schema = None
            elif changed:
                examples.schema = schema.with_columns(changed)

        def explain(row: int) -> str:
            cells, step = self.grid.cells, work.faults[row] - 1
            position = steps[POSITION, step]
            form = self.grid.shapes[cells.shapes[row]].forms[position]
            cell = self.grid.text(cells.firsts[row] + position * cells.stride, form)
            return bad_cell(program.columns[steps[COLUMN, step]], cell)

        if len(bad := np.flatnonzero(work.faults[:size] * ~self._idle)):
            examples.reject(bad, explain)
        return examples

    def _optional(self, purpose: str) -> Field | None:
        """The weights or the trials. Rows that are only scored may do without."""
        positions = [getattr(binding, purpose) for binding in self.bindings]
        is_there = self._growing or set(positions) != {ABSENT}
        is_named = getattr(self._schema.columns, purpose) is not None
        return Field(self.grid, positions) if is_named and is_there else None

    def _set_labels(self, examples: Examples) -> None:
        target, columns, labels = self._schema.target, self._schema.columns, self._labels()
        assert target is not None
        weights, trials = self._optional("weight"), self._optional("trials")
        if weights:
            examples.weights = weights.numbers()
        examples.override_weights()
        if trials:
            set_successes(
                examples,
                labels.numbers(),
                trials.numbers(),
                self._idle,
                lambda row: f"{quoted(labels.text(row))} of {quoted(trials.text(row))} trials",
            )
        elif target.is_numeric:
            set_numbers(examples, labels.numbers(), self._idle, labels.text, target)
        else:
            set_classes(examples, self.raw_labels(), target)
        if weights:
            examples.check_weights(lambda row: f"{quoted(weights.text(row))} in {columns.weight!r}")
