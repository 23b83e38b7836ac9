"""Python values as cells, and dicts as tables."""

import abc
import collections
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from leanline.errors import DataError
from leanline.jit import F64, I32
from leanline.jit.memory import PADDING
from leanline.read.batches import (
    PLAIN,
    Cells,
    Grid,
    Job,
    Mark,
    Shape,
    Source,
    Table,
    Want,
    list_cells,
    padded,
)
from leanline.read.columns import string_array
from leanline.read.options import Request, find_name
from leanline.read.spelling import cell_text, members_of

Row = Mapping[Any, Any]

BATCH_ROWS = 2048

_VALUES = operator.methodcaller("values")


_QUICK: dict[type, Callable[[Any], str]] = {
    int: repr,
    bool: repr,
    float: cell_text,
    type(None): {None: ""}.__getitem__,
}
"""`cell_text` for the commonest types, through built-ins where they do."""


def flattened(row: Row, joint: str = ".") -> Row:
    """The row with nested objects spread out: `{"user": {"age": 3}}` has the column `user.age`."""
    flat: dict[Any, Any] = {}
    for key, value in row.items():
        if type(value) not in (str, int, float) and (members := members_of(value)) is not None:
            flat.update({f"{key}{joint}{cell_text(k)}": v for k, v in flattened(members).items()})
        else:
            flat[key] = value
    return flat


def _joined(values: Collection[Any]) -> str | None:
    """Cells of the commonest types, with a zero byte between them."""
    try:
        return "\0".join(values)
    except TypeError:
        pass
    try:
        return "\0".join([v if type(v) is str else _QUICK[type(v)](v) for v in values])
    except KeyError:
        return None


def row_text(row: Row) -> tuple[Row, str]:
    """The flattened row, and its cells with a zero byte between them."""
    if (text := _joined(row.values())) is not None:
        return row, text
    row = flattened(row)
    return row, "\0".join(map(cell_text, row.values()))


def _rows_text(rows: Sequence[Row]) -> tuple[Sequence[Row], str]:
    """`row_text` for many rows."""
    if (text := _joined([*itertools.chain.from_iterable(map(_VALUES, rows))])) is not None:
        return rows, text
    rows, texts = zip(*map(row_text, rows), strict=True)
    return rows, "\0".join(itertools.compress(texts, rows))


def shape_of(keys: tuple[Any, ...]) -> Shape:
    """Keys that are equal, such as 1, 1.0 and True, have one name."""
    names = (int(key) if isinstance(key, bool) else key for key in keys)
    return Shape(
        tuple(cell_text(n) if isinstance(n, str | float) else str(n) for n in names),
        (PLAIN,) * len(keys),
    )


