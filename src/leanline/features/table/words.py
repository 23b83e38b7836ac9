"""The features of a text: lower-cased words, and for Chinese, Japanese and Korean, which don't put
spaces between words, characters and pairs of characters."""

import math
import unicodedata

import numpy as np

from leanline.features.keys import key_of
from leanline.features.rows import Cursor, Prefix, Rows, SeenKeys, add, has_room, overflowed
from leanline.jit import U8, U32, constant, inline, outline
from leanline.jit.buffers import put

GAP, LETTER, IDEOGRAPH, SYMBOL, SILENT = range(5)
"""What a character is to the tokeniser. A symbol, such as an emoji, is a word of its own."""

_TABLE_SIZE = 0x20000
_UNSPACED = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1100, 0x11FF),
    (0x3005, 0x3007),
    (0x3040, 0x31FF),
    (0x3400, 0x9FFF),
    (0xAC00, 0xD7AF),
    (0xF900, 0xFAFF),
)


@constant
def _characters() -> U32:
    """For each code point, its kind times 2²⁴ plus the code point of its plain lower-case form."""

    def entry(code: int) -> int:
        plain = unicodedata.normalize("NFKC", chr(code))  # full-width letters, for one
        plain = plain if len(plain) == 1 else chr(code)
        plain = (plain.casefold() if len(plain.casefold()) == 1 else plain.lower())[0]
        category, code = unicodedata.category(plain), ord(plain)
        if category == "Cf" or 0xFE00 <= code <= 0xFE0F:
            kind = GAP if code == 0x200B else SILENT
        elif category[0] in "LMN":
            kind = IDEOGRAPH if any(low <= code <= high for low, high in _UNSPACED) else LETTER
        else:
            kind = SYMBOL if category == "So" else GAP
        return kind << 24 | code

    return np.array([entry(code) for code in range(_TABLE_SIZE)], np.uint32)


@inline
def read_character(data: U8, at: int) -> tuple[int, int, int]:
    """The kind and lower-case code point of the UTF-8 character at `at`, and where it ends."""
    code, size = int(np.int64(data[at])), 1
    if code >= 0x80:
        size = 2 + (code >= 0xE0) + (code >= 0xF0)
        code &= 0x7F >> size
        for i in range(1, size):
            code = code << 6 | data[at + i] & 0x3F
        if code >= _TABLE_SIZE:
            return IDEOGRAPH if code < 0x40000 else SILENT, int(code), at + size
    entry = np.int64(_characters()[code])
    return int(entry >> 24), int(entry & 0xFFFFFF), at + size


@inline
def _put_character(target: U8, to: int, code: int) -> int:
    if code < 0x80:
        target[np.uint64(to)] = code
        return to + 1
    tail = 1 + (code >= 0x800) + (code >= 0x10000)
    target[to] = 0xFF80 >> tail | code >> 6 * tail
    for i in range(1, tail + 1):
        target[to + i] = 0x80 | code >> 6 * (tail - i) & 0x3F
    return to + tail + 1


@outline
def add_words(
    out: Rows,
    seen: SeenKeys,
    cursor: Cursor,
    column: Prefix,
    group: int,
    data: U8,
    at: int,
    end: int,
) -> Cursor:
    (name_start, name_end, seed), name = column, out.names.written
    first, previous, paired = cursor.entries, 0, False
    while at < end:
        kind, code, after = read_character(data, at)
        if kind in (GAP, SILENT):
            at, previous = after, 0
            continue
        # Lower case takes at most half as many bytes again.
        if not has_room(out, cursor, name_end - name_start + 2 * (end - at) + 8):
            return overflowed(cursor)
        word = put(name, cursor.name_end, out.names.columns, name_start, name_end) + 1
        name[word - 1] = ord(":")
        paired = kind == IDEOGRAPH and previous != 0
        to = _put_character(name, word, previous) if paired else word
        to = _put_character(name, to, code)
        if paired:  # and come back for the character alone
            previous = 0
        else:
            at, previous = after, code if kind == IDEOGRAPH else 0
        while kind == LETTER and at < end:
            following, code, after = read_character(data, at)
            if following == LETTER:
                to = _put_character(name, to, code)
            elif following != SILENT:
                break
            at = after
        cursor = add(out, seen, cursor, key_of(name, word, to, seed), 1.0, group, to)

    if cursor.name_end < 0 or not len(out.values):
        return overflowed(cursor)
    # Repeats say less and less, and a long text must not outweigh the rest of its row.
    total = 0.0
    for entry in range(first, cursor.entries):
        total += out.values[entry]
    scale = math.sqrt(2 / max(total, 2.0))
    for entry in range(first, cursor.entries):
        out.values[entry] = math.sqrt(out.values[entry]) * scale
    return cursor
