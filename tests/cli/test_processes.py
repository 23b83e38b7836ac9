"""Real processes: pipes, signals, crashes and failed writes."""

import contextlib
import itertools
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest

import leanline
from tests.helpers import COMMAND, FIXED, FLAGS, clicks, csv_text, vw_text, weights, write


@contextlib.contextmanager
def started(*arguments, **options):
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([*COMMAND, *arguments], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    """The limit is there only to end a hang: a first run may have to compile."""
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def rows_in(path):
    return leanline.load(path).rows if Path(path).exists() else 0


def test_a_slow_pipe_is_learned_without_waiting_for_a_full_sample_and_survives_a_restart():
    rows = clicks(60)
    for first in 0, 30:
        with started("train", "-", "-o", "m", "--checkpoint-every", "10ms") as process:
            process.stdin.write(csv_text(rows[first : first + 29]))
            wait_for(lambda first=first: rows_in("m") == first + 29)
            process.stdin.write(csv_text(rows[first + 29 : first + 30], header=False))
            wait_for(lambda first=first: rows_in("m") == first + 30)


def test_predict_answers_line_by_line():
    rows = clicks(5)
    model = leanline.train(clicks(), output="m", **FIXED)
    with started("predict", "m", "-") as process:
        process.stdin.write(csv_text(rows[:1]))
        assert process.stdout.readline() == "prediction\n"
        for row, following in itertools.pairwise(rows):
            assert float(process.stdout.readline()) == model.predict_one(row)
            process.stdin.write(csv_text([following], header=False))


def test_a_closed_output_pipe_ends_quietly():
    leanline.train(write("a.vw", vw_text(100_000)), output="m", **FIXED)
    with started("predict", "m", "a.vw", "--quiet") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


@pytest.mark.parametrize(
    ("number", "options", "saved"),
    [
        (signal.SIGINT, [], "m.partial"),
        (signal.SIGHUP, [], "m.partial"),
        (signal.SIGTERM, ["--checkpoint-every", "1h"], "m"),
    ],
)
def test_a_signal_saves_what_was_learned(number, options, saved):
    with started("train", "-", "-o", "m", "--predictions", "p.csv", *FLAGS, *options) as process:
        process.stdin.write(vw_text(50))
        wait_for(lambda: Path("p.csv").exists() and Path("p.csv").read_text().count("\n") == 51)
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert f"saved in {saved}" in process.stderr.read()
    assert {path.name for path in Path().iterdir()} == {saved, "p.csv"}
    assert rows_in(saved) == 50


@pytest.mark.parametrize(("kills", "passes"), [(8, {}), (4, {"shuffle": True, "passes": 2})])
def test_kill_9_in_mid_run_loses_nothing(kills, passes):
    lines = vw_text(400_000, ids=10**6).splitlines(keepends=True)
    files = [write(f"{i:02}.vw", "".join(lines[i * 4000 : (i + 1) * 4000])) for i in range(100)]
    unbroken = leanline.train(files, output="unbroken", **passes)
    command = ["train", *files, "-o", "m", "--checkpoint-every", "1000"]
    command += ["--shuffle", "--passes", "2"] if passes else []
    rng, seen = random.Random(0), [0]
    for _ in range(kills):
        with started(*command):
            wait_for(lambda: rows_in("m") > seen[-1] or seen[-1] == unbroken.rows)
            time.sleep(rng.uniform(0, 0.03))
        seen.append(rows_in("m"))
    assert seen == sorted(seen)
    assert len(set(seen) - {0, unbroken.rows}) >= 2
    subprocess.run([*COMMAND, *command], check=True, capture_output=True)
    assert rows_in("m") == unbroken.rows
    assert weights(leanline.load("m")) == weights(unbroken)


def test_a_failed_write_leaves_the_previous_model_whole():
    leanline.train(write("a.vw", vw_text(10)), output="m", **FIXED)
    before = Path("m").read_bytes()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    with started(
        "train", write("b.vw", vw_text(20_000, ids=10**6)), "-o", "m", *FLAGS, preexec_fn=limit
    ) as process:
        assert process.wait() == 1
        assert "leanline: m: File too large" in process.stderr.read()
    assert Path("m").read_bytes() == before
    assert {path.name for path in Path().iterdir()} == {"a.vw", "b.vw", "m"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_message(cli):
    assert (
        "No space left"
        in cli("train", write("a.vw", vw_text(10)), "-o", "/dev/full", *FLAGS, status=1).err
    )


def test_the_machine_code_that_users_run_gives_the_same_models():
    """It has no bounds checks, and so other vector code."""
    unchecked = {name: value for name, value in os.environ.items() if name != "NUMBA_BOUNDSCHECK"}
    for data, cross in (write("a.vw", vw_text(3000)), "user,ad"), (write("a.csv", clicks()), "*,*"):
        command = [*COMMAND, "train", data, "-o", "m", "--cross", cross, *FLAGS]
        subprocess.run(command, env=unchecked, check=True, capture_output=True)
        checked = leanline.train(data, cross=cross, **FIXED)
        assert weights(leanline.load("m")) == weights(checked)


SIGNAL_WHILE_LOADING = """
import os, signal
from llvmlite.binding import ExecutionEngine
from leanline.cli import main
find = ExecutionEngine._find_module_ptr
def interrupted(*arguments):
    ExecutionEngine._find_module_ptr = find
    os.kill(os.getpid(), signal.SIGTERM)
    return find(*arguments)
ExecutionEngine._find_module_ptr = interrupted
main()
"""


def test_a_signal_inside_the_compiler_is_a_clean_stop():
    command = [sys.executable, "-c", SIGNAL_WHILE_LOADING, "train", write("a.vw", vw_text(50))]
    done = subprocess.run([*command, *FLAGS], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (143, False)


def test_a_closed_standard_output_is_no_traceback():
    leanline.train(write("a.vw", vw_text(50)), output="m", **FIXED)
    with started("predict", "m", "a.vw", preexec_fn=lambda: os.close(1)) as process:
        assert "Traceback" not in process.stderr.read()
        assert process.wait() in (1, 2)
