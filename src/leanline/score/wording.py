"""Metrics in plain words, for the terminal, notebooks and reports alike."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from leanline.errors import printable, quoted
from leanline.learn.losses.rule import Loss

Scores = Mapping[str, Any]

NO_BETTER, CALIBRATED, SURE = 0.002, 0.05, 3
"""Shares within which a model is like a constant, and like its labels; and standard errors."""

FIRST_PASS = (
    "These figures are from the first of several passes, so they may understate the model. "
    "Evaluate it on other rows."
)


class Listing(NamedTuple):
    """A table, whose first `texts` columns are text and whose others are numbers."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: int = 1

    def __str__(self) -> str:
        rows = [[printable(c).replace("\n", "\\n") for c in r] for r in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligners = [str.ljust if at < self.texts else str.rjust for at in range(len(widths))]
        lines = (zip(aligners, row, widths, strict=True) for row in rows)
        body = ("  ".join(align(cell, width) for align, cell, width in line) for line in lines)
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in body)])


def as_text(lines: Iterable[str], listings: Iterable[Listing]) -> str:
    return "\n\n".join([printable("\n".join(lines)), *(str(t) for t in listings if t.rows)])


def loss_title(name: str) -> str:
    return "log loss" if name in ("logistic", "softmax") else f"{name} loss"


