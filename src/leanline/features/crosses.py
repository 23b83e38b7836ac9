"""Crosses of two to four columns or namespaces, made on the fly.

A cross has the sum of its parents' keys, whatever their order, and the product of their values. Its
name is the byte FF and the keys of all its parents but the last, which become words only when
someone asks.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from leanline.features.keys import distinct, seed_and_group
from leanline.features.names import PARENT_BITS, Names, of_cross
from leanline.features.rows import MOST_FEATURES, SLACK, Detail, Rows, empty_rows
from leanline.jit import F64, I64, I64_2, U64, inline, kernel
from leanline.jit.vectors import WIDTH, load, minimum, splat, store

T = TypeVar("T")
Crosses: TypeAlias = tuple[tuple[str, ...], ...]

WILDCARD = "*"
CHUNK_ENTRIES = 1 << 19

_NONE = -1
_A, _B, _C, _FIRST, _STOP, _BY_PLACE = range(6)
"""A term crosses group A, and perhaps B and C, with each of the groups from FIRST to before STOP.
It names the parents in that order, or else by their place in the row."""


class TooManyFeaturesError(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


class Terms(NamedTuple):
    """The crosses that are wanted among some groups, which are known by their rank when sorted."""

    terms: I64_2
    ranks: I64
    """A hash table of group · 2³⁰ + rank."""
    groups: int
    """Their count, and the rank of any other."""


class _Members(NamedTuple):
    """The entries of a row by group: those of group g are at `starts[g]:starts[g + 1]`."""

    starts: I64
    entries: I64
    """Counted from the row's first."""
    keys: U64
    values: F64


def _filled(fixed: Sequence[T], size: int, present: Iterable[T]) -> Iterator[tuple[T, ...]]:
    """Each way to fill a cross's wildcards."""
    others = [other for other in present if other not in fixed]
    if math.comb(len(others), size - len(fixed)) > MOST_FEATURES:
        raise TooManyFeaturesError(0)
    return ((*fixed, *more) for more in itertools.combinations(others, size - len(fixed)))


def spelled_out(crosses: Crosses, present: Iterable[str]) -> Crosses:
    """Each once, without wildcards."""
    names = list(dict.fromkeys([*present, *(n for c in crosses for n in c if n != WILDCARD)]))
    found: dict[tuple[str, ...], tuple[str, ...]] = {}
    for cross in crosses:
        for parts in _filled([name for name in cross if name != WILDCARD], len(cross), names):
            found.setdefault(tuple(sorted(parts)), parts)
    return tuple(found.values())


def terms_of(crosses: Crosses, present: Callable[[], Iterable[int]]) -> Terms:
    """`present` gives the groups that a wildcard stands for."""
    wild = any(WILDCARD in cross for cross in crosses)
    return _terms(crosses, frozenset(present() if wild else ()))


@functools.lru_cache(maxsize=64)
def _terms(crosses: Crosses, present: frozenset[int]) -> Terms:
    """Each wanted combination of the groups, once. Only those that no cross names are joined into
    ranges, so a row's crosses have one order, whatever else is present."""
    named = {n: seed_and_group(n)[1] for cross in crosses for n in cross if n != WILDCARD}
    groups = sorted(present.union(named.values()))
    ranks = {name: groups.index(group) for name, group in named.items()}
    wanted: dict[tuple[int, ...], tuple[int, ...]] = {}
    for cross in crosses:
        fixed = [ranks[name] for name in cross if name != WILDCARD]
        by_place = int(not fixed and len(cross) < 4)
        for parts in _filled(fixed, len(cross), range(len(groups))):
            *outer, last = parts
            wanted.setdefault(tuple(sorted(parts)), (*(*outer, _NONE, _NONE)[:3], by_place, last))
    terms: list[list[int]] = []
    alone = set(ranks.values())
    for a, b, c, by_place, last in sorted(wanted.values()):
        follows = terms and terms[-1] == [a, b, c, terms[-1][_FIRST], last, by_place]
        if follows and alone.isdisjoint((last - 1, last)):
            terms[-1][_STOP] += 1
        else:
            terms.append([a, b, c, last, last + 1, by_place])

    table = [0] * (8 << len(groups).bit_length())
    for rank, group in enumerate(groups):
        at = group >> 1
        while table[at % len(table)]:
            at += 1
        table[at % len(table)] = group << 30 | rank
    return Terms(np.array(terms, np.int64).reshape(-1, 6), np.array(table, np.int64), len(groups))


@inline
def _rank(terms: Terms, group: int) -> int:
    mask = len(terms.ranks) - 1
    at = group >> 1 & mask
    while terms.ranks[at] >> 30 != group and terms.ranks[at]:
        at = at + 1 & mask
    return int(terms.ranks[at] & (1 << 30) - 1) if group and terms.ranks[at] else terms.groups


@inline
def _count_members(rows: Rows, row: int, terms: Terms, starts: I64) -> None:
    """Leave where group g starts in `starts[g + 1]`."""
    for g in range(len(starts)):
        starts[g] = 0
    for at in range(rows.indptr[row], rows.indptr[row + 1]):
        starts[_rank(terms, rows.groups[at]) + 2] += 1
    for g in range(2, len(starts)):
        starts[g] += starts[g - 1]


@inline
def _most_entries(rows: Rows, row: int, terms: Terms, starts: I64) -> int:
    """An upper bound for a row with its crosses, where group g starts at `starts[g]`."""
    own = rows.indptr[row + 1] - rows.indptr[row]
    size = float(own) if own < 1 << PARENT_BITS else math.inf
    for t in range(len(terms.terms)):
        term = terms.terms[t]
        product = float(starts[term[_STOP]] - starts[term[_FIRST]])
        for outer in range(_FIRST):
            if term[outer] != _NONE:
                product *= starts[term[outer] + 1] - starts[term[outer]]
        size += product
    return int(min(size, 1e12))


