"""Add columns to a grid, or change some cells, without moving the others."""

from collections.abc import Sequence

import numpy as np

from leanline.jit import I32
from leanline.read.batches import PLAIN, Cells, Grid, Shape, padded


class Spans:
    """A grid as the start and end of each cell, which may be changed and added to."""

    def __init__(self, grid: Grid) -> None:
        self._cells, self.shapes = grid.cells, list(grid.shapes)
        self._texts = bytearray()
        order = np.argsort(grid.cells.shapes, kind="stable")
        ends = np.bincount(grid.cells.shapes, minlength=len(grid.shapes)).cumsum()
        self._rows = np.split(order, ends[:-1]) if grid.shapes else []
        self.by_shape = [
            self._spans(rows, len(shape.names))
            for rows, shape in zip(self._rows, grid.shapes, strict=True)
        ]
        """Arrays by row, position, and start or end."""

    def _spans(self, rows: np.ndarray, width: int) -> I32:
        _, offsets, firsts, stride, _, gap = self._cells
        cells = firsts[rows, None] + stride * np.arange(width, dtype=np.int32)
        return np.stack([offsets[cells], offsets[cells + 1] - np.int32(gap)], axis=2)

    def place(self, texts: Sequence[str]) -> I32:
        """The spans at which these new cells will be."""
        encoded = [text.encode(errors="replace") for text in texts]
        ends = np.cumsum([len(self._cells.data) + len(self._texts), *map(len, encoded)])
        self._texts += b"".join(encoded)
        return np.column_stack([ends[:-1], ends[1:]]).astype(np.int32)

    def append(self, shape: int, names: Sequence[str], spans: I32) -> None:
        """With the same spans for every row of that shape, or those of each."""
        old, own = self.shapes[shape], self.by_shape[shape]
        self.shapes[shape] = Shape((*old.names, *names), old.forms + (PLAIN,) * len(names))
        self.by_shape[shape] = np.hstack([own, np.broadcast_to(spans, (len(own), len(names), 2))])

    def grid(self) -> Grid:
        data, firsts, size = self._cells.data, np.zeros_like(self._cells.firsts), 0
        for rows, spans in zip(self._rows, self.by_shape, strict=True):
            firsts[rows] = size + 2 * spans.shape[1] * np.arange(len(rows))
            size += spans.size
        offsets = np.concatenate([*(s.ravel() for s in self.by_shape), np.zeros(2, np.int32)])
        data = np.append(data, padded(bytes(self._texts))) if self._texts else data
        return Grid(Cells(data, offsets, firsts, 2, self._cells.shapes), self.shapes)
