"""Rows of named features, and how encoders write them."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leanline.features.names import Names, written
from leanline.jit import F64, I32, I64, U8, U32, U64, Word, inline, kernel, outline, scratch
from leanline.jit.memory import PADDING, count_bits, rarely
from leanline.jit.vectors import (
    WIDE,
    Lanes,
    Mask,
    Words,
    lane_bits,
    store,
    store_chosen,
)

MOST_FEATURES = 10_000_000
"""In one row."""

TOO_MANY_FEATURES = (
    "the row is over the limit of 10,000,000 features with its crosses, or 1,000,000 to cross"
)

ENTRY_BYTES = 28
"""With every detail."""

LARGEST_VALUE = 1e100
"""Larger values could overflow the sums of squared gradients."""

SEEN_SIZE = 1 << 14
"""Rows of a few dozen entries start with less, which stays in the nearest cache."""

SLACK = WIDE
"""The most entries that an encoder asks for at once, or that a lookup reads past the last."""

NO_TEXT: U8 = np.zeros(0, np.uint8)


class Detail(enum.IntEnum):
    """How much of `Rows` is needed. Memory traffic is much of an encoder's time."""

    KEYS = 0
    """For scoring: no names and no groups. Below ALL, values are left out while they are all 1."""
    NAMES = 1
    """For learning."""
    ALL = 2


class Rows(NamedTuple):
    """Row r holds entries `indptr[r]:indptr[r + 1]`, in which no key repeats. The arrays of
    entries may be longer than what is in use, or empty as their `Detail` allows."""

    indptr: I64
    keys: U64
    values: F64
    groups: U32
    """The column or namespace that an entry belongs to, less 1 if it takes no part in crosses."""
    names: Names

    def used_values(self) -> F64:
        return self.values[: self.indptr[-1]] if len(self.values) else np.ones(self.indptr[-1])

    def head(self, rows: int) -> "Rows":
        return Rows(self.indptr[: rows + 1], *self[1:])


class SeenKeys(NamedTuple):
    """Finds the keys that a row repeats. An encoder keeps it from row to row."""

    cells: I32
    """A hash table of the row's entries."""
    counts: I64


ENTRIES_EVER, NAME_BYTES = range(2)


class Prefix(NamedTuple):
    """A column as its features see it: they are named after `names.columns[start:end]`."""

    start: int
    end: int
    seed: Word


class Cursor(NamedTuple):
    """Where an encoder stands in the row that it is writing."""

    first: int
    """The row's first entry."""
    entries: int
    name_end: int
    """In `names.written`. It is negative once room has run out, or a value has nowhere to go."""
    limit: int
    """The entry for which there is no room."""
    serial: int
    """`SeenKeys` holds this plus the index of each entry of the row. Lower numbers are stale, so it
    needs no clearing."""


