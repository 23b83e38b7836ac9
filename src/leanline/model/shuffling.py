"""Hold encoded rows in memory, and deal them out in a seeded random order."""

import bisect
from collections.abc import Iterator

import numpy as np

from leanline.features.examples import Examples
from leanline.features.rows import Rows, copy_rows, empty_rows
from leanline.jit import I64
from leanline.read.batches import Batch

HAND_ENTRIES = 1 << 18


def held_bytes(rows: Rows) -> int:
    entries = int(rows.indptr[-1])
    return entries * sum(array.itemsize for array in rows[1:-1]) + int(rows.name_ends[entries])


class Hand(Batch):
    """Rows dealt from a deck, which still know where they came from."""

    def __init__(self, deck: "Deck", chosen: I64) -> None:
        self.source, self._deck, self.chosen = deck.parts[0].batch.source, deck, chosen

    @property
    def nbytes(self) -> int:
        return self.chosen.nbytes

    def place(self, row: int) -> str:
        part = bisect.bisect_right(self._deck.firsts, self.chosen[row]) - 1
        return self._deck.parts[part].batch.place(self.chosen[row] - self._deck.firsts[part])


class Deck:
    def __init__(self, parts: list[Examples]) -> None:
        """Takes over the rows of `parts`."""
        self.parts = parts
        self.firsts: list[int] = np.cumsum([0, *map(len, parts)]).tolist()
        entries = [part.rows.indptr[-1] for part in parts]
        names = sum(part.rows.name_ends[count] for part, count in zip(parts, entries, strict=True))
        self._rows = empty_rows(self.firsts[-1], sum(entries), names)
        self.hand_rows = max(
            1, self.firsts[-1] * HAND_ENTRIES // max(sum(entries), 4 * self.firsts[-1], 1)
        )
        for part, first in zip(parts, self.firsts, strict=False):
            copy_rows(part.rows, np.arange(len(part)), self._rows, first)
            part.rows = _NO_ROWS
        self._columns = [
            np.concatenate([getattr(p, n) for p in parts]) for n in ("labels", "weights", "offsets")
        ]

    def deal(self, seed: int, turn: int) -> Iterator[Examples]:
        order = np.random.default_rng([seed, turn]).permutation(self.firsts[-1])
        indptr, name_ends = self._rows.indptr, self._rows.name_ends
        for first in range(0, len(order), self.hand_rows):
            chosen = order[first : first + self.hand_rows]
            starts, ends = indptr[chosen], indptr[chosen + 1]
            rows = empty_rows(
                len(chosen), (ends - starts).sum(), (name_ends[ends] - name_ends[starts]).sum()
            )
            copy_rows(self._rows, chosen, rows, 0)
            labels, weights, offsets = (column[chosen] for column in self._columns)
            yield Examples(Hand(self, chosen), rows, labels, weights, offsets)


_NO_ROWS: Rows = empty_rows(0, 0, 0)
