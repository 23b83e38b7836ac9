"""Copy some definitions of this package, and all that they use, into one module's source. So an
export reads cells by the very code that leanline does, wherever that is plain Python."""

import ast
import functools
import importlib.resources
import re
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_COMPILED = re.compile(r"^@(inline|outline)\n", re.MULTILINE)


class _Definition(NamedTuple):
    source: str
    uses: tuple[str, ...]


class _Import(NamedTuple):
    module: str
    statement: str


@functools.cache
def _names_in(module: str) -> Mapping[str, _Definition | _Import]:
    package, _, name = module.rpartition(".")
    text = importlib.resources.files(package).joinpath(f"{name}.py").read_text("utf-8")
    lines = (text := _COMPILED.sub("", text)).split("\n")
    body, found = ast.parse(text).body, dict[str, _Definition | _Import]()
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = getattr(node, "module", None)
            for alias in node.names:
                statement = f"{f'from {origin} ' if origin else ''}import {ast.unparse(alias)}"
                found[alias.asname or alias.name] = _Import(origin or alias.name, statement)
        elif not isinstance(node, ast.Expr):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            last = following if isinstance(following, ast.Expr) else node  # with its docstring
            names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
            source = "\n".join(lines[first - 1 : last.end_lineno])
            stored = (name.id for name in names if isinstance(name.ctx, ast.Store))
            defined = [node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else stored
            found |= dict.fromkeys(defined, _Definition(source, tuple(name.id for name in names)))
    return found


def bundled(wanted: Iterable[tuple[str, str]], stand_ins: str) -> tuple[str, str]:
    """The imports and the definitions, for these modules and names. What the module `stand_ins`
    defines takes the place of anything else with that name."""
    imports, sources, taken = set[str](), dict[str, None](), dict[str, _Definition]()

    def take(module: str, name: str) -> None:
        if isinstance(_names_in(stand_ins).get(name), _Definition):
            module = stand_ins
        found = _names_in(module).get(name)
        if isinstance(found, _Import):
            if found.module.partition(".")[0] in sys.stdlib_module_names:
                imports.add(found.statement)
            else:
                assert found.module.startswith("leanline."), f"{module} needs {found.module}"
                take(found.module, name)
        elif found and name not in taken:
            taken[name] = found
            for used in found.uses:
                take(module, used)
            sources[found.source] = None
        else:
            assert found in (None, taken.get(name)), f"two modules define {name}"

    for module, name in wanted:
        take(module, name)
    ordered = sorted(imports, key=lambda statement: (statement.startswith("from"), statement))
    return "\n".join(ordered), "\n\n\n".join(sources)