@kernel
def _count(rows: Rows, start: int, terms: Terms, starts: I64, sizes: I64) -> None:
    for row in range(start, start + len(sizes)):
        _count_members(rows, row, terms, starts)
        sizes[row - start] = _most_entries(rows, row, terms, starts[1:])


@inline
def _append_crosses(
    members: _Members, term: I64, i: int, j: int, k: int, out: Rows, first_entry: int, to: int
) -> int:
    """Cross member i, and j and k unless they are none, with the term's last groups. Within one
    group, each set of entries is taken once."""
    last, stop = term[_FIRST], members.starts[term[_STOP]]
    start = i if last == term[_A] else members.starts[last]
    start = k if last == term[_C] else j if last == term[_B] else start
    key, value, one, two, three = members.keys[i], members.values[i], members.entries[i], 0, 0
    if j != _NONE:
        key, value, two = key + members.keys[j], value * members.values[j], members.entries[j]
    if k != _NONE:
        key, value, three = key + members.keys[k], value * members.values[k], members.entries[k]
    for at in range(start, stop, WIDTH):
        store(out.keys, to, load(members.keys, at) + key)
        if len(out.values):
            store(out.values, to, value * load(members.values, at))
        if len(out.names.notes):
            first, second, final = splat(one), splat(two), load(members.entries, at)
            if term[_BY_PLACE] and j == _NONE:
                first = minimum(first, final)
            elif term[_BY_PLACE]:
                first, later = minimum(min(one, two), final), min(one, two) + final
                second = minimum(later - first, max(one, two))
            parents = 2 + (j != _NONE) + (k != _NONE)
            notes = of_cross(
                parents, first + first_entry, second + first_entry, three + first_entry
            )
            store(out.names.notes, to, notes)
        to += min(WIDTH, stop - at)
    return to


@kernel
def _expand(
    rows: Rows, start: int, terms: Terms, members: _Members, out: Rows, sure: bool, alone: bool
) -> bool:
    """Unless it is `sure` that the rows fit, returns False if one may not. With `alone`, the rows'
    own entries are left out."""
    starts, to = members.starts, 0
    for row in range(start, start + len(out.indptr) - 1):
        _count_members(rows, row, terms, starts)
        if not sure and to + _most_entries(rows, row, terms, starts[1:]) > len(out.keys) - SLACK:
            return False
        first_entry = to
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            rank = _rank(terms, rows.groups[at])
            place = starts[rank + 1]
            starts[rank + 1], members.entries[place] = place + 1, to - first_entry
            members.keys[place], members.values[place] = rows.keys[at], rows.values[at]
            if alone:
                continue
            out.keys[to] = rows.keys[at]
            if len(out.values):
                out.values[to] = rows.values[at]
            if len(out.names.notes):
                out.names.notes[to] = rows.names.notes[at]
            to += 1
        for t in range(len(terms.terms)):
            term = terms.terms[t]
            a, b, c = term[_A], term[_B], term[_C]
            for i in range(starts[a], starts[a + 1]):
                j_first = _NONE if b == _NONE else i if b == a else starts[b]
                for j in range(j_first, 0 if b == _NONE else starts[b + 1]):
                    k_first = _NONE if c == _NONE else j if c == b else i if c == a else starts[c]
                    for k in range(k_first, 0 if c == _NONE else starts[c + 1]):
                        to = _append_crosses(members, term, i, j, k, out, first_entry, to)
        out.indptr[row - start + 1] = to
    return True


def _new_members(terms: Terms, longest_row: int) -> _Members:
    room, starts = longest_row + WIDTH, np.empty(terms.groups + 3, np.int64)
    return _Members(starts, np.zeros(room, np.int64), np.zeros(room, np.uint64), np.zeros(room))


def groups_in(rows: Rows) -> list[int]:
    groups = rows.groups[: rows.indptr[-1]]
    return list(groups[distinct(groups.astype(np.uint64), groups & 1 == 0)[1]].tolist())


def crossed(
    rows: Rows, start: int, crosses: Crosses, detail: Detail, alone: bool = False
) -> Iterator[Callable[[], tuple[int, Rows]]]:
    """The rows from `start` with their crosses, as jobs that each give (first row, some rows).
    Or the crosses `alone`, which then can have no names."""
    terms = terms_of(crosses, lambda: groups_in(rows))
    longest = int(np.diff(rows.indptr).max(initial=0))
    sizes, valued = np.zeros(len(rows.indptr) - 1, np.int64), bool((rows.used_values() != 1).any())

    def expand(start: int, end: int) -> tuple[int, Rows]:
        out = empty_rows(end - start, int(sizes[start:end].sum()), detail, valued, rows.names)
        _expand(rows, start, terms, _new_members(terms, longest), out, True, alone)
        return start, out

    _count(rows, start, terms, np.empty(terms.groups + 3, np.int64), sizes[start:])
    ends = np.cumsum(sizes)
    while start < len(sizes):
        if sizes[start] > MOST_FEATURES:
            raise TooManyFeaturesError(start)
        end = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + CHUNK_ENTRIES)))
        yield functools.partial(expand, start, end)
        start = end


class SingleCrosser:
    """Crosses one row at a time, into buffers that it keeps."""

    def __init__(self, terms: Terms, names: Names, room: int) -> None:
        self.out = empty_rows(1, room, Detail.NAMES, True, names)
        self._terms, self._members = terms, _new_members(terms, len(self.out.keys))

    def cross(self, rows: Rows) -> Rows | None:
        """None if there is no room."""
        return (
            self.out
            if _expand(rows, 0, self._terms, self._members, self.out, False, False)
            else None
        )
