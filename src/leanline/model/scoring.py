"""Predict and evaluate. Every batch is read, encoded and scored on a worker thread."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from leanline.errors import DataError
from leanline.features.encoder import encode
from leanline.features.examples import Examples
from leanline.jit import F64_2
from leanline.learn.metrics import Metrics
from leanline.model.blanks import HeldBlanks, body_and_blanks
from leanline.model.core import Core
from leanline.model.predictions import PredictionWriter, blank_bad_rows
from leanline.model.skipped import Skipped, usable_rows
from leanline.read.ahead import read_ahead
from leanline.read.batches import Batch, Source
from leanline.read.options import ReadOptions, fold

T = TypeVar("T")


def scored(
    core: Core,
    sources: Sequence[Source],
    options: ReadOptions,
    skipped: Skipped,
    finish: Callable[[Examples, F64_2], T],
    labelled: bool = False,
    keep: Sequence[str] = (),
) -> Iterator[tuple[Examples, F64_2, T]]:
    """Each batch in order, with its outcomes, and with what `finish` made of them on the worker."""
    schema, kept = core.schema, set(map(fold, keep))
    _ = core.learner

    def reads(name: str) -> bool:
        return fold(name) in kept or schema.want(name, labelled, growing=False).name != "NOTHING"

    def score(batch: Batch) -> tuple[Examples, F64_2, T]:
        examples = encode(batch, schema, labelled)
        outcomes = core.score(examples, usable_rows(examples, options.skip_bad_rows))
        return examples, outcomes, finish(examples, outcomes)

    request = dataclasses.replace(core.request(options, labelled), reads=reads)
    jobs = (job for source in sources for job in source.jobs(request))
    with contextlib.closing(read_ahead(sources, jobs, score)) as results:
        for result in filter(None, results):
            yield result
            skipped.note(result[0])
    skipped.report()


def write_predictions(
    core: Core, sources: Sequence[Source], options: ReadOptions, writer: PredictionWriter
) -> None:
    skipped = Skipped(options.skip_bad_rows)
    results = scored(core, sources, options, skipped, writer.prepare, keep=writer.keep)
    for examples, outcomes, piece in results:
        writer.write(piece if writer.fits(piece) else writer.prepare(examples, outcomes))


def outcomes_of(core: Core, sources: Sequence[Source], options: ReadOptions) -> F64_2:
    """A row for each row of the input, which is NaN if that was skipped."""
    parts, held = [np.empty((0, core.learner.team.width))], HeldBlanks[F64_2]()

    def split(examples: Examples, outcomes: F64_2) -> tuple[F64_2 | None, F64_2 | None]:
        every = blank_bad_rows(examples, outcomes)
        return body_and_blanks(
            examples.batch, len(every), lambda r: every if r is None else every[r]
        )

    for examples, _, found in scored(core, sources, options, Skipped(options.skip_bad_rows), split):
        parts += held.release(examples.batch.source, *found)
    return np.concatenate(parts)


def evaluate(
    core: Core, sources: Sequence[Source], options: ReadOptions, negative_rate: float = 1.0
) -> tuple[Metrics, int]:
    """The metrics, and the number of rows skipped."""
    metrics, skipped = Metrics(core.learner.team.loss), Skipped(options.skip_bad_rows)
    for examples, outcomes, _ in scored(
        core, sources, options, skipped, lambda *_: None, labelled=True
    ):
        metrics.add(outcomes, examples.labels, examples.weights_at(negative_rate))
    if not metrics.rows:
        raise DataError(f"{sources[0].name}: no labelled rows to evaluate")
    return metrics, skipped.count
