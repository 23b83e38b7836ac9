"""Hold encoded rows in memory, and deal them out in a seeded random order."""

import bisect
from collections.abc import Iterator

import numpy as np

from leanline.errors import DataError
from leanline.features.examples import Examples
from leanline.features.names import MOST_WRITTEN, write_out
from leanline.features.rows import NO_TEXT, Detail, Rows, blank_names, empty_rows
from leanline.jit import I64, kernel
from leanline.read.batches import Batch

HAND_ENTRIES = 1 << 18
ENTRY_BYTES = 28


def name_bytes(rows: Rows) -> int:
    return write_out(rows.names, rows.keys[: rows.indptr[-1]], NO_TEXT, 0)


@kernel
def _copy_rows(source: Rows, chosen: I64, out: Rows, first_row: int) -> None:
    """Write the chosen rows of `source` from `out`'s row `first_row`. There must be room."""
    to = out.indptr[first_row]
    for i in range(len(chosen)):
        for at in range(source.indptr[chosen[i]], source.indptr[chosen[i] + 1]):
            out.keys[to], out.values[to] = source.keys[at], source.values[at]
            out.groups[to], out.names.notes[to] = source.groups[at], source.names.notes[at]
            to += 1
        out.indptr[first_row + i + 1] = to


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
    def __init__(self, parts: list[Examples], spelled: int) -> None:
        """Takes over the rows of `parts`, whose names take `spelled` bytes."""
        self.parts = parts
        self.firsts: list[int] = np.cumsum([0, *map(len, parts)]).tolist()
        entries = [part.rows.indptr[-1] for part in parts]
        if spelled >= MOST_WRITTEN:
            raise DataError(
                "the input is too large to shuffle: its features' names take over 4 GiB. Shuffle "
                "the file beforehand, or pass --no-shuffle"
            )
        names, used = blank_names(spelled), 0
        self._rows = empty_rows(self.firsts[-1], sum(entries), Detail.ALL, True, names)
        self.hand_rows = max(
            1, self.firsts[-1] * HAND_ENTRIES // max(sum(entries), 4 * self.firsts[-1], 1)
        )
        for part, first, count in zip(parts, self.firsts, entries, strict=False):
            used = write_out(part.rows.names, part.rows.keys[:count], names.written, used)
            _copy_rows(part.rows, np.arange(len(part)), self._rows, first)
            part.rows = _NO_ROWS
        self._columns = [
            np.concatenate([getattr(p, n) for p in parts]) for n in ("labels", "weights", "offsets")
        ]

    def deal(self, seed: int, turn: int) -> Iterator[Examples]:
        order = np.random.default_rng([seed, turn]).permutation(self.firsts[-1])
        indptr, names = self._rows.indptr, self._rows.names
        for first in range(0, len(order), self.hand_rows):
            chosen = order[first : first + self.hand_rows]
            entries = (indptr[chosen + 1] - indptr[chosen]).sum()
            rows = empty_rows(len(chosen), entries, Detail.ALL, True, names)
            _copy_rows(self._rows, chosen, rows, 0)
            labels, weights, offsets = (column[chosen] for column in self._columns)
            yield Examples(Hand(self, chosen), rows, labels, weights, offsets)


_NO_ROWS: Rows = empty_rows(0, 0, Detail.ALL, True, blank_names(0))
