"""How good a model is, and where it isn't, on one self-contained HTML page. Needs the `plot`
extra."""

import datetime as dt
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from leanline.errors import listed, require_extra
from leanline.learn.metrics import Metrics
from leanline.model.learner import Learner
from leanline.model.scorer import Scorer
from leanline.read.batches import Source
from leanline.score import insight, wording
from leanline.score.diagnosis import Diagnosis
from leanline.score.evaluation import Evaluation
from leanline.store.atomic import replacing

require_extra("plot", "jinja2", "matplotlib")

import jinja2

from leanline.report import charts, effects

SHOWN = 20
_CLAIMS = {
    "softmax": ("how sure it was", "how often it was right"),
    "quantile": ("share to be covered", "share covered"),
    "hinge": ("share called positive", "share positive"),
}
"""What is set against what, where that is not a mean prediction against a mean label."""


def write_evaluation(
    path: Path,
    evaluation: Evaluation,
    scores: Mapping[str, Any],
    sources: Sequence[Source],
    name: str,
) -> None:
    scorer = evaluation.model
    assert isinstance(scorer, Scorer)
    context = {"kind": "Evaluation", "name": name, "by": evaluation.by, "curve": ()}
    _write(path, scorer, scores, evaluation.importance, sources, evaluation.diagnosis, context)


def write_training(
    path: Path,
    model: Learner | Scorer,
    name: str,
    metrics: Metrics,
    sources: Sequence[Source] = (),
    diagnosis: Diagnosis | None = None,
) -> None:
    """With the progressive metrics of a run, or of the model's life."""
    measured = insight.measured_importance(model.plan)
    scores = metrics.summary() | {"calibration": metrics.calibration(), "leaks": measured["leaks"]}
    curve = insight.curve(model) if isinstance(model, Learner) else []
    scores["repeated"] = model.rows > model.metrics.rows
    context = {"kind": "Training", "name": name, "by": None, "curve": curve}
    _write(path, model.scorer(), scores, measured, sources, diagnosis, context)


def _write(
    path: Path,
    scorer: Scorer,
    scores: Mapping[str, Any],
    measured: Mapping[str, Any],
    sources: Sequence[Source],
    diagnosis: Diagnosis | None,
    context: Mapping[str, Any],
) -> None:
    plan, diagnosis = scorer.plan, diagnosis or Diagnosis()
    loss, title = plan.loss, wording.loss_title(plan.loss.name)
    claims = _CLAIMS.get(loss.name, ("mean prediction", "mean label"))
    days, worst, by = diagnosis.days(), diagnosis.worst_slices(), context["by"]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"value": wording.value_title, "figure": wording.figure}
    page = environment.get_template("report.html").render(
        context,
        data=listed([source.name for source in sources], 12, 200).replace("'", ""),
        date=dt.datetime.now(dt.UTC).strftime("%Y-%m-%d %H:%M UTC"),
        scorer=scorer,
        plan=plan,
        scores=scores,
        verdict=[
            *wording.verdict(scores, loss, plan.rule.quantile),
            *_troubles(days, worst, claims),
        ],
        headlines=wording.headlines(scores, loss),
        loss=title,
        claims=claims,
        flags=insight.rule_flags(plan.reported_settings()),
        over_time=charts.over_time(diagnosis.over_time(), context["curve"], title, claims),
        calibration=charts.calibration(scores["calibration"], loss.name, claims),
        days=days if len(days) > 1 else [],
        worst=worst,
        is_diagnosed=bool(sources) and plan.schema.kind == "table",
        classes=diagnosis.classes(plan.target.classes)[: 2 * SHOWN],
        slices=by and wording.slice_listing(by, scores["slices"], loss, 2 * SHOWN),
        measured=measured,
        effects=effects.of_numbers(scorer, measured["columns"], diagnosis.numbers),
        weights=effects.of_values(scorer, SHOWN),
    )
    with replacing(path, durable=False) as file:
        file.write(page.encode(errors="replace"))


def _troubles(
    days: Sequence[Mapping[str, Any]], worst: Sequence[Mapping[str, Any]], claims: tuple[str, str]
) -> list[str]:
    lines = []
    if 0 < len(off := [day["value"] for day in days if day["is_off"]]) < len(days):
        lines.append(f"It was off on {', '.join(off[:6])}{' and more days' if off[6:] else ''}.")
    for each in worst[:1]:
        claim, truth = (wording.figure(each[name]) for name in ("predicted", "observed"))
        where = f"{each['column']} is {wording.value_title(each['value'])}"
        lines.append(
            f"Its clearest miss is where {where}: {claims[0]} {claim}, {claims[1]} {truth}."
        )
    return lines
