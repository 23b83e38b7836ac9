"""The features of a text: lower-cased words, and for Chinese, Japanese and Korean, which don't put
spaces between words, characters and pairs of characters. Pairs of words and parts of words may be
added."""

import math
import unicodedata

import numpy as np

from leanline.features.keys import group_of, key_of, uncrossed
from leanline.features.rows import Cursor, Prefix, Rows, SeenKeys, add, has_room, overflowed
from leanline.features.table import parts
from leanline.jit import U8, U32, constant, inline, outline
from leanline.jit.buffers import put

GAP, LETTER, IDEOGRAPH, SYMBOL, SILENT = range(5)
"""What a character is to the tokeniser. A symbol, such as an emoji, is a word of its own."""

SUBWORD, LONGEST_SUBWORD = 4, 16
"""In characters, and in bytes."""

TABLE_SIZE = 0x20000
_UNSPACED = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1100, 0x11FF),
    (0x3005, 0x3007),
    (0x3040, 0x31FF),
    (0x3400, 0x9FFF),
    (0xAC00, 0xD7AF),
    (0xF900, 0xFAFF),
)


def classified(character: str) -> tuple[int, str]:
    """Its kind, and its plain lower-case form."""
    plain = unicodedata.normalize("NFKC", character)  # full-width letters, for one
    plain = plain if len(plain) == 1 else character
    plain = (plain.casefold() if len(plain.casefold()) == 1 else plain.lower())[0]
    category, code = unicodedata.category(plain), ord(plain)
    if category == "Cf" or 0xFE00 <= code <= 0xFE0F:
        return GAP if code == 0x200B else SILENT, plain
    if category[0] in "LMN":
        return IDEOGRAPH if any(low <= code <= high for low, high in _UNSPACED) else LETTER, plain
    return SYMBOL if category == "So" else GAP, plain


@inline
def rare_kind(code: int) -> int:
    """From `TABLE_SIZE` on, where there is no case."""
    return IDEOGRAPH if code < 0x40000 else SILENT


@constant
def _characters() -> U32:
    """For each code point, its kind times 2²⁴ plus the code point of its plain form."""
    entries = map(classified, map(chr, range(TABLE_SIZE)))
    return np.array([kind << 24 | ord(plain) for kind, plain in entries], np.uint32)


@inline
def read_character(data: U8, at: int) -> tuple[int, int, int]:
    """The kind and lower-case code point of the UTF-8 character at `at`, and where it ends."""
    code, size = int(np.int64(data[at])), 1
    if code >= 0x80:
        size = 2 + (code >= 0xE0) + (code >= 0xF0)
        code &= 0x7F >> size
        for i in range(1, size):
            code = code << 6 | data[at + i] & 0x3F
        if code >= TABLE_SIZE:
            return rare_kind(code), int(code), at + size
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


@inline
def _put_letters(name: U8, to: int, data: U8, at: int, end: int) -> tuple[int, int]:
    """The letters from `at` on, in lower case. Returns where they end in `name` and in `data`."""
    while at < end:
        kind, code, after = read_character(data, at)
        if kind == LETTER:
            to = _put_character(name, to, code)
        elif kind != SILENT:
            break
        at = after
    return to, at


@inline
def _begin_name(out: Rows, cursor: Cursor, column: Prefix, text_size: int) -> int:
    """Write `column:`, and return where it ends, or 0 if there is no room for a feature of so much
    text. Lower case takes at most half as many bytes again."""
    if not has_room(out, cursor, column.end - column.start + 2 * text_size + 2 * LONGEST_SUBWORD):
        return 0
    word = put(out.names.written, cursor.name_end, out.names.columns, column.start, column.end) + 1
    out.names.written[word - 1] = ord(":")
    return word


@inline
def _add_words(
    out: Rows, seen: SeenKeys, cursor: Cursor, column: Prefix, data: U8, at: int, end: int
) -> Cursor:
    name, previous = out.names.written, 0
    while at < end:
        kind, code, after = read_character(data, at)
        if kind in (GAP, SILENT):
            at, previous = after, 0
            continue
        word = _begin_name(out, cursor, column, end - at)
        if not word:
            return overflowed(cursor)
        paired = kind == IDEOGRAPH and previous != 0
        to = _put_character(name, word, previous) if paired else word
        to = _put_character(name, to, code)
        if paired:  # and come back for the character alone
            previous = 0
        else:
            at, previous = after, code if kind == IDEOGRAPH else 0
        if kind == LETTER:
            to, at = _put_letters(name, to, data, at, end)
        key = key_of(name, word, to, column.seed)
        cursor = add(out, seen, cursor, key, 1.0, group_of(column.seed), to)
    return cursor


@outline
def _next_word(data: U8, at: int, end: int) -> int:
    while at < end and read_character(data, at)[0] != LETTER:
        at = read_character(data, at)[2]
    return at


@outline
def _add_pairs(
    out: Rows, seen: SeenKeys, cursor: Cursor, column: Prefix, data: U8, at: int, end: int
) -> Cursor:
    """`not good`, for each two words in a row."""
    name, at, group = out.names.written, _next_word(data, at, end), uncrossed(group_of(column.seed))
    while at < end:
        word = _begin_name(out, cursor, column, end - at)
        if not word:
            return overflowed(cursor)
        to, at = _put_letters(name, word, data, at, end)
        name[to], at = ord(" "), _next_word(data, at, end)
        if at < end:
            to, _ = _put_letters(name, to + 1, data, at, end)
            cursor = add(out, seen, cursor, key_of(name, word, to, column.seed), 1.0, group, to)
    return cursor


@outline
def _add_subwords(
    out: Rows, seen: SeenKeys, cursor: Cursor, column: Prefix, data: U8, at: int, end: int
) -> Cursor:
    """`~<tas`, `~tast`, `~asty` and `~sty>`, for `tasty`."""
    name, at, opens = out.names.written, _next_word(data, at, end), True
    group = uncrossed(group_of(column.seed))
    while at < end:
        word = _begin_name(out, cursor, column, 0)
        if not word:
            return overflowed(cursor)
        name[word], name[word + 1] = ord("~"), ord("<")
        to, size, after, following = word + 1 + opens, int(opens), at, at
        while size < SUBWORD and after < end:
            kind, code, beyond = read_character(data, after)
            if kind != LETTER:
                break
            following = beyond if size == 0 else following
            to, size, after = _put_character(name, to, code), size + 1, beyond
        if size == SUBWORD:
            at, opens = following, False
        else:
            name[to], to, at, opens = ord(">"), to + 1, _next_word(data, after, end), True
        cursor = add(out, seen, cursor, key_of(name, word, to, column.seed), 1.0, group, to)
    return cursor


@outline
def add_text(
    out: Rows,
    seen: SeenKeys,
    cursor: Cursor,
    column: Prefix,
    chosen: int,
    data: U8,
    at: int,
    end: int,
) -> Cursor:
    """The chosen parts. Only words take part in crosses."""
    for part in parts.WORDS, parts.PAIRS, parts.SUBWORDS:
        first = cursor.entries
        if chosen & part == parts.WORDS:
            cursor = _add_words(out, seen, cursor, column, data, at, end)
        elif chosen & part == parts.PAIRS:
            cursor = _add_pairs(out, seen, cursor, column, data, at, end)
        elif chosen & part:
            cursor = _add_subwords(out, seen, cursor, column, data, at, end)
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
