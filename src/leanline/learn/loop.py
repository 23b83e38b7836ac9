"""The loop over rows: first the margins, then the update. Scoring is the first step alone."""

import functools
import math
from collections.abc import Callable
from typing import Any

from leanline.jit import F64, F64_2, inline, kernel
from leanline.jit.lanes import fabs, total
from leanline.jit.memory import prefetch
from leanline.jit.vectors import WIDTH, load, splat, store, where
from leanline.learn import forgetting
from leanline.learn.arrays import (
    CLIP_GROWTH,
    CLOCK,
    HIGHEST_LABEL,
    INTERCEPT,
    LEAST,
    LOSS,
    LOWEST_LABEL,
    MARGINS,
    NOWHERE,
    SLOPE,
    SLOPE_SIZE,
    Arrays,
    Loop,
    SlotRows,
    Workspace,
)
from leanline.learn.losses.rule import Loss
from leanline.learn.methods.rule import Method, Now
from leanline.learn.steps import LOOKAHEAD, margin_step, update_step

LARGEST_STEP = 1e140
"""Gradients below this can be squared and summed for ever without overflow."""

FAR_OUT = 100
"""Times the range that a margin is clamped to."""

CLIP_RECOVERY = 0.999
"""Each clipped slope doubles the limit, in case the labels have moved for good. Each other row
takes it this far back."""


@inline
def _stage_intercept(model: Arrays, stride: int, work: Workspace) -> None:
    store(work.values, 0, splat(0.0))
    work.values[0] = 1.0 if model.intercept else 0.0
    for lane in range(WIDTH):
        work.places[lane] = INTERCEPT * stride if lane == 0 else NOWHERE


@inline
def _stage_row(rows: SlotRows, row: int, stride: int, work: Workspace) -> tuple[int, float]:
    """Copy a row into padded scratch. Returns its padded length and the sum of its |values|."""
    size, reach, end = WIDTH, splat(0.0), rows.indptr[row + 1]
    for column in rows.labels, rows.weights, rows.offsets:
        prefetch(column, row + 2 * WIDTH)
    prefetch(rows.indptr, row + 2 * WIDTH)
    for at in range(rows.indptr[row], end, WIDTH):
        x = splat(1.0)
        if len(rows.values):
            x = load(rows.values, at, end)
            prefetch(rows.values, at + 2 * LOOKAHEAD)
        slots = load(rows.slots, at, end)
        store(work.places, size, slots * stride)
        x = where(slots != NOWHERE, x, 0.0)
        store(work.values, size, x)
        reach = reach + fabs(x)
        size += WIDTH
    return size, total(reach)


@inline
def _trust(margin: float, floor: float, ceiling: float) -> float:
    """1, unless the margin is so far out that the row must hold a wild value. A clamped slope
    times that value would still freeze its feature, so the row then fades out."""
    far = FAR_OUT * (ceiling - floor if floor > -math.inf else ceiling)
    return 1.0 if abs(margin) <= far or far == 0 else (far / margin) ** 2


@inline
def _tilt(quantile: float, margin: float, y: float) -> float:
    return quantile if y > margin else 1 - quantile


def _completion(loss: Loss) -> Callable[[F64, int, float, float], None]:
    predict, value, least, is_tilted = loss.predict, loss.value, loss.least, loss.is_tilted

    @inline
    def complete(outcome: F64, outputs: int, y: float, quantile: float) -> None:
        """From a row's margins, its predictions and, if it has a label, its loss."""
        margins = outcome[MARGINS : MARGINS + outputs]
        predictions = outcome[MARGINS + outputs : MARGINS + 2 * outputs]
        predict(margins, predictions)
        if not math.isnan(y):
            outcome[LOSS], outcome[LEAST] = value(margins, predictions, y), least(y)
            if is_tilted:
                outcome[LOSS] *= _tilt(quantile, margins[0], y)

    return complete


def _outcome_step(
    weight: Callable[..., Any], fields: int, loss: Loss, keeps: bool
) -> Callable[..., bool]:
    sum_weights, complete = margin_step(weight, fields, loss, keeps), _completion(loss)
    one_output = loss.task != "multiclass"

    @inline
    def step(
        model: Arrays, now: Now, rows: SlotRows, row: int, size: int, work: Workspace, outcome: F64
    ) -> bool:
        """Fill in the outcome of a staged row. False if a margin is too large to use."""
        outputs, finite = 1 if one_output else len(model.baselines), True
        margins = outcome[MARGINS : MARGINS + outputs]
        sum_weights(model, now, rows, row, size, work, margins)
        for c in range(outputs):
            margins[c] += rows.offsets[row] + model.baselines[c]
            finite &= abs(margins[c]) < LARGEST_STEP
        if finite:
            complete(outcome, outputs, rows.labels[row], model.quantile)
        return finite

    return step


