"""Runs of ordinary tokens in sparse text: short, well formed, and with one space after each.

Nearly all tokens are like that. These loops are small enough to live in registers, and hand back to
the full parser at the first token that is not.
"""

from typing import NamedTuple

from leanline.features.decimals import ZERO, are_digits, parse_number
from leanline.features.keys import group_of, hash_bytes, seed_of
from leanline.features.rows import LARGEST_VALUE, Draft, Rows, append, put
from leanline.features.sparse import COLON, Text, byte_at, stop_at
from leanline.jit import U8, Word, inline, outline
from leanline.jit.memory import PADDING, copy16, prefetch, rarely
from leanline.read.batches import SPACE

BAR, CARET = b"|^"
SHORT, AHEAD = 16, 2048


class Space(NamedTuple):
    """The namespace in force."""

    start: int
    size: int
    seed: Word
    scale: float
    position: int
    """The name of its next `:number`."""


@inline
def _limit(out: Rows, draft: Draft) -> int:
    """The entry up to which short names are sure to fit."""
    room = (len(out.names) - PADDING - draft.name_end) // (2 * SHORT)
    return min(draft.limit, draft.entries + room)


@inline
def _append_short(
    out: Rows, draft: Draft, data: U8, space: Space, start: int, end: int, value: float
) -> Draft:
    written = 0
    if len(out.name_ends):  # the token overwrites the caret if the namespace has no name
        copy16(out.names, draft.name_end, data, space.start)
        out.names[draft.name_end + space.size] = CARET
        written = put(out.names, draft.name_end + space.size + (space.size > 0), data, start, end)
    key = hash_bytes(data, start, end, space.seed)
    return append(out, draft, key, value, group_of(space.seed), written)


@outline
def read_names(
    out: Rows, draft: Draft, text: Text, stop: int, space: Space
) -> tuple[Draft, int, Space]:
    """Tokens without values, and new namespaces, from the space at `stop`."""
    data, start, limit = text.data, stop_at(text, stop) + 1, _limit(out, draft)
    while draft.entries < limit:
        end = stop_at(text, stop + 1)
        prefetch(data, end + AHEAD)
        if byte_at(text, end) == SPACE and 0 < end - start <= SHORT:
            draft = _append_short(out, draft, data, space, start, end, 1.0)
            stop += 1
        else:
            if end > start or byte_at(text, end) != BAR:
                break
            start, end = end + 1, stop_at(text, stop + 2)
            if byte_at(text, end) != SPACE or end - start >= SHORT:
                break
            space = Space(start, end - start, seed_of(data, start, end), 1.0, 0)
            stop += 2
        start = end + 1
    return draft, stop, space


@outline
def read_pairs(
    out: Rows, draft: Draft, text: Text, stop: int, space: Space, indices: bool
) -> tuple[Draft, int]:
    """`name:value` tokens from the space at `stop`. With `indices`, names are plain numbers."""
    data, start, limit = text.data, stop_at(text, stop) + 1, _limit(out, draft)
    while draft.entries < limit and len(out.values):
        colon = stop_at(text, stop + 1)
        prefetch(data, colon + AHEAD)
        if rarely(byte_at(text, colon) != COLON or not 0 < colon - start <= SHORT):
            break
        end = stop_at(text, stop + 2)
        value = parse_number(data, colon + 1, end) * space.scale
        if rarely(byte_at(text, end) != SPACE or not 0 < abs(value) < LARGEST_VALUE):
            break
        if indices and rarely(data[start] == ZERO or not are_digits(data, start, colon)):
            break
        draft = _append_short(out, draft, data, space, start, colon, value)
        start, stop = end + 1, stop + 2
    return draft, stop
