"""Search among a few of many classes.

A trial costs its rows times the classes, so with hundreds of them it could afford only a handful of
rows for each, and the rate would sink since nothing can be learned from those. A softmax among some
of the classes has the same best weights, and their rows alone cost far less.
"""

import dataclasses

import numpy as np

from leanline.features.labels import Target
from leanline.model.plan import Plan
from leanline.tune.opening import Opening
from leanline.tune.sample import affordable_rows
from leanline.tune.search import Circumstances, Search

MANY, FEW = 16, 8


def has_too_many_classes(plan: Plan, opening: Opening) -> bool:
    return len(plan.baselines) >= MANY and affordable_rows(plan, opening) < opening.rows


def searched_among_few(plan: Plan, opening: Opening, known: Circumstances) -> Plan:
    """Forgetting and averaging would double or triple such a model, so they are left off."""
    target, counts = plan.target, np.zeros(len(plan.baselines))
    for label, count in opening.label_counts(opening.rows).items():
        if target.takes(label):
            counts[int(target.code(label))] += count
    chosen = _typical(counts)
    names = tuple(target.classes[at] for at in chosen)
    codes = {
        name: float(chosen.index(int(at))) for name, at in target.codes.items() if at in chosen
    }
    few = Target(target.loss, names, codes)
    small = _with_classes(plan, few, tuple(plan.baselines[at] for at in chosen))
    found = Search(small, opening.among(few.takes), known._replace(lean=True), None).run()
    found = found.finding(searched_classes=len(names), later_loss=None)
    return _with_classes(found, target, plan.baselines)


def _typical(counts: np.ndarray) -> list[int]:
    """The classes of evenly spaced rows, if those were sorted from the commonest class down."""
    order = np.argsort(-counts, kind="stable")
    places = counts[order].cumsum().searchsorted((np.arange(FEW) + 0.5) / FEW * counts.sum())
    for at in range(1, FEW):
        places[at] = max(places[at], places[at - 1] + 1)
    return sorted(order[places[places < len(order)]].tolist())


def _with_classes(plan: Plan, target: Target, baselines: tuple[float, ...]) -> Plan:
    return plan.but(schema=dataclasses.replace(plan.schema, target=target), baselines=baselines)
