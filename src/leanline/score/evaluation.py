"""Score labelled rows once, and learn from that all that was asked for, in bounded memory."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from leanline.errors import DataError, UsageError, counted
from leanline.features.encoder import group_names
from leanline.features.rows import Rows
from leanline.features.skipped import Skipped
from leanline.jit import F64, F64_2
from leanline.learn.arrays import LOSS, margins_of
from leanline.model.contributions import Contributions
from leanline.model.importance import Labelled, importance
from leanline.model.plan import Plan, check_negative_rate
from leanline.model.scorer import Predictor, Scored, Scorer, score
from leanline.read.batches import Batch, Source
from leanline.read.options import ReadOptions
from leanline.score.diagnosis import Diagnosis
from leanline.score.paired import Paired
from leanline.score.scoring import scored
from leanline.score.slices import SliceMetrics, Slicer
from leanline.tune.sample import Encoded, joined

log = logging.getLogger("leanline")

SAMPLE_FLOATS = 1 << 23
"""In the contributions from which importance is measured."""


class Evaluation:
    def __init__(
        self,
        model: Predictor,
        negative_rate: float = 1.0,
        by: str | None = None,
        against: Scorer | None = None,
        importance: bool = False,
        diagnose: bool = False,
    ) -> None:
        """Importance needs a scorer."""
        plan, self.model, self._rate, self.by = model.plan, model, negative_rate, by
        if not isinstance(by, str | None):
            raise UsageError("--by takes the name of one column")
        check_negative_rate(negative_rate, model.weights.rule.loss)
        if against and _kind(against) != _kind(model):
            raise UsageError(
                f"--against needs a model with the same loss, but this has {_kind(model)} and "
                f"that has {_kind(against)}"
            )
        self._other = against and _labelled_as(against, plan)
        self.metrics, self._paired, self._slices = plan.new_metrics(), Paired(), SliceMetrics(plan)
        self._slicer: Slicer | None = None
        self._sample = _Sample(model) if importance or diagnose else None
        self.diagnosis = Diagnosis() if diagnose else None
        self.importance: dict[str, Any] = {}

    def run(self, sources: Sequence[Source], options: ReadOptions) -> dict[str, Any]:
        skipped, other = Skipped(options.skip_bad_rows), self._other

        def theirs(part: Scored) -> F64 | None:
            return _losses(other, part.examples.batch) if other and not part.first else None

        keep, losses = [self.by] if self.by else [], np.empty(0)
        also = other.plan.schema if other else None
        for part, new in scored(self.model, sources, options, skipped, theirs, True, keep, also):
            losses = losses if new is None else new
            self._add(part, losses)
        skipped.report()
        if not self.metrics.rows:
            raise DataError(f"{sources[0].name}: no labelled rows to evaluate")
        found = self.metrics.summary() | {"skipped": skipped.count}
        found["calibration"] = self.metrics.calibration()
        if self._slicer:
            found["slices"] = self._slices.summary(self._slicer)
        if other:
            if not self._paired.weight:
                raise DataError(f"{sources[0].name}: the other model can score none of its rows")
            if lost := self.metrics.rows - self._paired.rows:
                log.warning("compared without %s that the other can't score", counted(lost, "row"))
            found["against"] = self._paired.summary()
        if self._sample:
            self.importance = self._sample.importance()
            found |= {"importance": self.importance["columns"], "leaks": self.importance["leaks"]}
        return found

    def _add(self, part: Scored, theirs: F64) -> None:
        examples, first, outcomes = part
        own, every = slice(first, first + len(outcomes)), examples.weights_at(self._rate)
        labels, weights = examples.labels[own], every[own]
        self.metrics.add(outcomes, labels, weights)
        if self._other:
            ours = np.where(np.isnan(labels), np.nan, outcomes[:, LOSS])
            self._paired.add(ours, theirs[own], weights)
        if self.by and len(outcomes):
            self._slicer = slicer = self._slicer or Slicer(self.by, self.model.plan, examples.batch)
            codes = slicer.codes(slicer.field(examples.batch))
            self._slices.add(codes[own], outcomes, labels, weights)
        if self._sample:
            self._sample.add(part, every)
        if self.diagnosis:
            self.diagnosis.add(self.model.plan, part, every)


def _kind(model: Predictor) -> str:
    quantile = f" at {model.weights.rule.quantile}" if model.plan.loss.is_tilted else ""
    return f"the {model.plan.loss.name} loss{quantile}"


def _labelled_as(model: Scorer, plan: Plan) -> Scorer:
    """Reading labels as the plan does, or the two losses would be of different things."""
    if plan.target.rates:
        if model.plan.target.codes.get("0"):
            raise UsageError("--against needs a model of the rate of 1, but that one predicts 0")
        schema = dataclasses.replace(model.plan.schema, target=plan.target)
        model = dataclasses.replace(model, plan=model.plan.with_schema(schema))
    names = {"label": plan.given.label, "trials": plan.given.trials, "weight": None}
    return model.with_labels(**names, positive=None, classes=())


def _losses(model: Scorer, batch: Batch) -> F64:
    """NaN for a row that it can't score."""
    parts = list(score(model, batch, Skipped(True, quiet=True), labelled=True))
    losses = np.concatenate([part.outcomes[:, LOSS] for part in parts])
    return np.where(np.isnan(parts[0].examples.labels), np.nan, losses)


class _Sample:
    """Evenly spaced rows, half of which go whenever they are too many."""

    def __init__(self, model: Predictor) -> None:
        assert isinstance(model, Scorer)
        self._model, self._step, self._seen, self._floats = model, 1, 0, 0
        self._names: dict[int, str] = {}
        self._rows: list[Rows] = []
        self._columns: list[F64_2] = []
        """Each row's label, weight and margins."""

    def add(self, part: Scored, weights: F64) -> None:
        (examples, first, outcomes), plan = part, self._model.plan
        labelled = np.flatnonzero(~np.isnan(examples.labels[first : first + len(outcomes)]))
        chosen = labelled[-self._seen % self._step :: self._step]
        self._seen += len(labelled)
        if not len(chosen):
            return
        if not self._names or plan.schema.kind == "sparse":
            self._names |= group_names(plan.schema, [examples.batch])
        rows = (chosen + first).astype(np.int32)
        self._rows.append(Encoded.of(plan, [(examples.batch, rows)], None, growing=False).rows)
        columns = examples.labels[rows], weights[rows], margins_of(outcomes)[chosen]
        self._columns.append(np.column_stack(columns))
        crosses = len(self._contributions().crosses) if plan.schema.crosses else 0
        self._floats += (self._rows[-1].indptr[-1] + crosses * len(rows)) * len(plan.baselines)
        while self._floats > SAMPLE_FLOATS and sum(map(len, self._columns)) > 1:
            self._join(2)
            self._step, self._floats = 2 * self._step, self._floats // 2

    def _join(self, step: int) -> None:
        whole = joined([(rows, np.arange(len(rows.indptr) - 1)) for rows in self._rows])
        self._rows = [joined([(whole, np.arange(0, len(whole.indptr) - 1, step))])]
        self._columns = [np.concatenate(self._columns)[::step].copy()]

    def _contributions(self) -> Contributions:
        model, crosses = self._model, self._model.plan.schema.resolved_crosses
        return Contributions(model.vocabulary, model.weights.values, self._names, crosses)

    def importance(self) -> dict[str, Any]:
        self._join(1)
        labels, weights = self._columns[0][:, :2].T.copy()
        sample = Labelled(self._rows[0], labels, weights, self._columns[0][:, 2:])
        return importance(self._model.plan, self._contributions(), sample)