def figure(value: float) -> str:
    """Four digits, with no exponent for a sum of money."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def headlines(scores: Scores, loss: Loss) -> dict[str, float]:
    """Accuracy says little of two classes, one of which is often rare."""
    names = {"loss": loss_title(loss.name), "normalized_loss": "normalized loss"}
    names |= {"auc": "AUC", "pr_auc": "PR AUC"} if "auc" in scores else {"accuracy": "accuracy"}
    names |= {"rmse": "RMSE", "deviance": "deviance", "coverage": "coverage"}
    return {title: scores[name] for name, title in names.items() if scores.get(name) is not None}


def figures(scores: Scores, loss: Loss) -> str:
    shown = [f"{title} {value:.5g}" for title, value in headlines(scores, loss).items()]
    if scores.get("predicted") is not None:
        shown.append(
            f"mean predicted {scores['predicted']:.4g} against {scores['observed']:.4g} observed"
        )
    return ", ".join(shown)


def scores_text(scores: Scores, loss: Loss) -> str:
    return f"{scores['rows']:,} rows, {figures(scores, loss)}".removesuffix(", ")


def beside_a_constant(scores: Scores, loss: Loss) -> list[str]:
    if (ratio := scores.get("normalized_loss")) is None:
        return []
    if abs(ratio - 1) < NO_BETTER:
        return ["The model is no better than giving every row the same prediction."]
    title = "deviance" if "deviance" in scores else loss_title(loss.name)
    word, way = ("better", "lower") if ratio < 1 else ("worse", "higher")
    return [
        f"The model is {word} than giving every row the same prediction: its {title} is "
        f"{abs(1 - ratio):.1%} {way}."
    ]


def on_calibration(scores: Scores, loss: Loss, quantile: float) -> list[str]:
    rows, bins = scores["rows"], scores.get("calibration")
    if loss.task == "binary":  # where a weight stands for so many trials
        rows = max(rows, scores["weight"])

    def is_off(claim: float, truth: float, spread: float | None = None, size: float = 0) -> bool:
        noise = (spread or math.sqrt(abs(claim * (1 - claim)))) / math.sqrt(rows)
        return abs(claim - truth) > max(CALIBRATED * (size or abs(truth)), SURE * noise)

    if (covered := scores.get("coverage")) is not None:
        size = min(0.5, 4 * quantile, 4 * (1 - quantile))
        verdict = "off" if is_off(quantile, covered, size=size) else "about right"
        return [
            f"Its coverage is {verdict}: {covered:.1%} of the labels, for {quantile:.0%} asked."
        ]
    if loss.task == "multiclass" and bins:
        sure, right = (sum(b[n] for b in bins) / len(bins) for n in ("predicted", "observed"))
        verdict = "too sure of itself" if sure > right else "less sure than it could be"
        verdict = verdict if is_off(sure, right) else "about as sure as it should be"
        return [f"It is {verdict}: {sure:.0%} sure on average, and right {right:.0%} of the time."]
    if (predicted := scores.get("predicted")) is None:
        return []
    observed, spread = scores["observed"], scores.get("rmse")
    both = f"{figure(predicted)} on average, against {figure(observed)} observed"
    if not is_off(
        predicted, observed, spread, 2 * spread if loss.margin_has_unit and spread else 0
    ):
        return [f"Its predictions are at about the right level: {both}."]
    share = f"{abs(predicted / observed - 1):.0%} " if min(predicted, observed) > 0 else ""
    return [f"Its predictions are {share}too {'high' if predicted > observed else 'low'}: {both}."]


def beside_another(scores: Scores, loss: Loss, other: str = "the other model") -> list[str]:
    if not (found := scores.get("against")):
        return []
    verdict = "better than" if found["high"] < 0 else "worse than" if found["low"] > 0 else ""
    share = f" ({found['difference'] / found['loss']:+.2%})" if found["loss"] > 0 else ""
    return [
        f"It is {verdict or 'not surely different from'} {other}: its {loss_title(loss.name)} "
        f"differs by {found['difference']:+.3g}{share}, with a 95% interval from "
        f"{found['low']:+.3g} to {found['high']:+.3g}."
    ]


def of_leaks(names: Iterable[str]) -> list[str]:
    return [
        f"The column {quoted(name)} alone predicts the label almost perfectly, so it is likely to "
        "be a leak. Leave it out if it is not known before the label is."
        for name in names
    ]


def verdict(scores: Scores, loss: Loss, quantile: float) -> list[str]:
    if scores.get("repeated"):
        return [FIRST_PASS, *of_leaks(scores.get("leaks", ()))]
    return [
        *beside_a_constant(scores, loss),
        *on_calibration(scores, loss, quantile),
        *beside_another(scores, loss),
        *of_leaks(scores.get("leaks", ())),
    ]


def value_title(value: str | None) -> str:
    return "(missing)" if value is None else value


def slice_listing(name: str, slices: Sequence[Scores], loss: Loss, most: int) -> Listing:
    names = ["loss", "normalized_loss", "auc" if loss.task == "binary" else "accuracy"]
    names = [n for n in (*names, "rmse", "coverage", "predicted", "observed") if n in slices[0]]
    rows = [
        [
            value_title(s["value"]),
            f"{s['rows']:,}",
            *("" if s[n] is None else figure(s[n]) for n in names),
        ]
        for s in slices[:most]
    ]
    more = f": {most} of {len(slices):,}" if len(slices) > most else ""
    return Listing(f"By {name}{more}", [name, "rows", *(n.replace("_", " ") for n in names)], rows)


def as_html(lines: Iterable[str], listings: Iterable[Listing]) -> str:
    def row(cells: Sequence[str], tag: str, texts: int) -> str:
        sides = ("left" if at < texts else "right" for at in range(len(cells)))
        pairs = zip(sides, map(html.escape, cells), strict=True)
        return "".join(f'<{tag} style="text-align: {side}">{c}</{tag}>' for side, c in pairs)

    page = [f"<p>{'<br>'.join(map(html.escape, lines))}</p>"]
    for title, headings, rows, texts in (listing for listing in listings if listing.rows):
        body = [row(headings, "th", texts), *(row(cells, "td", texts) for cells in rows)]
        page += [
            f"<h4>{html.escape(title)}</h4><table>",
            *(f"<tr>{r}</tr>" for r in body),
            "</table>",
        ]
    # Without these classes, a notebook would take dollar signs for formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(page)}</div>'
