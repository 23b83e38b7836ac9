"""Settle what the opening rows show, and search for whatever tunes itself."""

import dataclasses
import glob
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leanline.errors import DataError
from leanline.features.encoder import settled
from leanline.features.labels import Target, settle_target
from leanline.features.schema import SAMPLE_ROWS
from leanline.learn import averaging
from leanline.learn.loop import LEAST
from leanline.learn.losses import loss_named
from leanline.learn.rule import Rule
from leanline.model.learner import Learner
from leanline.model.plan import SEARCH_GROWTH, Plan
from leanline.settings import Settings
from leanline.tune import scale as scales
from leanline.tune.identifiers import identifiers
from leanline.tune.judge import Judge
from leanline.tune.opening import Opening
from leanline.tune.rates import Climber, first_guess
from leanline.tune.sample import Sample, affordable_rows

ORDER_DOUBTS = 1
"""The standard errors by which the rows' own order must beat a shuffle."""

FLATTERY = 1.05
"""From this ratio of the loss on later rows to the progressive one, both are reported."""


class Circumstances(NamedTuple):
    """What a search needs to know of the run."""

    horizon: int | None = None
    shuffle: bool | None = False
    """None if the search may choose."""
    provisional: bool = False
    """Whether the plan will be chosen again on more of these rows."""
    patient: bool = True
    """Whether doubtful labels can be refused."""
    label_counts: Mapping[str, int] | None = None
    """Of more rows than the opening's."""
    merged: bool = False
    """Whether shards will learn apart, so that the state can hold only what merges."""


def target_for(given: Settings, opening: Opening, known: Circumstances) -> Target:
    def settle(counts: Mapping[str, int], patient: bool) -> Target:
        task = loss_named(given.loss).task if given.loss else None
        try:
            return settle_target(counts, given.loss, task, given.positive, given.classes, patient)
        except DataError as error:
            key = f". In rows with keys it is {given.label!r}, unless --label names another"
            name = opening.held[0].batch.source.name
            raise DataError(f"{name}: {error}{'' if any(counts) else key}") from None

    counts = known.label_counts or opening.label_counts(SAMPLE_ROWS)
    if not known.label_counts and opening.rows > SAMPLE_ROWS and settle(counts, False).classes:
        counts = opening.label_counts(opening.rows)
    target = settle(counts, known.patient)
    return dataclasses.replace(
        target, lowest=max(target.lowest, loss_named(target.loss).lowest_label)
    )


def first_plan(
    given: Settings, opening: Opening, known: Circumstances, target: Target | None = None
) -> Plan:
    """For a model that will learn from the opening's first row."""
    plan, target = Plan.blank(given), target or target_for(given, opening, known)
    if plan.open_settings:
        plan = plan.but(next_search=SEARCH_GROWTH * opening.rows)
    if plan.needs_search:
        plan = plan.choosing(opening=opening.rows)
    blank = dataclasses.replace(plan.schema, target=target)
    scaled = plan.settings.opening is not None
    plan = plan.but(schema=settled(blank, opening.spaced(SAMPLE_ROWS), scaled, known.provisional))
    plan.check()

    baseline = given.baseline
    if baseline is None and plan.is_self_tuned and given.intercept:
        baseline = "auto"
    if plan.loss.task != "multiclass":
        plan = plan.but(baselines=(0.0 if baseline in (None, "auto") else float(baseline),))
    elif baseline == "auto":
        counts = opening.label_counts(opening.rows)
        plan = plan.but(baselines=scales.class_constants(target, counts)).choosing(baseline="auto")
    else:
        plan = plan.but(baselines=(float(baseline or 0),) * len(target.classes))
    if not plan.needs_search:
        return plan

    if plan.is_self_tuned and (left_out := identifiers(blank, plan.schema, opening)):
        plan = plan.choosing(ignore=list(map(glob.escape, left_out))).finding(left_out=left_out)
        plan = plan.but(schema=plan.schema.under(plan.settings))
    search = _Search(plan, opening, known, None)
    if baseline == "auto" and plan.loss.task != "multiclass":
        search.start_at_the_base_rate()
    return search.run()


def revised_plan(
    plan: Plan, rows: int, start: Learner | None, opening: Opening, known: Circumstances
) -> Plan:
    """For a model that had learned so many rows before the opening, and was then `start`. If they
    were few beside it, all is settled again but the labels' meaning."""
    if opening.rows >= (SEARCH_GROWTH - 1) * rows:
        new = first_plan(plan.given, opening, known._replace(provisional=True), plan.target)
        columns = new.schema.columns
        absent = (c for c in plan.schema.columns.values() if not columns.find(c.name))
        schema = new.schema.with_columns(c for c in absent if columns.reads(c.name))
        new = new.but(schema=dataclasses.replace(schema, header=plan.schema.header))
    else:
        new = _Search(plan, opening, known, start).run()
    return new.but(next_search=SEARCH_GROWTH * (rows + opening.rows)).finding(revised_at=rows)


