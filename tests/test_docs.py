"""The examples in the docs and docstrings."""

import doctest
import importlib
import re
import shlex
import typing
from pathlib import Path

import pytest

import leanline
from leanline.learn import methods
from tests.helpers import ROOT, vw_text, weights, write


@pytest.fixture(autouse=True)
def _with_the_examples():
    Path("examples").symlink_to(ROOT / "examples")


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_python_guide():
    result = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert result.attempted > 20
    assert not result.failed


@pytest.mark.parametrize("module", ["api", "sklearn", "river"])
def test_docstrings(module):
    result = doctest.testmod(importlib.import_module(f"leanline.{module}"))
    assert result.attempted
    assert not result.failed


def test_the_command_line_page(cli):
    for line in block("commands.md", "sh").splitlines():
        cli(*shlex.split(line)[1:])
    assert leanline.load("small.parquet").nonzeros == 300
    assert Path("methods.png").read_bytes().startswith(b"\x89PNG")


def test_the_example_of_a_new_method(tmp_path, monkeypatch):
    write("nonnegative.py", block("extending.md", "python"))
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    setting = leanline.settings.Settings.__dataclass_fields__["method"]
    monkeypatch.setattr(setting, "type", typing.Literal["ftrl", "nonnegative"])
    found = weights(leanline.train(write("a.vw", vw_text(500)), method="nonnegative"))
    assert min(found.values()) >= 0 < found["ad^a3"]
