"""Every feature that has state, exactly and by name. There is no hashing trick."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from leanline.features.names import NOT_TEXT
from leanline.features.rows import Rows
from leanline.jit import F64, I32, I64, U8, U64, grown, scratch
from leanline.jit.memory import PADDING
from leanline.jit.vectors import WIDTH
from leanline.parallel import run_all
from leanline.read.columns import binary_array
from leanline.vocabulary import index
from leanline.vocabulary.index import DONE, NO_SLOT, OVER_BUDGET, Entries, KeyIndex, Policy

RESERVED = (b"", b"(intercept)")
"""Slot 0 stands for every unknown feature, and slot 1 is the intercept. Neither has a key."""

SLOT_BYTES = 38
"""A key, where its name ends, and its share of a large table when that is emptiest."""

BUILD_STEP = 1 << 18
"""The slots that one thread adds to a new table at a time."""


def _entries(slots: int, name_bytes: int) -> Entries:
    return Entries(
        np.zeros(slots, np.uint64),
        np.zeros(slots + 1, np.int64),
        np.zeros(name_bytes + PADDING, np.uint8),
        np.zeros(1, np.int64),
    )


class Lookup(NamedTuple):
    """The slots of some rows' keys, as they were at one time."""

    slots: I32
    spare: I32
    """As long as `slots`. Its first `unknown` elements are the entries that had no slot."""
    unknown: int = 0
    era: object = None
    """Slots move when features are evicted, which starts a new era."""


def empty_lookup(entries: int) -> Lookup:
    return Lookup(*scratch(2 * (entries + WIDTH), np.int32).reshape(2, -1))


