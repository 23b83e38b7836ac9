"""Names on demand. Few entries are new to the vocabulary, so an encoder leaves only a one-word note
of how to spell each, and `put_name` follows it. A note's low four bits are its kind.

The scalar parsers write `user^age` and `site=a` out themselves, and must spell them the same way.
"""

from typing import NamedTuple

import numpy as np

from leanline.jit import U8, U64, Word, inline, kernel, outline
from leanline.jit.buffers import digits_of, put
from leanline.jit.decimals import MINUS, PLUS
from leanline.jit.memory import (
    PADDING,
    below_bits,
    equal_bits,
    prefetch,
    store_word,
    trailing_zeros,
)
from leanline.read.batches import SPACE

WRITTEN, CELL, TOKEN, INDEX, WHOLE, LINE, NEAR, FAR, PAIR = range(9)
"""Spelled out by the encoder; `site=a` and `user^age`, with their ends from the input; `17`,
`age=39`, `age`, `age~+2` and `age@2^5`, from a number; and crosses, whose kinds go on from PAIR
for three and four parents."""

LONGEST_TEXT, LONGEST_BORROWED = 1 << 26, 255
"""Beyond these, a note can't point into the input."""

MOST_WRITTEN = 1 << 32
"""The bytes of names that notes can point into."""

PARENT_BITS = 20
"""Of the entry by which a cross's note points to a parent."""

COLON, BAR, CARET, EQUALS = b":|^="

NOT_TEXT = 0xFF
"""No UTF-8 text holds this byte. It ends a column's name, and opens a cross's."""

COLUMN_SHIFT, _BIAS = 34, 1 << 29
_POWER, _NEGATIVE_POWER = (int.from_bytes(text, "little") for text in (b"@2^", b"@-2^"))


class Names(NamedTuple):
    notes: U64
    """One for each entry. Empty if the rows are only to be scored."""
    written: U8
    text: U8
    """The input."""
    columns: U8


@inline
def written(start: int, end: int) -> Word:
    return np.uint64(start << 32 | end - start << 4 | WRITTEN)


@inline
def borrowed(kind: int, owner: Word, start: Word, size: Word) -> Word:
    """`owner` is where the name of the column or namespace starts."""
    return owner << 38 | start << 12 | size << 4 | kind


@inline
def numbered(kind: int, column: int, number: int) -> Word:
    """For FAR, the lowest bit of the number is a sign, and the rest is the power."""
    return np.uint64(column << COLUMN_SHIFT | number + _BIAS << 4 | kind)


@inline
def of_cross(parents: int, first: Word, second: Word, third: Word) -> Word:
    """By the entries of all parents but the last."""
    return ((third << PARENT_BITS | second) << PARENT_BITS | first) << 4 | PAIR + parents - 2


@inline
def token_end(data: U8, at: int, mark: int) -> int:
    """The first space, line end, colon or `mark` from `at`."""
    while True:
        found = below_bits(data, at, SPACE + 1) | equal_bits(data, at, COLON)
        found |= equal_bits(data, at, mark)
        if found:
            return int(at + trailing_zeros(found))
        at += 64


@inline
def _add(target: U8, to: int, source: U8, start: int, end: int) -> int:
    if to + end - start + PADDING <= len(target):
        put(target, to, source, start, end)
    return to + end - start


@inline
def _add_word(target: U8, to: int, word: Word, size: int) -> int:
    if to + size + PADDING <= len(target):
        store_word(target, to, word)
    return to + size


@inline
def _add_column(target: U8, to: int, columns: U8, start: int) -> int:
    end = start
    while not equal_bits(columns, end, NOT_TEXT):
        end += 64
    return _add(
        target, to, columns, start, end + trailing_zeros(equal_bits(columns, end, NOT_TEXT))
    )


@outline
def _add_number(target: U8, to: int, kind: int, number: int) -> int:
    if kind == FAR:
        to = _add_word(target, to, _NEGATIVE_POWER if number & 1 else _POWER, 3 + (number & 1))
        number >>= 1
    elif kind != INDEX:
        to = _add_word(target, to, ord("~") if kind == NEAR else EQUALS, 1)
    signed = number < 0 or (number > 0 and kind == NEAR)
    to = _add_word(target, to, MINUS if number < 0 else PLUS, signed)
    word, size = digits_of(abs(number))
    return _add_word(target, to, word, size)


@inline
def put_name(names: Names, keys: U64, entry: int, target: U8, to: int) -> int:
    """Returns where the name ends. It is written only if `PADDING` bytes of room follow that."""
    note, text = int(np.int64(names.notes[entry])), names.text
    kind, low, high = note & 15, note >> 4, note >> 32 & 0xFFFFFFFF
    if kind == WRITTEN:
        return _add(target, to, names.written, high, high + (low & 0xFFFFFFF))
    if kind <= TOKEN:
        owner, start = high >> 6, low >> 8 & LONGEST_TEXT - 1
        if kind == CELL:
            to = _add_word(target, _add_column(target, to, names.columns, owner), EQUALS, 1)
        elif text[owner] > SPACE:
            to = _add(target, to, text, owner, token_end(text, owner, BAR))
            to = _add_word(target, to, CARET, text[owner] not in (COLON, BAR))
        return _add(target, to, text, start, start + (low & LONGEST_BORROWED))
    if kind >= PAIR:
        to = _add_word(target, to, NOT_TEXT, 1)
        for i in range(kind - PAIR + 1):
            to = _add_word(target, to, keys[low >> PARENT_BITS * i & (1 << PARENT_BITS) - 1], 8)
        return to
    first, second = high >> 2, low & 2 * _BIAS - 1
    if kind != INDEX:
        to = _add_column(target, to, names.columns, first)
    return to if kind == LINE else _add_number(target, to, kind, second - _BIAS)


@inline
def fetch_name(names: Names, entry: int) -> None:
    """Start to fetch the bytes that `put_name` will want."""
    note = np.int64(names.notes[entry])
    if note & 15 == WRITTEN:
        prefetch(names.written, note >> 32)
    elif note & 15 <= TOKEN:
        prefetch(names.text, note >> 12 & LONGEST_TEXT - 1)
        prefetch(names.text, note >> 38 & LONGEST_TEXT - 1)


@kernel
def write_out(names: Names, keys: U64, target: U8, to: int) -> int:
    """Spell every name into `target`, and point the notes there. Without a target, only measure."""
    for entry in range(len(keys)):
        start, to = to, put_name(names, keys, entry, target, to)
        if len(target):
            names.notes[entry] = written(start, to)
    return to


def spelled(names: Names, keys: U64, entries: np.ndarray) -> list[str]:
    """The names of these entries, none of which is a cross."""
    some = names._replace(notes=names.notes[entries])
    text = np.empty(write_out(some, keys[entries], np.empty(0, np.uint8), 0) + PADDING, np.uint8)
    write_out(some, keys[entries], text, 0)
    spans = ((note >> 32, note >> 4 & 0xFFFFFFF) for note in some.notes.tolist())
    return [text[at : at + size].tobytes().decode(errors="replace") for at, size in spans]
