"""Batches whose features are already named and valued: sparse text, and matrices."""

import copy
import functools
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from leanline.errors import DataError
from leanline.jit import F64, I32, I64, U8
from leanline.read.batches import Batch, Job, Mark, Source, padded
from leanline.read.blocks import Block
from leanline.read.options import Format, Request

MATRIX_ENTRIES = 1 << 18


class Lines(Batch):
    """A block of svmlight or Vowpal Wabbit text. The parser says which line each row is on."""

    def __init__(self, block: Block, dialect: Format, weighted: bool = False) -> None:
        """If it is `weighted`, an svmlight label may be followed by a colon and a weight."""
        self.source, self.dialect, self._block = block.source, dialect, block
        self.weighted = weighted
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
    """Some rows of a `MatrixSource`, as plain CSR arrays."""

    source: "MatrixSource"

    def __init__(self, source: "MatrixSource", chosen: I64) -> None:
        self.source, self.chosen, matrix = source, chosen, source.matrix
        if source.seed is None:
            indptr = matrix.indptr[chosen[0] : chosen[-1] + 2]
        else:
            matrix = matrix[chosen]
            indptr = matrix.indptr
        entries = slice(indptr[0], indptr[-1])
        self.indptr: I64 = np.subtract(indptr, indptr[0], dtype=np.int64)
        self.indices: np.ndarray = matrix.indices[entries]
        if (
            len(self.indices)
            and not 0 <= self.indices.min() <= self.indices.max() < matrix.shape[1]
        ):
            raise DataError(f"{source.name} has a column index outside its shape")
        self.values: F64 = np.require(matrix.data[entries], np.float64, ["C", "W"])

    def labels(self) -> F64:
        labels = self.source.labels
        return np.full(len(self.chosen), np.nan) if labels is None else labels[self.chosen]

    def thinned(self, indptr: I64, indices: np.ndarray) -> "MatrixRows":
        """The same rows with only these entries, as ones."""
        thin = copy.copy(self)
        thin.indptr, thin.indices, thin.values = indptr, indices, np.ones(len(indices))
        return thin

    @property
    def nbytes(self) -> int:
        return 2 * self.values.nbytes

    def place(self, row: int) -> str:
        return self.source.row_name(self.chosen[row])


class MatrixSource(Source):
    """A SciPy CSR matrix. Column j is the feature that svmlight calls `j`. With a seed, each
    reading takes the rows in a new random order, without a copy of the whole."""

    name, skippable = "the matrix", False

    def __init__(
        self,
        matrix: Any,
        labels: F64 | None = None,
        weights: F64 | None = None,
        seed: int | None = None,
    ) -> None:
        self.matrix, self.labels, self.weights, self.seed = matrix, labels, weights, seed
        self._readings = 0

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        rows = self.matrix.shape[0]
        order = np.arange(rows)
        if self.seed is not None:
            np.random.default_rng([self.seed, self._readings]).shuffle(order)
        self._readings += 1
        step = max(1, rows * MATRIX_ENTRIES // max(self.matrix.nnz, 4 * rows, 1))
        for first in range(0, rows, step):
            yield functools.partial(MatrixRows, self, order[first : first + step])
