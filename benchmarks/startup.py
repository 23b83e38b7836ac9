"""The cost of starting: beside the least that any program on Numba and Arrow pays."""

import os
import sys
import tempfile

from benchmarks.clicklog import click_log
from benchmarks.timing import LEANLINE, best_processes, run, show

FLOOR = """
import numba, pyarrow.csv

@numba.njit(cache=True)
def one():
    return 1

one()
"""


def main(options) -> None:
    (floor := options.work / "floor.py").write_text(FLOOR)
    train = [
        *LEANLINE,
        "train",
        click_log(options.work, 1000, "csv"),
        "-o",
        str(options.work / "ours.model"),
    ]
    commands = {
        "imports and one cached kernel": [sys.executable, floor],
        "train on 1,000 rows of CSV": train,
        "--help": [*LEANLINE, "--help"],
    }
    found = best_processes(commands, 3 * options.repeats)
    with tempfile.TemporaryDirectory() as empty:
        found["the first run ever"] = run(train, env=os.environ | {"NUMBA_CACHE_DIR": empty})
    show(
        "Start-up",
        ["", "seconds"],
        [[name, f"{process.seconds:.2f}"] for name, process in found.items()],
    )
