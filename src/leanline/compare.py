"""Which method, and how small can the model be?

Each method's rates are first tuned on the opening rows. Then every method learns the whole input at
each step of a sweep of its sparsity setting, side by side from one parse.
"""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from leanline.errors import DataError, UsageError
from leanline.features.schema import SAMPLE_ROWS
from leanline.features.skipped import Skipped
from leanline.interrupts import Interrupts
from leanline.learn.methods import METHODS, method_named
from leanline.learn.methods.rule import Method
from leanline.learn.metrics import Metrics
from leanline.learn.rule import Rule, left_to_tune, with_defaults
from leanline.model.learner import Learner, Step
from leanline.model.plan import Plan
from leanline.parallel import run_all
from leanline.read.batches import Source
from leanline.read.options import ReadOptions
from leanline.settings import Settings, flag, names_of
from leanline.training.beginning import Beginning
from leanline.training.feed import Feed
from leanline.training.options import RunOptions
from leanline.training.trainer import Trainer
from leanline.tune.judge import Judge
from leanline.tune.opening import Opening
from leanline.tune.rates import Climber, first_guess, sparsity_unit
from leanline.tune.sample import Sample, affordable_rows
from leanline.tune.scale import Scale, measure, rounded
from leanline.tune.search import Circumstances

log = logging.getLogger("leanline")

NEAR_BEST = 0.01

WORTH_THREADS = 2000
"""Rows to tally."""

# Multiples of the setting's natural unit. Where the number of rows is known, a per-row penalty
# takes the totals, spread over them. Otherwise it must span more.
_TOTAL: Sequence[float] = (0.1, 0.4, 1, 2.5, 6, 15, 40)
_PER_ROW = (1e-7, 7e-7, 4e-6, 2e-5, 7e-5, 2.5e-4, 1e-3)
_THRESHOLD = (0.03, 0.1, 0.2, 0.35, 0.55, 0.8, 1.2)
_EVERY = 10
"""K for the truncating methods. With K = 1, truncated gradient would only repeat FOBOS."""


def compare_methods(
    sources: Sequence[Source],
    settings: Settings,
    reading: ReadOptions,
    options: RunOptions,
    progress: Callable[[int], None],
) -> dict[str, Any]:
    for name in sorted(settings.given & {"l1", "threshold", "max_weights", "average"}):
        raise UsageError(f"{flag(name)} has no use with compare, which sweeps the size in one pass")
    names = [settings.method] if "method" in settings.given else METHODS
    schedule = settings.schedule or "adaptive"
    methods = [method for method in map(method_named, names) if schedule in method.schedules]
    # With a rule given, the opening settles only what all methods share.
    shared = {n: getattr(settings, n) for n in settings.given - {"method", *names_of("method")}}
    if settings.learning_rate is None and settings.intercept:
        shared.setdefault("baseline", "auto")
    learner = Learner(Plan.blank(Settings(**shared, learning_rate=1, beta=1, l1=0)))
    skipped, known = Skipped(reading.skip_bad_rows), Circumstances(shuffle=options.shuffle)

    with (
        Interrupts() as interrupts,
        contextlib.closing(Feed(learner, dict.fromkeys(sources), reading, interrupts)) as feed,
    ):
        beginning = Beginning(learner, feed, known, waits=True)
        beginning.settle(is_sorted=False, teaches=True)
        if learner.plan.is_blank:
            feed.check_end()
            raise DataError(f"{sources[0].name}: no rows to learn from")
        rows = beginning.opening.labelled if feed.ended else None
        seed = options.seed if beginning.shuffled else None
        rules = _rules(learner.plan, methods, settings, beginning.opening, seed, rows)
        learner.start(learner.plan, rules)
        tallies = {_name(rule): learner.plan.new_metrics() for rule in rules}
        for step in _steps(learner, feed, beginning, skipped, options.seed):
            jobs = (
                functools.partial(
                    tallies[_name(state.rule)].add, outcomes, step.labels, step.weights
                )
                for state, outcomes in zip(learner.states, step.outcomes, strict=True)
            )
            run_all(jobs, threads=len(step.labels) > WORTH_THREADS)
            interrupts.check()
            progress(learner.rows)
        feed.check_end()
    skipped.report()
    if not learner.rows:
        raise DataError(f"{sources[0].name}: no labelled rows to learn from")
    if learner.evicted:
        log.warning("evicted %s features to stay within --memory", f"{learner.evicted:,}")
    return _summary(learner, [tallies[_name(state.rule)] for state in learner.states])


