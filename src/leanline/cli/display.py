"""What the terminal shows. Rich is imported only for a live display."""

import collections
import json
import logging
import sys
import time
from collections.abc import Mapping
from typing import Any, Self

from leanline.errors import counted
from leanline.model.plan import Plan
from leanline.score import insight, wording
from leanline.score.insight import NAMES_SHOWN
from leanline.score.wording import Listing, figures, loss_title, scores_text
from leanline.settings import as_flags
from leanline.training.run import Run
from leanline.tune.reasons import tuned_flags

log = logging.getLogger("leanline")

REDRAW_SECONDS, FIRST_LINE_SECONDS, LONGEST_GAP_SECONDS = 0.25, 2.0, 60.0


def as_json(result: Mapping[str, Any]) -> str:
    return json.dumps(result)


def summary_text(run: Run, summary: Mapping[str, Any], seconds: float) -> str:
    plan, total = run.learner.plan, summary["total_rows"]
    others = [f"{summary[name]:,} {name}" for name in ("skipped", "unlabelled") if summary[name]]
    others += [f"{total:,} in all"] if total != summary["rows"] else []
    asides = f" ({', '.join(others)})" if others else ""
    lines = [f"learned {summary['rows']:,} rows in {seconds:.1f} s{asides}"]
    if summary["rows"]:
        lines.append(f"progressive {figures(summary, plan.loss)}")
    if "later_loss" in summary:
        lines.append(
            "that flatters the model, which follows the latest rows: on later ones, expect a "
            f"{loss_title(plan.loss.name)} of about {summary['later_loss']:.5g}"
        )
    lines.append(f"{summary['nonzeros']:,} non-zero weights, of {summary['features']:,} features")
    for name, count in summary["stray_words"].items():
        lines.append(f"took {counted(count, 'word')} among the numbers of {name} as categories")
    if summary["evicted"]:
        lines.append(
            f"evicted {summary['evicted']:,} features to stay within --memory {plan.given.memory}"
        )
    lines += summary["reasons"]
    if flags := tuned_flags(plan):
        lines.append(f"tuned: {flags}")
    if run.checkpoints and run.checkpoints.longest_pause:
        lines.append(
            f"the longest checkpoint paused learning for {run.checkpoints.longest_pause:.2f} s"
        )
    return "\n".join(lines)


def _roles_text(columns: Mapping[str, str]) -> str:
    by_role = collections.defaultdict(list)
    for name, role in columns.items():
        by_role[role].append(name)
    for names in by_role.values():
        if len(names) > NAMES_SHOWN:
            names[NAMES_SHOWN:] = [f"and {len(names) - NAMES_SHOWN:,} more"]
    return "\n".join(f"  {role:<10} {', '.join(names)}" for role, names in by_role.items())


def _task_text(plan: Plan) -> str:
    classes, task = plan.target.classes, plan.loss.task
    about = f", {len(classes)} classes" if task == "multiclass" else ""
    about += f", positive class {classes[1]!r}" if task == "binary" else ""
    label = f"\n  {'label':<10} {plan.schema.label}" if plan.schema.kind == "table" else ""
    return f"{plan.method.name} with {plan.loss.name} loss{about}{label}"


class Progress:
    """A live line on a terminal. Otherwise a plain one, at intervals that grow to a minute."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._terminal = sys.stderr.isatty()
        self._due = self._began + (REDRAW_SECONDS if self._terminal else FIRST_LINE_SECONDS)
        self._live: Any = None
        self._plan: Plan | None = None
        self._rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def follow(self, run: Run) -> None:
        learner, plan = run.learner, run.learner.plan
        if plan is not self._plan:
            self._describe(plan)
        if self._is_due(rows := learner.rows - run.first_row):
            parts = [self._pace(rows), figures(run.metrics.summary(), plan.loss)]
            if learner.history:
                parts.append(f"about {learner.history[-1].nonzeros:,} non-zero weights")
            if run.recent:
                parts.append(f"\n  recent {scores_text(run.recent.summary(), plan.loss)}")
            self._show(", ".join(parts).replace(", \n", "\n"))

    def _describe(self, plan: Plan) -> None:
        """Whatever is new in it."""
        old, self._plan = self._plan, plan
        if not old or _task_text(plan) != _task_text(old):
            log.info("%s", _task_text(plan))
        known = old.schema.roles if old else {}
        if new := {n: role for n, role in plan.schema.roles.items() if known.get(n) != role}:
            log.info("%s", _roles_text(new))

    def count(self, rows: int) -> None:
        if self._is_due(rows):
            self._show(self._pace(rows))

    def _is_due(self, rows: int) -> bool:
        now = time.monotonic()
        if now < self._due or rows == self._rows or not log.isEnabledFor(logging.INFO):
            return False
        gap = REDRAW_SECONDS if self._terminal else min(now - self._began, LONGEST_GAP_SECONDS)
        self._due, self._rows = now + gap, rows
        return True

    def _pace(self, rows: int) -> str:
        return f"{rows:,} rows, {rows / (time.monotonic() - self._began):,.0f} a second"

    def _show(self, text: str) -> None:
        if not self._terminal:
            log.info("%s", text)
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if not self._live:
            self._live = Live(
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()
        self._live.update(Text(text), refresh=True)


def evaluation_text(scores: Mapping[str, Any], plan: Plan, by: str | None) -> str:
    lines = [
        scores_text(scores, plan.loss),
        *wording.verdict(scores, plan.loss, plan.rule.quantile),
    ]
    listings = [wording.slice_listing(by, scores["slices"], plan.loss, NAMES_SHOWN)] if by else []
    if "importance" in scores:
        listings.append(insight.importance_listing(scores["importance"], plan))
    return wording.as_text(lines, listings)


def show_comparison(comparison: Mapping[str, Any]) -> None:
    results = comparison["results"]
    second = next(name for name in ("auc", "accuracy", "rmse") if name in results[0])
    title = f"{comparison['rows']:,} rows and {comparison['features']:,} features"
    metrics = loss_title(comparison["loss"]), second.upper() if second != "accuracy" else second
    rows = [
        [
            r["method"],
            as_flags(r["settings"]),
            f"{r['nonzeros']:,}",
            f"{r['loss']:.5g}",
            f"{r[second] or 0:.4f}",
        ]
        for r in results
    ]
    headings = ["method", "settings", "non-zeros", *metrics]
    print(Listing(f"{title}; all metrics are progressive", headings, rows, texts=2))
    print()
    for title, name in ("best", "best"), ("smallest within 1% of it", "smallest"):
        pick = comparison[name]
        flags = as_flags({"method": pick["method"], **pick["settings"]})
        print(f"{title}: {pick['nonzeros']:,} weights at loss {pick['loss']:.5g}, with {flags}")
