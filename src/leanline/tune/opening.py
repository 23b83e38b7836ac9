"""Rows that are held in memory while a plan is chosen for them."""

import collections
import copy
import functools
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leanline.features.examples import RawLabels
from leanline.features.labels import MOST_CLASSES
from leanline.features.schema import SAMPLE_ROWS
from leanline.jit import I32
from leanline.model.plan import Plan
from leanline.read.batches import Batch

ROWS, BYTES = 1 << 18, 256 << 20
"""The most that a search is given."""

LATER_ROWS = 1 << 16
"""The same for a model that has already learned."""


class Held(NamedTuple):
    batch: Batch
    labels: RawLabels
    first: int = 0
    """The rows before this one belong to an earlier part of the stream."""

    @property
    def labelled(self) -> I32:
        return (np.flatnonzero(self.labels.codes[self.first :] >= 0) + self.first).astype(np.int32)


class Opening:
    """The last batch may reach past `limit`. Its other rows count for nothing."""

    def __init__(self, plan: Plan, whole: bool = False) -> None:
        """With `whole`, a search is given all the rows that are added."""
        given, searched = plan.given, plan.is_blank and plan.needs_search
        self.held: list[Held] = []
        self.labelled = self.nbytes = 0
        self.share = 1.0
        """Of the stream's rows, that count here."""
        self.limit = ROWS if searched else SAMPLE_ROWS if plan.is_blank else LATER_ROWS
        self._most_bytes = self._handy_bytes = given.memory_bytes + BYTES
        if given.opening and plan.is_blank:
            self.limit = given.opening
        elif whole and plan.needs_search:
            self.limit = sys.maxsize
        else:
            self._handy_bytes = min(BYTES, given.memory_bytes // 2)

    def add(self, held: Held) -> None:
        self.held.append(held)
        self.labelled += len(held.labelled)
        self.nbytes += held.batch.nbytes

    def pop(self) -> None:
        held = self.held.pop()
        self.labelled -= len(held.labelled)
        self.nbytes -= held.batch.nbytes

    @property
    def rows(self) -> int:
        return min(self.labelled, self.limit)

    @property
    def is_full(self) -> bool:
        most = self._handy_bytes if self.labelled >= SAMPLE_ROWS else self._most_bytes
        return self.labelled >= self.limit or self.nbytes > most

    def spaced(self, most: int) -> list[tuple[Batch, I32]]:
        """Up to so many labelled rows, evenly spread, for each batch of the opening."""
        count, first, parts = min(most, self.rows), 0, list[tuple[Batch, I32]]()
        wanted = np.arange(count) * self.rows // max(count, 1)
        for held in self.held:
            if first < self.rows or not parts:
                rows = held.labelled
                start, stop = wanted.searchsorted([first, first + len(rows)])
                parts.append((held.batch, rows[wanted[start:stop] - first]))
                first += len(rows)
        return parts

    def among(self, takes: Callable[[str], bool]) -> "Opening":
        """With only the rows that have such labels."""
        some, takes = copy.copy(self), functools.cache(takes)
        some.held, some.labelled, some.nbytes = [], 0, 0
        for held, (_, rows) in zip(self.held, self.spaced(self.rows), strict=False):
            labels, codes = copy.copy(held.labels), held.labels.codes[rows]
            is_taken = np.array([*map(takes, labels.names)], bool)
            labels.codes = np.full_like(labels.codes, -1)
            labels.codes[rows] = np.where(is_taken[codes], codes, -1)
            some.add(held._replace(labels=labels))
        some.share = some.rows / self.rows
        return some

    def label_counts(self, most: int) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for held, (_, rows) in zip(self.held, self.spaced(most), strict=False):
            counts.update(held.labels.counted(rows))
        return counts

    def all_label_counts(self) -> collections.Counter[str]:
        """Past the limit too, unless they are so varied that they must be numbers."""
        counts: collections.Counter[str] = collections.Counter()
        for held in self.held:
            if len(counts) <= MOST_CLASSES:
                counts.update(held.labels.counted())
        return counts
