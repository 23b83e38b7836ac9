"""Predict and evaluate. Every batch is read, encoded and scored on a worker thread."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from leanline.errors import DataError
from leanline.features.examples import Examples
from leanline.features.skipped import Skipped
from leanline.jit import F64_2
from leanline.learn.metrics import Metrics
from leanline.model.plan import check_negative_rate
from leanline.model.scorer import Predictor, score
from leanline.read.ahead import read_ahead
from leanline.read.batches import Batch, Source, Want
from leanline.read.options import ReadOptions, fold
from leanline.score.blanks import HeldBlanks, body_and_blanks
from leanline.score.predictions import PredictionWriter, blank_bad_rows

T = TypeVar("T")


def scored(
    predictor: Predictor,
    sources: Sequence[Source],
    options: ReadOptions,
    skipped: Skipped,
    finish: Callable[[Examples, F64_2], T],
    labelled: bool = False,
    keep: Sequence[str] = (),
) -> Iterator[tuple[Examples, F64_2, T]]:
    """Each batch in order, with its outcomes, and with what `finish` made of them on the worker."""
    schema, kept = predictor.plan.schema, set(map(fold, keep))

    def reads(name: str) -> bool:
        return fold(name) in kept or schema.want(name, labelled, growing=False) is not Want.NOTHING

    def job(batch: Batch) -> tuple[Examples, F64_2, T]:
        examples, outcomes = score(predictor, batch, skipped, labelled)
        return examples, outcomes, finish(examples, outcomes)

    request = dataclasses.replace(schema.request(options, labelled), reads=reads)
    jobs = (job for source in sources for job in source.jobs(request))
    with contextlib.closing(read_ahead(sources, jobs, job)) as results:
        for result in filter(None, results):
            yield result
            skipped.note(result[0])
    skipped.report()


def write_predictions(
    predictor: Predictor, sources: Sequence[Source], options: ReadOptions, writer: PredictionWriter
) -> None:
    skipped = Skipped(options.skip_bad_rows)
    results = scored(predictor, sources, options, skipped, writer.render, keep=writer.keep)
    for examples, outcomes, rendered in results:
        writer.write(examples, outcomes, rendered=rendered)


def outcomes_of(predictor: Predictor, sources: Sequence[Source], options: ReadOptions) -> F64_2:
    """A row for each row of the input, which is NaN if that was skipped."""
    parts, held = [np.empty((0, predictor.weights.width))], HeldBlanks[F64_2]()

    def split(examples: Examples, outcomes: F64_2) -> tuple[F64_2 | None, F64_2 | None]:
        every = blank_bad_rows(examples, outcomes)
        return body_and_blanks(
            examples.batch, 0, len(every), lambda r: every if r is None else every[r]
        )

    skipped = Skipped(options.skip_bad_rows)
    for examples, _, found in scored(predictor, sources, options, skipped, split):
        parts += held.release(examples.batch.source, *found)
    return np.concatenate(parts)


def evaluate(
    predictor: Predictor,
    sources: Sequence[Source],
    options: ReadOptions,
    negative_rate: float = 1.0,
) -> tuple[Metrics, int]:
    """The metrics, and the number of rows skipped."""
    metrics, skipped = Metrics(predictor.weights.rule.loss), Skipped(options.skip_bad_rows)
    check_negative_rate(negative_rate, metrics.loss)
    for examples, outcomes, _ in scored(
        predictor, sources, options, skipped, lambda *_: None, labelled=True
    ):
        metrics.add(outcomes, examples.labels, examples.weights_at(negative_rate))
    if not metrics.rows:
        raise DataError(f"{sources[0].name}: no labelled rows to evaluate")
    return metrics, skipped.count
