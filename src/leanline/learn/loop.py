"""The learning loop: predict a row, then learn it. It is compiled once for each method and loss.

A row's state is gathered into scratch, eight features at a time, worked on as vectors, and
scattered back, while the state of the rows ahead is on its way from memory.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from leanline.jit import F64, F64_2, F64_3, I32, I64, inline, kernel
from leanline.jit.lanes import fabs, records, sqrt, total
from leanline.jit.memory import prefetch
from leanline.jit.vectors import WIDTH, load, splat, store, where
from leanline.learn.losses.rule import Loss
from leanline.learn.methods.rule import Method, Now, Setting

NOWHERE, INTERCEPT, FIRST_SLOT = 0, 1, 2
"""Slot 0 takes unknown features and padding, and its weight stays 0."""

LOSS, LEAST, COST, MARGINS = range(4)
"""A row's outcome: its loss, the least loss that its label allows, the excess at the clamped
margin (which judges a race), its margins, and then its predictions."""

LARGEST_STEP = 1e140
"""Gradients below this can be squared and summed for ever without overflow."""

FAR_OUT = 100
"""Times the range that a margin is clamped to."""

LOOKAHEAD = 160


class Board(NamedTuple):
    """Candidates that learn side by side, one in each row of the arrays."""

    state: F64_2
    """The method's fields for each slot and output."""
    settings: F64_2
    clocks: F64
    scores: F64
    """Progressive cost, weighted towards recent rows. The lowest leads."""
    handicaps: F64
    reached: I64
    """Where each candidate stopped in the last call. It diverged if that is short of the end."""
    rows: I64
    """One counter: t."""
    label_range: F64
    outputs: int
    intercept: bool
    baseline: float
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


Loop = Callable[[Board, SlotRows, int, int, int, Workspace, F64_3], int]


@inline
def setting_of(board: Board, k: int) -> Setting:
    s = board.settings[k]
    return Setting(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8])


@inline
def unpenalised(s: Setting) -> Setting:
    """The intercept's settings: the same rate, with no penalty and no truncation."""
    return Setting(s.alpha, s.beta, 0.0, 0.0, 0.0, -1.0, s.every, s.linear, s.schedule)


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
def _fetch_ahead(state: F64, base: int, stride: int, slots: I32, at: int) -> None:
    """Spread among the arithmetic, these cost less than in a burst."""
    if at + LOOKAHEAD + WIDTH <= len(slots):
        for lane in range(WIDTH):
            prefetch(state, base + slots[at + LOOKAHEAD + lane] * stride)


@functools.cache
def learning_loop(method: Method, loss: Loss) -> Loop:
    """The kernel `(board, rows, start, stop, only, workspace, outcomes) -> rows reached`.

    With `only` negative every candidate learns rows `start:stop`, and fills its own plane of
    `outcomes`. Otherwise candidate `only` fills the first plane, and the board stays as it is.
    """
    weight, update, tick = method.weight, method.update, method.tick
    predict, value, slope = loss.predict, loss.value, loss.slope
    least, limits = loss.least, loss.limits
    fields = len(method.fields)
    gather, scatter, reload, spill = records(fields)
    root_n_field = min(1, fields - 1)
    span = (fields + 1) * WIDTH  # a gathered block: its fields, then its weights
    one_output, is_regression = loss.task != "multiclass", loss.task == "regression"

    def loop(
        board: Board,
        rows: SlotRows,
        start: int,
        stop: int,
        only: int,
        work: Workspace,
        outcomes: F64_3,
    ) -> int:
        outputs = 1 if one_output else board.outputs
        store(work.values, 0, splat(0.0))
        work.values[0] = 1.0 if board.intercept else 0.0
        for lane in range(WIDTH):
            work.places[lane] = INTERCEPT * outputs * fields if lane == 0 else NOWHERE
        furthest, last_t = start, board.rows[0]
        last_range = board.label_range[0], board.label_range[1]
        first_t, first_range = last_t, last_range

        for plane in range(len(board.clocks) if only < 0 else 1):
            k = max(plane, only)
            state, penalised = board.state[k], setting_of(board, k)
            plain = unpenalised(penalised)
            now, (low, high) = Now(first_t, board.clocks[k]), first_range
            row = start
            while row < stop:
                size, reach = _stage_row(rows, row, outputs * fields, work)
                first = rows.indptr[row] - WIDTH
                outcome = outcomes[plane, row - start]
                margins = outcome[MARGINS : MARGINS + outputs]
                predictions = outcome[MARGINS + outputs :]

                kept, finite = 0, True
                for c in range(outputs):
                    margin = splat(0.0)
                    for at in range(0, size, WIDTH):
                        if at:
                            _fetch_ahead(
                                state, c * fields, outputs * fields, rows.slots, first + at
                            )
                        old = gather(state, c * fields, work.places, at)
                        w = weight(penalised if at else plain, now, old)
                        spill(work.gathered, kept, old)
                        store(work.gathered, kept + fields * WIDTH, w)
                        margin = margin + w * load(work.values, at)
                        kept += span
                    margins[c] = total(margin) + (rows.offsets[row] + board.baseline)
                    finite &= abs(margins[c]) < LARGEST_STEP
                if not finite:
                    break
                predict(margins, predictions)

                y = rows.labels[row]
                if math.isnan(y):
                    row += 1
                    continue
                outcome[LOSS], outcome[LEAST] = value(margins, predictions, y), least(y)
                outcome[COST] = outcome[LOSS] - outcome[LEAST]
                if only >= 0:
                    row += 1
                    continue

                floor, ceiling = limits(min(low, y), max(high, y))
                row_weight = rows.weights[row]
                if is_regression:
                    row_weight *= _trust(margins[0], floor, ceiling)
                if is_regression and not floor <= margins[0] <= ceiling:
                    work.clamped[0] = min(max(margins[0], floor), ceiling)
                    margins, predictions = work.clamped[:1], work.clamped[1:]
                    predict(margins, predictions)
                    outcome[COST] = value(margins, predictions, y) - outcome[LEAST]
                steepest = abs(slope(predictions, y, 0)) if one_output else 1.0
                if not steepest * row_weight * board.copies * (reach + 1) < LARGEST_STEP:
                    break

                before, now = now, Now(now.t + 1, now.clock + tick(penalised, now.t + 1))
                low, high = min(low, y), max(high, y)
                kept = 0
                for c in range(outputs):
                    scale = row_weight * slope(predictions, y, c)
                    for at in range(0, size, WIDTH):
                        old = reload(work.gathered, kept)
                        w = load(work.gathered, kept + fields * WIDTH)
                        g = load(work.values, at) * scale
                        summed = g * board.copies
                        root_n = sqrt(old[root_n_field] * old[root_n_field] + g * summed)
                        new = update(
                            penalised if at else plain, before, now, old, w, summed, root_n
                        )
                        scatter(state, c * fields, work.places, at, new)
                        kept += span
                row += 1

            if only < 0:
                board.clocks[k], board.reached[k] = now.clock, row
            if row >= furthest:
                furthest, last_t, last_range = row, now.t, (low, high)

        if only < 0:
            board.rows[0] = last_t
            board.label_range[0], board.label_range[1] = last_range
        return furthest

    return kernel(loop, f"{method.name} {method.fields} {loss.name}")
