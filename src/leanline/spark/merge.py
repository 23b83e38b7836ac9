"""Train shards apart and merge them, as pure functions of bytes. `learn.merge` has the maths."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from leanline.features.encoder import encode
from leanline.features.rows import Detail
from leanline.features.skipped import Skipped
from leanline.jit import F64_2
from leanline.learn import merge
from leanline.learn.arrays import FIRST_SLOT, INTERCEPT
from leanline.model.learner import Learner
from leanline.read.batches import Source
from leanline.read.columns import binary_array, from_numpy, to_numpy
from leanline.read.options import ReadOptions

UNLIMITED = 1 << 60
"""A shard never evicts, since slots must stand still until its changes are taken."""


class Tally(NamedTuple):
    """What a shard has to say besides its changes to features."""

    rows: int
    skipped: int
    read: int
    intercept: list[float]
    progress: dict[str, Any]
    metrics: bytes


def learn_shard(
    learner: Learner, source: Source, share: float, options: ReadOptions
) -> tuple[pa.RecordBatch, Tally]:
    """Learn a shard into a private copy of the shared model. Returns the features that changed,
    with their changes times `share`."""
    state, schema, first_row = learner.weights, learner.plan.schema, learner.rows
    before = merge.sums_of(state, slice(None))
    state.stand_for(1 / share)
    learner.set_budget(UNLIMITED)
    learner.metrics, skipped = learner.plan.new_metrics(), Skipped(options.skip_bad_rows)
    read = 0
    for job in source.jobs(schema.request(options, needs_label=True)):
        examples = encode(job(), schema, labelled=True, detail=Detail.NAMES)
        collections.deque(learner.learn(examples, 0, skipped.usable(examples)), 0)
        skipped.note(examples)
        read += len(examples)

    changes = merge.sums_of(state, slice(None))
    changes[: len(before)] -= before
    changed = np.asarray(changes.any(axis=1))
    changed[:FIRST_SLOT] = changed[len(before) :] = True
    slots = np.flatnonzero(changed)
    changes = changes[slots] * share
    keys, name_ends, names, _ = learner.vocabulary.selection(slots).entries
    features = _features(
        keys[: len(slots)],
        binary_array(name_ends[: len(slots) + 1], names, pa.large_binary()),
        changes,
    )
    tally = Tally(
        learner.rows - first_row,
        skipped.count,
        read,
        changes[INTERCEPT].tolist(),
        state.progress(),
        learner.metrics.packed(),
    )
    return features.slice(FIRST_SLOT), tally


def _features(keys: np.ndarray, names: pa.Array, changes: F64_2) -> pa.RecordBatch:
    lists = pa.FixedSizeListArray.from_arrays(from_numpy(changes.ravel()), changes.shape[1])
    return pa.record_batch([from_numpy(keys), names, lists], ["key", "name", "change"])


def _changes(features: pa.RecordBatch) -> F64_2:
    column = features["change"]
    return np.asarray(
        to_numpy(column.flatten(), np.float64).reshape(len(features), column.type.list_size)
    )


def split(features: pa.RecordBatch, buckets: int) -> list[pa.RecordBatch]:
    """By key, so that each bucket can be summed on its own."""
    places = (to_numpy(features["key"], np.uint64) % np.uint64(buckets)).astype(np.uint16)
    ordered = features.take(from_numpy(np.argsort(places, kind="stable")))
    ends = np.cumsum(np.bincount(places, minlength=buckets)).tolist()
    return [ordered.slice(start, end - start) for start, end in zip([0, *ends], ends, strict=False)]


def summed(parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """One row for each feature. The order of `parts` fixes every bit of the result."""
    features = pa.concat_batches(parts)
    coded = features["key"].dictionary_encode()
    codes, count = to_numpy(coded.indices, np.int32), len(coded.dictionary)
    sums = np.stack([np.bincount(codes, c, count) for c in _changes(features).T], 1, dtype=float)
    holders = np.empty(count, np.int64)
    holders[codes[::-1]] = np.arange(len(codes))[::-1]
    return _features(
        to_numpy(coded.dictionary, np.uint64), features["name"].take(from_numpy(holders)), sums
    )


def apply_changes(learner: Learner, features: pa.RecordBatch) -> None:
    if not len(features):
        return
    vocabulary = learner.vocabulary
    keys, used = to_numpy(features["key"], np.uint64), len(vocabulary)
    slots = vocabulary.slots_of(keys)
    new = np.flatnonzero(slots == 0)
    if len(new):
        _, ends, text = features["name"].take(from_numpy(new)).buffers()
        vocabulary.extend(
            keys[new], np.frombuffer(ends, np.int64, len(new) + 1), np.frombuffer(text, np.uint8)
        )
        slots[new] = np.arange(used, len(vocabulary))
    learner.weights.grow(len(vocabulary), learner.policy.budget // learner.policy.slot_cost)
    merge.add_sums(learner.weights, slots, _changes(features))


def finish_round(learner: Learner, tallies: Sequence[Tally]) -> None:
    """After the changes to features have been applied."""
    for tally in tallies:
        merge.add_sums(learner.weights, np.array([INTERCEPT]), np.array([tally.intercept]))
        merge.add_rows(learner.weights, tally.rows, tally.progress)
        learner.metrics.absorb(tally.metrics)
    while learner.spent > learner.policy.budget:
        learner.evict()
    learner.history.append(learner.point())


def to_bytes(features: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, features.schema) as writer:
        writer.write_batch(features)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
