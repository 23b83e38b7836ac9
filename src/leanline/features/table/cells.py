"""What a cell says: that it is missing, a category's value, or a number."""

import math

import numpy as np

from leanline.features.keys import seed_of
from leanline.jit import I32, U8, U64, Word, inline, kernel, outline
from leanline.jit.decimals import DOT, MINUS, ZERO, is_digit, parse_number, parse_number_rarely
from leanline.jit.memory import PADDING, float_from_bits, load_word
from leanline.jit.vectors import Mask, Words, minimum
from leanline.read.batches import BINARY, COMMA, POINT, SPACE, Cells, trimmed

NOT_A_NUMBER = math.inf
"""What `number_in` gives for text, and for infinity. For a missing number it gives NaN."""

ABSENT, BACKSLASH = -1, ord("\\")
SPARE_SIZE = 2 * PADDING


def _words(*texts: bytes) -> tuple[Word, ...]:
    return tuple(np.uint64(int.from_bytes(text, "little")) for text in texts)


_ALWAYS_MISSING = _words(b"nan", b"null")
MISSING_NUMBERS = ("na", "n/a", "nan", "null", "none", "#n/a", "<na>", "\\n", "nat")
_MISSING_NUMBER = _words(*map(str.encode, MISSING_NUMBERS))
_TRUTH = _words(b"true", b"false")
_TRUE, _FALS, _NULL, _NAN = map(int, _words(b"TRUE", b"FALS", b"NULL", b"NAN"))
_INFINITY = _words(b"inf", b"-inf", b"+inf", b"infinity")


@inline
def span(cells: Cells, cell: int) -> tuple[int, int]:
    return trimmed(cells.data, cells.offsets[cell], cells.offsets[cell + 1] - cells.gap)


@kernel
def _identify(cells: Cells, chosen: I32, ids: U64) -> None:
    for row in range(len(chosen)):
        start, end = span(cells, chosen[row]) if chosen[row] != ABSENT else (0, 0)
        ids[row] = seed_of(cells.data, start, end)


def identities(cells: Cells, chosen: I32) -> U64:
    """They are equal where these cells of text are."""
    _identify(cells, chosen, ids := np.empty(len(chosen), np.uint64))
    return ids


@outline
def _lowered(data: U8, start: int, end: int) -> Word:
    """A text of up to 8 bytes in lower case, as a word. 0 for a longer one."""
    word = np.uint64(0)
    for i in range(end - start if end - start <= 8 else 0):
        byte = data[start + i]
        word |= np.uint64(byte + 32 * (ord("A") <= byte <= ord("Z"))) << np.uint64(8 * i)
    return word


@outline
def _is_one_of(data: U8, start: int, end: int, words: tuple[Word, ...]) -> bool:
    return _lowered(data, start, end) in words


@inline
def is_missing(data: U8, start: int, end: int) -> bool:
    """Empty, or null, NaN or `\\N` as programs write them. `NA` and `None` are values: Namibia, no
    cover."""
    if start == end:
        return True
    if data[start] == BACKSLASH:
        return bool(end - start == 2 and data[start + 1] == ord("N"))
    # "Nan" is a name, and a province.
    return bool(
        data[start] | 0x20 == ord("n")
        and _is_one_of(data, start, end, _ALWAYS_MISSING)
        and not (data[start] < data[end - 1] and data[start] == ord("N"))
    )


@inline
def is_truth_value(data: U8, start: int, end: int) -> bool:
    return 4 <= end - start <= 5 and _is_one_of(data, start, end, _TRUTH)


@inline
def may_need_care(data: U8, first: Words, ends: Words) -> Mask:
    """For many cells, given their first words: false where nothing here or in `trimmed` would
    change a cell that is not empty."""
    head, opening = first & 0xDFDFDFDF, first & 0xFF
    before = minimum(ends, 2)
    tail = load_word(data, ends - before) << (2 - before << 3) & 0xFFFF
    word = (head == _TRUE) | (head == _FALS) | (head == _NULL) | (head & 0xFFFFFF == _NAN)
    marked = (opening == 0xC2) | (opening == BACKSLASH) | (first & 0xFFFFFF == 0xBFBBEF)
    spaced = (opening <= SPACE) | marked | (tail >> 8 <= SPACE) | (tail >> 8 == 0xA0)
    return word | spaced | (tail == ZERO << 8 | DOT)


