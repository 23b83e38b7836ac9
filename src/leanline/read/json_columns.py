"""Regular JSON Lines as Arrow columns, which is several times quicker than as Python objects.

Arrow's parser needs one type for each key, and rounds fractions. So it is given the types that
earlier lines had, and takes only those blocks whose cells it would leave as they were written.
"""

import collections
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from leanline.jit import U8, Word, inline, kernel
from leanline.jit.memory import below_bits, equal_bits, first_bits
from leanline.read.batches import SPACE, Want
from leanline.read.blocks import CR, LF, Block
from leanline.read.columns import string_array, text_cells
from leanline.read.frames import ArrowTable
from leanline.read.options import fold

SAMPLE_BYTES = 1 << 17

DEEPEST = 8

_OPEN, _CLOSE, _END_OF_LIST, _COMMA = b"{}],"
_MINUS_ZERO, _MINUS_NAN, _INF = map(tuple, (b"-0", b"-NaN", b"Inf"))

_EMPTY = string_array([""])[0]

_SCALARS = {
    frozenset(): pa.null(),
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


@inline
def _value_bits(data: U8, at: int, text: tuple[int, ...]) -> Word:
    """One bit for each of 64 places, set where a value might be spelled so."""
    end = at + len(text)
    found = equal_bits(data, end, _COMMA) | below_bits(data, end, SPACE + 1)
    found |= equal_bits(data, end, _CLOSE) | equal_bits(data, end, _END_OF_LIST)
    for i in range(len(text)):
        found &= equal_bits(data, at + i, text[i])
    return found


@kernel
def _is_plain(data: U8, size: int) -> bool:
    """Arrow minds no lines, so each must open and close with a brace. It also drops the sign of
    `-0`, and some of its versions take `-NaN` and `Inf` for JSON."""
    odd = np.uint64(data[0] != _OPEN)
    for at in range(0, size - 1, 64):
        returns, feeds = equal_bits(data, at, CR), equal_bits(data, at, LF)
        next_feeds = equal_bits(data, at + 1, LF)
        before_end = (next_feeds | equal_bits(data, at + 1, CR)) & ~returns
        found = before_end & ~equal_bits(data, at, _CLOSE)
        found |= (feeds | returns & ~next_feeds) & ~equal_bits(data, at + 1, _OPEN)
        found |= _value_bits(data, at, _MINUS_ZERO) | _value_bits(data, at, _MINUS_NAN)
        odd |= (found | _value_bits(data, at, _INF)) & first_bits(size - 1 - at)
    return bool(odd == 0)


def count_plain_lines(block: Block) -> int:
    """The lines of a block that `JsonColumns` may be given, and 0 for any other."""
    if not _is_plain(block.data, block.size):
        return 0
    return block.line_ends + (int(block.data[block.size - 1]) not in (CR, LF))


def _common_type(values: Sequence[Any], depth: int = 0) -> pa.DataType:
    """Raises KeyError if there is none."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if kinds == {dict} and depth < DEEPEST:
        members = collections.defaultdict(list)
        for key, value in itertools.chain.from_iterable(map(dict.items, filter(None, values))):
            members[key].append(value)
        return pa.struct({key: _common_type(some, depth + 1) for key, some in members.items()})
    if kinds == {list} and depth < DEEPEST:
        items = [*itertools.chain.from_iterable(filter(None, values))]
        return pa.list_(_common_type(items, DEEPEST))
    return _SCALARS[kinds]


def _leaves(fields: Any, prefix: str = "") -> Iterator[tuple[str, pa.DataType]]:
    for field in fields:
        if pa.types.is_struct(field.type) and field.type.num_fields:
            yield from _leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.type


class _Types:
    def __init__(self, schema: pa.Schema) -> None:
        leaves = list(_leaves(schema))
        self.schema, self.names = schema, tuple(name for name, _ in leaves)
        self._fractions = [name for name, kind in leaves if kind == pa.float64()]
        self._vectors = [name for name, kind in leaves if kind == pa.list_(pa.float64())]
        self._distinct = len(set(map(fold, self.names))) == len(leaves)

    def suit(self, block: Block, wants: Callable[[str], Want]) -> bool:
        """Rows may spell a column in two ways, and a table can't. It also takes room for the keys
        that they lack."""
        return (
            self._distinct
            and 2 * len(self.names) * block.line_ends <= block.size
            and all(wants(name) in (Want.NUMBERS, Want.NOTHING) for name in self._fractions)
            and all(wants(name) is Want.NOTHING for name in self._vectors)
        )


class KnownTypes:
    """Of one file's keys. Threads share it freely, since it changes nothing but the speed."""

    def __init__(self) -> None:
        self.latest, self._surprises = _Types(pa.schema([])), 0

    def learn(self, block: Block) -> bool:
        """From ever more lines and ever more rarely, so that an irregular file loses little."""
        surprises = self._surprises = self._surprises + 1
        if surprises.bit_count() > 1:
            return False
        lines = bytes(block.view).splitlines()[:: block.size // (SAMPLE_BYTES * surprises) + 1]
        try:
            found = pa.schema(_common_type(list(map(json.loads, lines))))
            both = pa.unify_schemas([self.latest.schema, found], promote_options="permissive")
        except (ValueError, KeyError, RecursionError, pa.ArrowException):
            return False
        self.latest = _Types(both)
        return True


class JsonColumns:
    """A block of plain lines, which is parsed when it is first asked for in a way that suits."""

    def __init__(self, block: Block, rows: int, known: KnownTypes) -> None:
        self._block, self._rows, self._known = block, rows, known
        self._types = known.latest
        self._table: ArrowTable | None = None

    def table(self, wants: Callable[[str], Want]) -> ArrowTable | None:
        for last_try in False, True:
            self._types = self._types if self._table else self._known.latest
            if not self._types.suit(self._block, wants):
                return None
            self._table = self._table or self._parse()
            if self._table or last_try or not self._known.learn(self._block):
                break
        return self._table

    def column(self, name: str) -> pa.Array | None:
        """As text. None if that takes the exact parser."""
        table = self.table(lambda each: Want.TEXT if fold(each) == fold(name) else Want.NOTHING)
        found = table.column(name) if table else None
        return None if found is None else text_cells(found).view(pa.string()).fill_null(_EMPTY)

    def _parse(self) -> ArrowTable | None:
        try:
            found = pyarrow.json.read_json(
                pa.BufferReader(self._block.view),
                pyarrow.json.ReadOptions(use_threads=False, block_size=self._block.size + 1),
                pyarrow.json.ParseOptions(self._types.schema, unexpected_field_behavior="error"),
            )
            found.validate(full=True)
        except pa.ArrowException:
            return None
        if found.num_rows != self._rows or not found.num_columns:
            return None
        table = ArrowTable(self._block.source, found.combine_chunks().to_batches()[0], 0)
        return table if table.names == self._types.names else None
