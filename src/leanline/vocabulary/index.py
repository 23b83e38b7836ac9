"""The kernels of the vocabulary: an open-addressing table from key to slot.

With 2ᵇ cells, a key's top bits choose a bucket of eight, which is one cache line and is searched
with one vector compare. A cell holds the key's low 64 − b bits and then the slot, and 0 is empty.

Frequent features come early in a stream, but in a large table each would lie on a page of its own.
So the first features are also in a small front table, which answers most lookups from the cache.
"""

import math
from typing import NamedTuple

import numpy as np

from leanline.features.names import NOT_TEXT, fetch_name, put_name
from leanline.features.rows import Rows
from leanline.jit import F64, I32, I64, U8, U64, Word, inline, kernel
from leanline.jit.buffers import put
from leanline.jit.memory import (
    PADDING,
    claim,
    count_bits,
    load_word,
    matching_words,
    prefetch,
    rarely,
    trailing_zeros,
)
from leanline.jit.vectors import WIDTH, chosen_lanes, lane_bits, load, pick, store
from leanline.vocabulary.admission import admits

BUCKET = 8
FRONT_BITS = 16
LOOKAHEAD = 64
STRETCH = 4096
"""The keys that go through the front table before the rest of them are looked up."""

DONE, NO_SLOT, NO_ROOM_FOR_NAME, OVER_BUDGET = range(4)

_AND = np.frombuffer(b" & ".ljust(16), np.uint8).copy()


class KeyIndex(NamedTuple):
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
    """The slots that a table of this size takes. While it is small, it is kept so empty that
    hardly any bucket overflows, which makes lookups a third quicker."""
    return cells // 8 * (3 if cells < 1 << 22 else 6)


_room_in = inline(room_in)


@inline
def _home(cells: U64, key: Word) -> int:
    return int(np.int64(key >> np.uint64(64 - trailing_zeros(len(cells))))) & -BUCKET


@inline
def _fetch(cells: U64, key: Word) -> None:
    prefetch(cells, _home(cells, key))


@inline
def _fetch_overflow(cells: U64, key: Word) -> None:
    """The next bucket too, if the key's own has arrived and is full."""
    home = _home(cells, key)
    prefetch(cells, home + BUCKET * (cells[home + BUCKET - 1] != 0))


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
    # Another thread may have given an empty cell to another key just now.
    slot = cells[cell] ^ tag
    return int(np.int64(slot)) if slot <= np.uint64(mask) else 0, cell


@inline
def _cell_for(cells: U64, key: Word, slot: int) -> Word:
    return key << np.uint64(trailing_zeros(len(cells))) | np.uint64(slot)


@inline
def _put_in_front(front: U64, key: Word, slot: int) -> None:
    at = key >> np.uint64(64 - FRONT_BITS)
    if slot < len(front) and front[at] == 0:
        front[at] = _cell_for(front, key, slot)


@kernel
def build(table: KeyIndex, keys: U64, start: int, stop: int) -> None:
    """Add these slots. Other threads may add others, if those are beyond the front table's."""
    front, cells = table
    for slot in range(start, stop):
        _fetch(cells, keys[min(slot + LOOKAHEAD, stop - 1)])
        while True:  # a key that the table can't tell from an earlier one takes that one's slot
            twin, cell = _probe(cells, keys[slot])
            if twin or claim(cells, cell, _cell_for(cells, keys[slot], slot)):
                break
        _put_in_front(front, keys[slot], slot)


