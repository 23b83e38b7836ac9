"""Rows of the opening, encoded once and numbered as slots, so that a trial costs only the loop."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leanline.features.crosses import Crosses, TooManyFeaturesError, crossed
from leanline.features.encoder import encode
from leanline.features.examples import Examples
from leanline.features.keys import distinct
from leanline.features.rows import (
    TOO_MANY_FEATURES,
    Detail,
    Rows,
    blank_names,
    copy_rows,
    empty_rows,
)
from leanline.features.schema import Schema
from leanline.jit import F64, I32, I64, U64
from leanline.learn.loop import FIRST_SLOT, SlotRows
from leanline.model.plan import Plan
from leanline.parallel import run_all
from leanline.read.batches import Batch, PickedRows, Table
from leanline.tune.opening import Opening

WORK = 1 << 23
"""The updates of a weight in one trial, unless that is under a sixteenth of the opening."""

UPDATE_BYTES, LEAST_MEMORY = 100, 32 << 20
"""What the search takes for each of them, and what it may take under any budget."""

PILOT_ROWS = 16


@dataclass(frozen=True, eq=False)
class Sample:
    plain: Rows
    """Without crosses."""
    rows: SlotRows
    keys: U64
    """Of the slots from `FIRST_SLOT` on."""

    @classmethod
    def of(cls, plan: Plan, picked: Sequence[tuple[Batch, I32]], seed: int | None) -> Self:
        """The good ones of these rows, shuffled if there is a seed."""
        parts = run_all(functools.partial(_encoded, plan.schema, *p) for p in picked if len(p[1]))
        plain = _joined([(examples.rows, rows) for examples, rows in parts])
        rate = plan.given.negative_rate
        labels, weights, offsets = np.hstack(
            [np.empty((3, 0))]
            + [[e.labels[rows], e.weights_at(rate)[rows], e.offsets[rows]] for e, rows in parts]
        )
        if seed is not None:
            order = np.random.default_rng(seed).permutation(len(labels))
            plain = _joined([(plain, order)])
            labels, weights, offsets = labels[order], weights[order], offsets[order]
        try:
            rows, keys = _as_slots(plain, plan.schema.resolved_crosses, labels, weights, offsets)
        except TooManyFeaturesError:
            raise picked[0][0].error(0, TOO_MANY_FEATURES) from None
        return cls(plain, rows, keys)

    def __len__(self) -> int:
        return len(self.rows.labels)

    @property
    def entries(self) -> int:
        return int(self.rows.indptr[-1])

    @functools.cached_property
    def longest_row(self) -> int:
        return int(np.diff(self.rows.indptr).max(initial=0))

    def shuffled(self) -> Self:
        """For trials alone, since `plain` stays as it is."""
        return replace(self, rows=self.in_order(np.random.default_rng(0).permutation(len(self))))

    def in_order(self, order: I64) -> SlotRows:
        """These of its rows."""
        indptr, slots, values, *columns = self.rows
        sizes = np.diff(indptr)[order]
        ends = np.append(0, sizes.cumsum())
        entries = np.repeat(indptr[order] - ends[:-1], sizes) + np.arange(ends[-1])
        return SlotRows(ends, slots[entries], values[entries], *(c[order] for c in columns))


def affordable_rows(plan: Plan, opening: Opening) -> int:
    """How many rows of the opening a trial can learn, in time and memory."""
    batch, rows = next((p for p in opening.spaced(opening.rows) if len(p[1])), (None, None))
    if batch is None or rows is None:
        return 0
    pilot = Sample.of(plan, [(batch, rows[:: math.ceil(len(rows) / PILOT_ROWS)].copy())], None)
    per_row = (pilot.entries / max(len(pilot), 1) + 2) * len(plan.baselines)
    fitting = max(plan.given.memory_bytes // 2, LEAST_MEMORY) / UPDATE_BYTES / per_row
    return math.ceil(min(max(WORK / per_row, opening.rows / 16), fitting, opening.rows))


def _encoded(schema: Schema, batch: Batch, rows: I32) -> tuple[Examples, I64]:
    if isinstance(batch, Table) and schema.kind == "table":
        batch, rows = PickedRows(batch, rows), np.arange(len(rows), dtype=np.int32)
    examples = encode(batch, schema, labelled=True, detail=Detail.ALL)
    return examples, rows[~np.isnan(examples.labels[rows])].astype(np.int64)


def _joined(parts: Sequence[tuple[Rows, I64]]) -> Rows:
    """These rows of each, without names."""
    entries = sum(int((rows.indptr[some + 1] - rows.indptr[some]).sum()) for rows, some in parts)
    out = empty_rows(
        sum(len(some) for _, some in parts), entries, Detail.KEYS, True, blank_names(0)
    )
    out, first = out._replace(groups=np.empty(len(out.keys), np.uint32)), 0
    for rows, some in parts:
        copy_rows(rows, some, out, first)
        first += len(some)
    return out


def _as_slots(plain: Rows, crosses: Crosses, *columns: F64) -> tuple[SlotRows, U64]:
    parts = (
        [rows for _, rows in run_all(crossed(plain, 0, crosses, Detail.KEYS))] if crosses else []
    )
    parts = parts or [plain]
    indptr = np.cumsum(np.concatenate([[0], *(np.diff(rows.indptr) for rows in parts)]))
    keys = np.concatenate([rows.keys[: rows.indptr[-1]] for rows in parts])
    values = np.concatenate([rows.used_values() for rows in parts])
    codes, firsts = distinct(keys, np.zeros(len(keys), bool))
    return SlotRows(indptr, codes + FIRST_SLOT, values, *columns), keys[firsts]
