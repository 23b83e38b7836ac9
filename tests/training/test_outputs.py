"""No output destroys data, and every way of stopping saves."""

import errno
import os
import stat
import subprocess
from pathlib import Path

import pytest

import leanline
from tests.cli.test_processes import rows_in, started, wait_for
from tests.helpers import COMMAND, FIXED, FLAGS, clicks, csv_text, vw_text, write

CHECKPOINTS = "-o", "m", "--checkpoint-every", "1h", *FLAGS


def lines_in(path):
    return Path(path).read_text().count("\n") if Path(path).exists() else 0


@pytest.mark.parametrize("checkpoints", [True, False])
def test_predictions_go_on_after_a_stop(cli, checkpoints):
    rows = clicks(3000)
    cli("train", write("a.csv", rows), "--predictions", "whole.csv", *FLAGS)
    command = "train", "a.csv", "--predictions", "p.csv"
    first = CHECKPOINTS if checkpoints else ("-o", "m", *FLAGS)
    write("a.csv", [*rows[:2000], {**rows[0], "label": ""}, *rows[2001:]])
    cli(*command, *first, status=1)
    with Path("p.csv").open("a") as file:
        file.write("0.5\n0.")  # as a kill would leave it
    write("a.csv", rows)
    for _ in range(1 + checkpoints):
        cli(*command, *first, *(() if checkpoints else ("--resume", "m.partial")))
        assert Path("p.csv").read_text() == Path("whole.csv").read_text()


def test_predictions_of_a_restarted_stream_are_added_to():
    for seed in range(2):
        command = [*COMMAND, "train", "-", "--predictions", "p.csv", *CHECKPOINTS]
        subprocess.run(command, input=vw_text(50, seed), text=True, check=True, capture_output=True)
    assert lines_in("p.csv") == 101


def test_one_trainer_holds_a_checkpoint_at_a_time(cli):
    with started("train", "-", "--predictions", "p.csv", *CHECKPOINTS) as first:
        first.stdin.write(vw_text(50))
        wait_for(lambda: lines_in("p.csv") == 51)
        for options in CHECKPOINTS, ("-o", "m"):
            assert (
                "another trainer" in cli("train", write("a.vw", vw_text(9)), *options, status=2).err
            )
    cli("train", "a.vw", *CHECKPOINTS)  # a killed trainer holds nothing


def test_an_earlier_partial_model_stays():
    def stream(rows):
        yield from clicks(rows)
        yield {"label": "neither"}

    for rows in 500, 100:
        with pytest.raises(leanline.DataError):
            leanline.train(stream(rows), output="m", classes="0,1", **FIXED)
    assert (rows_in("m.partial"), rows_in("m.partial2")) == (500, 100)


def test_an_unrelated_checkpoint_does_not_beat_resume(cli):
    leanline.train(clicks(), output="base", **FIXED)
    leanline.train(clicks(50, seed=1), output="m", **FIXED)
    command = "train", write("a.csv", clicks(100, seed=2)), "--resume", "base", *CHECKPOINTS
    assert "did not come from base" in cli(*command, status=2).err
    cli(*command, "--overwrite")
    cli(*command)
    assert rows_in("m") == 500


def test_a_model_replaces_no_data_and_nothing_else_replaces_a_model(cli):
    a, b = write("a.csv", clicks()), write("b.csv", clicks(seed=1))
    model = leanline.train(b, output="m.parquet", **FIXED)
    model.save("n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "holds data" in cli("train", "-o", a, b, status=2).err
    assert "is a model" in cli("predict", "m.parquet", b, "-o", "n", status=2).err
    assert "is a model" in cli("train", b, "--predictions", "n", status=2).err
    assert "is a model" in cli("export", "n", "-o", "m.parquet", status=2).err
    with pytest.raises(leanline.UsageError, match="holds data"):
        model.save(a)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_standard_output_that_is_a_file_is_added_to():
    leanline.train(write("a.vw", vw_text(9)), output="m", **FIXED)
    with Path(write("f", "earlier\n")).open("a") as file:
        subprocess.run([*COMMAND, "predict", "m", "a.vw", "-o", "/dev/stdout"], stdout=file)
    assert Path("f").read_text().startswith("earlier\nprediction\n")


def test_a_closed_file_of_predictions_saves_and_fails():
    data = write("a.vw", vw_text(100_000))
    with started("train", data, "-o", "m", "--predictions", "/dev/stdout", *FLAGS) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 1
    assert rows_in("m.partial") > 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_file_of_predictions_saves_and_fails(cli):
    data = write("a.csv", csv_text(clicks(3000)))
    cli("train", data, "-o", "m", "--predictions", "/dev/full", *FLAGS, status=1)
    assert rows_in("m.partial") > 0


def test_a_folder_that_cannot_be_synced_is_no_failure(monkeypatch):
    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", sync)
    leanline.train(clicks(), output="m", **FIXED)
    assert rows_in("m") == 400


def test_a_save_keeps_the_file_s_group():
    groups = set(os.getgroups() if os.getuid() else [1]) - {os.getgid()}
    if not groups:
        pytest.skip("needs a second group")
    model = leanline.train(clicks(), output="m", **FIXED)
    os.chown("m", -1, group := groups.pop())
    model.save("m")
    assert Path("m").stat().st_gid == group


def test_a_model_is_not_saved_under_the_name_of_an_export(cli):
    assert "export it" in cli("train", write("a.csv", clicks()), "-o", "m.py", status=2).err
