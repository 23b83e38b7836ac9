"""Cells that follow from others: a vector's positions, and formatted times as ISO text."""

import numpy as np

from leanline.errors import DataError
from leanline.features.keys import distinct
from leanline.features.table.cells import identities
from leanline.features.table.columns import Column, Columns
from leanline.features.table.items import by_position
from leanline.features.table.time_formats import as_iso
from leanline.jit import I32, U8
from leanline.read.batches import Grid
from leanline.read.spelling import MOST_POSITIONS
from leanline.read.widening import Spans


def with_derived_cells(grid: Grid, columns: Columns) -> Grid:
    if not columns.derive:
        return grid
    spans, cells = Spans(grid), grid.cells
    for shape, binding in enumerate(map(columns.bind, grid.shapes)):
        for name, at in zip(binding.names, binding.positions, strict=True):
            own = spans.by_shape[shape][:, at]
            if columns[name].role == "vector":
                items = _items(columns[name], cells.data, own.flatten())
                own[:] = 0
                spans.append(shape, [f"{name}.{i}" for i in range(items.shape[1])], items)
            elif form := columns[name].format:
                chosen = cells.firsts[cells.shapes == shape] + np.int32(at * cells.stride)
                codes, firsts = distinct(identities(cells, chosen))
                texts = [as_iso(grid.text(cell), form) for cell in chosen[firsts].tolist()]
                own[:] = spans.place(texts)[codes]
    return spans.grid()


def _items(column: Column, data: U8, cells: I32) -> I32:
    if (width := by_position(data, cells, 0, cells)) > MOST_POSITIONS:
        raise DataError(
            f"column {column.name!r} has a vector over the limit of {MOST_POSITIONS:,} positions. "
            "Write the rows as svmlight, which Spark calls libsvm"
        )
    items = np.zeros((len(cells) // 2, width, 2), np.int32)
    by_position(data, cells, width, items.reshape(-1))
    return items
