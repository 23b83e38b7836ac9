"""Weights by slot, which score rows: either fixed, or kept by a `State` that goes on learning."""

import math

import numpy as np

from leanline.jit import F64, F64_2, inline
from leanline.jit.lanes import Lanes
from leanline.jit.vectors import WIDTH
from leanline.learn.arrays import Arrays, Loop, SlotRows, Workspace
from leanline.learn.loop import scoring_loop
from leanline.learn.methods.rule import Now, Parameters, State
from leanline.learn.rule import Rule


class Weights:
    def __init__(self, rule: Rule, records: F64, fields: int, scoring: Loop) -> None:
        self.rule, self.outputs, self._scoring = rule, len(rule.baselines), scoring
        self.width = rule.outcome_size
        """The floats in a row's outcome."""
        self._fields = fields
        self._arrays = Arrays(
            records=records,
            rows=np.zeros(1, np.int64),
            carried=np.array([0.0, 0.0, 0.0, 1.0, 0.0]),
            baselines=np.array(rule.baselines, np.float64),
            parameters=rule.parameters,
            intercept=rule.settings.get("intercept", True),
            clip=rule.settings.get("clip", math.inf),
            quantile=rule.quantile,
            copies=1.0,
        )

    def workspace(self, longest_row: int) -> Workspace:
        size = longest_row + 2 * WIDTH
        lanes = self.outputs + WIDTH
        gathered = np.empty(size * max(lanes, self._fields + 1))
        return Workspace(
            np.empty(size, np.int64), np.empty(size), gathered, np.empty(2), np.empty(lanes)
        )

    def score(self, rows: SlotRows, start: int, stop: int, work: Workspace, outcomes: F64_2) -> int:
        """Returns the row reached, which is short of `stop` if its values are too large."""
        return self._scoring(self._arrays, rows, start, stop, work, outcomes)


@inline
def _as_stored(s: Parameters, now: Now, state: State) -> Lanes:
    return state[0]


class FixedWeights(Weights):
    def __init__(self, rule: Rule, values: F64_2) -> None:
        """`values` are by slot and output."""
        records = np.append(values, np.zeros(WIDTH))  # to read a whole vector from the last one
        self.values: F64_2 = records[:-WIDTH].reshape(values.shape)
        scoring = scoring_loop(_as_stored, 1, rule.loss, "fixed")
        super().__init__(rule, records, 1, scoring)
