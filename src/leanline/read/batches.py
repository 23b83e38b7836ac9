"""What readers hand on: batches that know where each of their rows came from."""

import abc
import enum
import struct
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from leanline.errors import DataError
from leanline.jit import F64, I32, U8, inline, kernel
from leanline.jit.memory import PADDING, count_bits, equal_bits, first_bits, list_bits
from leanline.read.options import Request, fold
from leanline.read.spelling import cell_text

SPACE = ord(" ")


PLAIN, POINT, COMMA, BINARY, CODED = 0, ord("."), ord(","), 1, -1
"""How a column's numbers are written: plainly, with this decimal mark and perhaps thousands
separators, as the 8 bytes of a float, or as the values of a declared category."""

DATA, BLANK, HEADER = range(3)
"""What a row of a table is: data, a row of empty cells, or the header again."""


class Want(enum.Enum):
    """The form in which the caller can use a column."""

    NOTHING = enum.auto()
    TEXT = enum.auto()
    NUMBERS = enum.auto()
    SAMPLE = enum.auto()
    """To infer a role from: text, or else numbers of which text would say no more."""


class Mark(NamedTuple):
    """A place between two rows of a file, with enough of what precedes it to know it again."""

    offset: int
    """Bytes of text, or rows of Parquet."""
    line: int = 1
    tail_size: int = 0
    tail: str = ""
    checksum: int | None = None
    """Of all the text before it."""


class Cells(NamedTuple):
    """Plain buffers. Cell i is `data[offsets[i]:offsets[i + 1]]`, and the cell of row r at
    position p is number `firsts[r] + p * stride`, which serves both columns and rows."""

    data: U8
    offsets: I32
    firsts: I32
    stride: int
    shapes: I32
    """For each row, which `Shape` names its positions."""
    gap: int = 0
    """The bytes at the end of each cell that only separate it from the next."""


def cells_by_rows(data: U8, offsets: I32, rows: int, width: int) -> Cells:
    """Each is followed by one separator."""
    firsts, shapes = np.arange(0, rows * width, width, dtype=np.int32), np.zeros(rows, np.int32)
    return Cells(data, offsets[: rows * width + 1], firsts, 1, shapes, gap=1)


@kernel
def list_cells(data: U8, size: int, a: int, b: int, c: int, offsets: I32) -> int:
    """Fill in the offsets of cells that end in any of three bytes, and return their count. That is
    -1 unless `offsets` has `PADDING` more room than they need."""
    count = offsets[0] = 0
    for at in range(0, size, 64):
        if count + PADDING >= len(offsets):
            return -1
        ends = equal_bits(data, at, a) | equal_bits(data, at, b) | equal_bits(data, at, c)
        ends &= first_bits(size - at)
        list_bits(offsets, count + 1, ends, at + 1)
        count += count_bits(ends)
    return count


class Shape(NamedTuple):
    names: tuple[str, ...]
    forms: tuple[int, ...]


@dataclass
class Grid:
    cells: Cells
    shapes: list[Shape]

    def raw(self, cell: int) -> bytes:
        return self.cells.data[self.cells.offsets[cell] : self.cells.offsets[cell + 1]].tobytes()

    def text(self, cell: int, form: int = PLAIN) -> str:
        if form == BINARY:
            return cell_text(struct.unpack("<d", self.raw(cell))[0])
        raw = self.raw(cell)[: -self.cells.gap or None] if cell >= 0 else b""
        return raw.decode(errors="replace").strip("\0").strip()

    def composed(self) -> "Grid":
        """The grid with accents composed, so that both ways to write one are the same value."""
        data, offsets = self.cells.data, self.cells.offsets
        forms = self.shapes[0].forms if self.shapes else ()
        texts = len(offsets) - 1 - forms.count(BINARY) * self.cells.stride
        raw = data[: offsets[texts]]
        if raw.max(initial=0) < 0x80 or unicodedata.is_normalized("NFC", str(raw.data, "utf-8")):
            return self
        parts = [unicodedata.normalize("NFC", self.raw(i).decode()).encode() for i in range(texts)]
        parts += map(self.raw, range(texts, len(offsets) - 1))
        ends = np.cumsum([0, *map(len, parts)], dtype=np.int32)
        return Grid(self.cells._replace(data=padded(b"".join(parts)), offsets=ends), self.shapes)


