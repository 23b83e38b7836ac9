"""The kernels of the vocabulary: an open-addressing table from key to slot.

With 2ᵇ cells, a key's top bits choose a bucket of eight, which is one cache line and is searched
with one vector compare. A cell holds the key's low 64 − b bits and then the slot, and 0 is empty.

Frequent features come early in a stream, but in a large table each would lie on a page of its own.
So the first features are also in a small front table, which answers most lookups from the cache.
"""

import math
from typing import NamedTuple

import numpy as np

from leanline.features.crosses import CROSS_MARK
from leanline.features.rows import Rows, put
from leanline.jit import F64, I32, I64, U8, U64, Word, inline, kernel
from leanline.jit.memory import PADDING, load_word, matching_words, prefetch, rarely, trailing_zeros
from leanline.vocabulary.admission import admits

BUCKET = 8
FRONT_BITS = 15
LOOKAHEAD = 64
STRETCH = 4096
"""The keys that go through the front table before the rest of them are looked up."""

DONE, NO_ROOM, OVER_BUDGET = range(3)

_AND = np.frombuffer(b" & ".ljust(16), np.uint8).copy()


class Table(NamedTuple):
    front: U64
    cells: U64


class Entries(NamedTuple):
    """The features by slot, in the order in which they were first seen."""

    keys: U64
    name_ends: I64
    names: U8
    used: I64
    """One counter: the slots in use."""


class Policy(NamedTuple):
    budget: int
    """Bytes for the names and for `slot_cost` a slot."""
    slot_cost: int
    min_count: int
    sketch: U8
    sightings: I64


def room_in(cells: int) -> int:
    """The slots that a table of this size takes."""
    return cells // 4 * 3


_room_in = inline(room_in)


@inline
def _home(cells: U64, key: Word) -> int:
    return int(np.int64(key >> np.uint64(64 - trailing_zeros(len(cells))))) & -BUCKET


@inline
def _probe(cells: U64, key: Word) -> tuple[int, int]:
    """The key's slot, or 0, and the cell that it has or would take."""
    tag, mask, at = key << np.uint64(trailing_zeros(len(cells))), len(cells) - 1, _home(cells, key)
    # Cells fill in order, so a match comes before any empty cell.
    found = matching_words(cells, at, tag, mask) | matching_words(cells, at, 0, 0)
    while rarely(found == 0):
        at = (at + BUCKET) & mask
        found = matching_words(cells, at, tag, mask) | matching_words(cells, at, 0, 0)
    cell = at + trailing_zeros(found)
    return int(np.int64(cells[cell])) & mask, cell


@inline
def _insert(table: Table, cell: int, key: Word, slot: int) -> None:
    table.cells[cell] = key << np.uint64(trailing_zeros(len(table.cells))) | np.uint64(slot)
    front = key >> np.uint64(64 - FRONT_BITS)
    if slot < 1 << FRONT_BITS and table.front[front] == 0:
        table.front[front] = key << np.uint64(FRONT_BITS) | np.uint64(slot)


@kernel
def build(table: Table, keys: U64, first: int) -> None:
    """Fill an empty table."""
    for slot in range(first, len(keys)):
        prefetch(table.cells, _home(table.cells, keys[min(slot + LOOKAHEAD, len(keys) - 1)]))
        _insert(table, _probe(table.cells, keys[slot])[1], keys[slot], slot)


