import json
import logging
import os
from types import SimpleNamespace

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # before Numba is imported, and for child processes
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from hypothesis import HealthCheck, settings

from leanline.cli import run

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    log = logging.getLogger("leanline")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and checks its exit status."""

    def call(*arguments, status=0):
        found = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None
        )

    return call


@pytest.fixture
def small_blocks(monkeypatch):
    """Puts block boundaries all through a small file."""
    monkeypatch.setattr("leanline.read.blocks.BLOCK_SIZE", 700)