@functools.cache
def scoring_loop(weight: Callable[..., Any], fields: int, loss: Loss, name: str) -> Loop:
    """It changes nothing. `name` tells `weight` from others in the compiler's cache."""
    fill_outcome = _outcome_step(weight, fields, loss, keeps=False)

    def score(
        model: Arrays, rows: SlotRows, start: int, stop: int, work: Workspace, outcomes: F64_2
    ) -> int:
        stride, now = len(model.baselines) * fields, Now(model.rows[0], model.carried[CLOCK])
        _stage_intercept(model, stride, work)
        for row in range(start, stop):
            size, _ = _stage_row(rows, row, stride, work)
            if not fill_outcome(model, now, rows, row, size, work, outcomes[row - start]):
                return row
        return stop

    return kernel(score, f"{name} {fields} {loss.name}")


@functools.cache
def completing_loop(loss: Loss) -> Callable[[F64_2, F64, float], None]:
    """The kernel `(outcomes, labels, quantile)`, which fills in what follows from the margins."""
    complete = _completion(loss)

    def loop(outcomes: F64_2, labels: F64, quantile: float) -> None:
        for row in range(len(labels)):
            complete(outcomes[row], (outcomes.shape[1] - MARGINS) // 2, labels[row], quantile)

    return kernel(loop, loss.name)


@functools.cache
def learning_loop(method: Method, loss: Loss) -> Loop:
    """Each row is predicted, and then learned if it has a label."""
    fields, tick = len(method.fields), method.tick
    fill_outcome = _outcome_step(method.weight, fields, loss, keeps=True)
    update = update_step(method, loss)
    predict, slope, limits = loss.predict, loss.slope, loss.limits
    one_output, is_regression = loss.task != "multiclass", loss.task == "regression"
    forgets, has_unit = forgetting.DRIFT in method.fields, loss.margin_has_unit
    is_tilted = loss.is_tilted

    def loop(
        model: Arrays, rows: SlotRows, start: int, stop: int, work: Workspace, outcomes: F64_2
    ) -> int:
        outputs, carried = 1 if one_output else len(model.baselines), model.carried
        now, growth = Now(model.rows[0], carried[CLOCK]), carried[CLIP_GROWTH]
        low, high, reached = carried[LOWEST_LABEL], carried[HIGHEST_LABEL], stop
        square, units = carried[SLOPE_SIZE], forgetting.Units(0.0, 0.0)
        _stage_intercept(model, outputs * fields, work)
        for row in range(start, stop):
            size, reach = _stage_row(rows, row, outputs * fields, work)
            outcome, y, row_weight = outcomes[row - start], rows.labels[row], rows.weights[row]
            if not fill_outcome(model, now, rows, row, size, work, outcome):
                reached = row
                break
            if math.isnan(y):
                continue

            predictions, clipped = outcome[MARGINS + outputs : MARGINS + 2 * outputs], False
            if is_regression:  # whose slope has no bound of its own
                margin, (floor, ceiling) = outcome[MARGINS], limits(min(low, y), max(high, y))
                row_weight *= _trust(margin, floor, ceiling)
                if not floor <= margin <= ceiling:
                    work.clamped[0], predictions = (
                        min(max(margin, floor), ceiling),
                        work.clamped[1:],
                    )
                    predict(work.clamped[:1], predictions)
                clipped = abs(slope(predictions, y, 0)) > model.clip * growth
                if clipped:
                    row_weight *= model.clip * growth / abs(slope(predictions, y, 0))
            if is_tilted:
                row_weight *= _tilt(model.quantile, outcome[MARGINS], y)
            outcome[SLOPE] = row_weight * slope(predictions, y, 0)
            steepest = abs(outcome[SLOPE]) if one_output else row_weight
            if not steepest * model.copies * (reach + 1) < LARGEST_STEP:
                reached = row
                break

            before, now = now, Now(now.t + 1, now.clock + tick(model.parameters, now.t + 1))
            low, high = min(low, y), max(high, y)
            if is_regression:
                growth = 2 * growth if clipped else max(1.0, CLIP_RECOVERY * growth)
            if forgets:
                usual = 2 * outcome[SLOPE] if is_regression else row_weight
                span = min(now.t, forgetting.MEMORY) if square else 1
                square += (usual * usual - square) / span
                noise = square / 4 if has_unit else math.sqrt(square)
                if is_tilted:  # whose curvature is the density of the labels
                    noise = math.sqrt(square) * (high - low) / 16
                units = forgetting.Units(noise, 4 * square)
            for c in range(outputs):
                work.by_class[c] = row_weight * slope(predictions, y, c)
            update(model, before, now, size, work, units)

        model.rows[0], carried[CLOCK], carried[CLIP_GROWTH] = now.t, now.clock, growth
        carried[LOWEST_LABEL], carried[HIGHEST_LABEL], carried[SLOPE_SIZE] = low, high, square
        return reached

    return kernel(loop, f"{method.name} {method.fields} {loss.name}")