@outline
def is_missing_number(data: U8, start: int, end: int) -> bool:
    return start == end or _is_one_of(data, start, end, _MISSING_NUMBER)


@outline
def is_not_finite(data: U8, start: int, end: int) -> bool:
    start += data[start] == MINUS and end - start > 1
    return (
        _is_one_of(data, start, end, _INFINITY) or _lowered(data, start, end) == _ALWAYS_MISSING[0]
    )


@inline
def without_point_zero(data: U8, start: int, end: int) -> int:
    """Where `7.0` ends as the value `7`. Every other spelling stays as it is."""
    if end - start < 3 or not (data[end - 1] == ZERO) & (data[end - 2] == DOT):
        return end
    for at in range(start + (data[start] == MINUS), end - 2):
        if not is_digit(data[at]):
            return end
    return end - 2


@outline
def _dressed_number(data: U8, start: int, end: int, form: int, spare: U8) -> float:
    """A number with a decimal comma, thousands separators, a typographic minus or a unit sign."""
    size, run, grouped, whole = 0, 0, False, True
    at = start
    while at < end and size < SPARE_SIZE - PADDING:
        byte, width = int(np.int64(data[at])), 1
        if byte >= 0xC2:
            width = 2 if byte < 0xE0 else 3
            byte = int(np.int64(load_word(data, at))) & ((1 << 8 * width) - 1)
        at += width
        separates = byte in (SPACE, 0xA0C2, 0xAF80E2) or (form > 0 and byte == POINT + COMMA - form)
        if byte in (ord("$"), 0xA3C2, 0xAC82E2, ord("%")) and (run == 0 or at == end):  # $ £ € %
            continue
        if separates and whole and at < end and is_digit(data[at]):
            if run != 3 if grouped else not 1 <= run <= 3 or spare[size - run] == ZERO:
                return math.nan
            run, grouped = 0, True
            continue
        if separates and byte != DOT and byte != COMMA and not (run and is_digit(data[at])):
            continue  # between a sign and the digits
        if byte < 0x80 and is_digit(byte):
            run += 1
        elif run or byte == form:
            if separates or (whole and grouped and run != 3):
                return math.nan
            whole = False
        spare[size] = DOT if byte == form else MINUS if byte == 0x9288E2 else min(byte, 0xFF)
        size += 1
    if at < end or (whole and grouped and run != 3) or (form == COMMA and data[start] == DOT):
        return math.nan
    return parse_number_rarely(spare, 0, size)


@inline
def number_in(cells: Cells, cell: int, form: int, spare: U8) -> float:
    data = cells.data
    if form == BINARY:
        value: float = float_from_bits(load_word(data, cells.offsets[cell]))
    else:
        start, end = span(cells, cell)
        value = parse_number(data, start, end) if form != COMMA else math.nan
        if math.isnan(value) and not is_missing_number(data, start, end):
            value = _dressed_number(data, start, end, form, spare)
            return NOT_A_NUMBER if not math.isfinite(value) else value
    return NOT_A_NUMBER if math.isinf(value) else value


@outline
def is_word(cells: Cells, cell: int, form: int) -> bool:
    """Whether a cell that is no number wasn't meant as one: `V57` or `?`, not `1,5` or `inf`."""
    if form == BINARY:
        return False
    data, (start, end) = cells.data, span(cells, cell)
    digits = letters = False
    for at in range(start, end):
        is_full_width = data[at] == 0xEF and data[at + 1] == 0xBC and 0x90 <= data[at + 2] <= 0x99
        digits |= is_digit(data[at]) or is_full_width
        letters |= ord("a") <= data[at] | 0x20 <= ord("z")
    infinite = is_not_finite(data, start, end) or math.isinf(parse_number_rarely(data, start, end))
    return (letters or not digits) and not infinite
