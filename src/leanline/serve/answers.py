"""Score the rows of one request."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

from leanline.api import Model
from leanline.errors import DataError
from leanline.features.schema import Schema
from leanline.read.batches import Want
from leanline.read.dicts import DictSource, flattened
from leanline.read.jsonl import parse_json
from leanline.read.options import fold
from leanline.store import file

ONE_BY_ONE = 24
"""Up to this many rows, the path for single rows beats setting up a batch."""

REMEMBERED_BYTES = 1 << 16
"""Of a row's keys, which callers choose."""


class Answer(NamedTuple):
    predictions: list[Any]
    unknown: list[str]


class Answerer:
    """The non-zero weights of one model file, with its kernels warm."""

    def __init__(self, path: Path) -> None:
        self.model = Model.around(file.load_scorer(path))
        self.facts = {"rows": self.model.rows, "nonzeros": self.model.nonzeros}
        self._sort = functools.partial(_sort_fields, self.model.stored.plan.schema)
        self._remembered = functools.lru_cache(maxsize=256)(self._sort)
        self.model.predict_one({})
        self.model.predict([{}])

    def _fields(self, names: tuple[str, ...]) -> tuple[bool, tuple[str, ...]]:
        is_small = sum(map(len, names)) + 64 * len(names) < REMEMBERED_BYTES
        return (self._remembered if is_small else self._sort)(names)

    def answer(self, body: bytes) -> Answer:
        """Raises `DataError`, which counts rows from 0 as the request's array does."""
        try:
            request = parse_json(body.decode())
        except ValueError as error:
            raise DataError(f"bad JSON: {error}") from None
        rows = request.get("rows") if isinstance(request, dict) else None
        if not isinstance(rows, list):
            raise DataError('the body must be {"rows": [{...}, ...]}')
        unknown: dict[str, None] = {}
        for at, row in enumerate(rows):
            if not isinstance(row, dict):
                raise DataError(f"row {at}: a row must be an object of named fields")
            known, others = self._fields(tuple(row))
            if others:
                known, others = self._fields(tuple(flattened(row)))
            if not known:
                fields = ", ".join(map(repr, others[:10])) or "none"
                raise DataError(f"row {at}: the model knows none of its fields ({fields})")
            unknown.update(dict.fromkeys(others))
        return Answer(self._predict(rows), list(unknown))

    def _predict(self, rows: list[dict[str, Any]]) -> list[Any]:
        if len(rows) <= ONE_BY_ONE:
            try:
                return list(map(self.model.predict_one, rows))
            except DataError:
                pass  # the batch will say which row
        predictions: list[Any] = self.model.predict(_Request(rows)).tolist()
        return predictions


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


class _Request(DictSource):
    name, skippable = "the request", False

    def row_name(self, row: int) -> str:
        return f"row {row}"
