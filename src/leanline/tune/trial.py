"""Measure what each column is worth before any row is learned, on rows that the trial has not."""

import numpy as np

from leanline.features.encoder import group_names
from leanline.learn.arrays import margins_of
from leanline.model.contributions import Contributions
from leanline.model.importance import FEWEST_ROWS, Labelled, importance
from leanline.model.plan import Plan
from leanline.tune.judge import Judge
from leanline.tune.sample import Picked, joined
from leanline.vocabulary.vocabulary import Vocabulary

MOST_FLOATS = 1 << 20
"""In the contributions."""


def with_importance(plan: Plan, judge: Judge, picked: Picked) -> Plan:
    """The plan's rule learns three quarters of the judge's rows, and is measured on the rest."""
    sample, cut = judge.sample, len(judge.sample) * 3 // 4
    names = group_names(plan.schema, [batch for batch, _ in picked[:2]])
    if cut < FEWEST_ROWS or list(names.values()) in ([], [""]):
        return plan
    if not (state := judge.learned_up_to(cut, plan.rule)):
        return plan
    step = (len(sample) - cut) * sample.longest_row * state.outputs // MOST_FLOATS + 1
    chosen = np.arange(cut, len(sample), step)
    later, weights = sample.in_order(chosen), state.weights(averaged=True)
    outcomes, work = np.empty((len(chosen), state.width)), state.workspace(sample.longest_row)
    if state.finished().score(later, 0, len(chosen), work, outcomes) < len(chosen):
        return plan
    rows, crosses = joined([(sample.plain, chosen)]), plan.schema.resolved_crosses
    contributions = Contributions(Vocabulary.of_keys(sample.keys), weights, names, crosses)
    labelled = Labelled(rows, later.labels, later.weights, margins_of(outcomes).copy())
    return plan.finding(importance=importance(plan, contributions, labelled))
