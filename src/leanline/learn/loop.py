"""The loop over rows: first the margins, then the update. Scoring is the first step alone.

A row's state is gathered into scratch, eight features at a time, worked on as vectors, and
scattered back, while the state of the rows ahead is on its way from memory.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from leanline.jit import F64, F64_2, I32, I64, inline, kernel
from leanline.jit.lanes import fabs, records, sqrt, total
from leanline.jit.memory import prefetch
from leanline.jit.vectors import WIDTH, load, splat, store, where
from leanline.learn import forgetting
from leanline.learn.losses.rule import Loss
from leanline.learn.methods.rule import Method, Now, Parameters, unpenalised

NOWHERE, INTERCEPT, FIRST_SLOT = 0, 1, 2
"""Slot 0 takes unknown features and padding, and its weight stays 0."""

LOSS, LEAST, SLOPE, MARGINS = range(4)
"""A row's outcome: its loss, the least loss that its label allows, the slope that the first output
learned from, its margins, and then its predictions."""

CLOCK, LOWEST_LABEL, HIGHEST_LABEL, CLIP_GROWTH, SLOPE_SIZE = range(5)
"""What the loop carries from row to row."""

LARGEST_STEP = 1e140
"""Gradients below this can be squared and summed for ever without overflow."""

FAR_OUT = 100
"""Times the range that a margin is clamped to."""

CLIP_RECOVERY = 0.999
"""Each clipped slope doubles the limit, in case the labels have moved for good. Each other row
takes it this far back."""

LOOKAHEAD = 160


class Arrays(NamedTuple):
    """A linear model as the kernels see it."""

    records: F64
    """The method's fields for each slot and output."""
    rows: I64
    """One counter: t."""
    carried: F64
    baselines: F64
    """One for each output."""
    parameters: Parameters
    intercept: bool
    clip: float
    quantile: float
    copies: float
    """How many rows each row stands for, when shards learn apart."""


class SlotRows(NamedTuple):
    """Rows of (slot, value), in which no slot but NOWHERE repeats."""

    indptr: I64
    slots: I32
    values: F64
    """Empty if they are all 1."""
    labels: F64
    """NaN for a row that is only predicted."""
    weights: F64
    offsets: F64
    """Initial margins."""


class Workspace(NamedTuple):
    """Scratch for the longest row, with the intercept as a block of its own in front."""

    places: I64
    values: F64
    gathered: F64
    clamped: F64


Loop = Callable[[Arrays, SlotRows, int, int, Workspace, F64_2], int]
"""`(model, rows, start, stop, workspace, outcomes)` fills the outcomes of rows `start:stop`. It
returns the row reached, which is short of `stop` if that row's numbers would overflow."""


def predictions_of(outcomes: F64_2) -> F64_2:
    return outcomes[:, MARGINS + (outcomes.shape[1] - MARGINS) // 2 :]


def margins_of(outcomes: F64_2) -> F64_2:
    return outcomes[:, MARGINS : MARGINS + (outcomes.shape[1] - MARGINS) // 2]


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


@inline
def _fetch_ahead(state: F64, base: int, stride: int, slots: I32, at: int) -> None:
    """Spread among the arithmetic, these cost less than in a burst."""
    if at + LOOKAHEAD + WIDTH <= len(slots):
        for lane in range(WIDTH):
            prefetch(state, base + slots[at + LOOKAHEAD + lane] * stride)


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


def _margin_step(
    weight: Callable[..., Any], fields: int, loss: Loss, keeps: bool
) -> Callable[..., bool]:
    """With `keeps`, each block of the row's fields, and then its weights, stay in the scratch."""
    gather, _, _, spill = records(fields)
    complete, one_output = _completion(loss), loss.task != "multiclass"

    @inline
    def step(
        model: Arrays, now: Now, rows: SlotRows, row: int, size: int, work: Workspace, outcome: F64
    ) -> bool:
        """Fill in the outcome of a staged row. False if a margin is too large to use."""
        outputs = 1 if one_output else len(model.baselines)
        margins = outcome[MARGINS : MARGINS + outputs]
        state, penalised, plain = model.records, model.parameters, unpenalised(model.parameters)
        first, kept, finite = rows.indptr[row] - WIDTH, 0, True
        for c in range(outputs):
            margin = splat(0.0)
            for at in range(0, size, WIDTH):
                if at:
                    _fetch_ahead(state, c * fields, outputs * fields, rows.slots, first + at)
                old = gather(state, c * fields, work.places, at)
                w = weight(penalised if at else plain, now, old)
                if keeps:
                    spill(work.gathered, kept, old)
                    store(work.gathered, kept + fields * WIDTH, w)
                    kept += (fields + 1) * WIDTH
                margin = margin + w * load(work.values, at)
            margins[c] = total(margin) + (rows.offsets[row] + model.baselines[c])
            finite &= abs(margins[c]) < LARGEST_STEP
        if finite:
            complete(outcome, outputs, rows.labels[row], model.quantile)
        return finite

    return step


def _update_step(method: Method, loss: Loss) -> Callable[..., None]:
    update, slope, fields = method.update, loss.slope, len(method.fields)
    _, scatter, reload, _ = records(fields)
    forget = forgetting.forgetting_step(method)

    @inline
    def step(
        model: Arrays,
        before: Now,
        now: Now,
        size: int,
        work: Workspace,
        predictions: F64,
        y: float,
        row_weight: float,
        units: forgetting.Units,
    ) -> None:
        """Move the state that the margin step kept, and write it back."""
        penalised, plain, kept = model.parameters, unpenalised(model.parameters), 0
        for c in range(len(predictions)):
            scale = row_weight * slope(predictions, y, c)
            for at in range(0, size, WIDTH):
                old = reload(work.gathered, kept)
                w = load(work.gathered, kept + fields * WIDTH)
                s, x = penalised if at else plain, load(work.values, at)
                g = x * scale
                summed = g * model.copies
                root_n = sqrt(old[1] * old[1] + g * summed)
                new = forget(s, now, units, update(s, before, now, old, w, summed, root_n), x, g)
                scatter(model.records, c * fields, work.places, at, new)
                kept += (fields + 1) * WIDTH

    return step


@functools.cache
def scoring_loop(weight: Callable[..., Any], fields: int, loss: Loss, name: str) -> Loop:
    """It changes nothing. `name` tells `weight` from others in the compiler's cache."""
    fill_outcome = _margin_step(weight, fields, loss, keeps=False)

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
    fill_outcome = _margin_step(method.weight, fields, loss, keeps=True)
    update = _update_step(method, loss)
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
            update(model, before, now, size, work, predictions, y, row_weight, units)

        model.rows[0], carried[CLOCK], carried[CLIP_GROWTH] = now.t, now.clock, growth
        carried[LOWEST_LABEL], carried[HIGHEST_LABEL], carried[SLOPE_SIZE] = low, high, square
        return reached

    return kernel(loop, f"{method.name} {method.fields} {loss.name}")
