"""Score the rows of one request."""

import contextlib
import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leanline.api import Model
from leanline.errors import DataError
from leanline.features.schema import Schema
from leanline.jit import F64_2
from leanline.learn.arrays import predictions_of
from leanline.read.batches import Want
from leanline.read.dicts import Row, flattened
from leanline.read.options import ReadOptions, fold
from leanline.score.scoring import collected
from leanline.serve.requests import Candidates
from leanline.store import file

ONE_BY_ONE = 24
"""Up to this many rows, the path for single rows beats setting up a batch."""

REMEMBERED_BYTES = 1 << 16
"""Of a row's keys, which callers choose."""


class Answer(NamedTuple):
    predictions: list[Any]
    scores: list[float]
    """The predictions, or under softmax the probabilities of those classes."""
    unknown: list[str]
    request: Candidates


class Answerer:
    """The non-zero weights of one model file, with its kernels warm."""

    def __init__(self, path: Path) -> None:
        self.scorer = scorer = file.load_scorer(path)
        self.model, self._classes = Model.around(scorer), scorer.plan.target.values()
        self.facts = {
            "checksum": scorer.checksum,
            "rows": scorer.rows,
            "nonzeros": scorer.nonzeros(),
        }
        self._sort = functools.partial(_sort_fields, scorer.plan.schema)
        self._remembered = functools.lru_cache(maxsize=256)(self._sort)
        for count in 1, ONE_BY_ONE + 1:
            self._predict(Candidates([{}] * count, {}))

    def _fields(self, row: Row) -> tuple[bool, tuple[str, ...]]:
        """Whether the model knows any, and those that it has never heard of."""
        known, others = self._sorted(tuple(row))
        return self._sorted(tuple(flattened(row))) if others else (known, others)

    def _sorted(self, names: tuple[str, ...]) -> tuple[bool, tuple[str, ...]]:
        is_small = sum(map(len, names)) + 64 * len(names) < REMEMBERED_BYTES
        return (self._remembered if is_small else self._sort)(names)

    def answer(self, body: bytes) -> Answer:
        """Raises `DataError`."""
        request = Candidates.parse(body)
        shares_known, strangers = self._fields(request.shared)
        unknown, plain = dict.fromkeys(strangers), set[tuple[str, ...]]()
        for at, row in enumerate(request.rows):
            if tuple(row) in plain:
                continue
            known, others = self._fields(row)
            if not (known or shares_known):
                fields = ", ".join(map(repr, others[:10])) or "none"
                raise DataError(f"row {at}: the model knows none of its fields ({fields})")
            unknown.update(dict.fromkeys(others))
            if not self._sorted(tuple(row))[1]:  # so none is nested, with fields of its own
                plain.add(tuple(row))
        return Answer(*self._predict(request), list(unknown), request)

    def _predict(self, request: Candidates) -> tuple[list[Any], list[float]]:
        model = self.model
        if self.scorer.plan.loss.task == "multiclass":
            best, chances = collected(self.scorer, [request], ReadOptions(), _likeliest).T.tolist()
            return [self._classes[int(at)] for at in best], chances
        if len(request.rows) <= ONE_BY_ONE:
            with contextlib.suppress(DataError):  # the batch will say which row
                return (scores := list(map(model.predict_one, request.whole(request.rows)))), scores
        return (scores := model.predict(request).tolist()), scores


def _likeliest(outcomes: F64_2) -> F64_2:
    """Each row's class, and its probability."""
    chances = predictions_of(outcomes)
    return np.column_stack([chances.argmax(axis=1), chances.max(axis=1)])


def _sort_fields(schema: Schema, names: tuple[str, ...]) -> tuple[bool, tuple[str, ...]]:
    """Whether any field is one of the model's features, and those that it has never heard
    of."""
    if schema.kind == "sparse":  # any name is a feature, whose weight may be 0
        return bool(names), ()
    expected = set(map(fold, schema.header))
    others = [name for name in names if not schema.columns.find(name)]
    return len(others) < len(names), tuple(
        n for n in others if fold(n) not in expected and schema.want(n, False, True) is Want.SAMPLE
    )
