"""The two steps of the loop for one row: its margins, and then the update of its state.

With one output, the state of eight features at a time is gathered into scratch, worked on as
vectors, and scattered back. With many, a feature's records lie side by side, so the vectors run
over its classes. Either way, the state of the features ahead is on its way from memory.
"""

from collections.abc import Callable
from typing import Any

from leanline.jit import F64, I32, inline
from leanline.jit.lanes import Lanes, records, runs, sqrt, total
from leanline.jit.memory import prefetch
from leanline.jit.vectors import WIDTH, counting, load, splat, store
from leanline.learn import forgetting
from leanline.learn.arrays import Arrays, SlotRows, Workspace
from leanline.learn.losses.rule import Loss
from leanline.learn.methods.rule import Method, Now, Parameters, State, unpenalised

LOOKAHEAD, FLOATS_AHEAD = 160, 768
"""In entries, and for many classes in floats of state."""


@inline
def _fetch_ahead(state: F64, stride: int, slots: I32, at: int) -> None:
    """Spread among the arithmetic, these cost less than in a burst."""
    if at + LOOKAHEAD + WIDTH <= len(slots):
        for lane in range(WIDTH):
            prefetch(state, slots[at + LOOKAHEAD + lane] * stride)


def margin_step(
    weight: Callable[..., Any], fields: int, loss: Loss, keeps: bool
) -> Callable[..., None]:
    """`(model, now, rows, row, size, workspace, margins)` sums the weights of a staged row. With
    `keeps`, it leaves in the scratch what the update needs."""
    (gather, _, _, spill), (load_run, _) = records(fields), runs(fields)

    @inline
    def by_features(
        model: Arrays, now: Now, rows: SlotRows, row: int, size: int, work: Workspace, margins: F64
    ) -> None:
        state, penalised, plain = model.records, model.parameters, unpenalised(model.parameters)
        first, kept, margin = rows.indptr[row] - WIDTH, 0, splat(0.0)
        for at in range(0, size, WIDTH):
            if at:
                _fetch_ahead(state, fields, rows.slots, first + at)
            old = gather(state, 0, work.places, at)
            w = weight(penalised if at else plain, now, old)
            if keeps:
                spill(work.gathered, kept, old)
                store(work.gathered, kept + fields * WIDTH, w)
                kept += (fields + 1) * WIDTH
            margin = margin + w * load(work.values, at)
        margins[0] = total(margin)

    @inline
    def by_classes(
        model: Arrays, now: Now, rows: SlotRows, row: int, size: int, work: Workspace, margins: F64
    ) -> None:
        state, penalised, plain = model.records, model.parameters, unpenalised(model.parameters)
        outputs, sums, kept = len(margins), work.by_class, 0
        ahead = rows.indptr[row] - WIDTH + 1 + FLOATS_AHEAD // (outputs * fields)
        for c in range(0, outputs, WIDTH):
            store(sums, c, splat(0.0))
        for at in range(size):
            x, place = work.values[at], work.places[at]
            if x == 0:
                continue
            s = penalised if at else plain
            later = (
                rows.slots[ahead + at] * outputs * fields
                if 0 <= ahead + at < len(rows.slots)
                else 0
            )
            for c in range(0, outputs, WIDTH):
                for line in range(fields):
                    prefetch(state, later + c * fields + line * WIDTH)
                w = weight(s, now, load_run(state, place + c * fields))
                if keeps:
                    store(work.gathered, kept, w)
                    kept += WIDTH
                store(sums, c, load(sums, c) + w * x)
        for c in range(outputs):
            margins[c] = sums[c]

    return by_classes if loss.task == "multiclass" else by_features


def update_step(method: Method, loss: Loss) -> Callable[..., None]:
    """Moves the state of the row whose margins were just taken. `work.by_class` has its slopes."""
    update, fields, forget = method.update, len(method.fields), forgetting.forgetting_step(method)
    (_, scatter, reload, _), (load_run, store_run) = records(fields), runs(fields)

    @inline
    def moved(
        s: Parameters,
        before: Now,
        now: Now,
        old: State,
        w: Lanes,
        x: Lanes,
        g: Lanes,
        copies: float,
        units: forgetting.Units,
    ) -> State:
        summed = g * copies
        root_n = sqrt(old[1] * old[1] + g * summed)
        return forget(s, now, units, update(s, before, now, old, w, summed, root_n), x, g)

    @inline
    def by_features(
        model: Arrays, before: Now, now: Now, size: int, work: Workspace, units: forgetting.Units
    ) -> None:
        penalised, plain, kept = model.parameters, unpenalised(model.parameters), 0
        slope = work.by_class[0]
        for at in range(0, size, WIDTH):
            old, w = reload(work.gathered, kept), load(work.gathered, kept + fields * WIDTH)
            s, x = penalised if at else plain, load(work.values, at)
            new = moved(s, before, now, old, w, x, x * slope, model.copies, units)
            scatter(model.records, 0, work.places, at, new)
            kept += (fields + 1) * WIDTH

    @inline
    def by_classes(
        model: Arrays, before: Now, now: Now, size: int, work: Workspace, units: forgetting.Units
    ) -> None:
        state, penalised, plain = model.records, model.parameters, unpenalised(model.parameters)
        outputs, kept = len(model.baselines), 0
        for at in range(size):
            if work.values[at] == 0:
                continue
            s, x, place = penalised if at else plain, splat(work.values[at]), work.places[at]
            for c in range(0, outputs, WIDTH):
                old, w = load_run(state, place + c * fields), load(work.gathered, kept)
                g = x * load(work.by_class, c, outputs)
                new = moved(s, before, now, old, w, x, g, model.copies, units)
                store_run(state, place + c * fields, new, old, counting(c) < outputs)
                kept += WIDTH

    return by_classes if loss.task == "multiclass" else by_features
