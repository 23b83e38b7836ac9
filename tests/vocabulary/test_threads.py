"""The table is shared by threads without a lock."""

import threading

import numpy as np
import pyarrow as pa

import leanline
from leanline.features.rows import Detail, blank_names, empty_rows
from leanline.vocabulary.index import Policy
from leanline.vocabulary.vocabulary import Vocabulary, empty_lookup
from tests.helpers import FIXED, weights, write


def test_a_table_built_by_several_threads_finds_every_feature(monkeypatch):
    monkeypatch.setattr("leanline.vocabulary.vocabulary.BUILD_STEP", 1 << 16)
    lines = (f"1 | {' '.join(map(str, range(i, i + 100)))}\n" for i in range(0, 400_000, 100))
    model = leanline.train(write("a.vw", "".join(lines) * 2), **FIXED)
    assert model.features == 400_000


def one_row(keys):
    rows = empty_rows(1, len(keys), Detail.NAMES, False, blank_names(0))
    rows.indptr[1], rows.keys[: len(keys)], rows.names.notes[:] = len(keys), keys, 0
    return rows


def test_a_reader_never_takes_the_slot_of_a_key_that_is_just_being_added():
    """All keys want one bucket, so the reader keeps finding the cell that is filled next."""
    stranger, added = one_row([1 << 40] * 4000), one_row(np.arange(1, 300) << 16)
    policy = Policy(1 << 30, 1, 1, np.zeros(0, np.uint8), np.zeros(1, np.int64))
    vocabularies, wrong, done = [Vocabulary(300)], [], threading.Event()

    def read():
        while not done.is_set():
            found = vocabularies[-1].find(stranger)
            wrong.append(found.era is not None and found.slots[:4000].any())

    reader = threading.Thread(target=read)
    reader.start()
    try:
        while len(wrong) < 2000 and reader.is_alive():
            vocabulary = Vocabulary(300, 100)
            _, vocabularies[0] = vocabulary.table, vocabulary
            vocabulary.intern(added, np.ones(1), 0, 1, empty_lookup(300), policy)
    finally:
        done.set()
        reader.join()
    assert len(vocabulary) == 301
    assert len(wrong) >= 2000
    assert not any(wrong)


def test_keys_that_a_table_cannot_tell_apart_share_a_cell():
    vocabulary, keys = Vocabulary(), np.array([12345, 12345 ^ 1 << 55], np.uint64)
    vocabulary.extend(keys, np.zeros(3, np.int64), np.zeros(0, np.uint8))
    assert vocabulary.slots_of(keys)[0] == 2
    assert np.count_nonzero(vocabulary.table.cells) == 1


def test_columns_that_appear_late_give_one_model_however_the_threads_run():
    rng, size = np.random.default_rng(0), 16_000
    late = {
        name: pa.array(rng.integers(1, 6, size), mask=np.arange(size) < first)
        for name, first in (("id", 11_000), ("count", 13_000))
    }
    table = pa.table({"label": rng.integers(2, size=size), "a": rng.integers(5, size=size), **late})
    table = pa.Table.from_batches(table.to_batches(1000))
    models = [weights(leanline.train(table, category=["a", "id"], **FIXED)) for _ in range(200)]
    assert all(model == models[0] for model in models)
    assert {name for name in models[0] if name.startswith("id")} <= {f"id={i}" for i in range(6)}
