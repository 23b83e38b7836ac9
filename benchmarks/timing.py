"""Time things in turns, so that a noisy spell hits every contender, and print tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

LEANLINE = [sys.executable, "-m", "leanline"]
VW = [sys.executable, "-m", "vowpalwabbit"]
SETTINGS = {"learning_rate": 0.05, "beta": 1, "l1": 1}
FLAGS = ["--learning-rate", "0.05", "--beta", "1", "--l1", "1"]
VW_FLAGS = [
    "--ftrl",
    "--ftrl_alpha",
    "0.05",
    "--ftrl_beta",
    "1",
    "--l1",
    "1",
    "-b",
    "24",
    "--loss_function",
    "logistic",
]

# Linux counts a parent's memory towards its child's peak, so a small process stands between.
LAUNCHER = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - began} {usage.ru_maxrss}")
sys.exit(status > 0)
"""


class Process(NamedTuple):
    seconds: float
    peak_mb: float
    out: str
    err: str

    @property
    def json(self) -> dict:
        return json.loads(self.out)


def run(command: Sequence[object], **options) -> Process:
    """One whole process, with its input files read first so that they are in the page cache."""
    for path in (part for part in command if isinstance(part, Path) and part.is_file()):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 22):
                pass
    with tempfile.NamedTemporaryFile("r") as usage:
        done = subprocess.run(
            [sys.executable, "-Sc", LAUNCHER, usage.name, *map(str, command)],
            capture_output=True,
            text=True,
            **options,
        )
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        seconds, peak = map(float, usage.read().split())
    return Process(
        seconds,
        peak / (1 << 20 if os.uname().sysname == "Darwin" else 1 << 10),
        done.stdout,
        done.stderr,
    )


def best_processes(commands: Mapping[str, Sequence[object]], repeats: int) -> dict[str, Process]:
    rounds = [{name: run(command) for name, command in commands.items()} for _ in range(repeats)]
    return {name: min(found[name] for found in rounds) for name in commands}


def best_calls(
    calls: Mapping[str, Callable[[], object]], repeats: int
) -> dict[str, tuple[float, object]]:
    """The best time of each, and what it returned."""

    def timed(call):
        began = time.perf_counter()
        result = call()
        return time.perf_counter() - began, result

    best = {}
    for _ in range(repeats):
        for name, call in calls.items():
            found = timed(call)
            best[name] = min(best.get(name, found), found, key=lambda pair: pair[0])
    return best


def show(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown."""
    table = Table(*headings, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row))
    print(title)
    Console(width=200, markup=False).print(table)
    sys.stdout.flush()
