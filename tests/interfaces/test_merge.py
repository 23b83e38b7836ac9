"""Rounds of training shards and merging them, without Spark."""

import itertools
import pickle

import numpy as np
import pyarrow as pa
import pytest

import leanline
from leanline.read.options import ReadOptions
from leanline.spark import merge, tasks
from leanline.store import file
from tests.helpers import weights

SETTINGS = {"learning_rate": 0.1, "beta": 1, "l1": 1, "category": "*"}


def log(rows, loss, seed):
    rng = np.random.default_rng(seed)
    ids = rng.zipf(1.3, (rows, 6)) % 5000
    margins = np.sin(ids * np.arange(1, 7)).sum(axis=1) / 3
    noisy = margins + rng.logistic(size=rows)
    labels = {
        "squared": noisy,
        "poisson": rng.poisson(np.exp(margins)),
        "softmax": np.digitize(noisy, [-1, 1]),
    }
    return pa.table(
        {
            "label": labels.get(loss, noisy > 0),
            **{f"f{i}": column for i, column in enumerate(ids.T)},
        }
    )


def run_round(model, shards, arrival=list):
    shared, total = file.to_bytes(model.stored), sum(map(len, shards))
    shares, parts = {at: len(shard) / total for at, shard in enumerate(shards)}, []
    for at, shard in enumerate(shards):
        batches = shard.append_column(tasks.PARTITION, [np.full(len(shard), at)]).to_batches(999)
        parts += tasks.learn_partition(iter(batches), shared, shares, 3, ReadOptions())
    parts, tallies = pa.Table.from_batches(arrival(parts)), []
    for bucket in range(tasks.TALLIES, 3):
        for part in tasks.reduce_bucket(parts.filter(parts["bucket"].to_numpy() == bucket))[
            "part"
        ].to_pylist():
            if bucket == tasks.TALLIES:
                tallies.append(pickle.loads(part))
            else:
                merge.apply_changes(model.stored, merge.from_bytes(part))
    merge.finish_round(model.stored, tallies)
    return model


def test_one_shard_is_one_machine():
    data = log(3000, "logistic", 0)
    merged = run_round(leanline.train(data[:100], cross="f0,f1", **SETTINGS), [data[100:]])
    alone = leanline.train(data, cross="f0,f1", **SETTINGS)
    assert (merged.rows, weights(merged)) == (3000, pytest.approx(weights(alone)))
    assert merged.inspect().loss == pytest.approx(alone.inspect().loss)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared", "poisson", "softmax"])
def test_uneven_shards_end_near_one_machine(loss):
    data, test = log(120_100, loss, 0), log(30_000, loss, 1)
    model = leanline.train(data[:100], loss=loss, **SETTINGS)
    for first in range(100, len(data), 30_000):
        cuts = first + np.array([0, 0, 3, 500, 2000, 6000, 12_000, 20_000, 30_000])
        run_round(model, [data[a:b] for a, b in itertools.pairwise(cuts)])
    alone = leanline.train(data, loss=loss, **SETTINGS)
    assert model.evaluate(test).loss == pytest.approx(alone.evaluate(test).loss, rel=0.01)
    assert model.nonzeros < 1.5 * alone.nonzeros
    assert model.learn(test).rows == len(data) + len(test)


def test_the_order_of_arrival_changes_no_bit():
    data = log(4000, "logistic", 0)
    shards = [data[first : first + 1000] for first in (1000, 2000, 3000)]
    one, other = (
        run_round(leanline.train(data[:1000], **SETTINGS), shards, order)
        for order in (list, lambda p: p[::-1])
    )
    assert weights(one) == weights(other)


def test_a_shard_sends_only_what_it_changed():
    data = log(3000, "logistic", 0)
    model = leanline.train(data, **SETTINGS)
    features, _ = merge.learn_shard(model.stored, tasks.FrameSource(data[:1]), 0.5, ReadOptions())
    assert len(features) == 6


def test_parts_of_over_2_gib_are_put_in_order():
    part = pa.array([bytes(1 << 26)])
    column = pa.chunked_array([part] * 40)
    found = tasks.in_order(pa.table({"bucket": range(40)[::-1], "shard": [0] * 40, "part": column}))
    assert [bucket for bucket, _, _ in found] == list(range(40))
