"""Rows of a CSR matrix, with column j as the feature that svmlight calls `j`."""

from leanline.features.keys import default_seed, group_of, key_of, key_of_word
from leanline.features.names import INDEX, numbered
from leanline.features.rows import (
    Rows,
    SeenKeys,
    append,
    append_noted,
    begin_row,
    end_row,
    has_room,
    merge_twins,
    overflowed,
)
from leanline.jit import F64, I64, kernel
from leanline.jit.buffers import SHORT_NUMBER, digits_of, put_integer
from leanline.jit.memory import rarely


@kernel
def encode_matrix(
    out: Rows, seen: SeenKeys, first_row: int, indptr: I64, indices: I64, values: F64
) -> tuple[int, bool]:
    name, seed = out.names.written, default_seed()
    for row in range(first_row, len(indptr) - 1):
        cursor, previous, rising = begin_row(out, seen, row), -1, True
        for at in range(indptr[row], indptr[row + 1]):
            if rarely(not has_room(out, cursor, 20)):
                cursor = overflowed(cursor)
                break
            column = indices[at]
            rising, previous = rising & (column > previous), column
            if rarely(values[at] == 0):
                continue
            if rarely(column >= SHORT_NUMBER):
                end = put_integer(name, cursor.name_end, column)
                key = key_of(name, cursor.name_end, end, seed)
                cursor = append(out, cursor, key, values[at], group_of(seed), end)
            else:
                word, size = digits_of(column)
                key, note = key_of_word(word, size, seed), numbered(INDEX, 0, column)
                cursor = append_noted(out, cursor, key, values[at], group_of(seed), note)
        if not rising:
            cursor = merge_twins(out, seen, cursor)
        if not end_row(out, seen, row, cursor, True):
            return row, False
    return len(indptr) - 1, True