def _name(rule: Rule) -> tuple[object, ...]:
    return rule.method.name, *rule.parameters


def _steps(
    learner: Learner, feed: Feed, beginning: Beginning, skipped: Skipped, seed: int
) -> Iterator[Step]:
    if shuffled := beginning.shuffled:
        for part in shuffled.parts:
            skipped.note(part)
        for examples, _ in shuffled.shuffled(seed, 0):
            yield from learner.learn(examples, 0, len(examples))
        return
    trainer = Trainer(learner, skipped, Circumstances())
    for items in feed.prepared(beginning.items), feed:
        for item in filter(None, items):
            yield from trainer.learn(item, 0)


def _rules(
    plan: Plan,
    methods: Iterable[Method],
    settings: Settings,
    opening: Opening,
    seed: int | None,
    rows: int | None,
) -> list[Rule]:
    sample = Sample.of(plan, opening.spaced(min(SAMPLE_ROWS, affordable_rows(plan, opening))), seed)
    judge, scale = Judge(sample, horizon=1), measure(sample.rows, plan.loss, plan.baselines[0])
    shared = {n: v for n, v in plan.rule.settings.items() if n not in names_of("method")}
    rules = []
    for method in methods:
        given = {"every": _EVERY, **settings.of_kind("method")}
        own = with_defaults(method, {n: v for n, v in given.items() if n in method.settings})
        rule = dataclasses.replace(plan.rule, method=method, settings=shared | own)
        rule = first_guess(rule, names := left_to_tune(method, own), scale)
        best = Climber(judge.forgiving(rule), rule, names).tune_rates()
        rules += _sweep(best.rule, scale, rows)
    return rules


def _sweep(best: Rule, scale: Scale, rows: int | None) -> list[Rule]:
    if (sparsity := best.method.sparsity) is None:
        return [best]
    unit, levels = sparsity_unit(best, scale)[0], _TOTAL
    if sparsity == "threshold":
        levels = _THRESHOLD
    elif best.settings.get("l1_growth") != "fixed":
        unit, levels = (unit / rows, _TOTAL) if rows else (unit, _PER_ROW)
    return [best.but(**{sparsity: rounded(unit * level)}) for level in levels]


def _summary(learner: Learner, tallies: Sequence[Metrics]) -> dict[str, Any]:
    results, shared = [], {name: value for name, value in learner.plan.chosen.items() if value}
    for state, tally in zip(learner.states, tallies, strict=True):
        method, given = state.rule.method, state.rule.settings
        defaults = {"schedule": "adaptive", **method.defaults}
        own = {n: given[n] for n in names_of("method") if given.get(n) != defaults.get(n)}
        results.append(
            {
                "method": method.name,
                "settings": own | shared,
                "nonzeros": state.nonzeros(),
                **tally.summary(),
            }
        )
    best = min(results, key=lambda result: result["loss"])
    excess = best.get("deviance", 2 * best["loss"]) / 2  # a poisson loss has no natural zero
    near = [result for result in results if result["loss"] <= best["loss"] + NEAR_BEST * excess]
    return {
        "rows": learner.rows,
        "features": learner.features,
        "loss": learner.plan.loss.name,
        "results": results,
        "best": best,
        "smallest": min(near, key=lambda result: (result["nonzeros"], result["loss"])),
    }
