"""Rows of a CSR matrix, with column j as the feature that svmlight calls `j`."""

import numpy as np

from leanline.features.keys import group_of, hash_bytes, hash_words, seed_of
from leanline.features.rows import (
    Rows,
    append,
    begin_row,
    end_row,
    has_room,
    merge_twins,
    overflowed,
    put_integer,
)
from leanline.jit import F64, I32, I64, Word, inline, kernel
from leanline.jit.memory import rarely, store_word, trailing_zeros


@inline
def _digits(number: int) -> tuple[Word, int]:
    """The text of a number below 10⁸ as one word, and its length. The digits are split out in
    parallel: two halves, then four pairs, then eight bytes."""
    high = number * 3518437209 >> 45  # ÷ 10,000
    word = high | (number - high * 10_000) << 32
    high = word * 10486 >> 20 & 0x7F0000007F  # ÷ 100
    word = high | (word - high * 100) << 16
    high = word * 103 >> 10 & 0x000F000F000F000F  # ÷ 10
    word = high | (word - high * 10) << 8
    zeros = trailing_zeros(word | 1 << 56) & 56
    return np.uint64((word | 0x3030303030303030) >> zeros), 8 - (zeros >> 3)


@kernel
def encode_matrix(
    out: Rows, seen: I32, first_row: int, indptr: I64, indices: I64, values: F64
) -> tuple[int, bool]:
    seed = seed_of(out.names, 0, 0)
    for row in range(first_row, len(indptr) - 1):
        draft, previous, rising = begin_row(out, seen, row), -1, True
        for at in range(indptr[row], indptr[row + 1]):
            if rarely(not has_room(out, draft, 20)):
                draft = overflowed(draft)
                break
            column = indices[at]
            rising, previous = rising & (column > previous), column
            if rarely(column >= 10**8):
                end = put_integer(out.names, draft.name_end, column)
                key = hash_bytes(out.names, draft.name_end, end, seed)
            else:
                word, size = _digits(column)
                store_word(out.names, draft.name_end, word)
                key, end = hash_words(word, np.uint64(0), size, seed), draft.name_end + size
            if not rarely(values[at] == 0):
                draft = append(out, draft, key, values[at], group_of(seed), end)
        if not rising and draft.name_end >= 0:
            draft = merge_twins(out, seen, draft)
        if not end_row(out, seen, row, draft, True):
            return row, False
    return len(indptr) - 1, True
