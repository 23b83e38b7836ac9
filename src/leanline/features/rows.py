"""Rows of named features, and how encoders write them."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leanline.jit import F64, I32, I64, U8, U32, U64, Word, inline, kernel, outline, scratch
from leanline.jit.memory import PADDING, copy16, rarely

T = TypeVar("T")

MOST_FEATURES = 10_000_000
"""In one row."""

TOO_MANY_FEATURES = "the row is over the limit of 10,000,000 features, crosses included"

LARGEST_VALUE = 1e100
"""Larger values could overflow the sums of squared gradients."""

SEEN_SIZE = 4096

SLACK = 8
"""The most entries that an encoder asks for at once."""


class Detail(enum.IntEnum):
    """How much of `Rows` is needed. Memory traffic is much of an encoder's time."""

    KEYS = 0
    """For scoring: no names and no groups, and no values while they are all 1."""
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
    """The column or namespace that an entry belongs to in crosses, or 0 if it takes no part."""
    name_ends: I64
    """Entry i is named `names[name_ends[i]:name_ends[i + 1]]`."""
    names: U8

    def used_values(self) -> F64:
        return self.values[: self.indptr[-1]] if len(self.values) else np.ones(self.indptr[-1])


class Prefix(NamedTuple):
    """A column as its features see it: they are named after `names[start:end]`."""

    names: U8
    start: int
    end: int
    seed: Word


class Draft(NamedTuple):
    """Where an encoder stands in the row that it is writing."""

    first: int
    """The row's first entry."""
    entries: int
    name_end: int
    limit: int
    """The entry for which there is no room. `name_end` is negative once room has run out."""
    serial: int
    """`seen` holds this plus the index of each entry of the row; lower numbers are stale."""


