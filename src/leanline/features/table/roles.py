"""Infer a column's role from a sample of its cells. Only their text counts, never a file's own
types, so the same rows get the same roles in every format."""

import functools
import math
import re
from collections.abc import Sequence

import numpy as np

from leanline.errors import DataError, quoted
from leanline.features.keys import seed_of
from leanline.features.table import compound, time_formats
from leanline.features.table.cells import (
    NOT_A_NUMBER,
    SPARE_SIZE,
    is_missing,
    is_missing_number,
    number_in,
    span,
    without_point_zero,
)
from leanline.features.table.items import MARK, is_separator
from leanline.features.table.steps import ANY_TEXT
from leanline.features.table.timestamps import (
    DAY_FIRST,
    MONTH_FIRST,
    NEITHER,
    NO_TIME,
    hours_in,
)
from leanline.features.table.words import IDEOGRAPH, LETTER, read_character
from leanline.jit import F64, I32, U8, U64, kernel, outline
from leanline.jit.decimals import DOT, ZERO, is_digit
from leanline.jit.memory import bits_from_float, prefetch
from leanline.read.batches import BINARY, CODED, SPACE, Cells, Grid

EMPTY, NO_NUMBER, NUMBER, CODE, LIST, SEPARATED, DATED = (1 << bit for bit in range(7))
"""What a cell could be. DATED is shifted left by the date order under which it is a timestamp."""

SOME = 2000
"""The cells whose items are looked at."""
THIN = 20
"""Fewer values than this may all look like numbers by chance."""

_TIME_NAME = re.compile(r"time|date|epoch|(^|[^a-z])(ts|at|when|created|updated)$")
_CALENDAR_NAME = re.compile(rf"{_TIME_NAME.pattern}|hour|day|(^|[^a-z])d[st]$")
_DAY_COUNTS = 30_000, 60_000
"""From 1982 to 2064, as a spreadsheet counts."""
_NUMBERISH = re.compile(r"\(?[-+−$€£¥]* ?\d[\d.,' \xa0\u202f]*\)?-?( [^\d\s]{1,4}|%)?")

Sample = Sequence[tuple[Grid, I32, int]]
"""Parts of a column: a grid, the numbers of the column's cells in it, and their form."""


@outline
def _is_code(data: U8, start: int, end: int) -> bool:
    """Digits that are not a quantity: with a leading zero, or too many for a float."""
    end = without_point_zero(data, start, end)
    for at in range(start, end):
        if not is_digit(data[at]):
            return False
    return bool(end - start > 15 or (end - start > 1 and data[start] == ZERO))


@outline
def _count_words(data: U8, at: int, end: int) -> float:
    """Words between spaces. An ideograph counts for half."""
    words, fresh = 0.0, True
    while at < end:
        fresh |= data[at] <= SPACE
        kind, _, at = read_character(data, at)
        if kind == IDEOGRAPH:
            words += 0.5
        elif kind == LETTER:
            words, fresh = words + fresh, False
    return words


@kernel
def _profile(
    cells: Cells, chosen: I32, form: int, spare: U8, kinds: I32, sizes: F64, ids: U64
) -> None:
    """For each cell: what it could be, its number or else its count of words, and its identity.
    Without `spare`, only whether it is empty or a list."""
    data, last = cells.data, len(chosen) - 1
    for i in range(len(chosen)):
        prefetch(cells.offsets, chosen[min(i + 16, last)])
        prefetch(data, cells.offsets[chosen[min(i + 8, last)]])
        if form == BINARY:
            sizes[i] = number_in(cells, chosen[i], form, spare) + 0.0  # without the sign of -0
            kinds[i], ids[i] = EMPTY if math.isnan(sizes[i]) else NUMBER, bits_from_float(sizes[i])
            continue
        start, end = span(cells, chosen[i])
        if not len(spare):
            is_list = start < end and data[cells.offsets[chosen[i]]] == MARK
            kinds[i] = EMPTY if is_missing(data, start, end) else LIST * is_list
            continue
        number = number_in(cells, chosen[i], form, spare)
        ids[i], sizes[i] = seed_of(data, start, end), number
        if is_missing(data, start, end):
            kinds[i] = EMPTY
        elif data[cells.offsets[chosen[i]]] == MARK:
            kinds[i] = LIST
        elif number == NOT_A_NUMBER or math.isnan(number):
            kinds[i] = NO_NUMBER * is_missing_number(data, start, end)
            sizes[i] = _count_words(data, start, end)
            for order in range(3 if 6 <= end - start <= 40 else 0):
                kinds[i] |= (DATED << order) * (hours_in(data, start, end, order) != NO_TIME)
        else:
            kinds[i], ids[i] = NUMBER | CODE * _is_code(data, start, end), bits_from_float(number)
        for at in range(start, start if kinds[i] == LIST else end):
            kinds[i] |= SEPARATED * is_separator(data[at])


def is_named_as_date(name: str) -> bool:
    return bool(_CALENDAR_NAME.search(name.lower()))


