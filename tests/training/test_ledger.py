"""Each row is learned once, or its file is refused."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leanline
from leanline.read.batches import padded
from leanline.read.checksum import extended
from tests.helpers import FIXED, FLAGS, clicks, csv_text, weights, write

ROWS = clicks(6000)
LINES = csv_text(ROWS).splitlines(keepends=True)


def checksum(*parts):
    total, offset = 0, 0
    for part in parts:
        total = extended(np.uint64(total), padded(part), len(part), offset)
        offset += len(part)
    return total


@given(
    st.lists(st.binary(max_size=40), min_size=1).filter(any), st.integers(0), st.integers(1, 255)
)
def test_the_checksum_follows_every_byte_and_no_cut(parts, place, change):
    whole = bytearray(b"".join(parts))
    assert checksum(*parts) == checksum(whole)
    whole[place % len(whole)] ^= change
    assert checksum(*parts) != checksum(whole)


def flipped(line):
    return "".join([*LINES[:line], "10"[int(LINES[line][0])] + LINES[line][1:], *LINES[line + 1 :]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "".join(LINES).replace("\n", "\r\n")),
        ("a.csv", flipped(10)),
        ("a.csv", flipped(3000)),
        ("a.csv", "".join(LINES[:1] + LINES[3:])),
        ("b.csv", flipped(3000)),
        ("b.csv", "".join(LINES[:5000])),
        ("b.tsv", csv_text(ROWS, delimiter="\t")),
        ("b.parquet", None),
    ],
    ids=range(8),
)
def test_what_was_made_from_a_learned_file_is_refused(name, text):
    model = leanline.train(write("a.csv", "".join(LINES)), **FIXED)
    write(name, text) if text else pd.read_csv("a.csv").to_parquet(name)
    with pytest.raises(leanline.DataError, match=r"repeats rows|has changed above"):
        model.learn(name)
    assert model.rows == len(ROWS)
    assert model.learn(name, force=True).rows > len(ROWS)


def test_a_log_beside_its_own_copy_is_refused():
    model = leanline.train(write("a.log", "".join(LINES[:2000])), **FIXED)
    files = [write("a.bak", "".join(LINES[:4000])), write("a.log", "".join(LINES))]
    with pytest.raises(leanline.DataError, match=r"a\.log repeats rows of a\.bak"):
        model.learn(files)


@pytest.mark.parametrize("rows", [12, 3000])
def test_a_rotated_log_is_known_and_a_new_one_under_its_name_is_new(rows, small_blocks):
    model = leanline.train(write("a.log", "".join(LINES[: rows + 1])), **FIXED)
    write("a.log.1.gz", gzip.compress(Path("a.log").read_bytes()))
    assert model.learn(["a.log.1.gz", write("a.log", clicks(50, seed=1))]).rows == rows + 50


@pytest.mark.parametrize("settings", [{"shuffle": True}, {"passes": 2}])
def test_a_cut_short_run_whose_input_has_grown_is_refused(settings, monkeypatch):
    def stop(run, feed):
        if run.learner.rows > (0 if "shuffle" in settings else 5000):
            raise KeyboardInterrupt

    model = leanline.Model(**FIXED, **settings)
    with monkeypatch.context() as patch:
        patch.setattr("leanline.training.run.Run._pause", stop)
        with pytest.raises(KeyboardInterrupt):
            model.learn(write("a.csv", "".join(LINES[:5000])))
    with pytest.raises(leanline.DataError, match="changed size"):
        model.learn(write("a.csv", "".join(LINES)))


def test_with_checkpoints_a_half_written_line_waits_for_its_end(cli):
    command = "train", "a.csv", "-o", "m", "--checkpoint-every", "1h", "--shuffle=false", *FLAGS
    write("a.csv", "".join(LINES[:4000])[:-7])
    assert "line 4000: waiting for its end" in cli(*command).err
    write("a.csv", "".join(LINES))
    cli(*command)
    assert leanline.load("m").rows == len(ROWS)
    assert weights(leanline.load("m")) == weights(leanline.train("a.csv", **FIXED))


def test_a_file_that_is_named_twice_is_pointed_out(cli):
    done = cli("train", write("a.csv", clicks()), "a.csv", *FLAGS)
    assert "a.csv repeats rows of a.csv; both are learned" in done.err
