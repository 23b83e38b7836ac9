"""Typical sizes in the opening, on which a search is centred so that no unit matters."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leanline.features.labels import BadLabelError, Target
from leanline.jit import F64
from leanline.learn.arrays import SlotRows
from leanline.learn.losses.rule import Loss

MEASURED_VALUES = 1 << 17

RUNS, BEYOND_CHANCE = 32, 5
"""The second is in standard deviations."""

CLIP_MARGIN = 10
"""Times the largest ordinary distance of a label from the centre."""


class Scale(NamedTuple):
    """Unmoved by a few wild cells."""

    value: float
    row: float
    """The Euclidean length of a row."""
    label: float
    row_weight: float
    slope: float

    @property
    def gradient(self) -> float:
        return self.value * self.slope * self.row_weight


def rounded(value: float, digits: int = 2) -> float:
    """Short enough to print as a flag."""
    nudged = value * (1 + 1e-9)  # so that a tie goes the same way in any unit
    return float(f"{min(max(nudged, -1e50), 1e50):.{digits}g}")


def typical(sizes: F64) -> float:
    """The root mean square, after capping the largest hundredth. 1 if there is nothing to go by."""
    sizes = np.sort(np.abs(sizes[sizes != 0]))
    if not len(sizes):
        return 1.0
    cap = sizes[int(0.99 * (len(sizes) - 1))]
    return float(cap * np.sqrt(np.mean(np.minimum(sizes / cap, 1) ** 2)))


def nearly_largest(sizes: F64) -> float:
    """Of those that are not 0, leaving out two and one in 2,000."""
    if not len(sizes := np.sort(sizes[sizes > 0])):
        return 0.0
    return float(sizes[max(len(sizes) // 2, len(sizes) - 3 - len(sizes) // 2000)])


def measure(rows: SlotRows, loss: Loss, baseline: float) -> Scale:
    step = int(rows.indptr[-1]) // MEASURED_VALUES + 1
    spans = zip(rows.indptr[:-1:step][:4096], rows.indptr[1::step], strict=False)
    values = [np.minimum(np.abs(rows.values[first:stop]), 1e100) for first, stop in spans]
    lengths, label = np.sqrt([row @ row for row in values]), 1.0
    if loss.task == "regression":
        errors = rows.labels - _centre(loss, baseline)
        label = typical(errors if np.ptp(np.append(errors, errors[:1])) else rows.labels / 4)
    sizes = typical(np.concatenate(values)), typical(lengths), label, typical(rows.weights)
    return Scale(*sizes, slope=label if loss.is_unbounded else 1.0)


def _centre(loss: Loss, baseline: float) -> float:
    return baseline if loss.margin_has_unit else math.exp(min(baseline, 200))


def safe_clip(labels: F64, loss: Loss, baseline: float) -> float | None:
    """An error that only a wild label gives. None while the labels show no spread."""
    return rounded(CLIP_MARGIN * nearly_largest(np.abs(labels - _centre(loss, baseline)))) or None


def best_constant(rows: SlotRows, stop: int, loss: Loss, quantile: float) -> float:
    """For the rows before `stop`, as a margin. Without it the first rows' features soak up the
    base rate, and then every unseen or missing value biases a score."""
    labels, weights = rows.labels[:stop], rows.weights[:stop] / typical(rows.weights)
    if loss.is_tilted and weights.any() and not rows.offsets.any():
        return rounded(np.quantile(labels, quantile, weights=weights, method="inverted_cdf"), 6)
    if not loss.predicts_mean or rows.offsets.any() or not weights.any():
        return 0.0
    if loss.task == "binary":
        positive = weights @ labels
        return rounded(math.log((positive + 0.5) / (weights.sum() - positive + 0.5)), 3)
    middle = np.median(labels)
    reach = CLIP_MARGIN * nearly_largest(np.abs(labels - middle))
    mean = float(np.average(np.clip(labels, middle - reach, middle + reach), weights=weights))
    if loss.margin_has_unit:
        return rounded(mean, 6)
    return rounded(math.log(mean or 0.5 / len(weights)), 3)


def class_constants(target: Target, counts: Mapping[str, int]) -> tuple[float, ...]:
    """The same for each of many classes."""
    by_class = np.full(len(target.classes), 0.5)
    for label, count in counts.items():
        try:
            by_class[int(target.code(label))] += count
        except BadLabelError:
            continue
    return tuple(rounded(share, 3) for share in np.log(by_class / by_class.mean()).tolist())


def has_order(labels: F64) -> bool:
    """Whether neighbouring rows, or long runs of them, are more alike than by chance."""
    if len(labels) < 4 * RUNS or not np.ptp(labels):
        return False
    low, high = np.quantile(labels, [0.01, 0.99])
    values = np.clip(labels, low, high) if low < high else labels
    values = (values - values.mean()) / values.std()
    between = sum(run.sum() ** 2 / len(run) for run in np.array_split(values, RUNS))
    neighbours = values[1:] @ values[:-1] / math.sqrt(len(values))
    return bool(max(neighbours, (between - RUNS) / math.sqrt(2 * RUNS)) > BEYOND_CHANCE)