@inline
def begin_row(out: Rows, seen: SeenKeys, row: int) -> Cursor:
    if rarely(seen.counts[ENTRIES_EVER] > 1 << 30):
        seen.counts[ENTRIES_EVER] = 0
        for i in range(len(seen.cells)):
            seen.cells[i] = 0
    first, name_end = out.indptr[row], seen.counts[NAME_BYTES] if row else 0
    limit = min(len(out.keys) - SLACK, first + len(seen.cells) // 2)
    return Cursor(first, first, name_end, limit, seen.counts[ENTRIES_EVER] + 1 - first)


@inline
def end_row(out: Rows, seen: SeenKeys, row: int, cursor: Cursor, keep: bool) -> bool:
    """Returns False if the row must be written again with more room."""
    seen.counts[ENTRIES_EVER] += cursor.entries - cursor.first
    out.indptr[row + 1] = cursor.entries if keep else cursor.first
    if cursor.name_end >= 0:
        seen.counts[NAME_BYTES] = cursor.name_end
    return cursor.name_end >= 0


@inline
def has_room(out: Rows, cursor: Cursor, name_size: int) -> bool:
    room = len(out.names.written) - PADDING - name_size
    return cursor.entries < cursor.limit and 0 <= cursor.name_end < room


@inline
def overflowed(cursor: Cursor) -> Cursor:
    return Cursor(cursor.first, cursor.entries, -1, cursor.limit, cursor.serial)


@inline
def append_noted(
    out: Rows, cursor: Cursor, key: Word, value: float, group: int, note: Word
) -> Cursor:
    """Add an entry that can't be in the row yet."""
    at = cursor.entries
    out.keys[at] = key
    if len(out.values):
        out.values[at] = value
    elif rarely(value != 1):
        return overflowed(cursor)
    if len(out.groups):
        out.groups[at] = group
    if len(out.names.notes):
        out.names.notes[at] = note
    return Cursor(cursor.first, at + 1, cursor.name_end, cursor.limit, cursor.serial)


@inline
def append(out: Rows, cursor: Cursor, key: Word, value: float, group: int, name_end: int) -> Cursor:
    """The same for an entry whose name was just written, up to `name_end`."""
    note, kept = written(cursor.name_end, name_end), name_end if len(out.names.notes) else 0
    cursor = Cursor(cursor.first, cursor.entries, kept, cursor.limit, cursor.serial)
    return append_noted(out, cursor, key, value, group, note)


@inline
def _store_kept(array: Any, at: int, vector: Any, kept: Mask) -> None:
    if len(array) and lane_bits(kept) & lane_bits(kept) + 1:
        store_chosen(array, at, vector, kept)
    elif len(array):  # no lane is left out before the last that is kept
        store(array, at, vector)


@inline
def append_many(
    out: Rows, cursor: Cursor, kept: Mask, keys: Words, values: Lanes, groups: Words, notes: Words
) -> Cursor:
    """The same for some lanes. There must be room for all of them, and for values other than 1."""
    at = cursor.entries
    _store_kept(out.keys, at, keys, kept)
    _store_kept(out.values, at, values, kept)
    _store_kept(out.groups, at, groups, kept)
    _store_kept(out.names.notes, at, notes, kept)
    at += count_bits(lane_bits(kept))
    return Cursor(cursor.first, at, cursor.name_end, cursor.limit, cursor.serial)


@inline
def _twin(keys: U64, cells: I32, cursor: Cursor, key: Word, entry: int) -> int:
    """The entry of this row that already has the key. If none has, `entry` now does."""
    mask = len(cells) - 1
    at = np.int64(key) & mask
    while rarely(cells[at] >= cursor.serial + cursor.first):
        if keys[cells[at] - cursor.serial] == key:
            return int(cells[at] - cursor.serial)
        at = (at + 1) & mask
    cells[at] = cursor.serial + entry
    return entry


@inline
def add(
    out: Rows, seen: SeenKeys, cursor: Cursor, key: Word, value: float, group: int, name_end: int
) -> Cursor:
    """Like `append`, but the value of a feature that the row already has adds to that one's."""
    twin = _twin(out.keys, seen.cells, cursor, key, cursor.entries)
    if twin == cursor.entries:
        return append(out, cursor, key, value, group, name_end)
    if not len(out.values):
        return overflowed(cursor)
    out.values[twin] += value
    return cursor


@inline
def merge_twins(out: Rows, seen: SeenKeys, cursor: Cursor) -> Cursor:
    """Make a row that was only appended to what `add` would have made it. Where repeats are rare,
    this second pass is the faster way."""
    for at in range(cursor.first, cursor.entries if cursor.name_end >= 0 else 0):
        if rarely(_twin(out.keys, seen.cells, cursor, out.keys[at], at) != at):
            return _merged_from(out, seen.cells, cursor, at)
    return cursor


@outline
def _merged_from(out: Rows, cells: I32, cursor: Cursor, to: int) -> Cursor:
    if not len(out.values):
        return overflowed(cursor)
    notes = out.names.notes
    for at in range(to, cursor.entries):
        twin = _twin(out.keys, cells, cursor, out.keys[at], to)
        if twin != to:
            out.values[twin] += out.values[at]
            continue
        out.keys[to], out.values[to] = out.keys[at], out.values[at]
        if len(out.groups):
            out.groups[to] = out.groups[at]
        if len(notes):
            notes[to] = notes[at]
        to += 1
    return Cursor(cursor.first, to, cursor.name_end, cursor.limit, cursor.serial)


def empty_rows(rows: int, entries: int, detail: Detail, valued: bool, names: Names) -> Rows:
    """With new notes for `names`, and room for a vector past the last entry."""
    entries += 2 * SLACK
    return Rows(
        np.zeros(rows + 1, np.int64),
        scratch(entries, np.uint64),
        scratch(entries * valued, np.float64),
        scratch(entries * (detail == Detail.ALL), np.uint32),
        Names(scratch(entries * (detail >= Detail.NAMES), np.uint64), *names[1:]),
    )


def blank_names(size: int, text: U8 = NO_TEXT, columns: U8 = NO_TEXT) -> Names:
    """With room to write `size` bytes."""
    return Names(_NO_NOTES, scratch(size + 4 * PADDING, np.uint8), text, columns)


_NO_NOTES = np.zeros(0, np.uint64)


@kernel
def copy_rows(source: Rows, chosen: I64, out: Rows, first_row: int) -> None:
    """Write the chosen rows of `source` from `out`'s row `first_row`, in the detail that `out` has.
    There must be room."""
    to = out.indptr[first_row]
    for i in range(len(chosen)):
        for at in range(source.indptr[chosen[i]], source.indptr[chosen[i] + 1]):
            out.keys[to], out.values[to] = source.keys[at], source.values[at]
            out.groups[to] = source.groups[at]
            if len(out.names.notes):
                out.names.notes[to] = source.names.notes[at]
            to += 1
        out.indptr[first_row + i + 1] = to


def _doubled(array: Any, used: int) -> Any:
    larger = scratch(2 * len(array), array.dtype)
    larger[: min(used, len(array))] = array[:used]
    return larger


class RowWriter:
    """Runs an encoder, and gives it more room whenever it runs out."""

    def __init__(
        self, rows: int, entries: int, names: Names, detail: Detail, valued: bool = False
    ) -> None:
        """`valued` saves a false start where values other than 1 are certain."""
        self.rows = empty_rows(rows, entries, detail, valued or detail == Detail.ALL, names)
        cells = min(64 << max(entries // max(rows, 1), 32).bit_length(), SEEN_SIZE)
        self._seen = SeenKeys(np.zeros(cells, np.int32), np.zeros(2, np.int64))

    def fill(self, encode: Callable[..., tuple[int, bool]], *arguments: Any) -> tuple[int, bool]:
        """`encode(rows, seen, first_row, *arguments)` returns the row it reached, and whether that
        was the end. So does this: short of the end, the row has too many features."""
        row, done = encode(self.rows, self._seen, 0, *arguments)
        while not done:
            used, end = self.rows.indptr[row : row + 2].tolist()
            if end - used >= MOST_FEATURES:
                return row, False
            self._grow(used, end)
            row, done = encode(self.rows, self._seen, row, *arguments)
        return row, True

    def _grow(self, used: int, end: int) -> None:
        """After a row that began at entry `used` ran out of room at entry `end`."""
        indptr, keys, values, groups, names = self.rows
        cells, counts = self._seen
        if end - used + SLACK >= len(cells) // 2:
            self._seen = SeenKeys(np.zeros(4 * len(cells), np.int32), counts)
        elif end + 2 * SLACK >= len(keys):
            keys, values, groups = (_doubled(array, used) for array in (keys, values, groups))
            names = names._replace(notes=_doubled(names.notes, used))
        elif not len(values):
            values = scratch(len(keys), np.float64)
            values[:used] = 1
        else:
            names = names._replace(written=_doubled(names.written, counts[NAME_BYTES]))
        self.rows = Rows(indptr, keys, values, groups, names)
