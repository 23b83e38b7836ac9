"""Examples as the learner takes them: with their crosses, in pieces of bounded size."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from leanline.features.crosses import TooManyFeaturesError, crossed
from leanline.features.examples import Examples
from leanline.features.rows import TOO_MANY_FEATURES, Detail, Rows
from leanline.features.schema import Schema
from leanline.jit import F64
from leanline.learn import race
from leanline.learn.loop import SlotRows
from leanline.learn.losses.rule import Loss
from leanline.model.shortcut import Known
from leanline.parallel import in_parallel
from leanline.vocabulary.vocabulary import Found, Vocabulary

ENOUGH_VALUES = 1 << 20
"""Once this many are measured, later rows add only their labels."""


class Piece(NamedTuple):
    first: int
    """Its first row, among the examples."""
    rows: Rows
    slot_rows: SlotRows
    found: Found
    known: Known | None = None
    """If set, `rows` and `found` cover only its novel entries."""


def pieces(
    examples: Examples,
    stop: int,
    schema: Schema,
    vocabulary: Vocabulary,
    negative_rate: float = 1,
    expect: Callable[[int], None] | None = None,
) -> Iterator[Piece]:
    """The first `stop` rows. For learning, crosses are made and looked up ahead on other threads,
    which tell `expect` how many look new."""
    learning, weights = expect is not None, examples.weights_at(negative_rate)

    def piece(first: int, rows: Rows, found: Found | None = None) -> Piece:
        own, found = slice(first, first + len(rows.indptr) - 1), found or vocabulary.find(rows)
        columns = examples.labels[own], weights[own], examples.offsets[own]
        known: Known | None = examples.known
        entries = (
            (known.indptr[: stop + 1], known.slots, known.values)
            if known
            else (rows.indptr, found.slots, rows.values)
        )
        return Piece(first, rows, SlotRows(*entries, *columns), found, known)

    def expanded(expand: Callable[[], tuple[int, Rows]]) -> Piece:
        made = piece(*expand())
        if expect:
            expect(made.found.unknown)
        return made

    if not schema.crosses:
        found, examples.found = examples.found, None
        yield piece(0, examples.rows.head(stop), found)
        return
    detail = Detail.NAMES if learning else Detail.KEYS
    jobs = (
        functools.partial(expanded, job)
        for job in crossed(examples.rows.head(stop), schema.resolved_crosses(), detail)
    )
    try:
        with contextlib.closing(in_parallel(jobs, threads=learning)) as results:
            yield from filter(None, results)
    except TooManyFeaturesError as error:
        raise examples.batch.error(error.row, TOO_MANY_FEATURES) from None


def measure(sample: Iterator[Piece], most: int, loss: Loss, centred: bool) -> race.Scale:
    """The scale of the first `most` labelled rows."""
    parts: list[tuple[F64, ...]] = [(np.empty(0),) * 4]
    wanted = ENOUGH_VALUES
    for _, rows, slot_rows, *_ in sample:
        labelled = ~np.isnan(slot_rows.labels)
        chosen = labelled & (np.cumsum(labelled) <= most)
        sizes = np.diff(rows.indptr)
        valued = chosen & (np.cumsum(sizes * chosen) - sizes * chosen < wanted)
        values = rows.used_values()[np.repeat(valued, sizes)] if wanted > 0 else np.empty(0)
        owners = np.repeat(np.arange(np.count_nonzero(valued)), sizes[valued])
        lengths = np.sqrt(np.bincount(owners, np.minimum(np.abs(values), 1e100) ** 2))
        parts.append((values, lengths, slot_rows.labels[chosen], slot_rows.weights[chosen]))
        wanted -= len(values)
        if not (most := most - int(np.count_nonzero(chosen))):
            break
    values, lengths, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    return race.measure(values, lengths, labels, weights, loss, centred)
