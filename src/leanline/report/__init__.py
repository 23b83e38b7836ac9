"""A model on one self-contained HTML page. Needs the `plot` extra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leanline.errors import require_extra
from leanline.score.insight import loss_title, rule_flags
from leanline.store.atomic import replacing

require_extra("plot", "jinja2", "matplotlib")


def write_report(
    path: Path, model: Mapping[str, Any], evaluation: Mapping[str, Any] | None = None
) -> None:
    """`model` is its description. With `evaluation`, the scores and calibration are those."""
    import jinja2

    from leanline.report import charts

    settings, scores = model["settings"], evaluation or model
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html").render(
        model=model,
        scores=scores,
        evaluated=evaluation is not None,
        loss=loss_title(settings["loss"]),
        flags=rule_flags(settings),
        curve=charts.learning_curve(model["curve"], loss_title(settings["loss"])),
        size=charts.size_curve(model["curve"]),
        calibration=charts.calibration(scores["calibration"], settings["loss"]),
    )
    with replacing(path, durable=False) as file:
        file.write(page.encode(errors="replace"))
