"""Settle what the opening rows show, and search for whatever tunes itself."""

import dataclasses
import functools
import glob
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from leanline.errors import DataError
from leanline.features.encoder import settled
from leanline.features.labels import Target, settle_target
from leanline.features.schema import SAMPLE_ROWS
from leanline.learn import averaging
from leanline.learn.losses import loss_named
from leanline.model.learner import Learner
from leanline.model.plan import SEARCH_GROWTH, Plan
from leanline.parallel import run_all
from leanline.settings import Settings
from leanline.tune import scale as scales
from leanline.tune.identifiers import identifiers
from leanline.tune.judge import Judge
from leanline.tune.opening import Opening
from leanline.tune.rates import Climber, first_guess
from leanline.tune.sample import Sample, affordable_rows

ORDER_MATTERS = 0.005
"""The gain for which a shuffle is worth its memory."""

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
        self.plan, self._opening, self._known, self._start = plan, opening, known, start
        self._names = plan.open_settings
        self._picked = opening.spaced(affordable_rows(plan, opening))
        self._sample = Sample.of(plan, self._picked, 0 if known.shuffle else None)

    def start_at_the_base_rate(self) -> None:
        baseline = scales.best_constant(self._sample.rows, self.plan.loss)
        self.plan = self.plan.but(baselines=(baseline,)).choosing(baseline=baseline)

    def run(self) -> Plan:
        plan, sample, known = self.plan, self._sample, self._known
        if not len(sample):  # every row is bad, which learning will report
            return plan.choosing(**{n: plan.chosen.get(n, 1.0) for n in self._names})
        if not self._names:
            return plan
        is_revision = all(name in plan.chosen for name in self._names)
        scale = scales.measure(sample.rows, plan.loss, plan.baselines[0])
        if plan.is_self_tuned and plan.loss.task == "regression":
            clip = scales.safe_clip(sample.rows.labels, plan.loss, plan.baselines[0])
            plan = plan.but(chosen={**plan.chosen, "clip": clip})
        plan = plan.choosing(**{name: plan.chosen.get(name, 1.0) for name in self._names})
        horizon = plan.given.horizon or known.horizon
        horizon = horizon and math.ceil(horizon * len(sample) / self._opening.rows)
        judge = Judge(sample, horizon, self._start)
        rules = [first_guess(plan.rule, self._names, scale)]
        if plan.loss.task == "regression":
            judge.forgive_wild_rows(rules[0])
        if is_revision:
            rules = [plan.rule, rules[0]]
        best, *others = judge.verdicts(rules)
        best = next((other for other in others if other.gain_over(best, 2) > 0), best)

        climber = Climber(judge.verdicts, best, self._names)
        best = climber.tune_rates()
        judging, shuffles = judge.verdicts, False
        if known.shuffle is None and plan.is_self_tuned and not horizon:
            judging_shuffled = lambda rules: run_all(  # noqa: E731
                functools.partial(judge.shuffled_verdict, rule) for rule in rules
            )
            other = Climber(judging_shuffled, judge.shuffled_verdict(best.rule), self._names)
            if shuffles := other.tune_rates().gain_over(best, 1) > ORDER_MATTERS:
                plan = plan.finding(shuffle_gain=other.best.gain_over(best))
                climber, judging = other, judging_shuffled
        best = climber.tune_sparsity(scale)
        if self._may_average():
            averaged = judging([best.rule.but(average=True)])[0]
            averaged = Climber(judging, averaged, self._names).tune_rates()
            best = averaged if averaged.gain_over(best, 0.5) > 0 else best

        chosen: dict[str, Any] = {name: best.rule.settings[name] for name in self._names}
        if best.rule.settings.get("average"):
            chosen["average"] = True
        if shuffles or known.shuffle:
            chosen["shuffle"] = True
        final = judge.verdict(best.rule, to_the_end=True)
        flattered = not (shuffles or known.shuffle) and final.loss > FLATTERY * final.progressive
        return plan.choosing(**chosen).finding(
            searched_rows=len(sample), later_loss=final.loss if flattered else None
        )

    def _may_average(self) -> bool:
        rows = self._opening.rows + (self._start.rows if self._start else 0)
        is_open = self.plan.is_self_tuned and self.plan.settings.average is None
        is_used_at_once = (self.plan.given.horizon or self._known.horizon) == 1
        return (
            is_open
            and not self._known.merged
            and not self._start
            and rows < averaging.LENGTH
            and not is_used_at_once
        )
