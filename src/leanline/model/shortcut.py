"""Matrices enter at the loop: a column whose slot is known needs no name, no key and no lookup.

Only the entries in columns that are new go through the encoder and the vocabulary, as a thinner
matrix of the same rows. The model is the same as if all had.
"""

from typing import NamedTuple

import numpy as np

from leanline.features.rows import LARGEST_VALUE
from leanline.jit import F64, I32, I64, kernel, scratch
from leanline.jit.memory import prefetch
from leanline.read.lines import MatrixRows
from leanline.vocabulary.vocabulary import Vocabulary

LOOKAHEAD = 128


class MatrixSlots(NamedTuple):
    """A batch's entries with their slots, which are 0 for the `novel` ones."""

    indptr: I64
    slots: I32
    values: F64
    novel: I32
    novel_columns: I32
    by_column: I32
    era: object

    def settle(self, slots: I32, start: int, stop: int) -> None:
        """Take the slots that the vocabulary gave to these of the novel entries."""
        self.slots[self.novel[start:stop]] = slots[start:stop]
        self.by_column[self.novel_columns[start:stop]] = slots[start:stop]


@kernel
def _recall(by_column: I32, indptr: I64, indices: I32, slots: I32, novel: I32, thin: I64) -> bool:
    """Returns whether the columns of every row rise, so that none repeats."""
    count, rising, last = 0, True, len(indices) - 1
    for row in range(len(indptr) - 1):
        previous = -1
        for at in range(indptr[row], indptr[row + 1]):
            prefetch(by_column, indices[min(at + LOOKAHEAD, last)])
            slots[at], novel[count] = by_column[indices[at]], at
            count += slots[at] == 0
            rising, previous = rising & (indices[at] > previous), indices[at]
        thin[row + 1] = count
    return rising


@kernel
def _survey(values: F64) -> tuple[int, int]:
    """How many values are not 1, and how many need the encoder: 0, or too large, or NaN."""
    others = odd = 0
    for at in range(len(values)):
        others += values[at] != 1
        odd += not (values[at] != 0) & (abs(values[at]) < LARGEST_VALUE)
    return others, odd


class ColumnSlots:
    """Valid until features are evicted. Threads may split batches while one settles them."""

    def __init__(self, vocabulary: Vocabulary, columns: int) -> None:
        self.era, self.by_column = vocabulary.era, np.zeros(columns, np.int32)

    def split(self, batch: MatrixRows) -> tuple[MatrixRows, MatrixSlots | None]:
        """The novel entries and the rest, or the whole batch if it needs tidying."""
        indices, values = np.require(batch.indices, np.int32, ["C", "W"]), batch.values
        slots, novel = scratch(2 * len(indices), np.int32).reshape(2, -1)
        thin, (others, odd) = np.zeros_like(batch.indptr), _survey(values)
        if odd or not _recall(self.by_column, batch.indptr, indices, slots, novel, thin):
            return batch, None
        novel = novel[: thin[-1]]
        columns = indices[novel]
        known = MatrixSlots(
            batch.indptr,
            slots,
            values if others else values[:0],
            novel,
            columns,
            self.by_column,
            self.era,
        )
        return batch.thinned(thin, columns), known
