"""svmlight text: `label [qid:n] index:value ... [# comment]`.

An index is a name, the same feature as that word in Vowpal Wabbit's default namespace.
"""

import numpy as np

from leanline.features.decimals import ZERO, are_digits, parse_number_rarely
from leanline.features.keys import group_of, hash_bytes, seed_of
from leanline.features.rows import (
    LARGEST_VALUE,
    Rows,
    append,
    begin_row,
    end_row,
    has_room,
    merge_twins,
    overflowed,
    put,
)
from leanline.features.runs import Space, read_pairs
from leanline.features.sparse import (
    COLON,
    LABEL,
    Fault,
    Heads,
    Text,
    begin_head,
    byte_at,
    finish_line,
    is_line_end,
    read_head,
    reject,
    start_after,
    stop_at,
)
from leanline.jit import I32, U8, inline, kernel, outline
from leanline.jit.memory import load_word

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


@kernel
def parse_svmlight(out: Rows, seen: I32, row: int, text: Text, heads: Heads) -> tuple[int, bool]:
    data, seed = text.data, seed_of(text.data, 0, 0)
    stop, line = text.cursor[0], text.cursor[1]
    while stop < len(text.stops):
        text.cursor[0], text.cursor[1] = stop, line
        begin_head(heads, row, line)
        draft, is_row = begin_row(out, seen, row), False
        start = start_after(text, stop)
        while True:
            name_end = end = stop_at(text, stop)
            if byte_at(text, end) == COLON:
                stop += 1
                end, name, is_row = stop_at(text, stop), start, True
                value = parse_number_rarely(data, name_end + 1, end)
                while byte_at(text, name) == ZERO and name + 1 < name_end:
                    name += 1
                if not _is_index(data, name, name_end):
                    if load_word(data, start) & np.uint64(0xFFFFFFFF) != _QID:
                        reject(text, heads, row, Fault.PAIR, start)
                        break
                elif not abs(value) < LARGEST_VALUE or byte_at(text, end) == COLON:
                    reject(text, heads, row, Fault.VALUE, start)
                    break
                elif not has_room(out, draft, name_end - name):
                    draft = overflowed(draft)
                    break
                elif value != 0:
                    key = hash_bytes(data, name, name_end, seed)
                    written = put(out.names, draft.name_end, data, name, name_end)
                    draft = append(out, draft, key, value, group_of(seed), written)
            elif end > start:
                if is_row or not read_head(text, heads, row, LABEL, start, end):
                    reject(text, heads, row, Fault.PAIR if is_row else Fault.LABEL, start)
                    is_row = True
                    break
                is_row = True
            if byte_at(text, end) == HASH or is_line_end(byte_at(text, end)):
                break
            if draft.name_end < 0:
                break
            if is_row:
                draft, stop = read_pairs(out, draft, text, stop, Space(0, 0, seed, 1.0, 0), True)
            start, stop = stop_at(text, stop) + 1, stop + 1
        if draft.name_end >= 0:
            draft = merge_twins(out, seen, draft)
        if not end_row(out, seen, row, draft, not heads.faults[row, 0]):
            return row, False
        row += is_row
        stop, line = finish_line(text, stop, line)
    return row, True
