"""A batch, encoded: its features, its labels, and what was wrong with it."""

import collections
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leanline.errors import DataError
from leanline.features.keys import distinct
from leanline.features.labels import BadLabelError, Target, canonical
from leanline.features.rows import LARGEST_VALUE, Rows
from leanline.jit import F64, I32, I64, U64
from leanline.read.batches import Batch

if TYPE_CHECKING:
    from leanline.features.schema import Schema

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
    schema: "Schema | None" = None
    """The one that holds after these rows. None if they must be encoded again in their turn, since
    they have something to teach it."""
    strays: dict[str, int] = field(default_factory=dict)
    """The words in each column of numbers."""
    new_labels: dict[int, str] = field(default_factory=dict)
    """Each label that is none of the classes, by the first row that has it."""

    lookup: Any = None
    """The vocabulary's answer for these keys, if a reading thread has already asked."""
    matrix_slots: Any = None
    """For a matrix: its other entries, if `rows` holds only those of new columns."""

    def __len__(self) -> int:
        return len(self.labels)

    def reject(self, rows: I64, explain: Callable[[int], str]) -> None:
        self.labels[rows] = np.nan
        self.problems = dict.fromkeys(rows.tolist(), explain) | self.problems

    def usable(self, first: int, stop: int) -> int:
        """The first bad one of these rows, or else `stop`."""
        return min((row for row in self.problems if first <= row < stop), default=stop)

    def override_weights(self) -> None:
        """With those that came beside the rows."""
        if (given := self.batch.given_weights()) is not None:
            self.weights = np.where(np.isnan(given), self.weights, given)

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


class RawLabels:
    """A batch's labels as they were written: row r has `names[codes[r]]`, or none if that is
    negative."""

    def __init__(
        self, ids: U64, absent: np.ndarray, text: Callable[[int], str], numbers: Callable[[], F64]
    ) -> None:
        """`ids` are equal where the labels are. Only the first row with each becomes text."""
        self.codes, self.firsts = distinct(ids, absent)
        self._ids, self._text, self._numbers = ids, text, numbers

    @functools.cached_property
    def names(self) -> list[str]:
        return [self._text(row) for row in self.firsts.tolist()]

    def counted(self, rows: I32 | slice = slice(None)) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        codes = self.codes[rows]
        found = np.bincount(codes[codes >= 0])
        for code in np.flatnonzero(found).tolist():
            counts[self._text(self.firsts.item(code))] += found.item(code)
        return counts

    def as_numbers(self) -> F64:
        """For each row: its number, an arbitrary one for any other label, or NaN for none."""
        numbers = self._numbers()
        numbers = np.where(np.isfinite(numbers), numbers, self._ids / 2.0**64)
        return np.where(self.codes < 0, np.nan, numbers)


def set_classes(examples: Examples, raw: RawLabels, target: Target) -> None:
    # 0 and -1 each spell the negative class, but side by side one of them means something else.
    spellings = [canonical(name) for name in raw.names]
    foreign = {"0", "-1"} - set(target.classes) if {"0", "-1"} <= set(spellings) else set()
    strict = replace(target, codes={n: c for n, c in target.codes.items() if n not in foreign})
    codes, reasons = np.full(len(raw.names) + 1, np.nan), {}
    for i, name in enumerate(raw.names):
        try:
            codes[i] = (strict if len(set(target.codes.values())) == 2 else target).code(name)
        except BadLabelError as error:
            reasons[i], examples.new_labels[raw.firsts.item(i)] = str(error), name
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
    good = (numbers >= target.lowest) & (numbers <= 1 if target.rates else numbers < LARGEST_VALUE)
    examples.reject(np.flatnonzero(~good & ~unlabelled), explain)


def set_successes(
    examples: Examples,
    successes: F64,
    trials: F64,
    unlabelled: np.ndarray,
    text: Callable[[int], str],
) -> None:
    """A row has the loss of all its trials: their rate is its label, and their count its weight."""
    good = (successes >= 0) & (successes <= trials) & (trials <= HEAVIEST) & ~unlabelled
    rates = np.divide(successes, trials, np.zeros(len(good)), where=good & (trials > 0))
    examples.labels = np.where(good, rates, np.nan)
    examples.weights = examples.weights * np.where(good, trials, 1.0)
    bad = np.flatnonzero(~good & ~unlabelled)
    examples.reject(bad, lambda row: f"there can't be {text(row)} that succeeded")