@kernel
def look_up(table: Table, keys: U64, start: int, stop: int, slots: I32, unknown: I32) -> int:
    """Fill `slots[start:stop]`, with 0 for unknown keys. Lists those, and returns their count.
    No branch depends on a key, so many cache misses are under way at once."""
    front, cells, count = table.front, table.cells, 0
    for first in range(start, stop, STRETCH):
        listed = count
        for at in range(first, min(first + STRETCH, stop)):
            prefetch(keys, at + STRETCH // 16)
            slot = front[keys[at] >> np.uint64(64 - FRONT_BITS)] ^ keys[at] << np.uint64(FRONT_BITS)
            slots[at], unknown[listed] = slot, at
            listed += slot >= np.uint64(1 << FRONT_BITS)
        for i in range(count, min(count + LOOKAHEAD, listed)):
            prefetch(cells, _home(cells, keys[unknown[i]]))
        for i in range(count, listed):
            prefetch(cells, _home(cells, keys[unknown[min(i + LOOKAHEAD, listed - 1)]]))
            at = unknown[i]
            slots[at], unknown[count] = _probe(cells, keys[at])[0], at
            count += slots[at] == 0
    return count


@inline
def _parents_known(cells: U64, names: U8, start: int, end: int) -> bool:
    known = True
    for at in range(start + 1, end if names[start] == CROSS_MARK else start, 8):
        known &= _probe(cells, load_word(names, at))[0] != 0
    return known


@kernel
def admit(
    table: Table,
    entries: Entries,
    policy: Policy,
    rows: Rows,
    labels: F64,
    row: int,
    unknown: I32,
    slots: I32,
) -> tuple[int, int, int]:
    """Give slots to the unknown entries of labelled rows, from `row` on. If it has to stop, that is
    before a row's first new feature. Returns why it stopped, the row, and the entries done."""
    cells, keys, count, last = table.cells, rows.keys, entries.used[0], len(unknown) - 1
    room, checked = min(len(entries.keys), _room_in(len(cells))), -1
    for i in range(len(unknown)):
        far = unknown[min(i + LOOKAHEAD, last)]
        near = unknown[min(i + LOOKAHEAD // 2, last)]
        at = unknown[i]
        prefetch(rows.name_ends, far)
        prefetch(keys, far)
        prefetch(rows.names, rows.name_ends[near])
        prefetch(cells, _home(cells, keys[near]))
        while rows.indptr[row + 1] <= at:
            row += 1
        slot, cell = _probe(cells, keys[at])
        if slot == 0 and not math.isnan(labels[row]):
            name = rows.name_ends[at]
            name_end = rows.name_ends[at + 1]
            used = entries.name_ends[count]
            if row != checked:
                checked, end = row, rows.indptr[row + 1]
                if used + count * policy.slot_cost > policy.budget:
                    return OVER_BUDGET, row, i
                if (
                    count + end - at > room
                    or used + rows.name_ends[end] - name > len(entries.names) - PADDING
                ):
                    return NO_ROOM, row, i
            if policy.min_count == 1 or (
                admits(policy.sketch, policy.sightings, keys[at], policy.min_count)
                and _parents_known(cells, rows.names, name, name_end)
            ):
                slot, count = count, count + 1
                _insert(table, cell, keys[at], slot)
                entries.keys[slot], entries.used[0] = keys[at], count
                entries.name_ends[count] = put(entries.names, used, rows.names, name, name_end)
        slots[at] = slot
    return DONE, row, len(unknown)


@kernel
def mark_parents(cells: U64, entries: Entries, kept: U8) -> None:
    """Also keep the features that name a kept cross."""
    for slot in range(len(kept)):
        start, end = entries.name_ends[slot], entries.name_ends[slot + 1]
        if kept[slot] and end > start and entries.names[start] == CROSS_MARK:
            for at in range(start + 1, end, 8):
                kept[_probe(cells, load_word(entries.names, at))[0]] = True


@kernel
def spell(cells: U64, entries: Entries, slots: I64, ends: I64, text: U8) -> None:
    """Write these slots' names, those of crosses as `a & b`. Without `text`, only find the ends."""
    to, names = 0, entries.names
    for i in range(len(slots)):
        start, end = entries.name_ends[slots[i]], entries.name_ends[slots[i] + 1]
        is_cross = end > start and names[start] == CROSS_MARK
        for part in range((end - start) // 8 if is_cross else 1):
            slot = slots[i]
            if is_cross:
                slot = _probe(cells, load_word(names, start + 1 + 8 * part))[0]
            if part and len(text):
                put(text, to, _AND, 0, 3)
            to += 3 * (part > 0)
            if len(text):
                put(text, to, names, entries.name_ends[slot], entries.name_ends[slot + 1])
            to += entries.name_ends[slot + 1] - entries.name_ends[slot]
        ends[i + 1] = to


@kernel
def select(source: Entries, slots: I64, target: Entries) -> None:
    """Copy these slots, in this order. If they rise, `target` may be `source`."""
    used = 0
    for to in range(len(slots)):
        start, end = source.name_ends[slots[to]], source.name_ends[slots[to] + 1]
        target.keys[to], target.name_ends[to] = source.keys[slots[to]], used
        for at in range(start, end):
            target.names[used] = source.names[at]
            used += 1
    target.name_ends[len(slots)], target.used[0] = used, len(slots)
