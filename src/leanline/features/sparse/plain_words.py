"""Take runs of ordinary words from a window into a row, a vector at a time."""

from typing import NamedTuple

import numpy as np

from leanline.features.keys import as_seed, group_of
from leanline.features.names import borrowed
from leanline.features.rows import Cursor, Rows, append_many
from leanline.features.sparse.window import (
    COUNT,
    FEATURE,
    NAMESPACE,
    NEXT,
    ODD,
    VALUED,
    Window,
    fill,
)
from leanline.jit import Word, inline
from leanline.jit.memory import load_word, rarely, trailing_zeros
from leanline.jit.vectors import WIDTH, carried, counting, lane_bits, last_lane, load, splat


class Space(NamedTuple):
    """The namespace in force."""

    start: int
    """Where its name is, or a space if it has none."""
    seed: Word
    scale: float
    position: int
    """The name of its next `:number`."""


@inline
def _are_plain(out: Rows, window: Window, word: int, end: int, space: Space) -> bool:
    """Whether a whole vector of features follows, which can be taken as they are."""
    plain = (load_word(window.kinds, word) == FEATURE) & (window.starts[word + WIDTH - 1] < end)
    return bool(plain & (space.scale == 1) & ((window.state[VALUED] == 0) | (len(out.values) > 0)))


@inline
def _take_plain(out: Rows, cursor: Cursor, window: Window, word: int, space: Space) -> Cursor:
    keys, groups = load(window.hashes, word) * space.seed, splat(group_of(space.seed))
    values = load(window.values, word) if window.state[VALUED] else splat(1.0)
    notes = load(window.notes, word) | borrowed(0, space.start, 0, 0)
    return append_many(out, cursor, counting(0) < WIDTH, keys, values, groups, notes)


@inline
def _take(
    out: Rows, cursor: Cursor, window: Window, word: int, end: int, space: Space
) -> tuple[Cursor, Space, int]:
    """As many of the next words as are ordinary and start before `end`. And their count."""
    kinds, values = load(window.kinds, word), splat(space.scale)
    if window.state[VALUED]:
        values *= load(window.values, word)
    stops = (kinds >= (ODD if space.scale == 1 else NAMESPACE)) | (load(window.starts, word) >= end)
    if not len(out.values):
        stops |= values != 1.0
    count = trailing_zeros(lane_bits(stops) | 1 << WIDTH)
    taken, hashes = counting(0) < count, load(window.hashes, word)

    opens, seeds, owners = taken & (kinds == NAMESPACE), splat(space.seed), splat(space.start)
    if lane_bits(opens):
        seeds = carried(opens, as_seed(hashes), space.seed)
        owners = carried(opens, load(window.starts, word) + 1, space.start)
        space = Space(last_lane(owners), np.uint64(last_lane(seeds)), 1.0, 0)
    kept = taken & (kinds == FEATURE) & (values != 0.0)
    notes = load(window.notes, word) | borrowed(0, owners, 0, 0)
    cursor = append_many(out, cursor, kept, hashes * seeds, values, group_of(seeds), notes)
    return cursor, space, count


@inline
def read_run(
    out: Rows, cursor: Cursor, window: Window, at: int, end: int, space: Space, indices: bool
) -> tuple[Cursor, Space, int]:
    """The ordinary words from `at` that start before `end`. Also returns where they stop."""
    word = window.state[NEXT]
    while True:
        while word < window.state[COUNT] and window.starts[word] < at:
            word += 1
        if rarely(word == window.state[COUNT]):
            fill(out.names.text, at, window, indices)
            word = 0
        if rarely(window.starts[word] != at):  # a bar in the middle of a word
            break
        if window.kinds[word] == NAMESPACE:  # in many files, the only one of its line
            space, word = Space(at + 1, as_seed(window.hashes[word]), 1.0, 0), word + 1
        while cursor.entries + WIDTH <= cursor.limit:
            if _are_plain(out, window, word, end, space):
                cursor, word = _take_plain(out, cursor, window, word, space), word + WIDTH
                continue
            cursor, space, count = _take(out, cursor, window, word, end, space)
            if count < WIDTH:
                word += count
                break
            word += WIDTH
        at = int(np.int64(window.starts[word]))
        if at >= end or word < window.state[COUNT]:
            break
    window.state[NEXT] = word
    return cursor, space, at
