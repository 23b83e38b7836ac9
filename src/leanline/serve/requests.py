"""The rows of a request, which may share some of their fields."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from leanline.errors import DataError, listed
from leanline.read.batches import Grid, Job, Mark, Source
from leanline.read.dicts import BATCH_ROWS, DictTable, Row, row_text
from leanline.read.jsonl import parse_json
from leanline.read.options import Request

BATCH_BYTES = 4 << 20
LARGEST_WHOLE = 256 << 20
"""Of the rows, with the shared fields written into each."""


class Candidates(Source):
    """A row's own field stands before a shared one."""

    name, skippable, threadsafe = "the request", False, False

    def __init__(self, rows: list[dict[str, Any]], shared: dict[str, Any]) -> None:
        self.rows, self.shared = rows, shared

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Raises `DataError`, which counts rows from 0 as the request's array does."""
        try:
            request = parse_json(body.decode())
        except ValueError as error:
            raise DataError(f"bad JSON: {error}") from None
        if not isinstance(request, dict) or not isinstance(request.get("rows"), list):
            raise DataError('the body must be {"rows": [{...}, ...]}')
        rows, shared = request.pop("rows"), request.pop("shared", {})
        if request:
            raise DataError(
                f'the body has the unknown key {listed(list(request))}. Beside "rows", it takes '
                'only "shared", an object whose fields go into every row'
            )
        if not isinstance(shared, dict):
            raise DataError('"shared" must be an object of named fields')
        for at in (at for at, row in enumerate(rows) if type(row) is not dict):
            raise DataError(f"row {at}: a row must be an object of named fields")
        return cls(rows, shared)

    def whole(self, rows: Iterable[Row]) -> Iterator[Row]:
        if not self.shared:
            return iter(rows)
        shared = row_text(self.shared)[0]
        return ({**shared, **row_text(row)[0]} for row in rows)

    def row_name(self, row: int) -> str:
        return f"row {row}"

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        shared, text = row_text(self.shared)
        size = len(text) + 8 * len(shared) + 1
        if size * len(self.rows) > LARGEST_WHOLE:
            raise DataError("with their shared fields, the rows are over the limit of 256 MiB")
        step = min(BATCH_ROWS, BATCH_BYTES // size + 1)
        for first in range(0, len(self.rows), step):
            yield functools.partial(_Part, self, first, step, shared, text)


class _Part(DictTable):
    """The shared fields become text once, however many rows there are."""

    source: Candidates

    def __init__(self, source: Candidates, first: int, size: int, shared: Row, text: str) -> None:
        self._first, self._own = first, source.rows[first : first + size]
        self._shared, self._text = shared, text
        super().__init__(source, len(self._own))

    @property
    def nbytes(self) -> int:
        return self.size * len(self._text)

    def place(self, row: int) -> str:
        return self.source.row_name(self._first + row)

    def parts(self) -> list[Sequence[Row]]:
        return [list(self.source.whole(self._own))]

    def _read_cells(self) -> Grid:
        if not self._shared:
            return super()._read_cells()
        rows, texts = zip(*map(row_text, self._own), strict=True)
        ids: dict[tuple[Any, ...], int] = {}
        shapes = np.array([ids.setdefault(keys, len(ids)) for keys in map(tuple, rows)], np.int32)
        if not all(keys and self._shared.keys().isdisjoint(keys) for keys in ids):
            return super()._read_cells()
        joined = f"{self._text}\0" + f"\0{self._text}\0".join(texts)
        return self._split(joined, shapes, [(*self._shared, *keys) for keys in ids])
