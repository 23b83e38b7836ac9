"""Rows of a CSR matrix, with column j as the feature that svmlight calls `j`."""

from leanline.features.keys import group_of, hash_bytes, seed_of
from leanline.features.rows import (
    Rows,
    add,
    begin_row,
    end_row,
    has_room,
    overflowed,
    put_integer,
)
from leanline.jit import F64, I32, I64, kernel


@kernel
def encode_matrix(
    out: Rows, seen: I32, first_row: int, indptr: I64, indices: I64, values: F64
) -> tuple[int, bool]:
    seed = seed_of(out.names, 0, 0)
    for row in range(first_row, len(indptr) - 1):
        draft = begin_row(out, seen, row)
        for at in range(indptr[row], indptr[row + 1]):
            if not has_room(out, draft, 20):
                draft = overflowed(draft)
                break
            if values[at] != 0:
                end = put_integer(out.names, draft.name_end, indices[at])
                key = hash_bytes(out.names, draft.name_end, end, seed)
                draft = add(out, seen, draft, key, values[at], group_of(seed), end)
        if not end_row(out, seen, row, draft, True):
            return row, False
    return len(indptr) - 1, True
