"""Rows of the opening, encoded once and numbered as slots, so that a trial costs only the loop."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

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
from leanline.jit import F64, I32, I64, U64, kernel, scratch
from leanline.learn.arrays import FIRST_SLOT, SlotRows
from leanline.model.plan import Plan
from leanline.parallel import run_all
from leanline.read.batches import Batch, PickedRows, Table
from leanline.tune.opening import Opening

Picked: TypeAlias = Sequence[tuple[Batch, I32]]
"""Batches, each with some of its rows."""

WORK = 1 << 23
"""The updates of a weight in one trial, unless that is under a sixteenth of the opening."""

LEAST_SHARE = 1 / 4
"""A search on a share of the rows has that share of the work, down to this."""

UPDATE_BYTES, LEAST_MEMORY = 100, 32 << 20
"""What the search takes for each of them, and what it may take under any budget."""

PILOT_ROWS = 16


@dataclass(frozen=True, eq=False)
class Encoded:
    """The good ones of some rows, without crosses or names."""

    rows: Rows
    labels: F64
    weights: F64
    offsets: F64

    @classmethod
    def of(cls, plan: Plan, picked: Picked, seed: int | None, growing: bool = True) -> Self:
        """Shuffled, if there is a seed. Unless they are `growing`, read as for scoring."""
        parts = run_all(
            functools.partial(_encoded, plan.schema, growing, *p) for p in picked if len(p[1])
        )
        plain = joined([(examples.rows, rows) for examples, rows in parts])
        rate = plan.given.negative_rate
        columns = np.hstack(
            [np.empty((3, 0))]
            + [[e.labels[rows], e.weights_at(rate)[rows], e.offsets[rows]] for e, rows in parts]
        )
        if seed is not None:
            order = np.random.default_rng(seed).permutation(columns.shape[1])
            plain, columns = joined([(plain, order)]), columns.take(order, axis=1)
        return cls(plain, *columns)


@dataclass(frozen=True, eq=False)
class Sample:
    plain: Rows
    """Without crosses."""
    rows: SlotRows
    keys: U64
    """Of the slots from `FIRST_SLOT` on."""

    @classmethod
    def of(cls, plan: Plan, picked: Picked, seed: int | None) -> Self:
        encoded = Encoded.of(plan, picked, seed)
        plain, count = encoded.rows, encoded.rows.indptr[-1]
        codes, firsts = distinct(plain.keys[:count])
        entries = plain.indptr, codes + FIRST_SLOT, plain.values[:count]
        rows = SlotRows(*entries, encoded.labels, encoded.weights, encoded.offsets)
        try:
            return cls(plain, rows, plain.keys[firsts]).crossed(plan.schema.resolved_crosses)
        except TooManyFeaturesError:
            raise picked[0][0].error(0, TOO_MANY_FEATURES) from None

    def crossed(self, crosses: Crosses) -> Self:
        """With these crosses, which it does not have yet."""
        if not crosses or not len(self):
            return self
        jobs = crossed(self.plain, 0, crosses, Detail.KEYS, alone=True)
        parts = [rows for _, rows in run_all(jobs)]
        keys = np.concatenate([rows.keys[: rows.indptr[-1]] for rows in parts])
        codes, firsts = distinct(keys)
        added = self.rows._replace(
            indptr=np.cumsum(np.concatenate([[0], *(np.diff(rows.indptr) for rows in parts)])),
            slots=codes + np.int32(FIRST_SLOT + len(self.keys)),
            values=np.concatenate([rows.used_values() for rows in parts]),
        )
        rows = _room_for(self.rows, self.rows.indptr + added.indptr)
        everyone = np.arange(len(self))
        _copy_entries(self.rows, everyone, rows, rows.indptr[:-1])
        _copy_entries(added, everyone, rows, rows.indptr[:-1] + np.diff(self.rows.indptr))
        return replace(self, rows=rows, keys=np.append(self.keys, keys[firsts]))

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

    def twins_together(self) -> Self:
        """With each row moved up to the first that has its features. For trials alone."""
        rows, owners = self.rows, np.repeat(np.arange(len(self)), np.diff(self.rows.indptr))
        marks = np.sin(rows.slots[: self.entries]) * rows.values[: self.entries]
        codes, _ = distinct(np.bincount(owners, marks, len(self)).view(np.uint64))
        return replace(self, rows=self.in_order(np.argsort(codes, kind="stable")))

    def trials_split(self) -> Self:
        """Its rows twice: with about three quarters of their trials, and then with the rest."""
        rng, trials = np.random.default_rng(0), np.minimum(self.rows.weights, 1e8).astype(np.int64)
        successes = np.rint(self.rows.labels * trials).astype(np.int64)
        held = rng.binomial(trials, 1 / 4)
        won = rng.hypergeometric(successes, trials - successes, held)
        counts = np.append(trials - held, held).astype(np.float64)
        rates = np.append(successes - won, won) / np.maximum(counts, 1)
        twice = self.in_order(np.tile(np.arange(len(self)), 2))
        return replace(self, rows=twice._replace(labels=rates, weights=counts))

    def in_order(self, order: I64) -> SlotRows:
        """These of its rows."""
        rows = _room_for(self.rows, np.append(0, np.diff(self.rows.indptr)[order].cumsum()))
        _copy_entries(self.rows, order, rows, rows.indptr)
        return SlotRows(*rows[:3], *(column[order] for column in rows[3:]))


def _room_for(rows: SlotRows, indptr: I64) -> SlotRows:
    slots, values = scratch(indptr[-1], np.int32), scratch(indptr[-1], np.float64)
    return rows._replace(indptr=indptr, slots=slots, values=values)


@kernel
def _copy_entries(source: SlotRows, chosen: I64, out: SlotRows, places: I64) -> None:
    for i in range(len(chosen)):
        first, to = source.indptr[chosen[i]], places[i]
        for at in range(source.indptr[chosen[i] + 1] - first):
            out.slots[to + at], out.values[to + at] = (
                source.slots[first + at],
                source.values[first + at],
            )


def affordable_rows(plan: Plan, opening: Opening) -> int:
    """How many rows of the opening a trial can learn, in time and memory."""
    batch, rows = next((p for p in opening.spaced(opening.rows) if len(p[1])), (None, None))
    if batch is None or rows is None:
        return 0
    pilot = Sample.of(plan, [(batch, rows[:: math.ceil(len(rows) / PILOT_ROWS)].copy())], None)
    per_row = (pilot.entries / max(len(pilot), 1) + 2) * len(plan.baselines)
    fitting = max(plan.given.memory_bytes // 2, LEAST_MEMORY) / UPDATE_BYTES / per_row
    work = WORK * max(opening.share, LEAST_SHARE)
    return math.ceil(min(max(work / per_row, opening.rows / 16), fitting, opening.rows))


def _encoded(schema: Schema, growing: bool, batch: Batch, rows: I32) -> tuple[Examples, I64]:
    if isinstance(batch, Table) and schema.kind == "table":
        batch, rows = PickedRows(batch, rows), np.arange(len(rows), dtype=np.int32)
    examples = encode(batch, schema, labelled=True, detail=Detail.ALL, growing=growing)
    return examples, rows[~np.isnan(examples.labels[rows])].astype(np.int64)


def joined(parts: Sequence[tuple[Rows, I64]]) -> Rows:
    """These rows of each, without names."""
    firsts = np.cumsum([0, *(len(some) for _, some in parts)])
    starts = np.cumsum([0, *((r.indptr[some + 1] - r.indptr[some]).sum() for r, some in parts)])
    out = empty_rows(firsts[-1], starts[-1], Detail.KEYS, True, blank_names(0))
    out = out._replace(groups=scratch(len(out.keys), np.uint32))
    out.indptr[firsts] = starts
    run_all(
        functools.partial(copy_rows, rows, some, out, first)
        for (rows, some), first in zip(parts, firsts, strict=False)
    )
    return out