class _Search:
    def __init__(
        self, plan: Plan, opening: Opening, known: Circumstances, start: Learner | None
    ) -> None:
        self.plan, self._opening, self._known = plan, opening, known
        self._picked = opening.spaced(affordable_rows(plan, opening))
        sample = Sample.of(plan, self._picked, 0 if known.shuffle else None)
        horizon = plan.given.horizon or known.horizon
        self._judge = Judge(
            sample, horizon and math.ceil(horizon * len(sample) / opening.rows), start
        )

    def start_at_the_base_rate(self) -> None:
        rows, loss = self._judge.sample.rows, self.plan.loss
        baseline = scales.best_constant(rows, len(rows.labels), loss)
        self.plan = self.plan.but(baselines=(baseline,)).choosing(baseline=baseline)
        early = scales.best_constant(rows, max(self._judge.cuts[0], 1), loss)
        self._judge = self._judge.but(baselines=(early,))

    def run(self) -> Plan:
        names, sample = self.plan.open_settings, self._judge.sample
        is_revision = all(name in self.plan.chosen for name in names)
        self.plan = self.plan.choosing(**{name: self.plan.chosen.get(name, 1.0) for name in names})
        if not names or not len(sample):  # then every row is bad, which learning will report
            return self.plan
        loss, baseline = self.plan.loss, self.plan.baselines[0]
        scale = scales.measure(sample.rows, loss, baseline)
        if self.plan.is_self_tuned and loss.task == "regression":
            self.plan = self.plan.choosing(
                clip=scales.safe_clip(sample.rows.labels, loss, baseline)
            )

        guess = first_guess(self.plan.rule, names, scale)
        climber = Climber(
            self._judge.forgiving(guess), self.plan.rule if is_revision else guess, names
        )
        if (fresh := climber.verdicts([guess])[0]).gain_over(climber.best, 2) > 0:
            climber.best = fresh
        climber.tune_rates()
        if self._may_shuffle():
            climber = self._choose_order(climber, guess)
        if self._may_average():
            climber.try_averaging()
        best = climber.tune_sparsity(scale)

        chosen = {name: best.rule.settings[name] for name in names}
        if best.rule.settings.get("average"):
            chosen["average"] = True
        if climber.judge.shuffles or self._known.shuffle:
            chosen["shuffle"] = True
        return self.plan.choosing(**chosen).finding(
            searched_rows=len(sample),
            horizon=self._judge.horizon,
            later_loss=self._later_loss(climber),
        )

    def _may_shuffle(self) -> bool:
        is_open = (
            self._known.shuffle is None and self.plan.is_self_tuned and not self._judge.horizon
        )
        return is_open and scales.has_order(self._judge.sample.rows.labels)

    def _choose_order(self, in_order: Climber, guess: Rule) -> Climber:
        """A shuffled model owes nothing to the luck of its last rows, so order must earn its place."""
        shuffled = Climber(in_order.judge.but(shuffles=True), guess, self.plan.open_settings)
        if in_order.best.gain_over(shuffled.tune_rates(), ORDER_DOUBTS) > 0:
            return in_order
        self.plan = self.plan.finding(order_cost=shuffled.best.gain_over(in_order.best))
        return shuffled

    def _may_average(self) -> bool:
        is_open = self.plan.is_self_tuned and self.plan.settings.average is None
        is_possible = not (self._known.merged or self._judge.start or self._judge.is_progressive)
        return is_open and is_possible and self._opening.rows < averaging.LENGTH

    def _later_loss(self, climber: Climber) -> float | None:
        """On the last stretches, if progressive loss is well below it."""
        judge, rule = climber.judge, climber.best.rule
        if (
            judge.is_progressive
            or self._known.shuffle
            or not scales.has_order(judge.sample.rows.labels)
        ):
            return None
        if judge.shuffles:
            judge = judge.but(sample=judge.sample.shuffled())
        if (outcomes := judge.progressive_outcomes(rule)) is None:
            return None
        if climber.best.loss < FLATTERY * judge.losses(outcomes).sum():
            return None
        least = np.average(outcomes[:, LEAST], weights=judge.sample.rows.weights)
        return climber.best.loss + float(least)