def padded(text: bytes) -> U8:
    """Bytes as kernels need them."""
    return np.frombuffer(bytearray(text) + bytes(PADDING), np.uint8)


@inline
def trimmed(data: U8, start: int, end: int) -> tuple[int, int]:
    """A cell without its outer spaces, no-break spaces and byte order marks."""
    while start < end and not SPACE < data[start] < 0xC2:
        if data[start] <= SPACE:
            start += 1
        elif data[start] == 0xC2 and data[start + 1] == 0xA0:
            start += 2
        elif data[start] == 0xEF and data[start + 1] == 0xBB and data[start + 2] == 0xBF:
            start += 3
        else:
            break
    while start < end:
        if data[end - 1] <= SPACE:
            end -= 1
        elif end - start > 1 and data[end - 1] == 0xA0 and data[end - 2] == 0xC2:
            end -= 2
        else:
            break
    return start, end


class Source(abc.ABC):
    """One input: a file, a pipe, a frame or an iterable."""

    name: str
    path: Path | None = None
    """Set for a regular file, whose progress can be recorded."""
    rereadable = True
    live = False
    """Whether reading may wait for rows that don't exist yet."""
    all_names: Sequence[str] = ()
    """Its columns, where batches leave out those that are not read."""
    skippable = True
    """Whether the user has the choice of skipping its bad rows."""
    threadsafe = True
    """Whether another thread may do the reading."""

    def row_name(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"

    def waited(self) -> float:
        """The seconds spent waiting for more input since the first arrived."""
        return 0.0

    @abc.abstractmethod
    def jobs(self, request: Request, start: Mark | None = None) -> Iterator["Job"]:
        """Read in order, and leave what can be done in any order to the jobs."""


class Batch(abc.ABC):
    source: Source

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """Roughly the memory that the batch holds."""

    @abc.abstractmethod
    def place(self, row: int) -> str:
        """Where a row is, for a message."""

    def mark(self, rows: int | None = None) -> Mark | None:
        """The place in the file after this many rows of the batch, or after all of them."""
        return None

    def given_weights(self) -> F64 | None:
        """Weights that came beside the rows, in place of their own unless they are NaN."""
        return None

    def error(self, row: int, problem: str) -> DataError:
        return DataError(f"{self.place(row)}: {problem}")


class Table(Batch):
    """Rows of named cells."""

    size: int
    names: tuple[str, ...] | None = None
    """The columns, unless each row brings its own."""
    maps: tuple[str, ...] = ()
    """Besides `names`: prefixes, such as `user.`, under which each row brings its own columns."""
    faults: Mapping[int, str] = {}
    """Rows that could not be split into cells. They stand in the batch as empty ones."""
    kinds: U8 | None = None
    """DATA, BLANK or HEADER for each row, where not all are data."""

    opens_file = False
    """Whether these are a file's first rows."""
    share = 1.0
    """About how much of its grid's text belongs to its own rows."""

    def is_in_map(self, name: str) -> bool:
        return fold(name).startswith(tuple(map(fold, self.maps)))

    def head(self, rows: int) -> "Table":
        """The first rows at least, where that saves converting the rest."""
        return self

    def column(self, name: str) -> Any:
        """One column of a file as it was, as an Arrow array. None if there is no such column."""
        return None

    @abc.abstractmethod
    def grid(self, wants: Callable[[str], Want]) -> Grid:
        """The cells, with any BINARY columns last. Unwanted columns may be left out."""


class PickedRows(Table):
    """Some rising rows of data, of another table."""

    def __init__(self, table: Table, rows: I32) -> None:
        self._table, self._rows, self.size = table, rows, len(rows)
        self.source, self.names, self.maps = table.source, table.names, table.maps
        self.share = len(rows) / (int(rows[-1]) + 1)

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    def given_weights(self) -> F64 | None:
        weights = self._table.given_weights()
        return None if weights is None else weights[self._rows]

    def place(self, row: int) -> str:
        return self._table.place(self._rows[row])

    def grid(self, wants: Callable[[str], Want]) -> Grid:
        grid = self._table.head(int(self._rows[-1]) + 1).grid(wants)
        firsts, shapes = grid.cells.firsts[self._rows], grid.cells.shapes[self._rows]
        return Grid(grid.cells._replace(firsts=firsts, shapes=shapes), grid.shapes)


Job: TypeAlias = Callable[[], Batch]
