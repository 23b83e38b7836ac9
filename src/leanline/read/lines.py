"""Batches whose features are already named and valued: sparse text, and matrices."""

import functools
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from leanline.jit import F64, I32, U8
from leanline.read.batches import Batch, Job, Mark, Source, padded
from leanline.read.blocks import Block
from leanline.read.options import Request

MATRIX_ENTRIES = 1 << 18


class Lines(Batch):
    """A block of svmlight or Vowpal Wabbit text. The parser says which line each row is on."""

    def __init__(self, block: Block, dialect: Literal["svmlight", "vw"]) -> None:
        self.source, self.dialect, self._block = block.source, dialect, block
        self.data: U8 = block.data
        self.length = block.size
        self.lines: I32 = np.zeros(block.line_ends + 1, np.int32)
        if block.foreign:
            text = unicodedata.normalize("NFC", block.text).replace("\ufeff", "").encode()
            self.data, self.length = padded(text + b"\r\0"), len(text)

    @property
    def nbytes(self) -> int:
        return self.length

    def place(self, row: int) -> str:
        return self._block.place(self.lines[row])

    def mark(self, rows: int | None = None) -> Mark:
        return self._block.mark(None if rows is None else int(self.lines[rows]))


class MatrixRows(Batch):
    """Rows `start:stop` of a `MatrixSource`."""

    source: "MatrixSource"

    def __init__(self, source: "MatrixSource", start: int, stop: int) -> None:
        self.source, self.start, self.stop = source, start, stop

    @property
    def nbytes(self) -> int:
        return 0

    def place(self, row: int) -> str:
        return f"{self.source.name}, row {self.start + row + 1}"


class MatrixSource(Source):
    """A SciPy CSR matrix. Column j is the feature that svmlight calls `j`."""

    name = "the matrix"

    def __init__(self, matrix: Any, labels: F64 | None = None, weights: F64 | None = None) -> None:
        self.matrix, self.labels, self.weights = matrix, labels, weights

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        rows = self.matrix.shape[0]
        step = max(1, rows * MATRIX_ENTRIES // max(self.matrix.nnz, 4 * rows, 1))
        for first in range(0, rows, step):
            yield functools.partial(MatrixRows, self, first, min(first + step, rows))
