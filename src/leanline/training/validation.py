"""Hold a model that has gone on learning to the one that it was, on the same labelled rows."""

from typing import Any

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features.skipped import Skipped
from leanline.jit import F64_2
from leanline.learn.arrays import LEAST, LOSS
from leanline.model.learner import Learner
from leanline.read.options import ReadOptions
from leanline.read.sources import sources_of
from leanline.score.paired import Paired
from leanline.score.scoring import scored

LEAST_HARM = 0.001
"""Clearly worse is beyond the 95% interval, and by this share of the loss."""


class Validation:
    def __init__(self, old: Learner, data: Any, reading: ReadOptions) -> None:
        """The rows are taken to be sampled as the training rows are."""
        self._sources, self._reading = sources_of(data), reading
        if not all(source.rereadable for source in self._sources):
            raise UsageError("--validate needs an input that can be read twice")
        self._before = self._losses(old)

    def _losses(self, learner: Learner) -> F64_2:
        """Each row's weight and loss. Those that it can't score, as of a new class, are NaN."""
        scorer, parts = learner.scorer(), [np.empty((2, 0))]
        skipped, rate = Skipped(True, quiet=True), scorer.plan.given.negative_rate
        for (examples, first, outcomes), _ in scored(
            scorer, self._sources, self._reading, skipped, labelled=True
        ):
            own = slice(first, first + len(outcomes))
            losses = np.where(np.isnan(examples.labels[own]), np.nan, outcomes[:, LOSS])
            parts.append(np.stack([examples.weights_at(rate)[own], losses - outcomes[:, LEAST]]))
        found = np.hstack(parts)
        if np.isnan(found[1]).all():
            raise DataError(f"{self._sources[0].name}: no labelled rows to validate on")
        return found

    def check(self, new: Learner) -> str:
        """Returns how the two compare, or raises `DataError`."""
        (weights, before), (_, after) = self._before, self._losses(new)
        if len(before) != len(after):
            raise DataError(f"{self._sources[0].name} changed during the run")
        (paired := Paired()).add(after, before, weights)
        old, harm = (found := paired.summary())["loss"], found["difference"]
        verdict = f"on {self._sources[0].name}, the loss went from {old:.5g} to {old + harm:.5g}"
        if found["low"] > 0 and harm > LEAST_HARM * old:
            raise DataError(f"the new model is clearly worse: {verdict}")
        return verdict