class DictTable(Table):
    """Rows that each bring their own columns. Their faults are known once they have been read,
    through `grid` or `rows`."""

    def __init__(self, source: Source, size: int) -> None:
        self.source, self.size = source, size
        self.faults: dict[int, str] = {}
        self._grid: Grid | None = None
        self.as_lines: dict[object, bytes] = {}
        """Its rows as sparse text, kept for whoever encodes them again."""

    @abc.abstractmethod
    def parts(self) -> Iterable[Sequence[Any]]:
        """The rows, or whatever stands in their place."""

    def _checked_parts(self) -> Iterator[Sequence[Row]]:
        first = 0
        for part in self.parts():
            if set(map(type, part)) != {dict}:
                part = [self._checked(at, row) for at, row in enumerate(part, first)]
            first += len(part)
            yield part

    def _checked(self, at: int, row: Any) -> Row:
        if isinstance(row, Mapping):
            return row
        problem = f"a row must be an object of named fields, not {type(row).__name__}"
        self.faults[at] = str(row) if isinstance(row, DataError) else problem
        return {}

    def rows(self) -> Iterator[Row]:
        """With an empty one for each fault."""
        return itertools.chain.from_iterable(self._checked_parts())

    def grid(self, wants: Callable[[str], Want]) -> Grid:
        self._grid = self._grid or self._read_cells()
        return self._grid

    def column(self, name: str) -> pa.Array | None:
        rows = list(map(flattened, self.rows()))
        keys = list(dict.fromkeys(key for row in rows for key in row))
        if (at := find_name(name, keys)) is None:
            return None if self.opens_file else string_array([""] * len(rows))
        return string_array([cell_text(row.get(keys[at])) for row in rows])

    def _read_cells(self) -> Grid:
        """Each part is let go as soon as it is text."""
        ids: dict[tuple[Any, ...], int] = collections.defaultdict(itertools.count().__next__)
        shapes: list[int] = []
        texts = []
        for rows, text in map(_rows_text, self._checked_parts()):
            shapes += map(ids.__getitem__, map(tuple, rows))
            texts += [text] if any(rows) else []
        return self._split("\0".join(texts), np.array(shapes, np.int32), list(ids))

    def _split(self, joined: str, shapes: I32, keys: list[tuple[Any, ...]]) -> Grid:
        # A lone surrogate is half a character, which JSON can write and UTF-8 cannot.
        text, firsts = joined.encode(errors="replace"), np.zeros(len(shapes) + 1, np.int32)
        np.cumsum(np.array([*map(len, keys)], np.int32)[shapes], out=firsts[1:])
        data, offsets = padded(text), np.empty(firsts[-1] + 1 + PADDING, np.int32)
        count, offsets = list_cells(data, len(text) + 1, 0, 0, 0, offsets), offsets[:-PADDING]
        if count != firsts[-1]:  # some zero bytes are inside cells
            cells = (cell_text(value) for row in self.rows() for value in flattened(row).values())
            offsets[:] = np.cumsum([0, *(len(c.encode(errors="replace")) + 1 for c in cells)])
        grid = Grid(Cells(data, offsets, firsts[:-1], 1, shapes, gap=1), list(map(shape_of, keys)))
        return grid if text.isascii() else grid.composed()


class _Dicts(DictTable):
    def __init__(
        self,
        source: Source,
        rows: Sequence[Any],
        first_row: int,
        weights: F64 | None = None,
        is_sparse: bool = False,
    ) -> None:
        super().__init__(source, len(rows))
        self._rows, self._first_row, self._weights = rows, first_row, weights
        self._nbytes = 200 * sum(map(len, self.rows())) if is_sparse else self._cell_bytes()

    def _cell_bytes(self) -> int:
        cells = self.grid(lambda name: Want.TEXT).cells
        return 3 * cells.data.nbytes + 108 * len(cells.offsets)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def given_weights(self) -> F64 | None:
        return self._weights

    def parts(self) -> list[Sequence[Any]]:
        return [self._rows]

    def place(self, row: int) -> str:
        return self.source.row_name(self._first_row + row)


class DictSource(Source):
    name = "the rows"
    threadsafe = False  # a generator may stand on a database cursor

    def __init__(self, items: Iterable[Any]) -> None:
        self.items, self.rereadable = items, not isinstance(items, Iterator)

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        return dict_jobs(self, self.items)


def dict_jobs(source: Source, items: Iterable[Any]) -> Iterator[Job]:
    # Each row is copied as it comes, since a generator may refill one dict.
    rows = (dict(row) if isinstance(row, Mapping) else row for row in items)
    for first in itertools.count(0, BATCH_ROWS):
        if not (batch := list(itertools.islice(rows, BATCH_ROWS))):
            return
        yield functools.partial(_Dicts, source, batch, first)


def dict_batch(
    rows: Sequence[Row], weights: Sequence[float] | None = None, is_sparse: bool = False
) -> Table:
    """Rows that came one by one, perhaps with weights beside them. For a model that `is_sparse`,
    they become cells only if those are asked for."""
    source = DictSource(rows)
    source.skippable = False
    return _Dicts(source, rows, 0, None if weights is None else np.array(weights, float), is_sparse)


def require_row(row: Any) -> None:
    if not isinstance(row, Mapping):
        raise DataError(f"a row must be a dict of named fields, not {type(row).__name__}")
