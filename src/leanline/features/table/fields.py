"""One column of a table, read by itself: a label, a weight, or what rows are sliced by."""

import math
from collections.abc import Sequence

import numpy as np

from leanline.features.examples import RawLabels
from leanline.features.table.cells import ABSENT, SPARE_SIZE, identities, number_in
from leanline.features.table.kernel import hours_of
from leanline.features.table.timestamps import NO_TIME
from leanline.jit import F64, I32, I64, U8, U64, kernel
from leanline.read.batches import BINARY, Cells, Grid


@kernel
def _read_numbers(cells: Cells, chosen: I32, form: int, spare: U8, numbers: F64) -> None:
    for row in range(len(chosen)):
        numbers[row] = (
            number_in(cells, chosen[row], form, spare) if chosen[row] != ABSENT else math.nan
        )


@kernel
def _read_hours(cells: Cells, chosen: I32, form: int, variant: int, spare: U8, hours: I64) -> None:
    for row in range(len(chosen)):
        is_there = chosen[row] != ABSENT
        hours[row] = hours_of(cells, chosen[row], form, variant, spare) if is_there else NO_TIME


class Field:
    def __init__(self, grid: Grid, positions: Sequence[int]) -> None:
        """With its position in each shape of row."""
        self._grid, cells = grid, grid.cells
        at = np.array(positions, np.int32)[cells.shapes]
        self._cells = np.where(at == ABSENT, ABSENT, cells.firsts + at * cells.stride)
        self._form = (
            grid.shapes[0].forms[positions[0]] if positions and positions[0] != ABSENT else 0
        )

    def text(self, row: int) -> str:
        return self._grid.text(self._cells[row], self._form)

    def numbers(self) -> F64:
        numbers, spare = np.empty(len(self._cells)), np.zeros(SPARE_SIZE, np.uint8)
        _read_numbers(self._grid.cells, self._cells, self._form, spare, numbers)
        return numbers

    def hours(self, variant: int) -> I64:
        hours, spare = np.empty(len(self._cells), np.int64), np.zeros(SPARE_SIZE, np.uint8)
        _read_hours(self._grid.cells, self._cells, self._form, variant, spare, hours)
        return hours

    def ids(self) -> U64:
        """They are equal where the cells are."""
        if self._form == BINARY:
            return self.numbers().view(np.uint64)
        return identities(self._grid.cells, self._cells)

    def raw(self, unlabelled: np.ndarray) -> RawLabels:
        def text(row: int) -> str:
            written = self.text(row)
            has_comma = self._form == ord(",") and "." not in written
            return written.replace(",", ".") if has_comma else written

        return RawLabels(self.ids(), unlabelled, text, self.numbers)
