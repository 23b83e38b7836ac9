"""The part of each row's margin that comes from each column and each cross."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from leanline.features.crosses import Crosses, crossed, spelled_out
from leanline.features.keys import distinct
from leanline.features.names import spelled
from leanline.features.rows import Detail, Rows
from leanline.jit import F64, F64_2, I32, I64, kernel
from leanline.vocabulary.vocabulary import Vocabulary

Term: TypeAlias = tuple[str, ...]
"""A column or a namespace, or those of a cross."""
NONE = -1


class Parts(NamedTuple):
    """Row `rows[i]` has `values[i]` from term number `terms[i]`. Its other parts are 0."""

    rows: I32
    terms: I32
    values: F64_2


def title(term: Term) -> str:
    return " & ".join(name or "(no namespace)" for name in term)


@kernel
def _sum_by_term(
    indptr: I64,
    terms: I32,
    slots: I32,
    values: F64,
    weights: F64_2,
    outputs: I64,
    places: I64,
    out: Parts,
) -> int:
    """Each row takes as many outputs as `out` has room for, from its own first one."""
    count = 0
    for row in range(len(indptr) - 1):
        first = count
        for at in range(indptr[row], indptr[row + 1]):
            if slots[at] == 0 or terms[at] == NONE:
                continue
            if places[terms[at]] < first:
                places[terms[at]], out.rows[count], out.terms[count] = count, row, terms[at]
                count += 1
            for c in range(out.values.shape[1]):
                out.values[places[terms[at]], c] += (
                    weights[slots[at], outputs[row] + c] * values[at]
                )
    return count


@dataclass
class Contributions:
    vocabulary: Vocabulary
    weights: F64_2
    names: Mapping[int, str]
    """Of the groups."""
    crosses: Crosses

    def __post_init__(self) -> None:
        self.crosses = spelled_out(self.crosses, self.names.values())
        self.terms: list[Term] = [*self.crosses, *((name,) for name in self.names.values())]

    def of(self, rows: Rows, outputs: I64 | None = None) -> Iterator[Parts]:
        """For rows with their groups: of one output for each, or else of all. If they have their
        names, each feature outside any namespace becomes a term."""
        yield self._summed(rows, 0, self._own_terms(rows), outputs)
        for term, cross in enumerate(self.crosses):
            for job in crossed(rows, 0, (cross,), Detail.KEYS, alone=True):
                first, some = job()
                yield self._summed(some, first, np.full(some.indptr[-1], term, np.int32), outputs)

    def _own_terms(self, rows: Rows) -> I32:
        groups = rows.groups[: rows.indptr[-1]] | 1
        codes, firsts = distinct(groups.astype(np.uint64))
        places = {group: at for at, group in enumerate(self.names, len(self.crosses))}
        terms = np.array([places.get(g, NONE) for g in groups[firsts].tolist()], np.int32)[codes]
        if ("",) in self.terms and len(rows.names.notes):
            loose = np.flatnonzero(terms == self.terms.index(("",)))
            codes, firsts = distinct(rows.keys[loose])
            names = [n.partition("=")[0] for n in spelled(rows.names, rows.keys, loose[firsts])]
            known = {term: at for at, term in enumerate(self.terms)}
            found = [known.setdefault((name,), len(known)) for name in names]
            terms[loose], self.terms = np.array(found, np.int32)[codes], list(known)
        return terms

    def _summed(self, rows: Rows, first: int, terms: I32, outputs: I64 | None) -> Parts:
        size, count = len(terms), len(rows.indptr) - 1
        width = self.weights.shape[1] if outputs is None else 1
        out = Parts(np.empty(size, np.int32), np.empty(size, np.int32), np.zeros((size, width)))
        own = np.zeros(count, np.int64) if outputs is None else outputs[first : first + count]
        entries = terms, self.vocabulary.slots_of(rows.keys[:size]), rows.used_values()
        places = np.full(len(self.terms), -1)
        used = _sum_by_term(rows.indptr, *entries, self.weights, own, places, out)
        return Parts(out.rows[:used] + np.int32(first), out.terms[:used], out.values[:used])
