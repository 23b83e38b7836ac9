"""Imports between the folders point one way, as docs/architecture.md draws them."""

import ast
import graphlib

from tests.helpers import ROOT


def imports():
    source, found = ROOT / "src", {}
    names = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__"): path
        for path in source.rglob("*.py")
    }
    for name, path in names.items():
        nodes = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)]
        pairs = [(f"{n.module}.{alias.name}", n.module) for n in nodes for alias in n.names]
        found[name] = {whole if whole in names else part for whole, part in pairs} & names.keys()
    return found


def test_no_import_circle_joins_two_modules_or_two_folders():
    modules, folders = imports(), {}
    for name, used in modules.items():
        own, *others = ((module + ".").split(".")[1] for module in (name, *used))
        folders.setdefault(own, set()).update(set(others) - {own})
    order = list(graphlib.TopologicalSorter(folders).static_order())
    assert order.index("read") < order.index("features") < order.index("model")
    assert len(list(graphlib.TopologicalSorter(modules).static_order())) == len(modules)
