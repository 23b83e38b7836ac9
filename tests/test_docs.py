"""The examples in the docs and docstrings."""

import doctest
import importlib
import inspect
import os
import re
import shlex
import shutil
import socket
import subprocess
import sysconfig
import typing
from pathlib import Path

import pytest

import leanline
from leanline.learn import methods
from tests.helpers import ROOT, vw_text, weights, write


@pytest.fixture(autouse=True)
def _with_the_examples():
    Path("examples").symlink_to(ROOT / "examples")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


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
    for line in blocks("commands.md", "sh")[0].splitlines():
        cli(*shlex.split(line)[1:])
    assert leanline.load("small.parquet").nonzeros == 300
    assert Path("methods.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("page", ["tutorial.md", "examples.md"])
def test_a_worked_example_runs_and_prints_what_it_shows(page):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        script = "".join(blocks(page, "sh")).replace("8000", str(spare.getsockname()[1]))
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", f"trap 'jobs -p | xargs -r kill || true' EXIT\n{script}"],
        env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert set("".join(blocks(page, "text")).splitlines()) <= set(done.stdout.splitlines())
    assert "curl" not in script or '{"predictions":[0.' in done.stdout
    assert not doctest.testfile(str(ROOT / "docs" / page), module_relative=False).failed


def test_the_reference_names_every_keyword_and_method():
    named = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text()))
    methods = {name for name in vars(leanline.Model) if name[0] != "_"} - {"around"}
    assert {*dir(leanline), *methods, *inspect.signature(leanline.train).parameters} <= named | {
        "data"
    }


def test_every_link_leads_somewhere():
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in {re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles}


def test_the_example_of_a_new_method(tmp_path, monkeypatch):
    write("nonnegative.py", blocks("extending.md", "python")[0])
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    setting = leanline.settings.Settings.__dataclass_fields__["method"]
    monkeypatch.setattr(setting, "type", typing.Literal["ftrl", "nonnegative"])
    found = weights(leanline.train(write("a.vw", vw_text(500)), method="nonnegative"))
    assert min(found.values()) >= 0 < found["ad^a3"]
