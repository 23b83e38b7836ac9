"""What runs on the executors: functions from Arrow batches to Arrow batches, with no Spark in
them."""

import functools
import itertools
import pickle
from collections.abc import Iterator, Sequence

import pyarrow as pa

from leanline.api import Model
from leanline.errors import DataError, LeanlineError
from leanline.read.frames import FrameSource
from leanline.read.options import ReadOptions
from leanline.spark import merge
from leanline.store import file

PARTITION = "(partition)"
TALLIES, FAILURES = -1, -2
"""The buckets of what is not features."""

UNSTEADY = "the data frame gave other rows at another reading. Cache it, or write it out first"

PARTS = "bucket int, shard int, part binary"
_PARTS = pa.schema([("bucket", pa.int32()), ("shard", pa.int32()), ("part", pa.binary())])


def learn_partition(
    batches: Iterator[pa.RecordBatch],
    model: bytes,
    shares: dict[int, float],
    buckets: int,
    options: ReadOptions,
) -> Iterator[pa.RecordBatch]:
    """Depends only on its arguments, so a retried task gives the same bytes."""
    filled = (batch for batch in batches if batch.num_rows)
    if (first := next(filled, None)) is None:
        return
    shard = first[PARTITION][0].as_py()
    rows = (batch.drop_columns(PARTITION) for batch in itertools.chain([first], filled))
    source = FrameSource(
        pa.RecordBatchReader.from_batches(first.drop_columns(PARTITION).schema, rows)
    )
    source.name = f"partition {shard} (this round's part)"
    try:
        if shard not in shares:
            raise DataError(UNSTEADY)
        learner = file.as_learner(file.from_bytes(model))
        features, tally = merge.learn_shard(learner, source, shares[shard], options)
    except LeanlineError as error:  # retrying would not mend the data
        parts = [(FAILURES, pickle.dumps(error))]
    else:
        parts = [
            (TALLIES, pickle.dumps(tally)),
            *enumerate(map(merge.to_bytes, merge.split(features, buckets))),
        ]
    for bucket, part in parts:
        yield pa.record_batch([[bucket], [shard], [part]], _PARTS)


def in_order(parts: pa.Table) -> list[tuple[int, int, pa.Scalar]]:
    """By bucket and shard. Sorting the table itself would overflow its offsets above 2 GiB."""
    rows = zip(parts["bucket"].to_pylist(), parts["shard"].to_pylist(), parts["part"], strict=True)
    return sorted(rows, key=lambda row: row[:2])


def reduce_bucket(parts: pa.Table) -> pa.Table:
    """In the order of the shards, whatever order they arrived in."""
    if (bucket := parts["bucket"][0].as_py()) < 0:
        return parts
    total = merge.summed([merge.from_bytes(part.as_buffer()) for _, _, part in in_order(parts)])
    return pa.table([[bucket], [0], [merge.to_bytes(total)]], schema=_PARTS)


@functools.lru_cache(maxsize=1)
def _scorer(model: bytes) -> Model:
    return Model.around(file.from_bytes(model))


def predict_partition(
    batches: Iterator[pa.RecordBatch], model: bytes, options: ReadOptions
) -> Iterator[pa.RecordBatch]:
    scorer = _scorer(model)
    for batch in batches:
        predictions: Sequence[object] = scorer.predict(
            batch, skip_bad_rows=options.skip_bad_rows
        ).tolist()
        yield batch.append_column(
            "prediction", pa.array(predictions, prediction_type(scorer), from_pandas=True)
        )


def prediction_type(model: Model) -> pa.DataType:
    if model.stored.plan.loss.task != "multiclass":
        return pa.float64()
    return pa.array(model.classes).type
