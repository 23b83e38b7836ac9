"""A row of empty cells is scored if it stands between rows of data, so that output stays aligned
with the input. At the end of a file it is no row at all."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from leanline.read.batches import BLANK, DATA, HEADER, Batch, Source, Table

T = TypeVar("T")


def body_and_blanks(
    batch: Batch, first: int, size: int, take: Callable[[np.ndarray | None], T]
) -> tuple[T | None, T | None]:
    """Of `size` rows from `first`, those to score, and the blank ones after the last row of data.
    Each is None if there are none. `take` gets row numbers from 0, or None for all."""
    if not isinstance(batch, Table) or batch.kinds is None:
        return take(None) if size else None, None
    kinds = batch.kinds[first : first + size]
    end = np.flatnonzero(kinds == DATA).max(initial=-1) + 1
    body, blanks = np.flatnonzero(kinds[:end] != HEADER), end + np.flatnonzero(kinds[end:] == BLANK)
    return take(body) if len(body) else None, take(blanks) if len(blanks) else None


class HeldBlanks(Generic[T]):
    def __init__(self) -> None:
        self._source: Source | None = None
        self._held: list[T] = []

    def release(self, source: Source, body: T | None, blanks: T | None) -> list[T]:
        """What is now known to count, given the next batch."""
        if source is not self._source:
            self._source, self._held = source, []
        released: list[T] = []
        if body is not None:
            released, self._held = [*self._held, body], []
        if blanks is not None:
            self._held.append(blanks)
        return released
