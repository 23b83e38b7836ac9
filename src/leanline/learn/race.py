"""Self-tuning: the settings that were left out race over the first part of the stream.

The field is centred on the scale of the values and labels. At each doubling of the rows a third of
it drops out (successive halving, but gentler), and at `LENGTH` rows the leader goes on alone.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leanline.errors import UsageError
from leanline.jit import F64
from leanline.learn.losses.rule import Loss
from leanline.learn.methods.rule import Method
from leanline.learn.team import Candidate, Team

FIRST_CUT, LENGTH = 1 << 11, 1 << 18
MEMORY = 1 << 30
"""The most that a race takes, whatever the budget. Beyond it, the next cut comes early."""

NEAR_TIE = 0.0015
"""The share of the loss that each step towards a sparser setting may cost."""

# Multiples of a unit that depends on the data, the likeliest first: it leads until rows are seen.
_RATES = {
    "adaptive": (1, 2, 1 / 2, 4, 1 / 4, 8, 1 / 8, 16, 1 / 16),
    "sqrt": (4, 8, 2, 16, 1, 32, 1 / 2, 128, 512),
    "constant": (1 / 8, 1 / 4, 1 / 16, 1 / 2, 1 / 32, 1, 1 / 128, 4, 1 / 512),
}
_BETAS = (1, 0.1)
_TOTAL_L1 = (0, 0.3, 1)
_PER_ROW_L1 = (0, 1e-6, 1e-5, 1e-4)
_THRESHOLDS = (0, 0.03, 0.3)


class Scale(NamedTuple):
    """Typical sizes in the first rows, unmoved by a few wild cells."""

    value: float
    row: float
    """The Euclidean length of a row."""
    label: float
    row_weight: float
    baseline: float


def typical(sizes: F64) -> float:
    """The root mean square, after capping the largest hundredth. 1 if there is nothing to go by."""
    sizes = np.sort(np.abs(sizes[sizes != 0]))
    if not len(sizes):
        return 1.0
    cap = sizes[int(0.99 * (len(sizes) - 1))]
    return float(cap * np.sqrt(np.mean(np.minimum(sizes / cap, 1) ** 2)))


def measure(
    values: F64, lengths: F64, labels: F64, weights: F64, loss: Loss, centred: bool
) -> Scale:
    """`centred` allows a baseline, which saves the weights a long walk to labels far from 0."""
    label, baseline = 1.0, 0.0
    if loss.task == "regression" and len(labels):
        ordered = np.sort(labels)
        centre = float(
            np.clip(labels, ordered[len(labels) // 100], ordered[-1 - len(labels) // 100]).mean()
        )
        spread = typical(labels - centre) if len(labels) > 1 else abs(centre) / 4
        if centred and abs(centre) > 2 * spread:
            baseline = rounded(centre if loss.margin_has_unit else math.log(abs(centre)), 6)
        label = spread if baseline else typical(labels)
    return Scale(typical(values), typical(lengths), label, typical(weights), baseline)


def rounded(value: float, digits: int = 2) -> float:
    """Short enough to print as a flag."""
    return float(f"{min(max(value, -1e50), 1e50):.{digits}g}")


def complete(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings with the method's defaults, if the method can use them."""
    usable = {"learning_rate", "beta", "schedule", method.sparsity, *method.defaults}
    for name in sorted(given.keys() - usable):
        raise UsageError(f"--{name.replace('_', '-')} has no use with --method {method.name}")
    rule = {"schedule": "adaptive", **method.defaults, **given}
    if rule["schedule"] not in method.schedules:
        raise UsageError(
            f"--method {method.name} takes only --schedule {' or '.join(method.schedules)}"
        )
    if rule["schedule"] != "adaptive":
        rule.pop("beta", None)
    elif method.needs_beta and rule.get("beta") == 0:
        raise UsageError(f"--method {method.name} needs --beta above 0")
    return rule


def open_settings(method: Method, rule: Mapping[str, Any]) -> list[str]:
    """The settings that tune themselves."""
    names = ["learning_rate", "beta" * (rule["schedule"] == "adaptive"), method.sparsity]
    return [name for name in names if name and name not in rule]


def sparsity_unit(method: Method, rule: Candidate, scale: Scale) -> tuple[float, tuple[float, ...]]:
    """The natural size of the method's sparsity setting, and the multiples of it that race."""
    gradient = scale.value * scale.label * scale.row_weight
    if method.sparsity == "threshold":  # about the first step of a feature
        step = {"adaptive": 1, "sqrt": gradient / 100, "constant": gradient}[rule["schedule"]]
        return rule["learning_rate"] * step, _THRESHOLDS
    return gradient, _TOTAL_L1 if rule.get("l1_growth") == "fixed" else _PER_ROW_L1


def starting_field(
    method: Method, loss: Loss, rule: Mapping[str, Any], scale: Scale
) -> tuple[list[Candidate], list[float]]:
    """The candidates and their handicaps. With every setting given there is one."""
    gradient = scale.value * scale.label * scale.row_weight
    unit = (scale.label if loss.margin_has_unit else 1) / scale.row
    if rule["schedule"] != "adaptive":
        unit /= scale.row * scale.label * scale.row_weight
    choices = {
        "learning_rate": [max(rounded(unit * k), 1e-50) for k in _RATES[rule["schedule"]]],
        "beta": [rounded(gradient * k) for k in _BETAS],
    }
    tuned = open_settings(method, rule)
    rates = [name for name in choices if name in tuned]
    candidates: list[Candidate] = []
    handicaps = []
    for values in itertools.product(*(choices[name] for name in rates)):
        candidate = {**dict(zip(rates, values, strict=True)), **rule}
        if method.sparsity not in tuned:
            candidates.append(candidate)
            handicaps.append(1.0)
            continue
        size, levels = sparsity_unit(method, candidate, scale)
        for denser, level in enumerate(reversed(levels)):
            candidates.append({**candidate, str(method.sparsity): rounded(size * level)})
            handicaps.append(1 + NEAR_TIE * denser)
    return candidates, handicaps


def is_cut(rows: int) -> bool:
    return rows >= FIRST_CUT and rows.bit_count() == 1


def survivors(team: Team) -> list[int]:
    """Who goes on after a cut. Each level of sparsity keeps its best, since sparse settings start
    slowly and would otherwise be gone before they caught up."""
    scores, handicaps = team.board.scores, team.board.handicaps
    if team.rows >= LENGTH:
        return [team.leader]
    order = np.argsort(scores * handicaps, kind="stable").tolist()
    places = {k: sum(handicaps[j] == handicaps[k] for j in order[:i]) for i, k in enumerate(order)}
    count = max(2 * len(team) // 3, min(len(team), max(3, len(set(handicaps)))))
    return sorted(order, key=places.__getitem__)[:count]
