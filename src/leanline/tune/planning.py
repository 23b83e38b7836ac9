"""Choose a plan: settle what the opening rows show, then search for whatever tunes itself."""

import dataclasses
import glob
import itertools
from collections.abc import Mapping

from leanline.errors import DataError
from leanline.features.encoder import first_fault, settled
from leanline.features.labels import RATES, Target, settle_target
from leanline.features.schema import SAMPLE_ROWS, Schema
from leanline.features.sparse.dicts import bag_limit
from leanline.learn import averaging
from leanline.learn.losses import loss_named
from leanline.model.importance import FEWEST_ROWS
from leanline.model.learner import Learner
from leanline.model.plan import SEARCH_GROWTH, Plan
from leanline.read.batches import Table
from leanline.read.dicts import DictTable
from leanline.settings import Settings
from leanline.tune import scale as scales
from leanline.tune.classes import has_too_many_classes, searched_among_few
from leanline.tune.doubts import doubts
from leanline.tune.identifiers import identifiers, is_grouped
from leanline.tune.judge import Judge
from leanline.tune.opening import Opening
from leanline.tune.sample import Sample, affordable_rows
from leanline.tune.search import Circumstances, Search
from leanline.tune.trial import with_importance

TRIAL_CELLS = 1 << 18


def target_for(given: Settings, opening: Opening, known: Circumstances) -> Target:
    def settle(counts: Mapping[str, int], patient: bool) -> Target:
        loss = "quantile" if given.quantile else given.loss
        task = loss_named(loss).task if loss else None
        try:
            return settle_target(counts, loss, task, given.positive, given.classes, patient)
        except DataError as error:
            if not any(counts) and (
                fault := first_fault(opening.held[0].batch, Schema.blank(given))
            ):
                raise fault from None
            key = f". In rows with keys it is {given.label!r}, unless --label names another"
            batch = opening.held[0].batch
            is_keyed = isinstance(batch, Table) and not any(counts)
            raise DataError(f"{batch.source.name}: {error}{key if is_keyed else ''}") from None

    if given.trials:
        return RATES
    counts = known.label_counts or opening.label_counts(SAMPLE_ROWS)
    if not known.label_counts and opening.rows > SAMPLE_ROWS and settle(counts, False).classes:
        counts = opening.label_counts(opening.rows)
    target = settle(counts, known.patient)
    return dataclasses.replace(
        target, lowest=max(target.lowest, loss_named(target.loss).lowest_label)
    )


def first_plan(
    given: Settings, opening: Opening, known: Circumstances, old: Plan | None = None
) -> Plan:
    """For a model that will learn from the opening's first row. An `old` plan has already settled
    the labels and the kind of input."""
    plan, target = Plan.blank(given), old.target if old else target_for(given, opening, known)
    if plan.open_settings or plan.finds_crosses:
        plan = plan.but(next_search=SEARCH_GROWTH * opening.rows)
    if plan.needs_search:
        plan = plan.choosing(opening=opening.rows)
    if bags := old.settings.bags if old else known.one_by_one and _bags(plan, opening):
        plan = plan.choosing(bags=bags)
    blank = dataclasses.replace(Schema.blank(plan.settings), target=target)
    if old and old.schema.kind == "sparse":
        blank = dataclasses.replace(blank, kind="sparse")
    scaled = plan.settings.opening is not None
    sample = opening.spaced(SAMPLE_ROWS)
    plan = plan.but(schema=settled(blank, sample, scaled, known.provisional))
    plan.check()
    plan = plan.finding(doubts=doubts(blank, plan.schema, opening))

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
        return plan if known.provisional else _measured(plan, opening)

    if plan.is_self_tuned and (left_out := identifiers(blank, plan.schema, opening)):
        plan = plan.recoding(ignore=list(map(glob.escape, left_out))).finding(left_out=left_out)
    known = known._replace(in_time=known.in_time and not is_grouped(blank, plan.schema, opening))
    if has_too_many_classes(plan, opening):
        return searched_among_few(plan, opening, known)
    search = Search(plan, opening, known, None)
    if baseline == "auto" and plan.loss.task != "multiclass":
        search.start_at_the_base_rate()
    return search.run()


def _bags(plan: Plan, opening: Opening) -> float | None:
    """Any setting that names a column says that the keys are columns."""
    given = plan.given
    named = *given.of_kind("role").values(), given.parts, given.crosses, given.weight, given.trials
    if not plan.is_self_tuned or any(named) or given.bags:
        return None
    batches = (held.batch for held in opening.held if isinstance(held.batch, DictTable))
    rows = list(itertools.islice((row for b in batches for row in b.rows()), SAMPLE_ROWS))
    return bag_limit(rows, given.label)


def _measured(plan: Plan, opening: Opening) -> Plan:
    """Numbers get their scales as they are learned, so the trial has to measure its own."""
    if plan.schema.kind != "table" or opening.rows < FEWEST_ROWS:
        return plan
    picked = opening.spaced(
        min(
            affordable_rows(plan, opening),
            SAMPLE_ROWS,
            TRIAL_CELLS // (len(plan.schema.columns) + 1),
        )
    )
    blank = dataclasses.replace(Schema.blank(plan.given), target=plan.target)
    scaled = (
        plan.but(schema=settled(blank, picked, True, True))
        if "number" in plan.schema.roles.values()
        else plan
    )
    tried = with_importance(scaled, Judge(Sample.of(scaled, picked, None), None), picked)
    return plan.but(findings=tried.findings)


def revised_plan(
    plan: Plan, rows: int, start: Learner | None, opening: Opening, known: Circumstances
) -> Plan:
    """For a model that had learned so many rows before the opening, and was then `start`. If they
    were few beside it, all is settled again but the labels' meaning."""
    if opening.rows >= (SEARCH_GROWTH - 1) * rows:
        new = first_plan(plan.given, opening, known._replace(provisional=True), plan)
        columns = new.schema.columns
        absent = (c for c in plan.schema.columns.values() if not columns.find(c.name))
        schema = new.schema.with_columns(c for c in absent if columns.reads(c.name))
        new = new.but(schema=dataclasses.replace(schema, header=plan.schema.header))
    else:
        if rows >= averaging.LENGTH and plan.chosen.get("average"):  # its field is of no more use
            plan = plan.choosing(average=False)
        new = Search(plan, opening, known, start).run()
    return new.but(next_search=SEARCH_GROWTH * (rows + opening.rows)).finding(revised_at=rows)
