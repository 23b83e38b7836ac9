"""Peak memory of whole processes."""

import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import COMMAND, write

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
