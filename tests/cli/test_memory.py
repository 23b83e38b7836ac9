"""Peak memory of whole processes."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

import leanline
from tests.helpers import COMMAND, FIXED, write

# Linux counts a parent's memory towards its child's peak, so a small process stands between.
PEAK = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss >> 10)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts memory as Linux does")


def peak_mb(*arguments, status=0):
    """Of a second run, since the first may compile."""
    for _ in range(2):
        command = [sys.executable, "-Sc", PEAK, *COMMAND, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        found, peak = map(int, done.stdout.split())
        assert found == status, done.stderr
    return peak


def many_classes(name, rows):
    labels = np.arange(rows) * 7919 % 1000
    return write(name, "label,a,b\n" + "".join(f"k{y},a{y},b{y % 20}\n" for y in labels))


def test_a_tiny_regression_takes_little():
    x = np.random.default_rng(0).normal(size=45_000)
    data = write("a.csv", "label,x\n" + "".join(f"{10 * v + v**2:.3f},{v:.3f}\n" for v in x))
    assert peak_mb("train", data) < 400


def test_the_search_stays_within_the_budget_with_many_classes():
    assert peak_mb("train", many_classes("a.csv", 3000), "--memory", "64MB") < 500


@pytest.mark.parametrize("command", [["evaluate"], ["predict", "-o", "/dev/null"]])
def test_scoring_many_classes_takes_little(command):
    leanline.train(many_classes("a.csv", 2000), output="m", **FIXED)
    assert peak_mb(*command, "m", many_classes("b.csv", 30_000)) < 550


def test_ever_new_keys_are_refused_before_they_fill_memory():
    rows = [{"label": at % 2, "items": {f"id{at}": 1}} for at in range(60_000)]
    assert peak_mb("train", write("a.jsonl", rows), "--memory", "64MB", status=1) < 550


def test_blank_lines_are_not_held():
    data = write("a.csv.gz", gzip.compress(b"\n" * (16 << 20)) * 32)
    assert peak_mb("train", data, status=1) < 300


def test_crosses_past_the_limit_are_refused_before_they_are_made():
    rows = [{"label": at % 2, **{f"c{c}": f"v{at}" for c in range(500)}} for at in range(20)]
    assert peak_mb("train", write("a.csv", rows), "--cross", "*,*,*", status=1) < 300