@kernel
def look_up(table: KeyIndex, keys: U64, start: int, stop: int, slots: I32, unknown: I32) -> int:
    """Fill `slots[start:stop]`, with 0 for unknown keys. Lists those, and returns their count. The
    arrays need room for a vector past `stop`. No branch depends on a key, so many cache misses are
    under way at once."""
    front, cells, count = table.front, table.cells, 0
    for first in range(start, stop, STRETCH):
        listed = count
        for at in range(first, min(first + STRETCH, stop), WIDTH):
            prefetch(keys, at + STRETCH // 16)
            some = load(keys, at)
            found = pick(front, some >> 64 - FRONT_BITS) ^ some << FRONT_BITS
            missed = found >> FRONT_BITS != 0
            store(slots, at, found)
            store(unknown, listed, chosen_lanes(lane_bits(missed)) + at)
            listed += count_bits(lane_bits(missed))
        while listed > count and unknown[listed - 1] >= stop:
            listed -= 1
        for i in range(count, min(count + LOOKAHEAD, listed)):
            _fetch(cells, keys[unknown[i]])
        for i in range(count, listed):
            _fetch(cells, keys[unknown[min(i + LOOKAHEAD, listed - 1)]])
            _fetch_overflow(cells, keys[unknown[min(i + LOOKAHEAD // 2, listed - 1)]])
            at = unknown[i]
            slots[at], unknown[count] = _probe(cells, keys[at])[0], at
            count += slots[at] == 0
    return count


@inline
def _parent_count(names: U8, start: int, end: int) -> int:
    """0 unless this is the name of a cross, which holds the keys of all its parents but one."""
    return (end - start) // 8 + 1 if end > start and names[start] == NOT_TEXT else 0


@inline
def _parent(cells: U64, names: U8, start: int, end: int, key: Word, which: int) -> int:
    """The slot of a cross's parent. The last one's key is what the others leave of the sum."""
    if start + 1 + 8 * which < end:
        return _probe(cells, load_word(names, start + 1 + 8 * which))[0]
    for at in range(start + 1, end, 8):
        key -= load_word(names, at)
    return _probe(cells, key)[0]


@inline
def _parents_known(cells: U64, names: U8, start: int, end: int, key: Word) -> bool:
    known = True
    for which in range(_parent_count(names, start, end)):
        known &= _parent(cells, names, start, end, key, which) != 0
    return known


@kernel
def admit(
    table: KeyIndex,
    entries: Entries,
    policy: Policy,
    rows: Rows,
    labels: F64,
    row: int,
    begun: bool,
    unknown: I32,
    slots: I32,
) -> tuple[int, int, int]:
    """Give slots to the unknown entries of labelled rows, from `row` on. The budget is checked at a
    row's first new feature, unless that row has `begun`. Returns why it stopped, the row, and the
    entries done."""
    cells, keys, names, last = table.cells, rows.keys, entries.names, len(unknown) - 1
    room, checked = min(len(entries.keys), _room_in(len(cells))), row if begun else -1
    count, why, done = entries.used[0], DONE, len(unknown)
    used = entries.name_ends[count]
    for i in range(len(unknown)):
        far, near = unknown[min(i + LOOKAHEAD, last)], unknown[min(i + LOOKAHEAD // 2, last)]
        prefetch(rows.names.notes, far)
        prefetch(keys, far)
        prefetch(slots, far)
        fetch_name(rows.names, near)
        _fetch(cells, keys[near])
        at = unknown[i]
        while rows.indptr[row + 1] <= at:
            row += 1
        slot, cell = _probe(cells, keys[at])
        if slot == 0 and not math.isnan(labels[row]):
            end = put_name(rows.names, keys, at, names, used)
            if rarely(used + count * policy.slot_cost > policy.budget) and row != checked:
                why = OVER_BUDGET
            elif rarely((count >= room) | (end + PADDING > len(names))):
                why = NO_SLOT if count >= room else NO_ROOM_FOR_NAME
            if why != DONE:
                done = i
                break
            checked = row
            if policy.min_count == 1 or (
                admits(policy.sketch, policy.sightings, keys[at], policy.min_count)
                and _parents_known(cells, names, used, end, keys[at])
            ):
                slot, count, used = count, count + 1, end
                cells[cell] = _cell_for(cells, keys[at], slot)
                _put_in_front(table.front, keys[at], slot)
                entries.keys[slot], entries.name_ends[count] = keys[at], end
        slots[at] = slot
    entries.used[0] = count
    return why, row, done


@kernel
def mark_parents(cells: U64, entries: Entries, kept: U8) -> None:
    """Also keep the features that name a kept cross."""
    for slot in range(len(kept)):
        start, end = entries.name_ends[slot], entries.name_ends[slot + 1]
        for which in range(_parent_count(entries.names, start, end) if kept[slot] else 0):
            kept[_parent(cells, entries.names, start, end, entries.keys[slot], which)] = True


@kernel
def spell(cells: U64, entries: Entries, slots: I64, ends: I64, text: U8) -> None:
    """Write these slots' names, those of crosses as `a & b`. Without `text`, only find the ends."""
    to, names = 0, entries.names
    for i in range(len(slots)):
        start, end = entries.name_ends[slots[i]], entries.name_ends[slots[i] + 1]
        parents = _parent_count(names, start, end)
        for part in range(max(parents, 1)):
            slot = slots[i]
            if parents:
                slot = _parent(cells, names, start, end, entries.keys[slot], part)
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
