"""svmlight text: `label [qid:n] index:value ... [# comment]`.

An index is a name, the same feature as that word in Vowpal Wabbit's default namespace.
"""

import numpy as np

from leanline.features.keys import default_seed, group_of, key_of
from leanline.features.names import COLON, token_end
from leanline.features.rows import (
    LARGEST_VALUE,
    Cursor,
    Rows,
    SeenKeys,
    append,
    begin_row,
    end_row,
    has_room,
    merge_twins,
    overflowed,
)
from leanline.features.sparse.heads import (
    LABEL,
    Fault,
    Heads,
    after_line_end,
    begin_head,
    line_end,
    read_head,
    reject,
)
from leanline.features.sparse.plain_words import Space, read_run
from leanline.features.sparse.window import Window, clear
from leanline.jit import U8, Word, inline, kernel, outline
from leanline.jit.buffers import put
from leanline.jit.decimals import ZERO, are_digits, parse_number_rarely
from leanline.jit.memory import load_word, rarely
from leanline.read.batches import SPACE
from leanline.read.blocks import LF

HASH = ord("#")

_QID = np.uint64(int.from_bytes(b"qid:", "little"))
_LARGEST_INDEX = np.frombuffer(str(2**64 - 1).encode(), np.uint8)


@outline
def _fits_64_bits(data: U8, start: int, end: int) -> bool:
    for i in range(len(_LARGEST_INDEX)):
        if end - start != len(_LARGEST_INDEX) or data[start + i] != _LARGEST_INDEX[i]:
            return bool(end - start == len(_LARGEST_INDEX) and data[start + i] < _LARGEST_INDEX[i])
    return True


@inline
def _is_index(data: U8, start: int, end: int) -> bool:
    digits = end > start and are_digits(data, start, end)
    return digits and (end - start < len(_LARGEST_INDEX) or _fits_64_bits(data, start, end))


@outline
def _read_pair(
    out: Rows, cursor: Cursor, heads: Heads, row: int, start: int, seed: Word
) -> tuple[Cursor, int]:
    """The word at `start`. Also returns where the next one starts."""
    data, name = out.names.text, start
    colon = token_end(data, start, HASH)
    end = token_end(data, colon + 1, HASH) if data[colon] == COLON else colon
    if start == end or load_word(data, start) & np.uint64(0xFFFFFFFF) == _QID:
        return cursor, end + 1
    while data[name] == ZERO and name + 1 < colon:
        name += 1
    value = parse_number_rarely(data, min(colon + 1, end), end)
    if colon == end or not _is_index(data, name, colon):
        reject(data, heads, row, Fault.PAIR, start)
    elif not abs(value) < LARGEST_VALUE or data[end] == COLON:
        reject(data, heads, row, Fault.VALUE, start)
    elif not has_room(out, cursor, colon - name):
        cursor = overflowed(cursor)
    elif value != 0:
        written = put(out.names.written, cursor.name_end, data, name, colon)
        cursor = append(
            out, cursor, key_of(data, name, colon, seed), value, group_of(seed), written
        )
    return cursor, end + 1


@kernel
def parse_svmlight(
    out: Rows, seen: SeenKeys, row: int, window: Window, heads: Heads
) -> tuple[int, bool]:
    data, start, line = out.names.text, heads.cursor[0], heads.cursor[1]
    space = Space(window.size, default_seed(), 1.0, 0)
    clear(window)
    while start <= window.size:
        begin_head(heads, row, line)
        cursor, at, end = begin_row(out, seen, row), start, line_end(data, start, HASH)
        while rarely(data[at] <= SPACE) and at < end:
            at += 1
        is_row, label_end = at < end, token_end(data, at, HASH)
        if is_row and data[label_end] != COLON:
            if not read_head(data, heads, row, LABEL, at, label_end):
                reject(data, heads, row, Fault.LABEL, at)
            at = label_end + 1
        while at < end and cursor.name_end >= 0 and not heads.faults[row, 0]:
            cursor, _, at = read_run(out, cursor, window, at, end, space, True)
            if rarely(at < end):
                cursor, at = _read_pair(out, cursor, heads, row, at, space.seed)
        if not end_row(out, seen, row, merge_twins(out, seen, cursor), not heads.faults[row, 0]):
            heads.cursor[0], heads.cursor[1] = start, line
            return row, False
        row, start, line = row + is_row, after_line_end(data, line_end(data, end, LF)), line + 1
    return row, True