class Vocabulary:
    def __init__(self, slots: int = 0, name_bytes: int = 0) -> None:
        """An empty one, with room for this much."""
        self.entries = _entries(len(RESERVED) + slots, name_bytes + PADDING)
        self._table: KeyIndex | None = None
        self.era = object()
        ends = np.cumsum([0, *map(len, RESERVED)])
        self.extend(
            np.zeros(len(RESERVED), np.uint64), ends, np.frombuffer(b"".join(RESERVED), np.uint8)
        )

    @classmethod
    def of_keys(cls, keys: U64) -> "Vocabulary":
        """Without names."""
        vocabulary = cls(len(keys))
        vocabulary.extend(keys, np.zeros(len(keys) + 1, np.int64), np.empty(0, np.uint8))
        return vocabulary

    def __len__(self) -> int:
        """The slots in use, the reserved ones included."""
        return int(self.entries.used[0])

    @property
    def name_bytes(self) -> int:
        return int(self.entries.name_ends[len(self)])

    @property
    def table(self) -> KeyIndex:
        return self._table or self._build(len(self))

    def _build(self, slots: int) -> KeyIndex:
        self._table = None  # free the old one first
        size = 1024
        while index.room_in(size) < slots:
            size *= 2
        cells = np.zeros(size + index.BUCKET, np.uint64)
        cells = cells[-cells.ctypes.data % 64 // 8 :][:size]  # a bucket to a cache line
        table = KeyIndex(np.zeros(1 << index.FRONT_BITS, np.uint64), cells)
        cuts = [*range(len(RESERVED), len(self), BUILD_STEP), len(self)]
        build = functools.partial(index.build, table, self.entries.keys)
        run_all(functools.partial(build, *part) for part in itertools.pairwise(cuts))
        self._table = table
        return table

    def _reserve(self, slots: int, name_bytes: int, budget: int, slot_cost: int) -> None:
        keys, name_ends, names, count = self.entries
        used, most = len(self), budget // slot_cost
        keys = grown(keys, used, used + slots, most)
        name_ends = grown(name_ends, used + 1, len(keys) + 1, len(keys) + 1)
        names = grown(names, self.name_bytes, self.name_bytes + name_bytes + PADDING, budget)
        self.entries = Entries(keys, name_ends, names, count)

    def extend(self, keys: U64, name_ends: Any, names: U8) -> None:
        """Append features that are known to be new."""
        self._reserve(len(keys), name_ends[-1] - name_ends[0], 1 << 62, 1)
        first, used, entries = len(self), self.name_bytes, self.entries
        entries.keys[first : first + len(keys)] = keys
        np.add(
            name_ends,
            np.int64(used) - name_ends[0],
            out=entries.name_ends[first : first + len(keys) + 1],
        )
        entries.names[used : used + name_ends[-1] - name_ends[0]] = names[
            name_ends[0] : name_ends[-1]
        ]
        entries.used[0] += len(keys)
        self._table = None

    def find(self, rows: Rows) -> Lookup:
        """Any thread may ask, even while another adds features: a key that it misses is only looked
        up again in its turn. While the table is being rebuilt, nothing is found."""
        size, era, table = int(rows.indptr[-1]), self.era, self._table
        slots, spare, *_ = found = empty_lookup(size)
        if table is None:
            return found
        return Lookup(slots, spare, index.look_up(table, rows.keys, 0, size, slots, spare), era)

    def look_up(self, keys: U64, count: int, found: Lookup) -> None:
        """Fill the first `count` slots, with 0 for unknown keys, unless that is already done."""
        if found.era is not self.era:
            index.look_up(self._table or self.table, keys, 0, count, found.slots, found.spare)

    def slots_of(self, keys: U64) -> I32:
        """With 0 for unknown keys."""
        found = empty_lookup(len(keys))
        self.look_up(np.append(keys, np.zeros(WIDTH, np.uint64)), len(keys), found)
        return found.slots[: len(keys)]

    def intern(
        self, rows: Rows, labels: F64, start: int, stop: int, found: Lookup, policy: Policy
    ) -> tuple[int, bool]:
        """Complete the slots of rows `start:stop`. Returns the row reached, and whether it is short
        of `stop` because the budget is spent."""
        slots, spare, done = found.slots, found.spare, 0
        if found.era is self.era:
            span = rows.indptr[[start, stop]].astype(np.int32)
            done, count = spare[: found.unknown].searchsorted(span).tolist()
        else:
            count = index.look_up(
                self._table or self.table,
                rows.keys,
                rows.indptr.item(start),
                rows.indptr.item(stop),
                slots,
                spare,
            )
        begun = False
        while done < count:
            table, unknown = self._table or self.table, spare[done:count]
            why, start, more = index.admit(
                table, self.entries, policy, rows, labels, start, begun, unknown, slots
            )
            if why in (DONE, OVER_BUDGET):
                return (stop, False) if why == DONE else (start, True)
            done, begun = done + more, True
            del table  # so that it can be freed before a larger one is made
            name_bytes = 0 if why == NO_SLOT else len(self.entries.names) - self.name_bytes
            self._reserve(1, name_bytes, policy.budget, policy.slot_cost)
            if len(self) >= index.room_in(len(self.table.cells)):
                self._build(len(self) + 1)
        return stop, False

    def with_parents(self, kept: np.ndarray) -> np.ndarray:
        """A mask of slots, widened to the reserved ones and to the parents of its crosses."""
        kept[: len(RESERVED)] = True
        if self._has_crosses():
            index.mark_parents(self.table.cells, self.entries, kept.view(np.uint8))
        return kept

    def keep(self, slots: I64) -> None:
        """Keep only these rising slots, which become 0, 1, 2, ..."""
        self._table = None
        self.era = object()
        index.select(self.entries, slots, self.entries)

    def selection(self, slots: I64) -> "Vocabulary":
        """A new vocabulary of these slots, of which the reserved ones come first."""
        ends = self.entries.name_ends
        chosen = Vocabulary(len(slots), int((ends[slots + 1] - ends[slots]).sum()))
        index.select(self.entries, slots, chosen.entries)
        return chosen

    def names(self, slots: I64) -> pa.Array:
        table = self.table.cells if self._has_crosses() else np.zeros(2, np.uint64)
        ends = np.zeros(len(slots) + 1, np.int64)
        index.spell(table, self.entries, slots, ends, np.empty(0, np.uint8))
        text = np.empty(ends[-1] + PADDING, np.uint8)
        index.spell(table, self.entries, slots, ends, text)
        return binary_array(ends, text, pa.large_string())

    def parents(self, slot: int) -> list[int]:
        """The keys of a cross's parents, or else the feature's own."""
        name = self.entries.names[slice(*self.entries.name_ends[slot : slot + 2])].tobytes()
        keys = np.frombuffer(name[1:], np.uint64).tolist() if name[:1] == bytes([NOT_TEXT]) else []
        return [*keys, (self.entries.keys.item(slot) - sum(keys)) % 2**64]

    def named_after(self, columns: Sequence[str]) -> np.ndarray:
        """A mask of the slots whose features these columns of a table have a part in."""
        import pyarrow.compute as pc

        named = "|".join(map(re.escape, columns))
        pattern = rf"(^| & )({named})([=:~@]|\.(hour|weekday)=| & |$)"
        parts = np.array_split(np.arange(len(self)), 1 + len(self) // BUILD_STEP)
        found = (pc.match_substring_regex(self.names(slots), pattern) for slots in parts)
        return np.concatenate([mask.to_numpy(zero_copy_only=False) for mask in found])

    def begins_with(self, column: str) -> bool:
        """Whether one of the first features is a value or a word of this column."""
        names = self.entries.names[: min(self.name_bytes, 1 << 20)].tobytes()
        starts = (m.start() for m in re.finditer(re.escape(column).encode() + b"[=:]", names))
        ends = self.entries.name_ends[: len(self) + 1]
        return any(ends[ends.searchsorted(start)] == start for start in starts)

    def _has_crosses(self) -> bool:
        return bool(self.entries.names[: self.name_bytes].max() == NOT_TEXT)
