"""Rows of a CSR matrix, with column j as the feature that svmlight calls `j`."""

import numpy as np

from leanline.features.decimals import eight_digits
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
    """The text of a number below 10⁸ as one word, and its length."""
    word = eight_digits(number)
    zeros = trailing_zeros(word & np.uint64(0x0F0F0F0F0F0F0F0F) | np.uint64(1 << 56)) & 56
    return word >> np.uint64(zeros), 8 - (zeros >> 3)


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
