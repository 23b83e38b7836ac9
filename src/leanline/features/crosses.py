"""Crosses of two or three columns or namespaces, made on the fly.

A cross has the sum of its parents' keys, whatever their order, and the product of their values. Its
name is the byte FF and the keys of all its parents but the last, which become words only when
someone asks.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leanline.features.keys import distinct, seed_and_group
from leanline.features.names import PAIR, TRIPLE, of_cross
from leanline.features.rows import MOST_FEATURES, Detail, Rows, empty_rows
from leanline.jit import F64, I32, I64, I64_2, U64, inline, kernel
from leanline.jit.vectors import WIDTH, load, minimum, splat, store

WILDCARD = "*"
PIECE_ENTRIES = 1 << 19

_NONE = -1
_A, _B, _FIRST, _STOP, _BY_PLACE = range(5)
"""A term crosses group A, and perhaps B, with each of the groups from FIRST to before STOP. It
names the parents in that order, or else by their place in the row."""


class _Plan(NamedTuple):
    ranks: I32
    """For each entry, its group's place among the sorted groups. The last place is for none."""
    terms: I64_2


class _Members(NamedTuple):
    """The entries of a row by group: those of group g are at `starts[g]:starts[g + 1]`."""

    starts: I64
    entries: I64
    """Counted from the row's first."""
    keys: U64
    values: F64


def _named_groups(crosses: Sequence[tuple[str, ...]]) -> dict[str, int]:
    return {n: seed_and_group(n)[1] for cross in crosses for n in cross if n != WILDCARD}


@functools.lru_cache(maxsize=64)
def _terms(crosses: tuple[tuple[str, ...], ...], groups: tuple[int, ...]) -> I64_2:
    """Each wanted combination of the sorted groups, once. They include all that are named, and only
    others are joined into ranges, so a row's crosses have one order, whatever else is present."""
    ranks = {name: groups.index(group) for name, group in _named_groups(crosses).items()}
    named = set(ranks.values())
    wanted: dict[tuple[int, ...], tuple[int, ...]] = {}
    for cross in crosses:
        fixed = [ranks[name] for name in cross if name != WILDCARD]
        others = [rank for rank in range(len(groups)) if rank not in fixed]
        for chosen in itertools.combinations(others, len(cross) - len(fixed)):
            *outer, last = parts = (*fixed, *chosen)
            wanted.setdefault(tuple(sorted(parts)), (*(*outer, _NONE)[:2], not fixed, last))
    terms: list[list[int]] = []
    for a, b, by_place, last in sorted(wanted.values()):
        follows = terms and terms[-1] == [a, b, terms[-1][_FIRST], last, by_place]
        if follows and named.isdisjoint((last - 1, last)):
            terms[-1][_STOP] += 1
        else:
            terms.append([a, b, last, last + 1, by_place])
    return np.array(terms, np.int64).reshape(-1, 5)


@inline
def _count_members(rows: Rows, row: int, ranks: I32, starts: I64) -> None:
    """Leave where group g starts in `starts[g + 1]`."""
    for g in range(len(starts)):
        starts[g] = 0
    for at in range(rows.indptr[row], rows.indptr[row + 1]):
        starts[ranks[at] + 2] += 1
    for g in range(2, len(starts)):
        starts[g] += starts[g - 1]


@kernel
def _count(rows: Rows, plan: _Plan, counts: I64, sizes: I64) -> None:
    """An upper bound on each row's entries, crosses included."""
    starts = counts[1:]
    for row in range(len(sizes)):
        _count_members(rows, row, plan.ranks, counts)
        size = float(rows.indptr[row + 1] - rows.indptr[row])
        for t in range(len(plan.terms)):
            term = plan.terms[t]
            a, b = term[_A], term[_B]
            pairs = float(starts[a + 1] - starts[a]) * (starts[term[_STOP]] - starts[term[_FIRST]])
            size += pairs if b == _NONE else pairs * (starts[b + 1] - starts[b])
        sizes[row] = min(size, 1e12)


