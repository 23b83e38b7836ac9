"""How much the loss on some rows rises without each column, or each cross.

Without a column, every row gets the mean of what the column and its crosses add. So a column gets
no credit for standing in for the intercept.
"""

from typing import Any, NamedTuple

import numpy as np

from leanline.features.rows import Rows
from leanline.jit import F64, F64_2
from leanline.learn.arrays import LOSS, margins_of
from leanline.learn.loop import completing_loop
from leanline.model.contributions import Contributions, Parts, title
from leanline.model.plan import Plan

CERTAIN = 0.99
"""The AUC, accuracy or correlation from which one column is likely to be a leak."""
FEWEST_ROWS, SUSPECTS, MOST_CROSSES = 100, 4, 50


class Labelled(NamedTuple):
    """Rows with their groups, and the margins that a model gave them."""

    rows: Rows
    labels: F64
    weights: F64
    margins: F64_2


def importance(plan: Plan, contributions: Contributions, sample: Labelled) -> dict[str, Any]:
    """The `columns` and `crosses`, each with its rise, largest first; likely `leaks`; and the
    number of `rows`."""
    parts = Parts(*map(np.concatenate, zip(*contributions.of(sample.rows), strict=True)))
    terms, shares = contributions.terms, sample.weights / (sample.weights.sum() or 1)
    order = np.argsort(parts.terms.astype(np.min_scalar_type(len(terms))), kind="stable")
    by_term = np.split(order, np.bincount(parts.terms, minlength=len(terms)).cumsum()[:-1])
    outcomes, complete = np.zeros((len(shares), plan.rule.outcome_size)), completing_loop(plan.loss)

    def centred(chosen: list[int]) -> F64_2:
        added = np.zeros_like(sample.margins)
        for term in chosen:
            added[parts.rows[by_term[term]]] += parts.values[by_term[term]]
        return np.asarray(added - shares @ added)

    def loss(margins: F64_2) -> float:
        margins_of(outcomes)[:] = margins
        complete(outcomes, sample.labels, plan.given.quantile or 0.5)
        return float(shares @ outcomes[:, LOSS])

    def ranked(chosen: dict[str, list[int]]) -> dict[str, float]:
        return _ranked(
            {n: loss(sample.margins - centred(own)) - whole for n, own in chosen.items()}
        )

    def gives_the_label_away(name: str) -> bool:
        loss(shares @ sample.margins + (alone := centred([owned[name][-1]])))
        if plan.loss.task == "regression":
            spread = alone.std() * sample.labels.std()
            return bool(np.cov(alone[:, 0], sample.labels, bias=True)[0, 1] > CERTAIN * spread)
        (metrics := plan.new_metrics()).add(outcomes, sample.labels, sample.weights)
        found, commonest = metrics.summary(), np.unique(sample.labels, return_counts=True)[1].max()
        skill = found.get("auc", found["accuracy"]) or 0
        return bool(skill > CERTAIN and len(shares) - commonest >= FEWEST_ROWS / 10)

    whole, owned = loss(sample.margins), dict[str, list[int]]()
    for at, term in enumerate(terms):  # crosses come first
        for name in dict.fromkeys(term):
            owned.setdefault(title((name,)), []).append(at)
    columns = ranked(owned)
    crosses = {title(cross): [at] for at, cross in enumerate(contributions.crosses[:MOST_CROSSES])}
    suspects = [n for n in list(columns)[:SUSPECTS] if plan.schema.roles.get(n) != "text"]
    is_telling = len(columns) > 1 and len(shares) >= FEWEST_ROWS
    return {
        "columns": _ranked(columns | dict.fromkeys(plan.findings.get("left_out", ()), 0.0)),
        "crosses": ranked(crosses),
        "leaks": list(filter(gives_the_label_away, suspects)) if is_telling else [],
        "rows": len(shares),
    }


def _ranked(rises: dict[str, float]) -> dict[str, float]:
    return dict(sorted(rises.items(), key=lambda pair: -pair[1]))
