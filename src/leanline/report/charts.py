"""The charts. They hold only numbers and our own words, never a user's text."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from leanline.score.insight import loss_title
from leanline.store.atomic import replacing

Points = Sequence[Mapping[str, float]]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#7a7a7a"
_STYLES = list(
    zip([BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "black"], "osD^vP*", strict=True)
)


def _plain(axes: Axes, x: str, y: str, counts: bool = True) -> Axes:
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    if counts:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
    return axes


def _small(x: str, y: str, counts: bool = True) -> Axes:
    return _plain(Figure((4.2, 3.2), layout="constrained").subplots(), x, y, counts)


def _as_uri(axes: Axes) -> str:
    axes.legend(frameon=False)
    image, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _lines(axes: Axes, points: Points, lines: Mapping[str, tuple[str, str]]) -> Axes:
    for name, (label, colour) in lines.items():
        axes.plot(
            [p["rows"] for p in points], [p[name] for p in points], ".-", color=colour, label=label
        )
    return axes


def learning_curve(points: Points, loss: str) -> str | None:
    if not points:
        return None
    points = [
        p for p in points if p["rows"] >= min(128, points[-1]["rows"] / 8)
    ]  # earlier is noise
    lines = {"recent_loss": ("since the last point", ORANGE), "loss": ("from the start", BLUE)}
    return _as_uri(_lines(_small("rows learned", loss), points, lines))


def size_curve(points: Points) -> str | None:
    if not points:
        return None
    axes = _small("rows learned", "count")
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _as_uri(
        _lines(
            axes, points, {"features": ("features", GREY), "nonzeros": ("non-zero weights", BLUE)}
        )
    )


def calibration(bins: Points, loss: str) -> str | None:
    if not bins:
        return None
    names = {
        "softmax": ("probability of the likeliest class", "share right"),
        "hinge": ("margin", "share positive"),
    }
    axes = _small(*names.get(loss, ("mean prediction", "mean label")), counts=False)
    predicted, observed = [b["predicted"] for b in bins], [b["observed"] for b in bins]
    if loss != "hinge":
        ends = [min(predicted + observed), max(predicted + observed)]
        axes.plot(ends, ends, "--", color=GREY, label="perfect")
    axes.plot(predicted, observed, "o-", color=BLUE, label="tenths of the rows")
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