class Profile:
    """The cells of one column that are not empty."""

    def __init__(self, name: str, sample: Sample, thorough: bool) -> None:
        """Unless `thorough`, it only counts them."""
        self.name, self._sample = name, sample
        total, at = sum(len(chosen) for _, chosen, _ in sample), 0
        kinds, sizes, ids = np.empty(total, np.int32), np.empty(total), np.empty(total, np.uint64)
        spare = np.zeros(SPARE_SIZE * thorough, np.uint8)
        for grid, chosen, form in sample:
            part = slice(at, at := at + len(chosen))
            _profile(grid.cells, chosen, form, spare, kinds[part], sizes[part], ids[part])
        self._present = np.flatnonzero(kinds != EMPTY)
        self.kinds = kinds[self._present]
        self.sizes, self.ids = sizes[self._present], ids[self._present]
        self.count = len(self._present)

    def texts(self, which: np.ndarray, most: int = 100, spread: bool = False) -> list[str]:
        found, places = [], self._present[which]
        places = places[:: len(places) // most + 1] if spread else places[:most]
        parts, first, size = iter(self._sample), 0, 0
        for place in places.tolist():
            while place >= first + size:
                grid, chosen, form = next(parts)
                first, size = first + size, len(chosen)
            found.append(grid.text(chosen[place - first], form))
        return found

    def numbers(self) -> F64:
        return self.sizes[(self.kinds & NUMBER > 0) & np.isfinite(self.sizes)]

    def distinct(self, which: np.ndarray | slice = slice(None)) -> int:
        ids = np.sort(self.ids[which])
        return int(np.count_nonzero(ids[1:] != ids[:-1])) + (len(ids) > 0)

    def role(self) -> tuple[str, int] | None:
        """The role and its variant, or None while the cells show nothing."""
        real = self.kinds != NO_NUMBER
        if not real.any():
            return None
        if (lists := self.kinds == LIST).any():
            return "vector" if compound.are_vectors(self.texts(lists, SOME)) else "category", 0
        if any(form == CODED for _, _, form in self._sample):
            return "category", 0
        numbers = self.kinds & NUMBER > 0
        if np.count_nonzero(self.kinds >= DATED) > 0.9 * np.count_nonzero(real):
            return "timestamp", self.date_order()
        separated = 5 * np.count_nonzero(self.kinds & SEPARATED) > self.count
        texts = self.texts(real, SOME) if separated else []
        if self._is_numeric(numbers, real & ~numbers):
            return ("tags", 0) if compound.are_ids(texts) else self._kind_of_number(numbers)
        if compound.are_vectors(texts) or compound.are_tags(texts):
            return "vector" if compound.are_vectors(texts) else "tags", 0
        words, varied = np.where(numbers, 1, self.sizes).mean(), self.distinct() / self.count
        if words >= 3 and (varied > 0.2 or (words >= 6 and self.distinct() > THIN)):
            return "text", 0
        return (
            ("text", 0) if words >= 1.5 and varied > 0.5 and self.count >= THIN else ("category", 0)
        )

    def time_format(self, given: Sequence[str], is_time: bool) -> str:
        """If the cells are times that need one. Digits must have a name that says so, or be too
        long and varied to be dates by chance, unless it is known that the column `is_time`."""
        real = self.kinds != NO_NUMBER
        is_named = is_time or is_named_as_date(self.name)
        is_long = self.count > THIN and bool(self.sizes[0] > 1e9) and self.distinct() > THIN
        texts = functools.cache(functools.partial(self.texts, real, spread=True))
        return time_formats.fitting(texts, given, digits=is_named or is_long)

    def day_counts(self) -> tuple[float, str] | None:
        """The share of the cells that look like a spreadsheet's dates, if most do, and one."""
        low, high = _DAY_COUNTS
        days = (self.kinds & NUMBER > 0) & (self.sizes > low) & (self.sizes < high)
        return (float(days.mean()), self.texts(days, 1)[0]) if days.mean() > 0.5 else None

    def date_order(self) -> int:
        """How to read 01/02/2024."""
        fits = [np.count_nonzero(self.kinds & DATED << order) for order in range(3)]
        if fits[DAY_FIRST] == fits[MONTH_FIRST] > fits[NEITHER]:
            example = self.texts((self.kinds >= DATED) & (self.kinds & DATED == 0), 1)[0]
            raise DataError(
                f"column {self.name!r}: {quoted(example)} may have the day or the month first. "
                "Say which with --time-format '%d/%m/%Y', or pass --ignore for the column"
            )
        return int(np.argmax(fits))

    def _is_numeric(self, numbers: np.ndarray, dirty: np.ndarray) -> bool:
        """Mostly numbers. The rest are stray words, such as a mark for a missing value."""
        good, bad = int(numbers.sum()), int(dirty.sum())
        if bad == 0:
            return True
        kinds_good, kinds_bad = self.distinct(numbers), self.distinct(dirty)
        few = bad <= max(1, 0.05 * good) and good > 2 * bad and kinds_good > kinds_bad
        if few or kinds_good >= 20 * kinds_bad:
            return True
        examples = self.texts(dirty)
        formatted = [
            t for t in examples if _NUMBERISH.fullmatch(t) and t.count(".") < 2 and t.count(",") < 3
        ]
        return kinds_bad > THIN and len(formatted) > 0.95 * len(examples)

    def _kind_of_number(self, numbers: np.ndarray) -> tuple[str, int]:
        values = self.sizes[numbers]
        whole = len(values) > 0 and bool((values == np.floor(values)).all())
        if whole and _TIME_NAME.search(self.name.lower()):
            seconds = values / 1000.0 ** np.floor(np.log10(np.maximum(values, 1e8) / 1e8) / 3)
            if (
                np.mean((seconds > 6e8) & (seconds < 2.5e9)) > 0.9
                and not 2e11 < values.max() < 6e11
            ):
                return "timestamp", NEITHER
        if whole and (self.kinds & CODE).any():
            return "category", 0
        # An id in hex is all digits now and then, or digits around an e.
        hexlike = self.count < THIN and all(
            len(t) > 5 and chr(DOT) not in t for t in self.texts(numbers)
        )
        return "number", ANY_TEXT if hexlike else 0
