"""Crosses of two or three columns or namespaces, made on the fly.

A cross has the product of its parents' values. Its name is `CROSS_MARK` and their keys, which
become words only when someone asks.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leanline.features.keys import cross_key, distinct, seed_and_group
from leanline.features.rows import MOST_FEATURES, Rows, empty_rows, put
from leanline.jit import I64, I64_2, U32, inline, kernel, outline
from leanline.jit.memory import store_word

CROSS_MARK = 0xFF
"""No UTF-8 text holds this byte."""

WILDCARD = "*"
PIECE_ENTRIES = 1 << 18

_NONE, _BY_PLACE = -1, 3
_LONGEST_NAME = 25


class Terms(NamedTuple):
    groups: U32
    """The groups that take part, sorted."""
    terms: I64_2
    """Two or three indices into `groups`, and whether to name the parents by their place in the
    row."""


class _Members(NamedTuple):
    """The entries of a row by group: those of group g are `entries[starts[g]:starts[g + 1]]`."""

    starts: I64
    entries: I64
    group_of: I64


@functools.lru_cache(maxsize=64)
def _terms(crosses: tuple[tuple[str, ...], ...], present: tuple[int, ...]) -> Terms:
    """Each wanted combination of the groups present, once, in an order that is the same
    whichever other groups are present."""
    index = {group: i for i, group in enumerate(present)}
    terms: dict[tuple[int, ...], tuple[int, ...]] = {}
    for cross in crosses:
        named = [index.get(seed_and_group(name)[1]) for name in cross if name != WILDCARD]
        fixed = [i for i in named if i is not None]
        others = [i for i in range(len(present)) if i not in fixed]
        wild = len(cross) - len(named)
        for chosen in itertools.combinations(others, wild) if len(fixed) == len(named) else ():
            parts = (*fixed, *chosen)
            terms.setdefault(tuple(sorted(parts)), (*(*parts, _NONE)[:3], not fixed))
    table = np.array([terms[key] for key in sorted(terms)], np.int64).reshape(-1, 4)
    return Terms(np.array(present, np.uint32), table)


@inline
def _sort_members(rows: Rows, row: int, groups: U32, members: _Members) -> None:
    first, last, starts = rows.indptr[row], rows.indptr[row + 1], members.starts
    for g in range(len(starts)):
        starts[g] = 0
    for at in range(first, last):
        low, high = 0, len(groups)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if groups[middle] < rows.groups[at] else (low, middle)
        members.group_of[at - first] = low = low if rows.groups[at] else len(groups)
        starts[low + 2] += 1
    for g in range(2, len(starts)):
        starts[g] += starts[g - 1]
    for at in range(first, last):
        g = members.group_of[at - first] + 1
        members.entries[starts[g]] = at
        starts[g] += 1


@kernel
def _count(rows: Rows, plan: Terms, members: _Members, sizes: I64) -> None:
    """An upper bound on each row's entries, crosses included."""
    starts = members.starts
    for row in range(len(sizes)):
        _sort_members(rows, row, plan.groups, members)
        size = float(rows.indptr[row + 1] - rows.indptr[row])
        for t in range(len(plan.terms)):
            a, b, c = plan.terms[t, 0], plan.terms[t, 1], plan.terms[t, 2]
            pairs = float(starts[a + 1] - starts[a]) * (starts[b + 1] - starts[b])
            size += pairs if c == _NONE else pairs * (starts[c + 1] - starts[c])
        sizes[row] = min(size, 1e12)


@inline
def _append_cross(
    rows: Rows, out: Rows, to: int, name: int, i: int, j: int, k: int, by_place: bool
) -> int:
    """Write the cross of entries i, j and perhaps k as entry `to`. Returns where its name ends."""
    key, value = rows.keys[i] + rows.keys[j], rows.values[i] * rows.values[j]
    if k != _NONE:
        key, value = key + rows.keys[k], value * rows.values[k]
    out.keys[to], out.values[to] = cross_key(key), value
    if not len(out.name_ends):
        return 0
    if by_place:
        i, j = min(i, j), max(i, j)
        if k != _NONE:
            i, j, k = min(i, k), max(i, min(j, k)), max(j, k)
    out.names[name] = CROSS_MARK
    store_word(out.names, name + 1, rows.keys[i])
    store_word(out.names, name + 9, rows.keys[j])
    if k != _NONE:
        store_word(out.names, name + 17, rows.keys[k])
    out.name_ends[to + 1] = name = name + (17 if k == _NONE else _LONGEST_NAME)
    return name


