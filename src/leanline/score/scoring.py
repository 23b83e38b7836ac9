"""Score inputs. Every batch is read, encoded and scored on a worker thread."""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from leanline.features.schema import Schema
from leanline.features.skipped import Skipped
from leanline.jit import F64_2
from leanline.model.scorer import Predictor, Scored, Scorer, score
from leanline.read.ahead import read_ahead
from leanline.read.batches import Batch, Source, Want
from leanline.read.options import ReadOptions
from leanline.score.blanks import HeldBlanks, body_and_blanks
from leanline.score.mismatches import warn_of_mismatches
from leanline.score.predictions import PredictionWriter, blank_bad_rows


def scored(
    predictor: Predictor,
    sources: Sequence[Source],
    options: ReadOptions,
    skipped: Skipped,
    finish: Callable[[Scored], Any] = lambda part: None,
    labelled: bool = False,
    keep: Sequence[str] = (),
    also: Schema | None = None,
) -> Iterator[tuple[Scored, Any]]:
    """All the rows in order, with what `finish` made of them. Workers do each batch's first part,
    which is usually all of it. The columns to `keep` are read too, and those of `also`."""
    schema = predictor.plan.schema

    def reads(name: str) -> bool:
        wants = {each.want(name, labelled, growing=False) for each in (schema, also or schema)}
        return wants != {Want.NOTHING}

    def job(batch: Batch) -> Iterator[tuple[Scored, Any]]:
        parts = ((part, finish(part)) for part in score(predictor, batch, skipped, labelled))
        return itertools.chain([next(parts)], parts)

    request = dataclasses.replace(schema.request(options, labelled), reads=reads)
    request = request.keeping([*keep, *(also.roles if also else ())])
    jobs, seen = (job for source in sources for job in source.jobs(request)), set[Source]()
    with contextlib.closing(read_ahead(sources, jobs, job)) as results:
        for parts in filter(None, results):
            for part, finished in parts:
                yield part, finished
            skipped.note(part.examples)
            if (batch := part.examples.batch).source not in seen and batch.source.skippable:
                seen.add(batch.source)
                warn_of_mismatches(predictor, batch)


def write_predictions(
    predictor: Predictor, sources: Sequence[Source], options: ReadOptions, writer: PredictionWriter
) -> None:
    skipped = Skipped(options.skip_bad_rows)
    results = scored(predictor, sources, options, skipped, writer.render, keep=writer.keep)
    for part, rendered in results:
        writer.write(part, rendered)
    skipped.report()


def collected(
    predictor: Predictor,
    sources: Sequence[Source],
    options: ReadOptions,
    wanted: Callable[[F64_2], F64_2],
) -> F64_2:
    """What is wanted of each row's outcome, which is NaN if the row was skipped."""
    found, held = [wanted(np.empty((0, predictor.weights.width)))], HeldBlanks[F64_2]()

    def split(part: Scored) -> tuple[F64_2 | None, F64_2 | None]:
        every = wanted(blank_bad_rows(part)).copy()
        return body_and_blanks(
            part.examples.batch, part.first, len(every), lambda r: every if r is None else every[r]
        )

    skipped = Skipped(options.skip_bad_rows)
    for part, halves in scored(predictor, sources, options, skipped, split):
        found += held.release(part.examples.batch.source, *halves)
    skipped.report()
    return np.concatenate(found)


def explained(scorer: Scorer, sources: Sequence[Source], options: ReadOptions, count: int) -> Any:
    """The predictions and their reasons, as an Arrow table."""
    import pyarrow.parquet as pq

    buffer = io.BytesIO()
    with contextlib.closing(PredictionWriter(scorer, buffer, True, reasons=count)) as writer:
        write_predictions(scorer, sources, options, writer)
        writer.finish()
    return pq.ParquetFile(buffer).read()
