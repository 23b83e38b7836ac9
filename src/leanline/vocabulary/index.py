"""The kernels of the vocabulary: an open-addressing table from key to slot.

With 2ᵇ cells, a key's top b bits say where it belongs. Its cell holds the other bits, and the slot
in the place of those b. So a lookup reads 8 bytes, and 0 is an empty cell.
"""

import math
from typing import NamedTuple

import numpy as np

from leanline.features.crosses import CROSS_MARK
from leanline.features.rows import Rows, put
from leanline.jit import F64, I32, I64, U8, U64, Word, inline, kernel
from leanline.jit.memory import PADDING, load_word, prefetch, trailing_zeros
from leanline.vocabulary.admission import admits

LOOKAHEAD = 32

DONE, NO_ROOM, OVER_BUDGET = range(3)

_AND = np.frombuffer(b" & ".ljust(16), np.uint8).copy()


class Entries(NamedTuple):
    """The features by slot, in the order in which they were first seen."""

    keys: U64
    name_ends: I64
    names: U8
    count: I64
    """One counter: the slots in use."""


class Policy(NamedTuple):
    budget: int
    """Bytes for the names and for `slot_cost` a slot."""
    slot_cost: int
    min_count: int
    sketch: U8
    sightings: I64


@inline
def _probe(table: U64, bits: Word, key: Word) -> tuple[Word, Word]:
    """The key's slot, or 0, and the cell that it has or would take."""
    tag, mask, at = key << bits, np.uint64(len(table) - 1), key >> (np.uint64(64) - bits)
    while table[at] ^ tag > mask:
        if table[at] == 0:
            return np.uint64(0), at
        at = (at + np.uint64(1)) & mask
    return table[at] & mask, at


@inline
def _approach(table: U64, bits: Word, keys: U64, at: Word, last: Word) -> None:
    prefetch(table, keys[min(at + np.uint64(LOOKAHEAD), last)] >> (np.uint64(64) - bits))


@inline
def _bits_of(table: U64) -> Word:
    return np.uint64(trailing_zeros(len(table)))


@kernel
def build(table: U64, keys: U64, first: int) -> None:
    """Fill an empty table."""
    bits = _bits_of(table)
    for slot in range(np.uint64(first), np.uint64(len(keys))):
        _approach(table, bits, keys, slot, np.uint64(len(keys) - 1))
        table[_probe(table, bits, keys[slot])[1]] = keys[slot] << bits | slot


@kernel
def look_up(table: U64, keys: U64, count: int, slots: I32) -> None:
    bits = _bits_of(table)
    for at in range(np.uint64(count)):
        _approach(table, bits, keys, at, np.uint64(count - 1))
        slots[at] = _probe(table, bits, keys[at])[0]


@inline
def _parents_known(table: U64, bits: Word, names: U8, start: int, end: int) -> bool:
    known = True
    for at in range(start + 1, end if names[start] == CROSS_MARK else start, 8):
        known &= _probe(table, bits, load_word(names, at))[0] != 0
    return known


@kernel
def intern(
    table: U64,
    entries: Entries,
    policy: Policy,
    rows: Rows,
    labels: F64,
    start: int,
    stop: int,
    slots: I32,
) -> tuple[int, int]:
    """Find the slots of rows `start:stop`, and give new ones to the features of labelled rows.
    Returns the row reached, and why."""
    bits, keys, count = _bits_of(table), rows.keys, entries.count[0]
    last, room = np.uint64(rows.indptr[stop] - 1), min(len(entries.keys), len(table) // 2)
    for row in range(start, stop):
        first, end = rows.indptr[row], rows.indptr[row + 1]
        learned, used = not math.isnan(labels[row]), entries.name_ends[count]
        if learned and used + count * policy.slot_cost > policy.budget:
            return row, OVER_BUDGET
        name_room = len(entries.names) - PADDING - used
        if count + end - first > room or rows.name_ends[end] - rows.name_ends[first] > name_room:
            return row, NO_ROOM
        for at in range(np.uint64(first), np.uint64(end)):
            _approach(table, bits, keys, at, last)
            slot, cell = _probe(table, bits, keys[at])
            if slot == 0 and learned:
                name, name_end = rows.name_ends[at], rows.name_ends[at + np.uint64(1)]
                if policy.min_count == 1 or (
                    admits(policy.sketch, policy.sightings, keys[at], policy.min_count)
                    and _parents_known(table, bits, rows.names, name, name_end)
                ):
                    slot, used = (
                        np.uint64(count),
                        put(entries.names, used, rows.names, name, name_end),
                    )
                    table[cell], entries.keys[slot] = keys[at] << bits | slot, keys[at]
                    count += 1
                    entries.name_ends[count] = used
            slots[at] = slot
        entries.count[0] = count
    return stop, DONE


@kernel
def mark_parents(table: U64, entries: Entries, kept: U8) -> None:
    """Also keep the features that name a kept cross."""
    bits = _bits_of(table)
    for slot in range(len(kept)):
        start, end = entries.name_ends[slot], entries.name_ends[slot + 1]
        if kept[slot] and end > start and entries.names[start] == CROSS_MARK:
            for at in range(start + 1, end, 8):
                kept[_probe(table, bits, load_word(entries.names, at))[0]] = True


@kernel
def spell(table: U64, entries: Entries, slots: I64, ends: I64, text: U8) -> None:
    """Write these slots' names, those of crosses as `a & b`. Without `text`, only find the ends."""
    bits, to, names = _bits_of(table), 0, entries.names
    for i in range(len(slots)):
        start, end = entries.name_ends[slots[i]], entries.name_ends[slots[i] + 1]
        is_cross = end > start and names[start] == CROSS_MARK
        for part in range((end - start) // 8 if is_cross else 1):
            slot = slots[i]
            if is_cross:
                slot = np.int64(_probe(table, bits, load_word(names, start + 1 + 8 * part))[0])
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
    target.name_ends[len(slots)], target.count[0] = used, len(slots)
