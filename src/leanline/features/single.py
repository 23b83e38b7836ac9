"""Encode one dict in a few microseconds: the table encoder, with its buffers and plans kept."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np

from leanline.features.cells import SPARE_SIZE
from leanline.features.rows import Detail, Rows, RowWriter, blank_names
from leanline.features.schema import Schema
from leanline.features.table import Pass, Plan, encode_table
from leanline.jit.memory import PADDING
from leanline.read.batches import Cells
from leanline.read.dicts import Row, row_text, shape_of, split_cells

LONGEST_ROW = 1 << 16


class _Prepared(NamedTuple):
    cells: Cells
    plan: Plan
    scoring: Pass
    teaching: Pass
    unknown: tuple[Any, ...]
    """The keys that have no role yet."""


class SingleEncoder:
    """For one thread at a time. The rows that it returns last until its next call."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._data = schema, np.zeros(LONGEST_ROW + PADDING, np.uint8)
        self._view = self._data.data
        self._start_afresh()

    def _start_afresh(self) -> None:
        with self._schema.lock:
            self._columns = len(self._schema.columns)
            names = blank_names(LONGEST_ROW, self._data, self._schema.column_names)
        self._writer = RowWriter(1, 1024, names, Detail.NAMES, valued=True)
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}

    def encode(self, row: Row, teach: bool) -> Rows | None:
        """None if the row needs more care than this: a new column, a bad cell, a huge text."""
        row, text = row_text(row)
        raw = (
            text.encode()
            if text.isascii()
            else unicodedata.normalize("NFC", text).encode(errors="replace")
        )
        keys = tuple(row)
        if len(self._schema.columns) != self._columns or len(self._prepared) > 1024:
            self._start_afresh()
        cells, plan, scoring, teaching, unknown = self._prepared.get(keys) or self._prepare(keys)
        if len(raw) > LONGEST_ROW or (
            teach and unknown and any(row[k] is not None for k in unknown)
        ):
            return None
        self._view[: len(raw)] = raw
        if not split_cells(self._data, len(raw), cells.offsets):
            return None
        work = teaching if teach else scoring
        if not self._writer.fill(encode_table, cells, plan, work)[1] or work.faults[0]:
            return None
        return self._writer.rows

    def _prepare(self, keys: tuple[Any, ...]) -> _Prepared:
        with self._schema.lock:
            binding = self._schema.bind(shape_of(keys))
            plan, scales = self._schema.plan([binding]), self._schema.scales
        zero = np.zeros(1, np.int32)
        cells = Cells(self._data, np.zeros(len(keys) + 1, np.int32), zero, 1, zero, gap=1)
        spare, numbers = np.zeros(SPARE_SIZE, np.uint8), np.empty(len(keys))
        scoring = Pass(scales, np.zeros(0, np.uint8), False, np.zeros(2, np.int32), numbers, spare)
        teaching = scoring._replace(teaches=np.ones(1, np.uint8))
        unknown = tuple(keys[at] for at in binding.unknown)
        prepared = self._prepared[keys] = _Prepared(cells, plan, scoring, teaching, unknown)
        return prepared
