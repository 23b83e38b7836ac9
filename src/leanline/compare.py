"""Which method, and how small can the model be?

Each method first races its learning rates over the opening rows. Then every method learns the
whole input at each step of a sweep of its sparsity setting, side by side from one parse.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features.encoder import SAMPLE_ROWS
from leanline.features.examples import Examples
from leanline.interrupts import Interrupts
from leanline.jit import F64, F64_3
from leanline.learn import race
from leanline.learn.methods import METHODS, method_named
from leanline.learn.methods.rule import Method
from leanline.learn.metrics import Metrics
from leanline.learn.team import Candidate
from leanline.model.core import Core
from leanline.model.feed import Feed
from leanline.model.skipped import Skipped, usable_rows
from leanline.parallel import run_all
from leanline.read.batches import Source
from leanline.read.options import ReadOptions
from leanline.settings import RULE, Settings, flag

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
    options: ReadOptions,
    progress: Callable[[int], None],
) -> dict[str, Any]:
    for name in sorted(settings.given & {"l1", "threshold", "passes", "max_weights", "average"}):
        raise UsageError(f"{flag(name)} has no use with compare, which sweeps the size in one pass")
    names = [settings.method] if "method" in settings.given else METHODS
    methods = [
        m for m in map(method_named, names) if (settings.schedule or "adaptive") in m.schedules
    ]
    core = Core(Settings(**{n: getattr(settings, n) for n in settings.given - {"method", *RULE}}))
    skipped = Skipped(options.skip_bad_rows)

    with (
        Interrupts() as interrupts,
        contextlib.closing(Feed(core, dict.fromkeys(sources), options, interrupts)) as feed,
    ):
        if not feed.open():
            raise DataError(f"{sources[0].name}: no rows to learn from")
        sample = feed.sample()
        scale = core.measure(sample)
        baseline, teams = scale.baseline if settings.baseline is None else settings.baseline, []
        for method in methods:
            best = _best_rate(core, method, settings, sample, scale._replace(baseline=baseline))
            teams.append(
                core.new_team(method, _sweep(method, best, scale, feed.size), None, baseline)
            )
        del sample
        core.install(core.new_learner(teams))
        tallies = [[Metrics(core.loss) for _ in team.candidates] for team in teams]
        for part in feed.deck.parts if feed.deck else ():
            skipped.note(part)
        for lesson in filter(None, feed.lessons()):
            stop = usable_rows(lesson.examples, options.skip_bad_rows)
            for _, outcomes, labels, weights in core.learn(lesson.examples, stop, fresh=False):
                jobs = (
                    functools.partial(_tally, *team, labels, weights)
                    for team in zip(tallies, outcomes, strict=True)
                )
                run_all(jobs, threads=len(labels) > WORTH_THREADS)
            skipped.note(lesson.examples)
            interrupts.check()
            progress(core.rows)
    skipped.report()
    if not core.rows:
        raise DataError(f"{sources[0].name}: no labelled rows to learn from")
    if core.learner.evicted:
        log.warning("evicted %s features to stay within --memory", f"{core.learner.evicted:,}")
    return _summary(core, tallies)


def _tally(tallies: Sequence[Metrics], planes: F64_3, labels: F64, weights: F64) -> None:
    for tally, plane in zip(tallies, planes, strict=True):
        tally.add(plane, labels, weights)


def _best_rate(
    core: Core, method: Method, settings: Settings, sample: Sequence[Examples], scale: race.Scale
) -> Candidate:
    """The winner of a race over the opening rows, with no sparsity."""
    usable = (*method.defaults, "learning_rate", "beta", "schedule")
    given = {
        name: value for name, value in ({"every": _EVERY} | settings.rule).items() if name in usable
    }
    rule = race.complete(method, given | ({method.sparsity: 0.0} if method.sparsity else {}))
    trial = core.new_team(
        method, *race.starting_field(method, core.loss, rule, scale), scale.baseline
    )
    core.install(core.new_learner([trial]))
    for examples in sample:
        labelled = np.cumsum(~np.isnan(examples.labels))
        list(
            core.learn(
                examples,
                int(np.searchsorted(labelled, SAMPLE_ROWS - core.rows, "right")),
                fresh=False,
            )
        )
    return trial.candidates[trial.leader]


def _sweep(method: Method, best: Candidate, scale: race.Scale, rows: int | None) -> list[Candidate]:
    if method.sparsity is None:
        return [best]
    unit, levels = race.sparsity_unit(method, best, scale)[0], _TOTAL
    if method.sparsity == "threshold":
        levels = _THRESHOLD
    elif best.get("l1_growth") != "fixed":
        unit, levels = (unit / rows, _TOTAL) if rows else (unit, _PER_ROW)
    return [{**best, method.sparsity: race.rounded(unit * level)} for level in levels]


def _summary(core: Core, tallies: list[list[Metrics]]) -> dict[str, Any]:
    learner, results = core.learner, []
    for team, team_tallies in zip(learner.teams, tallies, strict=True):
        defaults = {"schedule": "adaptive", **team.method.defaults}
        for k, (candidate, tally) in enumerate(zip(team.candidates, team_tallies, strict=True)):
            settings = {
                n: candidate[n] for n in RULE if n in candidate and candidate[n] != defaults.get(n)
            }
            settings |= {"baseline": team.board.baseline} if team.board.baseline else {}
            nonzeros = team.nonzeros(len(learner.vocabulary), k)
            results.append(
                {
                    "method": team.method.name,
                    "settings": settings,
                    "nonzeros": nonzeros,
                    **tally.summary(),
                }
            )
    best = min(results, key=lambda result: result["loss"])
    excess = best.get("deviance", 2 * best["loss"]) / 2  # a poisson loss has no natural zero
    near = [result for result in results if result["loss"] <= best["loss"] + NEAR_BEST * excess]
    return {
        "rows": core.rows,
        "features": learner.features,
        "loss": core.loss.name,
        "results": results,
        "best": best,
        "smallest": min(near, key=lambda result: (result["nonzeros"], result["loss"])),
    }
