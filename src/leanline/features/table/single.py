"""Encode one dict in a few microseconds: the table encoder, with its buffers and steps kept."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np

from leanline.features.crosses import SingleCrosser, Terms, terms_of
from leanline.features.keys import seed_and_group
from leanline.features.rows import Detail, Rows, RowWriter, blank_names
from leanline.features.schema import Schema
from leanline.features.table.kernel import Encoding, encode_table, new_encoding
from leanline.features.table.steps import Steps
from leanline.features.table.time_formats import as_iso
from leanline.jit.memory import PADDING
from leanline.read.batches import Cells, list_cells
from leanline.read.dicts import Row, row_text, shape_of
from leanline.read.spelling import cell_text

LONGEST_ROW, MOST_CROSSED = 1 << 16, 1 << 13
"""In bytes, and in features."""

MOST_KEYS = 1 << 13
"""In all the shapes of row that are kept ready."""


class _Prepared(NamedTuple):
    cells: Cells
    steps: Steps
    work: Encoding
    unknown: tuple[Any, ...]
    """The keys that have no role yet."""
    names: bytes
    derived: dict[Any, str]
    """The keys of times with their formats, and of vectors with none."""


class SingleEncoder:
    """For one thread at a time. The rows that it returns last until its next call."""

    def __init__(self, schema: Schema) -> None:
        self._data, self._names = np.zeros((2, LONGEST_ROW + PADDING), np.uint8)
        self._view, self._names_view = self._data.data, self._names.data
        self._terms: Terms | None = None
        self._crossed: tuple[Rows, SingleCrosser] | None = None
        self._writer = self._new_writer()
        self.follow(schema)

    def _new_writer(self) -> RowWriter:
        names = blank_names(LONGEST_ROW, self._data, self._names)
        return RowWriter(1, 1024, names, Detail.ALL if self._terms else Detail.NAMES, valued=True)

    def follow(self, schema: Schema) -> None:
        """Go on under this schema."""
        self.schema, self._keys = schema, 0
        self._latest: _Prepared | None = None
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}
        groups = (seed_and_group(name)[1] for name in schema.columns)
        terms = terms_of(schema.resolved_crosses, lambda: groups) if schema.crosses else None
        if terms is not self._terms:
            self._terms = terms
            self._writer = self._new_writer()

    def encode(self, row: Row, learning: bool) -> Rows | None:
        """None if the row needs more care than this: it has a bad cell, a vector or a huge text, or
        is to be learned and has something to teach the schema."""
        row, text = row_text(row)
        keys = tuple(row)
        prepared = self._prepared.get(keys) or self._prepare(keys)
        cells, steps, work, unknown, names, derived = prepared
        if derived:
            if not all(derived.values()):
                return None
            times = {key: as_iso(cell_text(row[key]), form) for key, form in derived.items()}
            row, text = row_text({**row, **times})
        raw = (
            text.encode()
            if text.isascii()
            else unicodedata.normalize("NFC", text).encode(errors="replace")
        )
        if len(raw) >= LONGEST_ROW or len(names) > LONGEST_ROW:
            return None
        if learning and unknown and any(row[key] is not None for key in unknown):
            return None
        if prepared is not self._latest:
            self._latest, self._names_view[: len(names)] = prepared, names
        self._view[: len(raw)] = raw
        self._view[len(raw)] = 0
        if list_cells(self._data, len(raw) + 1, 0, 0, 0, cells.offsets) != len(keys):
            return None
        faults = work.faults
        faults[1] = 0
        done = self._writer.fill(encode_table, cells, steps, work)[1]
        if not done or faults.item(0) or (learning and faults.item(1)):
            return None
        rows = self._writer.rows
        if self._terms is None:
            return rows
        if self._crossed is None or rows is not self._crossed[0]:  # the writer has new buffers
            self._crossed = rows, SingleCrosser(self._terms, rows.names, MOST_CROSSED)
        return self._crossed[1].cross(rows)

    def _prepare(self, keys: tuple[Any, ...]) -> _Prepared:
        if (held := self._keys + len(keys) + 8) > MOST_KEYS:
            self._prepared, held = {}, 0
        columns, zero, self._keys = self.schema.columns, np.zeros(1, np.int32), held
        binding = columns.bind(shape_of(keys))
        program = columns.program([binding], learning=False)
        cells = Cells(self._data, np.zeros(len(keys) + 1 + PADDING, np.int32), zero, 1, zero, gap=1)
        work = new_encoding(program.scales, 1, len(keys), np.zeros(0, np.uint8), False)
        unknown = tuple(keys[at] for at in binding.unknown)
        names = program.names[:-PADDING].tobytes()
        found = zip(binding.positions, program.columns, strict=True)
        derived = {keys[at]: c.format for at, c in found if c.format or c.role == "vector"}
        self._prepared[keys] = _Prepared(cells, program.steps, work, unknown, names, derived)
        return self._prepared[keys]