@inline
def _append_crosses(
    members: _Members, term: I64, i: int, j: int, out: Rows, first_entry: int, to: int
) -> int:
    """Cross member i, and j unless it is none, with the term's last groups. Within one group, each
    set of entries is taken once."""
    last, stop = term[_FIRST], members.starts[term[_STOP]]
    start = j if last == term[_B] else i if last == term[_A] else members.starts[last]
    key, value, one, two = members.keys[i], members.values[i], members.entries[i], 0
    if j != _NONE:
        key, value, two = key + members.keys[j], value * members.values[j], members.entries[j]
    for k in range(start, stop, WIDTH):
        store(out.keys, to, load(members.keys, k) + key)
        if len(out.values):
            store(out.values, to, value * load(members.values, k))
        if len(out.names.notes):
            first, second, third = splat(one), splat(two), load(members.entries, k)
            if term[_BY_PLACE] and j == _NONE:
                first = minimum(first, third)
            elif term[_BY_PLACE]:
                first, later = minimum(min(one, two), third), min(one, two) + third
                second = minimum(later - first, max(one, two))
            kind = PAIR if j == _NONE else TRIPLE
            store(out.names.notes, to, of_cross(kind, first + first_entry, second + first_entry))
        to += min(WIDTH, stop - k)
    return to


@kernel
def _expand(rows: Rows, start: int, plan: _Plan, members: _Members, out: Rows) -> None:
    starts, to = members.starts, 0
    for row in range(start, start + len(out.indptr) - 1):
        _count_members(rows, row, plan.ranks, starts)
        first_entry = to
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            place = starts[plan.ranks[at] + 1]
            starts[plan.ranks[at] + 1], members.entries[place] = place + 1, to - first_entry
            members.keys[place] = out.keys[to] = rows.keys[at]
            members.values[place] = rows.values[at]
            if len(out.values):
                out.values[to] = rows.values[at]
            if len(out.names.notes):
                out.names.notes[to] = rows.names.notes[at]
            to += 1
        for t in range(len(plan.terms)):
            term = plan.terms[t]
            a, b = term[_A], term[_B]
            for i in range(starts[a], starts[a + 1]):
                first = _NONE if b == _NONE else i if b == a else starts[b]
                for j in range(first, 0 if b == _NONE else starts[b + 1]):
                    to = _append_crosses(members, term, i, j, out, first_entry, to)
        out.indptr[row - start + 1] = to


class TooManyFeaturesError(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def groups_in(rows: Rows) -> tuple[list[int], I32]:
    """The distinct groups, and which of them each entry has. That is negative for none."""
    groups = rows.groups[: rows.indptr[-1]]
    codes, firsts = distinct(groups.astype(np.uint64), groups == 0)
    return groups[firsts].tolist(), codes


def crossed(
    rows: Rows, crosses: Sequence[tuple[str, ...]], detail: Detail
) -> Iterator[Callable[[], tuple[int, Rows]]]:
    """The rows with their crosses, as jobs that each give (first row, piece)."""
    present, codes = groups_in(rows)
    groups = tuple(sorted({*present, *_named_groups(crosses).values()}))
    ranks = np.append(np.searchsorted(groups, present), len(groups)).astype(np.int32)
    plan = _Plan(ranks[codes], _terms(tuple(crosses), groups))
    room = int(np.diff(rows.indptr).max(initial=0)) + WIDTH
    sizes, valued = np.empty(len(rows.indptr) - 1, np.int64), bool((rows.used_values() != 1).any())

    def expand(start: int, end: int) -> tuple[int, Rows]:
        piece = empty_rows(end - start, int(sizes[start:end].sum()), detail, valued, rows.names)
        starts, entries = np.empty(len(groups) + 3, np.int64), np.zeros(room, np.int64)
        members = _Members(starts, entries, np.zeros(room, np.uint64), np.zeros(room))
        _expand(rows, start, plan, members, piece)
        return start, piece

    _count(rows, plan, np.empty(len(groups) + 3, np.int64), sizes)
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        if sizes[start] > MOST_FEATURES:
            raise TooManyFeaturesError(start)
        end = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + PIECE_ENTRIES)))
        yield functools.partial(expand, start, end)
        start = end
