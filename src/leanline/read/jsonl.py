"""JSON Lines, parsed by the standard library with numbers left as they were written. That defines
what a line means, and `json_columns` is a quicker way to the same cells."""

import itertools
import json
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from leanline.errors import DataError
from leanline.read.batches import Grid, Mark, Want
from leanline.read.blocks import Block
from leanline.read.dicts import DictTable
from leanline.read.json_columns import JsonColumns, KnownTypes, count_plain_lines

DEEPEST = 32

PART_BYTES = 1 << 14
"""The text that is held as Python objects at one time. More would not fit in the CPU's cache."""

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_FENCE = str(random.SystemRandom().getrandbits(60))


def parse_json(text: str, rows: int = 0) -> Any:
    """Raises ValueError. Long ids stay exact, since no number is converted here. The text
    may be an array of so many objects, its `rows`."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if text.count("{") + text.count("[") > DEEPEST + rows - 1 and _too_deep(
        value if rows else [value]
    ):
        raise ValueError("it is nested too deeply")
    return value


def _too_deep(level: list[Any]) -> bool:
    for _ in range(DEEPEST):
        members = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
        level = [v for group in members if set(map(type, group)) != {str} for v in group]
    return bool(level)


def _stripped_lines(block: Block) -> list[str]:
    text = (
        block.text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in block.text else block.text
    )
    return [line.strip(" \t\ufeff") for line in text.split("\n")]


def _parse_together(lines: list[str]) -> list[Any] | None:
    """As one array, which is several times quicker. None if any line needs to be looked at alone.
    A number that no input can know stands between the lines, to show that each is one value."""
    try:
        values = parse_json(f"[{f',{_FENCE},'.join(lines)}]", len(lines))
    except ValueError:
        return None
    whole = len(values) == 2 * len(lines) - 1 and values[1::2] == [_FENCE] * (len(lines) - 1)
    return values[::2] if whole and set(map(type, values[::2])) == {dict} else None


def _parse_line(line: str) -> dict[str, Any] | DataError:
    try:
        row = parse_json(line)
    except ValueError as error:
        return DataError(f"bad JSON: {getattr(error, 'msg', error)}")
    return row if type(row) is dict else DataError("a row must be an object of named fields")


def _parse_lines(lines: list[str]) -> list[Any]:
    return _parse_together(lines) or list(map(_parse_line, lines))


class JsonTable(DictTable):
    def __init__(self, block: Block, types: KnownTypes, sampled: int) -> None:
        plain = count_plain_lines(block) if block.first_line > max(sampled, 1) else 0
        self._block, self._columns = block, JsonColumns(block, plain, types) if plain else None
        self._lines: Sequence[int] = range(plain) or list(
            itertools.compress(itertools.count(), _stripped_lines(block))
        )
        if block.first_line == 1 and block.text.lstrip(" \t\r\n\ufeff")[:1] == "[":
            raise DataError(
                f"{self.place(0)}: this is a JSON array. Write one object on each "
                "line (JSON Lines), for example with: jq -c '.[]'"
            )
        super().__init__(block.source, len(self._lines))
        self.opens_file = block.first_line == 1 and block.source.path is not None

    @property
    def nbytes(self) -> int:
        return 4 * self._block.size

    def parts(self) -> Iterator[list[Any]]:
        filled = list(filter(None, _stripped_lines(self._block)))
        step = PART_BYTES * len(filled) // (self._block.size + 1) + 1
        return (_parse_lines(filled[at : at + step]) for at in range(0, len(filled), step))

    def grid(self, wants: Callable[[str], Want]) -> Grid:
        table = self._columns and not self._grid and self._columns.table(wants)
        return table.grid(wants) if table else super().grid(wants)

    def column(self, name: str) -> pa.Array | None:
        if self._columns and not self._grid and (found := self._columns.column(name)) is not None:
            return found
        return super().column(name)

    def place(self, row: int) -> str:
        return self._block.place(self._lines[row])

    def mark(self, rows: int | None = None) -> Mark:
        return self._block.mark(None if rows is None else self._lines[rows])