@kernel
def _expand(rows: Rows, start: int, plan: Terms, members: _Members, out: Rows) -> None:
    starts, entries, to, name = members.starts, members.entries, 0, 0
    for row in range(start, start + len(out.indptr) - 1):
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            out.keys[to], out.values[to] = rows.keys[at], rows.values[at]
            to += 1
            if len(out.name_ends):
                name = put(out.names, name, rows.names, rows.name_ends[at], rows.name_ends[at + 1])
                out.name_ends[to] = name
        _sort_members(rows, row, plan.groups, members)
        for t in range(len(plan.terms)):
            a, b, c = plan.terms[t, 0], plan.terms[t, 1], plan.terms[t, 2]
            by_place, i, j = plan.terms[t, _BY_PLACE] != 0, starts[a], starts[b]
            if c == _NONE and starts[a + 1] == i + 1 and starts[b + 1] == j + 1:  # one value each
                name = _append_cross(rows, out, to, name, entries[i], entries[j], _NONE, by_place)
                to += 1
            else:
                to, name = _expand_term(rows, members, a, b, c, by_place, out, to, name)
        out.indptr[row - start + 1] = to


@outline
def _expand_term(
    rows: Rows,
    members: _Members,
    a: int,
    b: int,
    c: int,
    by_place: bool,
    out: Rows,
    to: int,
    name: int,
) -> tuple[int, int]:
    """Within one group, each set of entries is taken once."""
    starts, entries = members.starts, members.entries
    for i in range(starts[a], starts[a + 1]):
        for j in range(i if b == a else starts[b], starts[b + 1]):
            first, last = (
                (0, 1)
                if c == _NONE
                else (j if c == b else i if c == a else starts[c], starts[c + 1])
            )
            for k in range(first, last):
                third = _NONE if c == _NONE else entries[k]
                name = _append_cross(rows, out, to, name, entries[i], entries[j], third, by_place)
                to += 1
    return to, name


class TooManyFeaturesError(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def groups_in(rows: Rows) -> tuple[int, ...]:
    groups = rows.groups[: rows.indptr[-1]]
    return tuple(sorted(groups[distinct(groups.astype(np.uint64), groups == 0)[1]].tolist()))


def crossed(
    rows: Rows, stop: int, crosses: Sequence[tuple[str, ...]], named: bool
) -> Iterator[Callable[[], tuple[int, Rows]]]:
    """The first `stop` rows with their crosses, as jobs that each give (first row, piece)."""
    groups = groups_in(rows)
    plan = _terms(tuple(crosses), groups)
    longest = int(np.diff(rows.indptr[: stop + 1]).max(initial=0))
    sizes = np.empty(stop, np.int64)

    def members() -> _Members:
        return _Members(np.empty(len(groups) + 3, np.int64), *np.empty((2, longest), np.int64))

    def expand(start: int, end: int) -> tuple[int, Rows]:
        entries = int(sizes[start:end].sum())
        plain_names = rows.name_ends[rows.indptr[end]] - rows.name_ends[rows.indptr[start]]
        piece = empty_rows(end - start, entries, _LONGEST_NAME * entries + plain_names)
        piece = piece if named else piece._replace(name_ends=piece.name_ends[:0])
        _expand(rows, start, plan, members(), piece)
        return start, piece

    _count(rows, plan, members(), sizes)
    ends, start = np.cumsum(sizes), 0
    while start < stop:
        if sizes[start] > MOST_FEATURES:
            raise TooManyFeaturesError(start)
        end = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + PIECE_ENTRIES)))
        yield functools.partial(expand, start, end)
        start = end
