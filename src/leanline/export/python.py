"""A scorer as one Python file that needs only the standard library."""

import json
from typing import Any

from leanline.export.bundle import bundled
from leanline.export.runtime.columns import knot_token
from leanline.features.schema import Schema
from leanline.score.description import Curve, Description, Field
from leanline.version import __version__

_RUNTIME = f"{__package__}.runtime"
_READERS = {
    "category": ("columns", "Category"),
    "number": ("columns", "Number"),
    "tags": ("columns", "Tags"),
    "vector": ("columns", "Vector"),
    "timestamp": ("times", "Timestamp"),
    "text": ("texts", "Text"),
}
_PAGE = '''"""A linear model from leanline {version}. It needs only Python, 3.11 or newer.

predict(row) takes a dict of columns. It returns {returns},
or raises ValueError for a bad cell. The weights follow the code, as JSON.
"""

{imports}
import json

{code}


MODEL = json.loads(r"""
{model}
""")
_scorer = {scorer}(MODEL, {{{readers}}})
predict, margins = _scorer.predict, _scorer.margins
'''
_RETURNS = {
    "logistic": "the probability of the positive class",
    "hinge": "the margin",
    "softmax": "the likeliest class",
}


def as_python(model: Description, schema: Schema) -> str:
    vectors = {name for name, field in model.fields.items() if field.column.role == "vector"}
    used = [*model.used, *sorted(vectors)]
    readers = dict(sorted((r := model.fields[name].column.role, _READERS[r]) for name in used))
    scorer = ("scorers", "TableScorer") if model.fields else ("sparse", "SparseScorer")
    wanted = ((f"{_RUNTIME}.{module}", name) for module, name in (*readers.values(), scorer))
    imports, code = bundled(wanted, f"{_RUNTIME}.stand_ins")
    described = {
        "loss": model.loss,
        "label": schema.label,
        "bags": schema.bags,
        "classes": model.classes,
        "intercept": _weight(model.intercept),
        "names": list(model.fields),
        "columns": {name: _column(model.fields[name]) for name in used},
        "terms": [{"columns": term, "weights": _nested(w)} for term, w in model.terms.items()],
    }
    return _PAGE.format(
        version=__version__,
        returns=_RETURNS.get(model.loss, "the predicted value"),
        imports=imports,
        code=code,
        model=_json(described, 0),
        scorer=scorer[1],
        readers=", ".join(f'"{role}": {name}' for role, (_, name) in readers.items()),
    )


def _json(value: Any, depth: int) -> str:
    """A line for each member of an object. It never has three quotes in a row, which would end the
    string that holds it."""
    if isinstance(value, dict) and value:
        lines, ends = [f"{_json(k, 0)}: {_json(v, depth + 1)}" for k, v in value.items()], "{}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        lines, ends = [_json(item, depth + 1) for item in value], "[]"
    else:
        return json.dumps(value, ensure_ascii=False)
    gap = "\n" + " " * depth
    return f"{ends[0]}{gap} {f',{gap} '.join(lines)}{gap}{ends[1]}"


def _weight(values: Any) -> Any:
    """A number for one output, and a list for several."""
    return (values[..., 0] if values.shape[-1] == 1 else values).tolist()


def _nested(weights: dict[tuple[Any, ...], Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for tokens, weight in weights.items():
        *outer, last = (knot_token(t) if isinstance(t, int) else t for t in tokens)
        branch = tree
        for token in outer:
            branch = branch.setdefault(token, {})
        branch[last] = _weight(weight)
    return tree


def _curve(curve: Curve | None) -> dict[str, Any] | None:
    return curve and {
        "points": curve.points.tolist(),
        "intercepts": _weight(curve.intercepts),
        "slopes": _weight(curve.slopes),
    }


def _column(field: Field) -> dict[str, Any]:
    column = field.column
    described = {"role": column.role, "parts": field.parts, "variant": column.variant}
    if column.role == "number":
        curves = {name: _curve(getattr(field, name)) for name in ("by_z", "by_x", "knot")}
        return described | {"centre": field.centre, "spread": field.spread, **curves}
    return described | ({"format": column.format} if column.format else {})
