"""What a method keeps for every slot. Its layout is known here and in the kernels alone."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from leanline.jit import F64_2, F64_3, I64, grown
from leanline.jit.vectors import WIDTH
from leanline.learn import averaging, forgetting
from leanline.learn.arrays import (
    CLIP_GROWTH,
    CLOCK,
    FIRST_SLOT,
    HIGHEST_LABEL,
    INTERCEPT,
    LOWEST_LABEL,
    SLOPE_SIZE,
    SlotRows,
    Workspace,
)
from leanline.learn.loop import learning_loop, scoring_loop
from leanline.learn.rule import Rule
from leanline.learn.sweeps import reseater, weight_reader
from leanline.learn.weights import FixedWeights, Weights
from leanline.parallel import run_all

AT_ONCE = 1 << 16
"""The weights that a sweep holds at a time, to spare memory."""

_CARRIED = {
    "clock": CLOCK,
    "lowest_label": LOWEST_LABEL,
    "highest_label": HIGHEST_LABEL,
    "clip_growth": CLIP_GROWTH,
    "slope_size": SLOPE_SIZE,
}


def _places() -> I64:
    return np.empty(WIDTH, np.int64)


class State(Weights):
    def __init__(self, rule: Rule) -> None:
        self._method = method = rule.full_method
        fields = len(method.fields)
        self.stride = len(rule.baselines) * fields
        """The floats of a slot."""
        self.slots = FIRST_SLOT
        scoring = scoring_loop(method.weight, fields, rule.loss, method.name)
        super().__init__(rule, np.zeros(FIRST_SLOT * self.stride + WIDTH * fields), fields, scoring)
        self._learning, self._read = learning_loop(method, rule.loss), weight_reader(method)
        self._has_mean = averaging.FIELD in method.fields
        self._fineness = averaging.FINER if rule.loss.is_tilted else 1

    @property
    def rows(self) -> int:
        return self._arrays.rows.item()

    @property
    def averages(self) -> bool:
        return self._has_mean and self.rows < averaging.LENGTH

    def grow(self, slots: int, most: int = 0) -> None:
        """Take this many slots into use, with a thought of no more than `most`."""
        spare = WIDTH * self._fields  # to read a whole vector of records from the last one
        needed = slots * self.stride + spare
        if needed > len(self._arrays.records):
            used, limit = self.slots * self.stride, most * self.stride + spare
            records = grown(self._arrays.records, used, needed, limit)
            self._arrays = self._arrays._replace(records=records)
        self.slots = slots

    def learn(self, rows: SlotRows, start: int, stop: int, work: Workspace, outcomes: F64_2) -> int:
        """Returns the row reached, which is short of `stop` if learning it would overflow."""
        row = start
        while self._has_mean and row < stop and self.averages:
            point = averaging.next_point(self.rows, averaging.POINTS_A_DOUBLING * self._fineness)
            end = min(stop, row + point - self.rows)
            row = self._learning(self._arrays, rows, row, end, work, outcomes[row - start :])
            if row < end:
                return row
            if self.rows == point and self.averages:
                self._read(self._arrays, 0, self.slots, self._pull, _places(), np.empty(0))
        rest = outcomes[row - start :] if row > start else outcomes
        return self._learning(self._arrays, rows, row, stop, work, rest)

    @property
    def _pull(self) -> float:
        is_begun = self.averages and self.rows > averaging.FIRST
        return averaging.PULL / self._fineness if is_begun else 1.0

    def weights(self, first: int = 0, stop: int | None = None, averaged: bool = False) -> F64_2:
        """The caught-up weights of these slots, by slot and output. Zeros stay zeros when averaged.
        Changes nothing."""
        stop = self.slots if stop is None else min(stop, self.slots)
        out = np.empty((stop - first) * self.outputs + WIDTH)
        self._read(self._arrays, first, stop, self._pull if averaged else 1.0, _places(), out)
        weights = out[:-WIDTH].reshape(-1, self.outputs)
        if averaged and self.averages and first <= INTERCEPT < stop:
            weights[INTERCEPT - first] += averaging.shift(self.rule.settings, self.rows)
        return weights

    def finished(self) -> Weights:
        """The weights that a saved model would score with."""
        return FixedWeights(self.rule, self.weights(averaged=True)) if self.averages else self

    def stretches(self, first: int = 0) -> list[tuple[int, int]]:
        """Ranges of slots whose weights take little memory."""
        step = max(1, AT_ONCE // self.outputs)
        return [(at, min(at + step, self.slots)) for at in range(first, self.slots, step)]

    def nonzeros(self) -> int:
        """Without the intercept."""

        def count(first: int, stop: int) -> int:
            return int(np.count_nonzero(self.weights(first, stop) != 0))

        return sum(run_all(functools.partial(count, *part) for part in self.stretches(FIRST_SLOT)))

    @property
    def records(self) -> F64_2:
        """A view of the state with a row for each slot, for those who only store or move it."""
        return self._arrays.records[: self.slots * self.stride].reshape(self.slots, self.stride)

    def field(self, name: str) -> F64_2:
        """A view by slot and output."""
        by_field: F64_3 = self.records.reshape(self.slots, self.outputs, self._fields)
        return by_field[..., self._method.fields.index(name)]

    def freshness(self, slots: np.ndarray | slice) -> F64_2 | float:
        """The factor by which the evidence of these slots has faded."""
        if forgetting.SEEN not in self._method.fields:
            return 1.0
        return forgetting.freshness(self.field(forgetting.SEEN)[slots, :1], self.rows)

    def keep_slots(self, kept: I64) -> None:
        """Keep only these rising slots, which become 0, 1, 2, ..."""
        records = self.records
        for first, stop in self.stretches():
            part = kept[first:stop]
            records[first : first + len(part)] = records.take(part, axis=0)
        records[len(kept) :], self.slots = 0, len(kept)

    def selection(self, slots: np.ndarray | None = None) -> "State":
        """A copy of these slots, or of all. The reserved ones come first."""
        copy = State(self.rule)
        copy.grow(self.slots if slots is None else len(slots))
        copy.records[:] = self.records if slots is None else self.records[slots]
        copy.restore(self.progress())
        return copy

    def under(self, rule: Rule) -> "State":
        """A state that goes on from this one, which is used up. A new rate leaves every weight as
        it is, and a new penalty applies from now on. New outputs come last."""
        if rule == self.rule:
            return self
        new, old = rule.parameters, self.rule.parameters
        if new != old:
            rates = old._replace(alpha=new.alpha, beta=new.beta)
            reseater(self._method)(self._arrays, rates, self.slots, _places())
            self._arrays = self._arrays._replace(parameters=rates)
        state = State(rule)
        state.restore(self.progress())
        if (state._method, state.outputs) == (self._method, self.outputs):
            state._arrays = state._arrays._replace(records=self._arrays.records)
            state.slots = self.slots
            return state
        state.grow(self.slots)
        for name in state._method.fields:
            if name in self._method.fields:
                state.field(name)[:, : self.outputs] = self.field(name)
            elif name == averaging.FIELD:
                state.field(name)[:, : self.outputs] = self.weights()
            elif name == forgetting.SEEN:
                state.field(name)[:] = self.rows
        return state

    def stand_for(self, copies: float) -> None:
        """From now on, learn each row as if it came this many times at once."""
        self._arrays = self._arrays._replace(copies=copies)

    def progress(self) -> dict[str, Any]:
        """All of the state that belongs to no slot, as JSON."""
        carried = self._arrays.carried.tolist()
        return {"rows": self.rows, **{name: carried[at] for name, at in _CARRIED.items()}}

    def restore(self, progress: Mapping[str, Any]) -> None:
        self._arrays.rows[0] = progress["rows"]
        for name, at in _CARRIED.items():
            self._arrays.carried[at] = progress[name]


def learn_side_by_side(
    states: list[State],
    rows: SlotRows,
    start: int,
    stop: int,
    work: Workspace,
    outcomes: list[F64_2],
) -> int:
    """`State.learn` for each, on all cores. Those that fall behind leave both lists."""

    def learn(state: State, own: F64_2) -> int:
        return state.learn(rows, start, stop, state.workspace(len(work.values)), own)

    reached = run_all(functools.partial(learn, *job) for job in zip(states, outcomes, strict=True))
    for at in reversed(np.flatnonzero(np.less(reached, max(reached))).tolist()):
        del states[at], outcomes[at]
    return max(reached)
