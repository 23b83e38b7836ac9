"""What the model makes of each number, and of its strongest values."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from leanline.features.skipped import Skipped
from leanline.features.table.knots import centre_and_spread
from leanline.jit import F64
from leanline.learn.arrays import margins_of
from leanline.model.scorer import Scorer, score
from leanline.read.dicts import dict_batch
from leanline.report import charts
from leanline.score.weights import named_weights

MOST_CURVES, POINTS, CLASSES_DRAWN = 6, 60, 3
MINOR = 0.01
"""Of the rise of the most important column."""


def of_numbers(
    scorer: Scorer, rises: Mapping[str, float], seen: Mapping[str, F64]
) -> list[dict[str, Any]]:
    """For the important ones, a chart of the margin against the number, apart from its crosses."""
    plan, least = scorer.plan, MINOR * max(rises.values(), default=0)
    names = [name for name, rise in rises.items() if rise > least] if rises else plan.schema.roles
    found = []
    for name in [n for n in names if plan.schema.roles.get(n) == "number"][:MOST_CURVES]:
        if len(values := seen.get(name, np.empty(0))):
            x = np.unique(np.quantile(values, np.linspace(0.01, 0.99, POINTS), method="nearest"))
        else:
            centre, spread = centre_and_spread(plan.schema.columns[name].scale)
            x = centre + min(spread, 1e100) * np.linspace(-1.3, 1.3, POINTS)
        batch = dict_batch([{name: value} for value in x.tolist()])
        y = np.vstack([margins_of(part.outcomes) for part in score(scorer, batch, Skipped(True))])
        drawn = np.argsort(-np.ptp(y, axis=0))[:CLASSES_DRAWN]
        classes = [plan.target.classes[c] for c in drawn] if y.shape[1] > 1 else []
        chart = charts.effect(x, (y - y.mean(axis=0))[:, drawn])
        found.append(
            {"name": name, "chart": chart, "classes": zip(classes, charts.COLOURS, strict=False)}
        )
    return found


def of_values(scorer: Scorer, most: int) -> list[dict[str, Any]]:
    """The weights with most evidence, but for the pieces of numbers' curves."""
    numbers = [
        re.escape(name) for name, role in scorer.plan.schema.roles.items() if role == "number"
    ]
    piece = re.compile(rf"(^| & )({'|'.join(numbers) or '(?!)'})(~[-+]?\d+|@-?2\^-?\d+)?( & |$)")
    rows = named_weights(scorer.strongest(100 * most))[0].to_pylist()
    return [r for r in rows if r["feature"] != "(intercept)" and not piece.search(r["feature"])][
        :most
    ]
