"""What runs on Spark's driver: the sample, the rounds, and the one copy of the model."""

import logging
import os
import pickle
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from leanline.api import Model
from leanline.errors import DataError, UsageError, listed
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.read.frames import FrameSource
from leanline.read.options import ReadOptions
from leanline.spark import merge, tasks
from leanline.spark.rounds import Partitions, pinned
from leanline.store import file
from leanline.training.feed import as_held
from leanline.training.options import RunOptions, split_keywords
from leanline.training.order import Order, OrderWatch
from leanline.training.resuming import adjust
from leanline.training.shuffling import taught
from leanline.tune import opening as openings
from leanline.tune.opening import Opening
from leanline.tune.planning import first_plan
from leanline.tune.search import Circumstances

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
    given, reading, run = split_keywords(settings)
    options, how = ReadOptions(**reading), RunOptions(**run)
    if resume is None:
        learner = Learner(Plan.blank(given))
    else:
        copy = file.from_bytes(file.to_bytes(resume.stored)) if isinstance(resume, Model) else None
        learner = file.as_learner(copy or file.load(Path(resume)))  # type: ignore[arg-type]
        adjust(learner, given)
    _check(learner.plan, run, rounds)
    names, reads = df.columns, learner.plan.schema.columns.reads
    df = df.select(*(df[f"`{name.replace('`', '``')}`"] for name in names if reads(name)))
    skipped = 0
    with pinned(df):
        partitions = Partitions(df)
        if not partitions.rows:
            raise DataError("the data frame has no rows to learn from")
        plan = _plan_for(learner.plan, partitions, names, options, how)
        (learner.start if learner.plan.is_blank else learner.adopt)(plan)
        for _ in range(how.passes or 1):
            for turn in range(rounds):
                skipped += _round(learner, *partitions.round(turn, rounds), options)
    if skipped:
        log.warning("skipped %s bad rows", f"{skipped:,}")
    return Model.around(learner)


def _check(plan: Plan, run: dict[str, Any], rounds: int) -> None:
    for name in sorted(run.keys() - {"passes", "shuffle", "seed"}):
        raise TypeError(f"{name} has no use on Spark. Save or report on the model that is returned")
    if plan.method.name != "ftrl":
        raise UsageError(
            f"the method {plan.method.name} can't be merged soundly. On Spark, use ftrl"
        )
    if plan.given.l1_growth == "linear":
        raise UsageError(
            "l1_growth='linear' counts rows, which shards don't share. On Spark, use 'fixed'"
        )
    if plan.given.average:
        raise UsageError("average has no use on Spark, where every merge is one")
    if plan.given.forget:
        raise UsageError("forget follows the order of rows, which shards don't share")
    if run.get("shuffle"):
        raise UsageError("shuffle has no use on Spark. Shuffle the data frame, and cache it")
    if not isinstance(rounds, int) or rounds < 1:
        raise UsageError("rounds must be a whole number from 1")


def _plan_for(
    old: Plan, partitions: Partitions, names: list[str], options: ReadOptions, how: RunOptions
) -> Plan:
    """From a sample of the whole frame, whose columns had these names."""
    searches = old.is_blank and old.needs_search
    most = min(openings.ROWS, SAMPLE_CELLS // partitions.width) if searches else 0
    sample = partitions.sample(max(SAMPLE_ROWS, most))
    source, opening, watch = FrameSource(sample), Opening(old, whole=True), OrderWatch()
    source.name, source.all_names = "the sample of the data frame", names
    for job in source.jobs(old.schema.request(options, needs_label=True)):
        opening.add(held := as_held(job(), old))
        watch.add(source, held.labels.as_numbers())
    if how.shuffle is None and watch.order() >= Order.GROUPED:
        raise DataError(
            "the data frame is sorted or grouped by label, which would ruin an online model. "
            "Shuffle and cache it, as in df.orderBy(rand(0)).cache(), or pass shuffle=False if its "
            "order is meant"
        )
    if empty := [n for n in sample.column_names if sample[n].null_count == len(sample)]:
        log.warning(
            "left out the columns that are empty throughout the sample: %s", ", ".join(empty)
        )
    known = Circumstances(label_counts=opening.all_label_counts(), lean=True)
    # Neither an average nor forgetting outlasts a merge.
    plan = first_plan(old.given, opening, known) if old.is_blank else old
    plan = plan.choosing(**{name: None for name in ("average", "forget") if name in plan.chosen})
    plan = taught(plan, [held.batch for held in opening.held])
    if new := [name for name in plan.schema.columns if name not in old.schema.columns]:
        log.log(logging.INFO if old.is_blank else logging.WARNING, "new columns: %s", listed(new))
    return plan


def _round(learner: Learner, rows: DataFrame, counts: dict[int, int], options: ReadOptions) -> int:
    """Returns the number of rows skipped."""
    if not (total := sum(counts.values())):
        return 0
    shares = {partition: count / total for partition, count in counts.items()}
    context, shared = rows.sparkSession.sparkContext, file.to_bytes(learner)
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
        found = totals.toArrow()
    finally:
        model.destroy()
    tallies = {}
    for bucket, shard, part in tasks.in_order(found):
        if bucket == tasks.FAILURES:
            raise pickle.loads(part.as_py())
        if bucket == tasks.TALLIES:
            tallies[shard] = pickle.loads(part.as_py())
        else:
            merge.apply_changes(learner, merge.from_bytes(part.as_buffer()))
    if {shard: tally.read for shard, tally in tallies.items()} != counts:
        raise DataError(tasks.UNSTEADY)
    merge.finish_round(learner, list(tallies.values()))
    return sum(tally.skipped for tally in tallies.values())


def predict(model: Model, df: DataFrame, *, skip_bad_rows: bool = False) -> DataFrame:
    """`df` with a column `prediction`, equal to `model.predict`. A skipped row's is null."""
    if "prediction" in df.columns:
        raise UsageError("the data frame already has a column 'prediction'. Rename or drop it")
    scorer = df.sparkSession.sparkContext.broadcast(file.to_bytes(model.stored.scorer().exported()))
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
