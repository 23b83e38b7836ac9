"""A batch, encoded: its features, its labels, and what was wrong with it."""

import collections
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leanline.errors import DataError
from leanline.features.keys import distinct
from leanline.features.labels import BadLabelError, Target, canonical
from leanline.features.rows import LARGEST_VALUE, Rows
from leanline.jit import F64, I32, I64, U64
from leanline.read.batches import Batch

HEAVIEST = 1e30


@dataclass
class Examples:
    batch: Batch
    rows: Rows
    labels: F64
    """NaN for a row that is not to be learned or evaluated."""
    weights: F64
    offsets: F64
    problems: dict[int, Callable[[int], str]] = field(default_factory=dict)
    """The bad rows, each with the means to say why."""
    tags: Callable[[], list[str] | None] = lambda: None
    version: int | None = None
    """The schema's version, if encoding the batch in its turn would give the same at that
    version."""

    found: Any = None
    """The vocabulary's answer for these keys, if a reading thread has already asked."""

    known: Any = None
    """For a matrix: its other entries, if `rows` holds only those of new columns."""

    def __len__(self) -> int:
        return len(self.labels)

    def reject(self, rows: I64, explain: Callable[[int], str]) -> None:
        self.labels[rows] = np.nan
        self.problems = dict.fromkeys(rows.tolist(), explain) | self.problems

    def weights_at(self, negative_rate: float) -> F64:
        """The row weights, with each negative standing for those that were left out."""
        if negative_rate == 1:
            return self.weights
        return np.where(self.labels == 0, self.weights / negative_rate, self.weights)

    def errors(self) -> Iterator[DataError]:
        return (self.batch.error(row, self.problems[row](row)) for row in sorted(self.problems))

    def check_weights(self, text: Callable[[int], str]) -> None:
        bad = ~((self.weights >= 0) & (self.weights <= HEAVIEST)) & ~np.isnan(self.labels)
        self.reject(
            np.flatnonzero(bad),
            lambda row: f"the weight {text(row)} is not a number from 0 to 1e30",
        )


class RawLabels(NamedTuple):
    """A batch's labels as they were written: row r has `names[codes[r]]`, or none if that is
    negative."""

    names: list[str]
    codes: I32

    def counted(self, most: int | None = None) -> collections.Counter[str]:
        """Among the first `most` labelled rows."""
        counts: collections.Counter[str] = collections.Counter()
        found = np.bincount(self.codes[self.codes >= 0][:most]).tolist()
        for name, count in zip(self.names, found, strict=False):
            counts[name] += count
        return counts


def raw_labels(ids: U64, unlabelled: np.ndarray, text: Callable[[int], str]) -> RawLabels:
    """`ids` are equal where the labels are. Only the first row with each is turned into text."""
    codes, firsts = distinct(ids, unlabelled)
    return RawLabels([text(row) for row in firsts.tolist()], codes)


def set_classes(examples: Examples, raw: RawLabels, target: Target) -> None:
    # 0 and -1 each spell the negative class, but side by side one of them means something else.
    spellings = [canonical(name) for name in raw.names]
    foreign = {"0", "-1"} - set(target.classes) if {"0", "-1"} <= set(spellings) else set()
    strict = Target(
        target.loss, target.classes, {n: c for n, c in target.codes.items() if n not in foreign}
    )
    codes, reasons = np.full(len(raw.names) + 1, np.nan), {}
    for i, name in enumerate(raw.names):
        try:
            codes[i] = (strict if len(set(target.codes.values())) == 2 else target).code(name)
        except BadLabelError as error:
            reasons[i] = str(error)
    examples.labels = codes[raw.codes]
    if reasons:
        examples.reject(
            np.flatnonzero(np.isin(raw.codes, list(reasons))), lambda r: reasons[raw.codes[r]]
        )


def set_numbers(
    examples: Examples,
    numbers: F64,
    unlabelled: np.ndarray,
    text: Callable[[int], str],
    target: Target,
) -> None:
    def explain(row: int) -> str:
        try:
            target.code(text(row))
        except BadLabelError as error:
            return str(error)
        return f"the label {text(row)!r} does not have the decimal mark of its column"

    examples.labels = np.where(unlabelled, np.nan, numbers)
    good = (numbers >= target.lowest) & (numbers < LARGEST_VALUE)
    examples.reject(np.flatnonzero(~good & ~unlabelled), explain)
