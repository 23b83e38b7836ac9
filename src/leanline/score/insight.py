"""What `inspect` and reports show of a model."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from leanline.model.learner import Learner, Point
from leanline.model.plan import Plan
from leanline.model.scorer import Scorer
from leanline.score import wording
from leanline.score.weights import named_weights
from leanline.score.wording import Listing
from leanline.settings import as_flags, names_of
from leanline.tune.reasons import reasons

NAMES_SHOWN = 60


def rule_flags(settings: Mapping[str, Any]) -> str:
    names = ("method", "loss", *names_of("method"))
    return as_flags({name: settings[name] for name in names if name in settings})


def overview(model: Learner | Scorer) -> dict[str, Any]:
    with model.lock:
        nonzeros = model.nonzeros()
        return {
            "features": model.features,
            "nonzeros": min(nonzeros, model.plan.given.max_weights or nonzeros),
            "evicted": model.evicted if isinstance(model, Learner) else 0,
            "settings": model.plan.reported_settings(),
            "reasons": reasons(model.plan),
        }


def describe(model: Learner | Scorer, top: int) -> dict[str, Any]:
    """The essentials. Metrics are progressive, over the model's whole life."""
    with model.lock:
        plan, learner = model.plan, model if isinstance(model, Learner) else None
        table, evidence = named_weights(model.scorer().strongest(max(top, 1)))
        measured = measured_importance(plan)
        return {
            **model.metrics.summary(),
            "rows": model.rows,
            "repeated": model.rows > model.metrics.rows,
            **overview(model),
            "scoring_only": learner is None,
            "classes": plan.target.classes,
            "columns": dict(plan.schema.roles),
            "importance": measured["columns"],
            "leaks": measured["leaks"],
            "weights": table.slice(0, top + int(np.count_nonzero(evidence == 0))).to_pylist(),
            "calibration": model.metrics.calibration(),
            "last_run": dict(learner.last_run) if learner else {},
            "curve": curve(learner) if learner else [],
        }


def curve(learner: Learner) -> list[dict[str, float]]:
    earlier = (point for point in learner.history if point.rows < learner.rows)
    return [
        {
            "rows": now.rows,
            "loss": now.loss / now.weight,
            "recent_loss": (now.loss - before.loss) / (now.weight - before.weight),
            "nonzeros": now.nonzeros,
            "features": now.features,
        }
        for before, now in itertools.pairwise([Point(0, 0, 0, 0, 0), *earlier, learner.point()])
        if now.weight > before.weight
    ]


def measured_importance(plan: Plan) -> dict[str, Any]:
    """As the latest trial found it, of the columns that the model still has."""
    found: dict[str, Any] = {"columns": {}, "crosses": {}, "leaks": [], "rows": 0}
    found |= plan.findings.get("importance", {})
    reads = plan.schema.columns.reads
    left_out = plan.findings.get("left_out", ())
    columns = {n: rise for n, rise in found["columns"].items() if reads(n) or n in left_out}
    return found | {"columns": columns, "leaks": list(filter(reads, found["leaks"]))}


def importance_listing(rises: Mapping[str, float], plan: Plan) -> Listing:
    roles = dict.fromkeys(plan.findings.get("left_out", ()), "left out") | plan.schema.roles
    names = list(dict.fromkeys([*rises, *roles]))[:NAMES_SHOWN]
    if not rises:
        return Listing("Columns", ["column", "role"], [[n, roles[n]] for n in names], texts=2)
    rows = [[n, roles.get(n, ""), f"{rises[n]:.3g}" if n in rises else ""] for n in names]
    return Listing("Columns", ["column", "role", "rise in loss without it"], rows, texts=2)


def inspection(model: Mapping[str, Any], plan: Plan) -> tuple[list[str], list[Listing]]:
    """A description as it is read."""
    settings, loss = model["settings"], plan.loss
    state = "a scoring export" if model["scoring_only"] else f"{model['features']:,} features"
    lines = [
        *wording.verdict(model, loss, plan.rule.quantile),
        f"progressive {wording.figures(model, loss)}",
        f"{model['rows']:,} rows learned, {model['nonzeros']:,} non-zero weights, {state}",
        rule_flags(settings),
        *model["reasons"],
    ]
    if last := model["last_run"]:
        lines += [f"last run: {wording.scores_text(last, loss)}"]
        lines += [f"  {change}" for change in last["changes"]]
    if model["classes"]:
        lines.append(f"classes: {', '.join(model['classes'][:NAMES_SHOWN])}")
    if "cross" in settings:
        lines.append(f"crosses: {' '.join(settings['cross'])}")
    texts = ["feature", "class"] if loss.task == "multiclass" else ["feature"]
    weights = [[*map(w.get, texts), f"{w['weight']:+.4g}"] for w in model["weights"]]
    curve = [
        [f"{p['rows']:,}", f"{p['loss']:.5g}", f"{p['recent_loss']:.5g}", f"{p['nonzeros']:,}"]
        for p in model["curve"][::-2][:8][::-1]
    ]
    bins = [[f"{b['predicted']:.4g}", f"{b['observed']:.4g}"] for b in model["calibration"]]
    return lines, [
        importance_listing(model["importance"], plan),
        Listing(
            "Weights that are large and often seen",
            [*texts, "weight"],
            weights,
            len(texts),
        ),
        Listing("Learning curve", ["rows", "loss so far", "recent loss", "non-zeros"], curve, 0),
        Listing("Calibration, by tenths of the rows", ["predicted", "observed"], bins, 0),
    ]
