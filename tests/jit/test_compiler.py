import os
import subprocess
import sys

import numpy as np
import pytest

from leanline.jit import F64, kernel

# Compiles one method's weight reader, and prints a weight that tells the methods apart.
PROGRAM = """
import logging, sys
from leanline.learn.losses import loss_named
from leanline.learn.methods import method_named
from leanline.learn.rule import Rule
from leanline.learn.state import State
logging.basicConfig(level=logging.INFO)
settings = {"learning_rate": 1, "beta": 1, "schedule": "adaptive"}
state = State(Rule(method_named(sys.argv[1]), loss_named("logistic"), settings, (0.0,)))
state.records[1] = 6, 2
print(state.weights()[1, 0])
"""


def run_together(folder, methods):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment}
    processes = [
        subprocess.Popen([sys.executable, "-c", PROGRAM, method], **pipes) for method in methods
    ]
    return [
        (float(out), "compiling" in err)
        for out, err in (process.communicate() for process in processes)
    ]


def test_processes_that_compile_at_once_share_a_cache_without_crossing(tmp_path):
    assert run_together(tmp_path, ["sgd", "ftrl"]) == [(6, True), (-2, True)]
    assert run_together(tmp_path, ["ftrl", "sgd"]) == [(-2, False), (6, False)]


def element(array: F64, at: int) -> float:
    return array[at]


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert kernel(element, "uncached")(np.arange(3.0), 2) == 2


def test_the_tests_run_with_bounds_and_types_checked():
    checked = kernel(element)
    for at in -1, 3:
        with pytest.raises(IndexError):
            checked(np.arange(3.0), at)
    with pytest.raises(TypeError):
        checked(np.arange(6.0)[::2], 0)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_compiled_again(tmp_path, pattern):
    run_together(tmp_path, ["sgd"])
    for path in tmp_path.rglob(pattern):
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert run_together(tmp_path, ["sgd"]) == [(6, True)]
    assert run_together(tmp_path, ["sgd"]) == [(6, False)]