@inline
def begin_row(out: Rows, seen: I32, row: int) -> Draft:
    """The last element of `seen` counts the entries ever written, so it needs no clearing."""
    if seen[len(seen) - 1] > 1 << 30:
        for i in range(len(seen)):
            seen[i] = 0
    first = out.indptr[row]
    limit = min(len(out.keys), first + len(seen) // 2)
    name_end = out.name_ends[first] if len(out.name_ends) else 0
    return Draft(first, first, name_end, limit, seen[len(seen) - 1] + 1 - first)


@inline
def end_row(out: Rows, seen: I32, row: int, draft: Draft, keep: bool) -> bool:
    """Returns False if the row must be written again with more room."""
    seen[len(seen) - 1] += draft.entries - draft.first
    out.indptr[row + 1] = draft.entries if keep else draft.first
    return draft.name_end >= 0


@inline
def has_room(out: Rows, draft: Draft, name_size: int) -> bool:
    return (
        draft.entries < draft.limit and 0 <= draft.name_end < len(out.names) - PADDING - name_size
    )


@inline
def overflowed(draft: Draft) -> Draft:
    return Draft(draft.first, draft.entries, -1, draft.limit, draft.serial)


@inline
def put(target: U8, to: int, source: U8, start: int, end: int) -> int:
    """Copy bytes, 16 at a time, so up to 16 more are overwritten. Returns where they end."""
    copy16(target, to, source, start)
    done = 16
    while rarely(done < end - start):
        copy16(target, to + done, source, start + done)
        done += 16
    return to + end - start


@inline
def put_integer(target: U8, to: int, number: int) -> int:
    if number < 0:
        target[to] = ord("-")
        to += 1
    rest, end, power = np.uint64(abs(number)), to + 1, np.uint64(10)
    while rest >= power:
        end += 1
        power *= np.uint64(10)
    for at in range(end - 1, to - 1, -1):
        target[at] = np.uint64(ord("0")) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return end


@inline
def append(out: Rows, draft: Draft, key: Word, value: float, group: int, name_end: int) -> Draft:
    """Add an entry that can't be in the row yet. Its name is already written, up to `name_end`."""
    at = draft.entries
    out.keys[at] = key
    if len(out.values):
        out.values[at] = value
    elif rarely(value != 1):
        return overflowed(draft)
    if len(out.groups):
        out.groups[at] = group
    if len(out.name_ends):
        out.name_ends[at + 1] = name_end
    else:
        name_end = 0
    return Draft(draft.first, at + 1, name_end, draft.limit, draft.serial)


@inline
def _twin(keys: U64, seen: I32, draft: Draft, key: Word, entry: int) -> int:
    """The entry of this row that already has the key. If none has, `entry` now does."""
    mask = len(seen) - 2
    at = np.int64(key) & mask
    while rarely(seen[at] >= draft.serial + draft.first):
        if keys[seen[at] - draft.serial] == key:
            return int(seen[at] - draft.serial)
        at = (at + 1) & mask
    seen[at] = draft.serial + entry
    return entry


@inline
def add(
    out: Rows, seen: I32, draft: Draft, key: Word, value: float, group: int, name_end: int
) -> Draft:
    """Like `append`, but the value of a feature that the row already has adds to that one's."""
    twin = _twin(out.keys, seen, draft, key, draft.entries)
    if twin == draft.entries:
        return append(out, draft, key, value, group, name_end)
    if not len(out.values):
        return overflowed(draft)
    out.values[twin] += value
    return draft


@inline
def merge_twins(out: Rows, seen: I32, draft: Draft) -> Draft:
    """Make a row that was only appended to what `add` would have made it. Where repeats are rare,
    this second pass is the faster way."""
    for at in range(draft.first, draft.entries):
        if rarely(_twin(out.keys, seen, draft, out.keys[at], at) != at):
            return _merge_from(out, seen, draft, at)
    return draft


@outline
def _merge_from(out: Rows, seen: I32, whole: Draft, first: int) -> Draft:
    if not len(out.values):
        return overflowed(whole)
    named = len(out.name_ends) > 0
    start = out.name_ends[first] if named else 0
    draft = Draft(whole.first, first, start, whole.limit, whole.serial)
    for at in range(first, whole.entries):
        size = out.name_ends[at + 1] - start if named else 0
        for i in range(size):
            out.names[draft.name_end + i] = out.names[start + i]
        group = out.groups[at] if len(out.groups) else 0
        draft = add(out, seen, draft, out.keys[at], out.values[at], group, draft.name_end + size)
        start += size
    return draft


def empty_rows(rows: int, entries: int, name_bytes: int, detail: Detail = Detail.ALL) -> Rows:
    out = Rows(
        np.zeros(rows + 1, np.int64),
        scratch(entries, np.uint64),
        scratch(entries * (detail == Detail.ALL), np.float64),
        scratch(entries * (detail == Detail.ALL), np.uint32),
        scratch((entries + 1) * (detail >= Detail.NAMES), np.int64),
        scratch(name_bytes + 4 * PADDING, np.uint8),
    )
    out.name_ends[:1] = 0
    return out


def _doubled(array: Any, used: int) -> Any:
    larger = scratch(2 * len(array), array.dtype)
    larger[: min(used, len(array))] = array[:used]
    return larger


class RowWriter:
    """Runs an encoder, and gives it more room whenever it runs out."""

    def __init__(
        self, rows: int, entries: int, name_bytes: int, detail: Detail, valued: bool = False
    ) -> None:
        """`valued` saves a false start where values other than 1 are certain."""
        self.rows = empty_rows(rows, entries + 2 * SLACK, name_bytes, detail)
        self.seen = np.zeros(SEEN_SIZE + 1, np.int32)
        if valued and detail != Detail.ALL:
            self._add_values(0)

    def _add_values(self, used: int) -> None:
        self.rows = self.rows._replace(values=scratch(len(self.rows.keys), np.float64))
        self.rows.values[:used] = 1

    def fill(self, encode: Callable[..., tuple[int, bool]], *arguments: Any) -> tuple[int, bool]:
        """`encode(rows, seen, first_row, *arguments)` returns the row it reached, and whether that
        was the end. So does this: short of the end, the row has too many features."""
        row, done = encode(self.rows, self.seen, 0, *arguments)
        while not done:
            rows, (used, end) = self.rows, self.rows.indptr[row : row + 2]
            if end - used >= MOST_FEATURES:
                return row, False
            if end - used + SLACK >= len(self.seen) // 2:
                self.seen = np.zeros(4 * (len(self.seen) - 1) + 1, np.int32)
            elif end + SLACK >= len(rows.keys):
                self.rows = Rows(
                    rows.indptr, *(_doubled(a, used + 1) for a in rows[1:-1]), rows.names
                )  # type: ignore[call-arg]
            elif not len(rows.values):
                self._add_values(used)
            else:
                self.rows = rows._replace(names=_doubled(rows.names, len(rows.names)))
            row, done = encode(self.rows, self.seen, row, *arguments)
        return row, True


@kernel
def copy_rows(source: Rows, chosen: I64, out: Rows, first_row: int) -> None:
    """Write the chosen rows of `source` from `out`'s row `first_row`. There must be room."""
    to = out.indptr[first_row]
    for i in range(len(chosen)):
        start, end = source.indptr[chosen[i]], source.indptr[chosen[i] + 1]
        shift = out.name_ends[to] - source.name_ends[start]
        put(
            out.names,
            out.name_ends[to],
            source.names,
            source.name_ends[start],
            source.name_ends[end],
        )
        for at in range(start, end):
            out.keys[to], out.values[to] = source.keys[at], source.values[at]
            out.groups[to] = source.groups[at]
            out.name_ends[to + 1] = source.name_ends[at + 1] + shift
            to += 1
        out.indptr[first_row + i + 1] = to
