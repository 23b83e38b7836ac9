"""Encode batches whose values are used as given: sparse text, matrices, and dicts for such
models."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from leanline.errors import quoted
from leanline.features.examples import Examples, RawLabels, set_classes, set_numbers
from leanline.features.labels import Target
from leanline.features.rows import (
    ENTRY_BYTES,
    LARGEST_VALUE,
    TOO_MANY_FEATURES,
    Detail,
    RowWriter,
    blank_names,
)
from leanline.features.schema import Schema
from leanline.features.sparse.dicts import vw_line
from leanline.features.sparse.heads import EXPLANATIONS, Fault, new_heads
from leanline.features.sparse.matrix import encode_matrix
from leanline.features.sparse.svmlight import parse_svmlight
from leanline.features.sparse.vw import parse_vw
from leanline.features.sparse.window import new_window
from leanline.jit import F64, U8
from leanline.read.batches import SPACE, Batch, Mark, padded
from leanline.read.dicts import DictTable
from leanline.read.lines import Lines, MatrixRows
from leanline.read.spelling import cell_text


class Parsed(Batch):
    """Sparse text with its features, so that it is parsed once however often it is read."""

    def __init__(self, lines: Lines, schema: Schema, detail: Detail) -> None:
        self.source, self.lines, self.detail = lines.source, lines, detail
        self.examples = encode_sparse(lines, schema, detail)

    @property
    def nbytes(self) -> int:
        return self.lines.nbytes + ENTRY_BYTES * int(self.examples.rows.indptr[-1])

    def place(self, row: int) -> str:
        return self.lines.place(row)

    def mark(self, rows: int | None = None) -> Mark:
        return self.lines.mark(rows)


def encode_sparse(batch: Batch, schema: Schema, detail: Detail, learning: bool = True) -> Examples:
    """With the labels as the numbers that were written."""
    if isinstance(batch, Parsed):
        if detail > batch.detail:
            return encode_sparse(batch.lines, schema, detail)
        labels = batch.examples.labels.copy()
        return dataclasses.replace(batch.examples, batch=batch, labels=labels, new_labels={})
    if isinstance(batch, Lines):
        parse = parse_vw if batch.dialect == "vw" else parse_svmlight
        return _parse(batch, batch.data, batch.length, batch.lines, parse, detail)
    if isinstance(batch, MatrixRows):
        return _from_matrix(batch, detail)
    assert isinstance(batch, DictTable)
    if (text := batch.as_lines.get(key := (schema.label, schema.bags, learning))) is None:
        lines = "".join(vw_line(row, schema, learning) for row in batch.rows())
        text = batch.as_lines[key] = lines.encode(errors="replace")
    data, places = padded(text + b"\r\0"), np.empty(batch.size + 1, np.int32)
    examples = _parse(batch, data, len(text), places, parse_vw, detail)
    examples.override_weights()
    examples.reject(np.array(list(batch.faults), np.int64), batch.faults.__getitem__)
    return examples


def labels_of(numbers: F64) -> RawLabels:
    return RawLabels(numbers.view(np.uint64), np.isnan(numbers), _as_text(numbers), lambda: numbers)


def read_sparse_labels(batch: Batch, schema: Schema) -> RawLabels:
    if isinstance(batch, MatrixRows):
        return labels_of(batch.labels())
    return labels_of(encode_sparse(batch, schema, Detail.KEYS).labels)


def code_labels(examples: Examples, target: Target) -> None:
    numbers = examples.labels
    if not target.is_numeric:
        set_classes(examples, labels_of(numbers), target)
    else:
        set_numbers(examples, numbers, np.isnan(numbers), _as_text(numbers), target)
    examples.check_weights(_as_text(examples.weights))


def _as_text(numbers: Any) -> Callable[[int], str]:
    return lambda row: cell_text(float(numbers[row]))


def _guess_words(data: U8, size: int) -> int:
    sample = data[: min(size, 1 << 13)]
    return int(1.25 * size * (np.count_nonzero(sample <= SPACE) + 1) / (len(sample) + 1))


def _parse(batch: Batch, data: U8, size: int, lines: Any, parse: Any, detail: Detail) -> Examples:
    heads = new_heads(lines, isinstance(batch, Lines) and batch.weighted)
    writer = RowWriter(len(lines), _guess_words(data, size), blank_names(size // 16, data), detail)
    rows, done = writer.fill(parse, new_window(size), heads)
    if not done:
        raise batch.error(rows, TOO_MANY_FEATURES)

    def word(start: int, end: int) -> str:
        return data[start:end].tobytes().decode(errors="replace")

    def explain(row: int) -> str:
        fault, start, end = heads.faults[row]
        return EXPLANATIONS[Fault(fault)].format(quoted(word(start, end)))

    @functools.cache
    def tags() -> list[str] | None:
        return [word(*tag) for tag in heads.tags[:rows].tolist()] if heads.tags.any() else None

    labels, weights, offsets = heads.numbers[:, :rows]
    examples = Examples(batch, writer.rows.head(rows), labels, weights, offsets, tags=tags)
    if len(bad := np.flatnonzero(heads.faults[:rows, 0])):
        offsets[bad] = 0
        examples.reject(bad, explain)
    return examples


def _from_matrix(batch: MatrixRows, detail: Detail) -> Examples:
    source, indptr, indices, values = batch.source, batch.indptr, batch.indices, batch.values
    size, indices = len(batch.chosen), np.require(indices, np.int64, ["C", "W"])
    writer = RowWriter(size, len(values), blank_names(0), detail)
    row, done = writer.fill(encode_matrix, indptr, indices, values)
    if not done:
        raise batch.error(row, TOO_MANY_FEATURES)
    weights = np.ones(size) if source.weights is None else source.weights[batch.chosen]
    examples = Examples(batch, writer.rows, batch.labels(), weights, np.zeros(size))
    if not max(values.max(initial=0), -values.min(initial=0)) < LARGEST_VALUE:
        wild = np.flatnonzero(~(np.abs(values) < LARGEST_VALUE))
        rows = np.searchsorted(indptr, wild, "right") - 1
        examples.reject(rows, lambda _: "a value is NaN, infinity or not below 1e100")
    return examples
