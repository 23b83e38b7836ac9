"""JSON Lines, parsed by the standard library with numbers left as they were written."""

import json
from typing import Any

import pyarrow as pa

from leanline.errors import DataError
from leanline.read.batches import Mark
from leanline.read.blocks import Block
from leanline.read.columns import string_array
from leanline.read.dicts import DictTable, cell_text, flattened
from leanline.read.options import find_name

DEEPEST = 32

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def parse_json(text: str) -> Any:
    """Raises ValueError. Long ids stay exact, since no number is converted here."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if text.count("{") + text.count("[") > DEEPEST and _too_deep(value):
        raise ValueError("it is nested too deeply")
    return value


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        members = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
        level = [v for group in members if set(map(type, group)) != {str} for v in group]
    return bool(level)


class JsonTable(DictTable):
    def __init__(self, block: Block) -> None:
        self._block, self._lines = block, []
        rows: list[Any] = []
        faults = {}
        for number, line in enumerate(
            block.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        ):
            if line := line.strip(" \t\ufeff"):
                if line[0] == "[" and block.first_line == 1 and not rows:
                    raise DataError(
                        f"{block.place(number)}: this is a JSON array. Write one object on each "
                        "line (JSON Lines), for example with: jq -c '.[]'"
                    )
                try:
                    rows.append(parse_json(line))
                except ValueError as error:
                    faults[len(rows)] = f"bad JSON: {getattr(error, 'msg', error)}"
                    rows.append({})
                self._lines.append(number)
        super().__init__(block.source, rows)
        self.opens_file = block.first_line == 1 and block.source.path is not None
        self.faults = {**self.faults, **faults}

    def column(self, name: str) -> pa.Array | None:
        rows = list(map(flattened, self.rows))
        keys = list(dict.fromkeys(key for row in rows for key in row))
        if (at := find_name(name, keys)) is None:
            return None if self.opens_file else string_array([""] * len(rows))
        return string_array([cell_text(row.get(keys[at])) for row in rows])

    def place(self, row: int) -> str:
        return self._block.place(self._lines[row])

    def mark(self, rows: int | None = None) -> Mark:
        return self._block.mark(None if rows is None else self._lines[rows])
