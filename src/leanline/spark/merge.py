"""Train shards apart and merge them, as pure functions of bytes.

Summing the shards' changes diverges, and averaging their weights loses accuracy. So in a round,
a shard that holds the share 1/K of the round's rows learns as if each row stood for K (z takes K·g
and n takes K·g²), and the new state is the mean of the shards' states, weighted by those shares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leanline.features.encoder import encode
from leanline.features.rows import Detail
from leanline.jit import F64_2
from leanline.learn.loop import FIRST_SLOT, INTERCEPT
from leanline.learn.metrics import Metrics
from leanline.model.core import Core
from leanline.model.skipped import Skipped, usable_rows
from leanline.read.batches import Source
from leanline.read.columns import binary_array, from_numpy, to_numpy
from leanline.read.options import ReadOptions

UNLIMITED = 1 << 60
"""A shard never evicts, since slots must stand still until its changes are taken."""


class Tally(NamedTuple):
    """What a shard has to say besides its changes to features."""

    rows: int
    skipped: int
    intercept: list[float]
    label_range: list[float]
    metrics: bytes


def _sums(state: F64_2) -> F64_2:
    """(z, n) for each output, from the stored (z, √n). These are what add up."""
    sums = state.copy()
    sums[..., 1::2] **= 2
    return sums


def _store(sums: F64_2) -> F64_2:
    sums[..., 1::2] = np.sqrt(np.maximum(sums[..., 1::2], 0))
    return sums


def begin(core: Core, keep_state: bool) -> None:
    """Leave the race's leader alone in the model, with plain FTRL state. Without `keep_state`, the
    rows that it raced on are forgotten, so that each row of the data is learned once."""
    old, slots = core.learner, len(core.learner.vocabulary)
    board, leader = old.team.board, old.team.leader
    team = core.new_team(core.method, [old.team.candidates[leader]], [1.0], board.baseline)
    if not keep_state:
        core.install(core.new_learner([team]))
        core.history = []
        return
    team.reserve(0, slots, slots)
    fields = old.team.state(slots)[leader].reshape(slots, board.outputs, -1)
    team.state(slots)[0] = fields[..., : len(core.method.fields)].reshape(slots, -1)
    team.board.rows[:], team.board.label_range[:] = board.rows, board.label_range
    old.teams = [team]
    old.limit(core.settings.memory_bytes, core.settings.min_count)


def learn_shard(
    core: Core, source: Source, share: float, options: ReadOptions
) -> tuple[pa.RecordBatch, Tally]:
    """Learn a shard into `core`, a private copy of the shared model. Returns the features that
    changed, with their changes times `share`."""
    learner, team, first_row = core.learner, core.learner.team, core.rows
    before = team.state(len(learner.vocabulary))[0].copy()
    team.board = team.board._replace(copies=1 / share)
    learner.limit(UNLIMITED, core.settings.min_count)
    metrics, skipped = Metrics(core.loss), Skipped(options.skip_bad_rows)
    for job in source.jobs(core.request(options, needs_label=True)):
        examples = encode(job(), core.schema, labelled=True, detail=Detail.NAMES)
        for _, outcomes, labels, weights in core.learn(
            examples, usable_rows(examples, options.skip_bad_rows), fresh=False
        ):
            metrics.add(outcomes[0][0], labels, weights)
        skipped.note(examples)

    after = team.state(len(learner.vocabulary))[0]
    changed = np.append(
        (after[: len(before)] != before).any(axis=1), np.ones(len(after) - len(before), bool)
    )
    changed[:FIRST_SLOT] = True
    slots = np.flatnonzero(changed)
    changes, old = _sums(after[slots]), slots[slots < len(before)]
    changes[: len(old)] -= _sums(before[old])
    changes *= share
    keys, name_ends, names, _ = learner.vocabulary.selection(slots).entries
    features = _features(
        keys[: len(slots)],
        binary_array(name_ends[: len(slots) + 1], names, pa.large_binary()),
        changes,
    )
    tally = Tally(
        core.rows - first_row,
        skipped.count,
        changes[INTERCEPT].tolist(),
        team.board.label_range.tolist(),
        metrics.packed(),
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


def apply_changes(core: Core, features: pa.RecordBatch) -> None:
    if not len(features):
        return
    learner, vocabulary, team = core.learner, core.learner.vocabulary, core.learner.team
    keys, used = to_numpy(features["key"], np.uint64), len(vocabulary)
    slots = vocabulary.slots_of(keys)
    new = np.flatnonzero(slots == 0)
    if len(new):
        _, ends, text = features["name"].take(from_numpy(new)).buffers()
        vocabulary.extend(
            keys[new], np.frombuffer(ends, np.int64, len(new) + 1), np.frombuffer(text, np.uint8)
        )
        slots[new] = np.arange(used, len(vocabulary))
    team.reserve(used, len(vocabulary), learner.policy.budget // learner.policy.slot_cost)
    state = team.state(len(vocabulary))[0]
    state[slots] = _store(_sums(state[slots]) + _changes(features))


def finish_round(core: Core, tallies: Sequence[Tally]) -> None:
    """After the changes to features have been applied."""
    learner, board = core.learner, core.learner.team.board
    intercept = learner.team.state(FIRST_SLOT)[0, INTERCEPT:]
    for tally in tallies:
        intercept[:] = _store(_sums(intercept) + tally.intercept)
        board.rows[0] += tally.rows
        board.label_range[:] = (
            min(board.label_range[0], tally.label_range[0]),
            max(board.label_range[1], tally.label_range[1]),
        )
        core.metrics.absorb(tally.metrics)
    learner.catch_up()
    core.history.append(core.point())


def to_bytes(features: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, features.schema) as writer:
        writer.write_batch(features)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
