"""Python values as cells, and dicts as tables."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from leanline.errors import DataError
from leanline.jit import I32, U8, kernel
from leanline.jit.memory import equal_bits, trailing_zeros
from leanline.read.batches import (
    LIST_MARK,
    PLAIN,
    Cells,
    Grid,
    Job,
    Mark,
    Shape,
    Source,
    Table,
    Want,
    padded,
)
from leanline.read.blocks import first_bits
from leanline.read.options import Request

Row = Mapping[Any, Any]

BATCH_ROWS = 2048


def cell_text(value: Any) -> str:
    """A value as it would stand in a CSV file."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e20 else repr(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Collection) and not isinstance(value, str | Mapping):
        items = map(cell_text, value)
        return "".join(LIST_MARK + i for i in (sorted(items) if isinstance(value, set) else items))
    text = str(value)
    return "" if text in ("<NA>", "NaT") else text  # pandas' two kinds of missing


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
        if type(value) not in (str, int, float) and isinstance(value, Mapping):
            flat.update({f"{key}{joint}{k}": v for k, v in flattened(value).items()})
        else:
            flat[key] = value
    return flat


def row_text(row: Row) -> tuple[Row, str]:
    """The flattened row, and its cells with a zero byte between them."""
    try:
        return row, "\0".join(row.values())
    except TypeError:
        pass
    try:
        return row, "\0".join([v if type(v) is str else _QUICK[type(v)](v) for v in row.values()])
    except KeyError:
        row = flattened(row)
        return row, "\0".join(map(cell_text, row.values()))


@kernel
def split_cells(data: U8, size: int, offsets: I32) -> bool:
    """Fill `offsets` from the zero bytes. Returns False if some were inside cells."""
    cell = offsets[0] = 0
    for at in range(0, size, 64):
        zeros = equal_bits(data, at, 0) & first_bits(size - at)
        while zeros:
            cell += 1
            offsets[min(cell, len(offsets) - 1)] = at + trailing_zeros(zeros) + 1
            zeros &= zeros - np.uint64(1)
    offsets[len(offsets) - 1] = size + 1
    return bool(cell == len(offsets) - 2)


@functools.lru_cache(maxsize=1024)
def shape_of(keys: tuple[Any, ...]) -> Shape:
    return Shape(tuple(map(str, keys)), (PLAIN,) * len(keys))


class DictTable(Table):
    """Rows that each bring their own columns."""

    def __init__(self, source: Source, rows: Sequence[Any], first_row: int = 0) -> None:
        self.source, self.size, self.first_row = source, len(rows), first_row
        self.faults = {
            at: f"a row must be an object of named fields, not {type(row).__name__}"
            for at, row in enumerate(rows)
            if type(row) is not dict and not isinstance(row, Mapping)
        }
        self.rows: Sequence[Row] = [{} if at in self.faults else row for at, row in enumerate(rows)]

    @property
    def nbytes(self) -> int:
        return 200 * sum(map(len, self.rows))

    def place(self, row: int) -> str:
        return self.source.row_name(self.first_row + row)

    def grid(self, wants: Callable[[str], Want]) -> Grid:
        return self._grid

    @functools.cached_property
    def _grid(self) -> Grid:
        pairs = list(map(row_text, self.rows))
        ids: dict[tuple[Any, ...], int] = {}
        shapes = np.array([ids.setdefault(tuple(row), len(ids)) for row, _ in pairs], np.int32)
        firsts = np.cumsum([0, *(len(row) for row, _ in pairs)], dtype=np.int32)
        # A lone surrogate is half a character, which JSON can write and UTF-8 cannot.
        text = "\0".join([text for row, text in pairs if row]).encode(errors="replace")
        data, offsets = padded(text), np.empty(firsts[-1] + 1, np.int32)
        if not split_cells(data, len(text), offsets):
            texts = (cell_text(value) for row, _ in pairs for value in row.values())
            offsets[1:] = np.cumsum([len(text.encode(errors="replace")) + 1 for text in texts])
            offsets[0] = 0
        grid = Grid(Cells(data, offsets, firsts[:-1], 1, shapes, gap=1), list(map(shape_of, ids)))
        return grid if text.isascii() else grid.composed()


class DictSource(Source):
    name = "the rows"
    threadsafe = False  # a generator may stand on a database cursor

    def __init__(self, rows: Iterable[Any], weight: float | None = None) -> None:
        self._rows, self.weight = rows, weight
        self.rereadable = not isinstance(rows, Iterator)

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        # Each row is copied as it comes, since a generator may refill one dict.
        rows = (dict(row) if isinstance(row, Mapping) else row for row in self._rows)
        for first in itertools.count(0, BATCH_ROWS):
            if not (batch := list(itertools.islice(rows, BATCH_ROWS))):
                return
            yield functools.partial(DictTable, self, batch, first)


def require_row(row: Any) -> None:
    if not isinstance(row, Mapping):
        raise DataError(f"a row must be a dict of named fields, not {type(row).__name__}")
