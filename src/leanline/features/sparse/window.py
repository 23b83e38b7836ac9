"""Work out what the next few hundred words of sparse text are, without regard to lines.

Nearly all words are ordinary: a name, perhaps with a value, or a namespace. Each step is a short
loop of its own over the whole window, since a CPU overlaps short loops far better than a long one.
Any other word is marked for the dialect's own parser, which is the definition of what words mean.
"""

from typing import Any, NamedTuple

import numpy as np

from leanline.features.keys import hash_many
from leanline.features.names import BAR, COLON, LONGEST_BORROWED, LONGEST_TEXT, TOKEN, borrowed
from leanline.features.rows import LARGEST_VALUE
from leanline.jit import F64, I64, U8, U32, U64, inline, outline
from leanline.jit.decimals import ZERO, leading_digit_count, parse_numbers
from leanline.jit.lanes import fabs
from leanline.jit.memory import (
    below_bits,
    count_bits,
    equal_bits,
    equal_bytes,
    first_bits,
    list_bits,
    load_listed,
    load_word,
    prefetch,
    rarely,
    trailing_zeros,
)
from leanline.jit.vectors import (
    WIDE,
    Mask,
    Words,
    counting_wide,
    lane_bits,
    load_wide,
    minimum,
    splat_wide,
    store,
    where,
)
from leanline.read.batches import SPACE

SIZE, AHEAD = 512, 8192

FEATURE, EMPTY, NAMESPACE, ODD = range(4)
"""What a word is. A feature whose value is 0 is as good as empty."""

NEXT, COUNT, VALUED = range(3)
"""A window's state: the word to read next, how many there are, and whether any has a value."""


class Window(NamedTuple):
    size: int
    """Of the whole text. A line end follows it."""
    state: I64
    starts: U32
    """Each word ends one byte before the next starts, so two spaces make an empty word."""
    kinds: U8
    name_ends: U32
    hashes: U64
    """Of the names. A namespace's includes its bar."""
    notes: U64
    """With no namespace yet."""
    values: F64


def new_window(size: int) -> Window:
    kinds = np.uint32, np.uint8, np.uint32, np.uint64, np.uint64, np.float64
    by_word: list[Any] = [np.zeros(SIZE + 128, kind) for kind in kinds]
    return Window(size, np.zeros(3, np.int64), *by_word)


@inline
def _list_words(data: U8, at: int, window: Window) -> tuple[int, bool]:
    """Returns their count, and whether any holds a colon or a bar that does not open it."""
    window.starts[0], count, after_gap, marks = at, 0, np.uint64(1), np.uint64(0)
    while count < SIZE and at <= window.size:
        prefetch(data, at + AHEAD)
        gaps = below_bits(data, at, SPACE + 1)
        if rarely(at + 64 > window.size):
            gaps &= first_bits(window.size + 1 - at)
        inner_bars = equal_bits(data, at, BAR) & ~(gaps << np.uint64(1) | after_gap)
        marks |= equal_bits(data, at, COLON) | inner_bars
        list_bits(window.starts, count + 1, gaps, at + 1)
        count, after_gap, at = count + count_bits(gaps), gaps >> np.uint64(63), at + 64
    store(window.starts, count, counting_wide(window.starts[count]))  # empty words to fill up
    window.starts[count + WIDE] = window.starts[count] + WIDE
    return count, marks != 0


@inline
def _before_mark(word: Words) -> Words:
    return trailing_zeros(equal_bytes(word, COLON) | equal_bytes(word, BAR)) >> 3


@inline
def _name_ends(data: U8, starts: Words, ends: Words, first: Words, second: Words) -> Words:
    count = _before_mark(where(first & 0xFF == BAR, first - BAR, first))
    at = minimum(starts + count, ends)
    while lane_bits((count == 8) & (at < ends)):
        count = where(count == 8, _before_mark(second), 0)
        at = minimum(at + count, ends)
        if rarely((count == 8) & (at < ends)):
            second = load_word(data, at)
    return at


@inline
def _are_indices(first: Words, second: Words, sizes: Words) -> Mask:
    """Up to 16 digits, with no leading zero."""
    digits = leading_digit_count(first)
    digits += where(digits == 8, leading_digit_count(second), 0)
    return (digits == sizes) & ((first & 0xFF != ZERO) | (sizes == 1))


@inline
def _read_names(data: U8, window: Window, word: int, marked: bool, indices: bool) -> None:
    starts, ends = load_wide(window.starts, word), load_wide(window.starts, word + 1) - 1
    first, second = load_listed(data, window.starts, word)
    opens, name_ends = first & 0xFF == BAR, ends
    kinds = where(opens, NAMESPACE, FEATURE)
    if marked or indices:
        name_ends = _name_ends(data, starts, ends, first, second)
        valued, sizes = name_ends < ends, name_ends - starts
        odd = ~(valued & _are_indices(first, second, sizes)) if indices else valued & opens
        kinds = where(odd | (sizes == 0), ODD, kinds)
        store(window.name_ends, word, name_ends)
    if rarely(name_ends - starts > LONGEST_BORROWED):
        kinds = where(name_ends - starts > LONGEST_BORROWED, ODD, kinds)
    store(window.kinds, word, where(ends == starts, EMPTY, kinds))
    store(window.hashes, word, hash_many(data, starts, name_ends, first, second))
    store(window.notes, word, borrowed(TOKEN, 0, starts, name_ends - starts))


@inline
def _read_values(data: U8, window: Window, word: int) -> None:
    marks, ends = load_wide(window.name_ends, word), load_wide(window.starts, word + 1) - 1
    valued = marks < ends
    values = splat_wide(1.0)
    if lane_bits(valued):
        first, second = load_listed(data, window.name_ends, word)
        starts = minimum(marks + 1, ends)
        numbers = parse_numbers(data, starts, ends, first >> 8 | second << 56, second >> 8)
        values = where(valued, numbers, 1.0)
        sizes = fabs(values)
        odd = valued & (first & 0xFF != COLON) | ~(sizes < LARGEST_VALUE)
        if lane_bits(odd | (sizes == 0.0)):
            kinds = load_wide(window.kinds, word)
            kinds = where((kinds == FEATURE) & (sizes == 0.0), EMPTY, kinds)
            store(window.kinds, word, where(odd, ODD, kinds))
    store(window.values, word, values)


@outline
def fill(data: U8, at: int, window: Window, indices: bool) -> None:
    """With the words from `at` on. With `indices`, only `index:value` is ordinary."""
    count, marked = _list_words(data, at, window)
    for word in range(0, count, WIDE):
        _read_names(data, window, word, marked, indices)
    for word in range(0, count if marked else 0, WIDE):
        _read_values(data, window, word)
    # The last word is followed by an odd one. In a huge text, notes can't reach any.
    for word in range(count if window.size < LONGEST_TEXT else 0, count + 1):
        window.kinds[word] = ODD
    window.state[NEXT], window.state[COUNT], window.state[VALUED] = 0, count, marked


@inline
def clear(window: Window) -> None:
    window.state[NEXT] = window.state[COUNT] = 0
