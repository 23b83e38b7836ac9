"""The items of a cell: a list's, or those of text such as `a|b`, `a, b` or `['a', 'b']`."""

import re

from leanline.jit import I32, U8, inline, kernel
from leanline.read.batches import trimmed
from leanline.read.spelling import LIST_MARK

SEPARATORS, WRAPPING = LIST_MARK + "\x02|,;", "[]{}\"' "
"""The second separator is Hive's."""
MARK = ord(LIST_MARK)
_SEPARATORS, _WRAPPING = tuple(SEPARATORS.encode()), tuple(WRAPPING.encode())


@inline
def is_separator(byte: int) -> bool:
    return byte in _SEPARATORS


@inline
def next_item(data: U8, at: int, end: int, in_text: bool) -> tuple[int, int, int]:
    """The span of the item at `at`, and where the next one starts."""
    stop = at
    while stop < end and not (is_separator(data[stop]) if in_text else data[stop] == MARK):
        stop += 1
    first, last = trimmed(data, at, stop)
    while in_text and first < last and data[first] in _WRAPPING:
        first += 1
    while in_text and first < last and data[last - 1] in _WRAPPING:
        last -= 1
    return first, last, stop + 1


def items_of(text: str) -> list[str]:
    """For inference."""
    return [item.strip(WRAPPING) for item in re.split(f"[{SEPARATORS}]", text)]


@kernel
def by_position(data: U8, cells: I32, width: int, items: I32) -> int:
    """Give each of these spans `width` spans of items. Returns the most that any has."""
    most = 0
    for cell in range(len(cells) // 2):
        at, end, count = cells[2 * cell], cells[2 * cell + 1], 0
        at += at < end and data[at] == MARK
        while at < end:
            first, last, at = next_item(data, at, end, True)
            if count < width:
                items[2 * (cell * width + count)] = first
                items[2 * (cell * width + count) + 1] = last
            count += 1
        most = max(most, count)
    return most
