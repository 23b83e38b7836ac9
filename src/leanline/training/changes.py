"""How the rows of a resumed run differ from those before, and whether they would ruin the model."""

import contextlib
import glob
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from leanline.errors import DataError, listed
from leanline.features.encoder import read_labels, sampled_cells
from leanline.features.schema import Schema
from leanline.features.table.inference import new_columns
from leanline.model.coverage import coverage
from leanline.model.learner import Learner
from leanline.read.batches import Batch
from leanline.settings import Settings

FEWEST_ROWS = 1000
"""Fewer show nothing, and do little harm."""

GLANCE = 64
"""The rows that are enough to find a value in nearly every usual column."""

ENOUGH = 20
"""Where fewer positives were to be expected, their lack is chance."""

MORE_UNSEEN, OTHER_RATE = 0.1, 0.1
"""The differences that are worth a word."""


class Changes:
    """Is shown the run's batches before they are learned, for as long as it `has_doubts`."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._plan = learner, learner.plan
        self._usual_rate = learner.metrics.mean_label
        self._empty = {n: c.role for n, c in self._plan.schema.columns.items() if c.usual}
        self._labels: set[float] = set()
        self._rows = 0
        self.unseen: dict[str, float] = dict(learner.last_run.get("unseen", {}))
        """For each column, the share of its values in the first rows that the model had not met."""
        self._unseen_before = dict(self.unseen)

    @property
    def has_doubts(self) -> bool:
        return len(self._labels) < 2 or bool(self._empty)

    def see(self, batch: Batch) -> None:
        labels = read_labels(batch, self._plan.schema).as_numbers()
        rows = np.flatnonzero(~np.isnan(labels)).astype(np.int32)
        if not len(rows):
            return
        if not self._rows and len(rows) >= FEWEST_ROWS:
            self._count_unseen(batch, rows[:FEWEST_ROWS])
        self._rows += len(rows)
        self._labels |= {labels[rows].min(), labels[rows].max()}
        for some in rows[:GLANCE], rows[GLANCE:]:
            self._look_for_values(batch, some)

    def _look_for_values(self, batch: Batch, rows: np.ndarray) -> None:
        if not self._empty:
            return
        roles: dict[str, Any] = {"number": [], "category": []}
        for name, role in self._empty.items():
            roles[role if role in roles else "category"].append(glob.escape(name))
        schema = Schema.blank(Settings(label=self._plan.given.label, ignore="*", **roles))
        for column in new_columns(schema.columns, sampled_cells(schema, [(batch, rows)])):
            known = self._plan.schema.columns.find(column.name)
            self._empty.pop(known.name if known else "", None)

    def _count_unseen(self, batch: Batch, chosen: np.ndarray) -> None:
        with contextlib.suppress(DataError):  # which learning will report
            found = coverage(self._learner, batch, chosen)
            self.unseen = {n: share for n, c in found.items() if (share := round(c.unseen, 2))}

    def faults(self) -> list[str]:
        """What, in all the rows that it has seen, looks like a broken export."""
        if self._rows < FEWEST_ROWS:
            return []
        rate, loss, found = self._usual_rate, self._plan.loss, []
        is_rare = loss.task != "multiclass" and not loss.margin_has_unit
        if len(self._labels) < 2 and not (
            is_rare and min(rate, abs(1 - rate)) * self._rows < ENOUGH
        ):
            found.append(f"all {self._rows:,} rows have the same label")
        if self._empty:
            found.append(f"the usual column {listed(list(self._empty))} is empty throughout")
        return found

    def check(self) -> None:
        if faults := self.faults():
            raise DataError(
                f"{' and '.join(faults)}, which would ruin the model. Mend the input, "
                f"{'drop the column with --ignore, ' if self._empty else ''}or pass --force"
            )

    def notes(self, summary: Mapping[str, Any]) -> list[str]:
        """For a run with these metrics."""
        old, lines = self._plan.schema.columns, self.faults()
        if new := [name for name in self._learner.plan.schema.columns if name not in old]:
            lines.append(f"began to learn from the new column {listed(new)}. --ignore drops one")
        if classes := self._learner.plan.target.classes[len(self._plan.target.classes) :]:
            lines.append(f"took on the new class {listed(classes)}")
        for name, share in self.unseen.items():
            if share > self._unseen_before.get(name, 0) + MORE_UNSEEN:
                what = f"values of {name}" if name else "features"
                lines.append(f"{share:.0%} of the first {what} were new to the model")
        if (now := summary.get("observed")) is not None and summary["rows"] >= FEWEST_ROWS:
            before = self._usual_rate
            spread = summary.get("rmse") or math.sqrt(abs(before * (1 - before)))
            chance = 3 * spread / math.sqrt(summary["rows"])
            if abs(now - before) > max(OTHER_RATE * abs(before), chance):
                lines.append(f"the mean label is {now:.4g}, where it was {before:.4g}")
        return lines
