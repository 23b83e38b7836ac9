"""The charts. They hold only numbers and our own words, never a user's text."""

import base64
import datetime as dt
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from leanline.jit import F64, F64_2
from leanline.score.wording import loss_title
from leanline.store.atomic import replacing

Points = Sequence[Mapping[str, Any]]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#7a7a7a"
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "black")
_STYLES = list(zip(COLOURS, "osD^vP*", strict=True))


def _plain(axes: Axes, x: str, y: str, counts: bool = True) -> Axes:
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    if counts:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
    return axes


def _small(x: str, y: str, width: float = 4.2) -> Axes:
    return _plain(Figure((width, 3), layout="constrained").subplots(), x, y, counts=False)


def _as_uri(axes: Axes) -> str:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False)
    image, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def over_time(points: Points, history: Points, loss: str, claims: tuple[str, str]) -> list[str]:
    """The loss, and then calibration. Without points, the loss alone, from the model's history."""
    late = [point for point in history if point["rows"] > history[-1]["rows"] / 64]
    points = points or [{"at": p["rows"], "loss": p["recent_loss"]} for p in late]
    panels = [(f"{loss} (lower is better)", {"loss": ""})]
    if points and "predicted" in points[0]:
        panels.append(("", {"predicted": claims[0], "observed": claims[1]}))
    found, places = [], [point["at"] for point in points]
    for title, lines in panels if len(points) > 1 else ():
        is_dated = isinstance(places[0], dt.datetime)
        axes = _small("time (UTC)" if is_dated else "rows", title, 5.6)
        for (name, label), colour in zip(lines.items(), COLOURS, strict=False):
            axes.plot(places, [point[name] for point in points], ".-", color=colour, label=label)
        dates = ConciseDateFormatter(axes.xaxis.get_major_locator()) if is_dated else None
        axes.xaxis.set_major_formatter(dates or EngFormatter(sep=""))
        found.append(_as_uri(axes))
    return found


def calibration(bins: Points, loss: str, claims: tuple[str, str]) -> str | None:
    if not bins:
        return None
    axes = _small("margin" if loss == "hinge" else claims[0], claims[1], 5.6)
    predicted, observed = [b["predicted"] for b in bins], [b["observed"] for b in bins]
    if loss != "hinge":
        ends = [min(predicted + observed), max(predicted + observed)]
        axes.plot(ends, ends, "--", color=GREY, label="perfect")
    axes.plot(predicted, observed, "o-", color=BLUE, label="tenths of the rows")
    return _as_uri(axes)


def effect(x: F64, lines: F64_2) -> str:
    axes = _small("value", "effect on the score")
    axes.axhline(0, color=GREY, linewidth=0.8)
    for line, colour in zip(lines.T, COLOURS, strict=False):
        axes.plot(x, line, ".-" if len(x) < 25 else "-", color=colour)
    return _as_uri(axes)


def draw_comparison(path: Path, comparison: Mapping[str, Any]) -> None:
    """Loss, and a second metric, against model size. Up or down is marked as better on each."""
    results = [result for result in comparison["results"] if result["nonzeros"]]
    second = next(name for name in ("auc", "accuracy", "rmse") if name in comparison["best"])
    titles = {
        "auc": "AUC (higher is better)",
        "accuracy": "accuracy (higher is better)",
        "rmse": "RMSE (lower is better)",
    }
    panels = {"loss": f"{loss_title(comparison['loss'])} (lower is better)", second: titles[second]}
    figure = Figure((11, 4.8), layout="constrained")
    methods = list(dict.fromkeys(result["method"] for result in results))
    for axes, (metric, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        _plain(axes, "non-zero weights", f"progressive {title}")
        for at, method in enumerate(methods):
            own = [r for r in results if r["method"] == method]
            (colour, marker) = _STYLES[at % len(_STYLES)]
            sizes, values = [r["nonzeros"] for r in own], [r[metric] for r in own]
            size = 12 if len(own) == 1 else 5
            axes.plot(
                sizes,
                values,
                marker=marker,
                color=colour,
                markersize=size,
                label=method,
                zorder=20 - at % 6,
            )
    figure.suptitle(
        f"Accuracy against model size, on {comparison['rows']:,} rows with "
        f"{comparison['features']:,} features"
    )
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=max(len(methods), 1),
        frameon=False,
    )
    with replacing(path, durable=False) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
