"""What runs on Spark's driver: the sample, the rounds, and the one copy of the model."""

import copy
import dataclasses
import logging
import os
import pickle
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from leanline.api import Model, load
from leanline.errors import DataError, UsageError
from leanline.features.encoder import read_labels
from leanline.learn import race
from leanline.model import file
from leanline.model.core import Core
from leanline.model.grouping import LabelRuns
from leanline.model.resuming import adjust
from leanline.model.training import Run
from leanline.read.frames import FrameSource
from leanline.read.options import ReadOptions
from leanline.settings import split_keywords
from leanline.spark import merge, tasks
from leanline.spark.rounds import Layout

log = logging.getLogger("leanline")

SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 12_000_000
BUCKET_BYTES = 64 << 20


def train(
    df: DataFrame,
    *,
    rounds: int = 4,
    resume: Model | str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Model:
    """Learn FTRL in one pass over `df`, cut into `rounds` of "train each partition, then merge".

    The other keywords are those of `leanline.train`. `resume` is a model, or its file, to go on
    from, and is left as it was. `df` must give the same rows in the same order at every reading.
    """
    given, reading = split_keywords(settings)
    options = ReadOptions(**reading)
    if resume is None:
        core = Core(given)
    else:
        core = (copy.deepcopy(resume) if isinstance(resume, Model) else load(resume)).core
        adjust(core, given)
    _check(core, rounds)
    df = df.select(
        *(df[f"`{name.replace('`', '``')}`"] for name in df.columns if core.schema.reads(name))
    )
    layout = Layout(df)
    if not layout.rows:
        raise DataError("the data frame has no rows to learn from")
    is_new = not core.is_started
    if is_new:
        _settle(core, layout, options)
    merge.begin(core, keep_state=not is_new)

    skipped = 0
    for _ in range(core.settings.passes):
        for turn in range(rounds):
            skipped += _round(core, *layout.round(turn, rounds), options)
    if skipped:
        log.warning("skipped %s bad rows", f"{skipped:,}")
    core.is_trimmed = True
    return Model.around(core)


def _check(core: Core, rounds: int) -> None:
    core.require_state()
    if core.method.name != "ftrl":
        raise UsageError(
            f"the method {core.method.name} can't be merged soundly. On Spark, use ftrl"
        )
    if core.rule["l1_growth"] != "fixed":
        raise UsageError(
            "l1_growth='linear' counts rows, which shards don't share. On Spark, use 'fixed'"
        )
    if core.settings.average:
        raise UsageError("average has no use on Spark, where every merge is one")
    if core.settings.shuffle:
        raise UsageError("shuffle has no use on Spark. Shuffle the data frame, and cache it")
    if not isinstance(rounds, int) or rounds < 1:
        raise UsageError("rounds must be a whole number from 1")


def _settle(core: Core, layout: Layout, options: ReadOptions) -> None:
    """Take roles, classes, number scales and the race's winner from a sample."""
    tuned = race.open_settings(core.method, core.rule)
    sample = layout.sample(
        max(SAMPLE_ROWS, min(race.LENGTH * bool(tuned), SAMPLE_CELLS // layout.width))
    )
    source, settings, runs = FrameSource(sample), core.settings, LabelRuns()
    source.name = "the sample of the data frame"
    for job in source.jobs(core.request(options, needs_label=True)):
        runs.add(read_labels(job(), core.schema))
    if runs.grouped and settings.shuffle is None:
        raise DataError(
            "the data frame is grouped by label, which would ruin an online model. "
            "Shuffle and cache "
            "it, as in df.orderBy(rand(0)).cache(), or pass shuffle=False if its order is meant"
        )
    core.settings = dataclasses.replace(settings, passes=1, shuffle=False)
    Run(core, [source], options).execute()
    core.settings = settings
    if empty := [n for n in sample.column_names if sample[n].null_count == len(sample)]:
        log.warning(
            "left out the columns that are empty throughout the sample: %s", ", ".join(empty)
        )


def _round(core: Core, rows: DataFrame, shares: dict[int, float], options: ReadOptions) -> int:
    """Returns the number of rows skipped."""
    if not shares:
        return 0
    context, shared = rows.sparkSession.sparkContext, file.to_bytes(core)
    buckets = min(max(context.defaultParallelism, 4 * len(shared) // BUCKET_BYTES), 1 << 15)
    model = context.broadcast(shared)
    del shared
    parts = rows.mapInArrow(
        lambda batches: tasks.learn_partition(iter(batches), model.value, shares, buckets, options),
        tasks.PARTS,
    )
    totals = (
        parts.repartition(buckets, "bucket")
        .groupBy("bucket")
        .applyInArrow(tasks.reduce_bucket, tasks.PARTS)
    )
    try:
        found = totals.toArrow().sort_by([("bucket", "ascending"), ("shard", "ascending")])
    finally:
        model.destroy()
    tallies = []
    for bucket, part in zip(found["bucket"].to_pylist(), found["part"], strict=True):
        if bucket == tasks.FAILURES:
            raise pickle.loads(part.as_py())
        if bucket == tasks.TALLIES:
            tallies.append(pickle.loads(part.as_py()))
        else:
            merge.apply_changes(core, merge.from_bytes(part.as_buffer()))
    merge.finish_round(core, tallies)
    return sum(tally.skipped for tally in tallies)


def predict(model: Model, df: DataFrame, *, skip_bad_rows: bool = False) -> DataFrame:
    """`df` with a column `prediction`, equal to `model.predict`. A skipped row's is null."""
    if "prediction" in df.columns:
        raise UsageError("the data frame already has a column 'prediction'. Rename or drop it")
    scorer = df.sparkSession.sparkContext.broadcast(
        file.to_bytes(model.core.exported(ranked=False))
    )
    options = ReadOptions(skip_bad_rows=skip_bad_rows)
    schema = StructType(
        [
            *df.schema.fields,
            StructField("prediction", from_arrow_type(tasks.prediction_type(model))),
        ]
    )
    return df.mapInArrow(
        lambda batches: tasks.predict_partition(iter(batches), scorer.value, options), schema
    )
