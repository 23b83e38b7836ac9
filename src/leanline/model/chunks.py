"""Examples as the loop takes them: with their crosses and slots, in chunks of bounded size."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from leanline.features.crosses import Crosses, TooManyFeaturesError, crossed
from leanline.features.examples import Examples
from leanline.features.rows import TOO_MANY_FEATURES, Detail, Rows
from leanline.learn.arrays import SlotRows
from leanline.model.shortcut import MatrixSlots
from leanline.parallel import in_parallel
from leanline.vocabulary.vocabulary import Lookup, Vocabulary


class Chunk(NamedTuple):
    first: int
    """Its first row, among the examples."""
    rows: Rows
    slot_rows: SlotRows
    lookup: Lookup
    matrix_slots: MatrixSlots | None = None
    """If set, `rows` and `lookup` cover only the entries in new columns."""

    @property
    def longest_row(self) -> int:
        indptr = self.slot_rows.indptr
        return int((indptr[1:] - indptr[:-1]).max(initial=0))


def chunks(
    examples: Examples,
    start: int,
    stop: int,
    crosses: Crosses,
    vocabulary: Vocabulary,
    negative_rate: float = 1,
    learning: bool = False,
) -> Iterator[Chunk]:
    """They cover rows `start:stop`, and the first may begin earlier. For learning, crosses are made
    and looked up ahead on other threads."""
    weights = examples.weights_at(negative_rate)

    def chunk(first: int, rows: Rows, lookup: Lookup | None = None) -> Chunk:
        own, lookup = slice(first, first + len(rows.indptr) - 1), lookup or vocabulary.find(rows)
        columns = examples.labels[own], weights[own], examples.offsets[own]
        known: MatrixSlots | None = examples.matrix_slots
        entries = (
            (known.indptr[: stop + 1], known.slots, known.values)
            if known
            else (rows.indptr, lookup.slots, rows.values)
        )
        return Chunk(first, rows, SlotRows(*entries, *columns), lookup, known)

    def expanded(expand: Callable[[], tuple[int, Rows]]) -> Chunk:
        return chunk(*expand())

    if not crosses:
        yield chunk(0, examples.rows.head(stop), examples.lookup)
        return
    detail = Detail.NAMES if learning else Detail.KEYS
    jobs = (
        functools.partial(expanded, job)
        for job in crossed(examples.rows.head(stop), start, crosses, detail)
    )
    try:
        with contextlib.closing(in_parallel(jobs, threads=learning)) as results:
            yield from filter(None, results)
    except TooManyFeaturesError as error:
        raise examples.batch.error(error.row, TOO_MANY_FEATURES) from None
