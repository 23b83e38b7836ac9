"""The Python interface: `train`, `load` and `Model`."""

import collections
import html
import os
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leanline.errors import DataError, UsageError
from leanline.features.examples import HEAVIEST
from leanline.features.skipped import Skipped
from leanline.jit import F64, F64_2
from leanline.learn.loop import MARGINS, margins_of, predictions_of
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.model.scorer import Scorer
from leanline.model.single import SingleRows
from leanline.parallel import fork_safe_lock
from leanline.read.batches import Source
from leanline.read.dicts import Row, require_row
from leanline.read.options import ReadOptions
from leanline.read.sources import sources_of
from leanline.score import insight, scoring
from leanline.settings import Settings
from leanline.store import file
from leanline.store.atomic import check_output
from leanline.store.export import export, named_weights
from leanline.training import train as training
from leanline.training.options import RunOptions, split_keywords
from leanline.training.resuming import adjust
from leanline.training.trainer import Trainer
from leanline.tune.search import Circumstances

PathLike: TypeAlias = str | os.PathLike[str]


class Scores(types.SimpleNamespace):
    """The fields of the command line's `--json`, as attributes."""


class Model:
    """A linear model that learns one row at a time.

    It takes the settings of `leanline train` as keywords. Data is a path, a folder, a glob or a
    list of those; a pandas, polars, Arrow or DuckDB table; or an iterable of dicts. Many threads
    may predict while one learns.

    >>> model = Model(learning_rate=0.1, beta=1, l1=0)
    >>> model.learn_one({"site": "a"}, 1)
    >>> round(model.predict_one({"site": "a"}), 4)
    0.5167
    """

    def __init__(self, **settings: Any) -> None:
        given, reading, run = split_keywords(settings)
        ReadOptions(**reading), RunOptions(**run)
        for name in sorted(run.keys() - {"passes", "shuffle", "seed"}):
            raise TypeError(f"{name} belongs to one call of train or learn")
        self._attach(Learner(Plan.blank(given)), reading, run)

    def _attach(self, stored: file.Stored, reading: dict[str, Any], run: dict[str, Any]) -> Self:
        self.stored, self._reading, self._run = stored, reading, run
        self._lock = stored.lock if isinstance(stored, Learner) else fork_safe_lock()
        self._single = SingleRows()
        self._trainer: Trainer | None = None
        """While rows come one by one."""
        self._chosen: file.Stored | None = None
        """What predicts: the learner as it stands while it is learning, and its scorer after that.
        None until the scorer is first needed."""
        self.last_run: Scores | None = None
        """The rows and progressive metrics of the latest `learn`."""
        return self

    @classmethod
    def around(cls, stored: file.Stored) -> Self:
        return cls.__new__(cls)._attach(stored, {}, {})

    def _predictor(self) -> file.Stored:
        with self._lock:
            if self._chosen is None:
                stored = self.stored
                is_same = isinstance(stored, Learner) and stored.scores_as_it_stands
                self._chosen = stored if is_same else stored.scorer()
            return self._chosen

    @property
    def rows(self) -> int:
        """The rows learned, through all passes and resumes."""
        return self.stored.rows

    @property
    def features(self) -> int:
        """The features that hold state."""
        return self.stored.features

    @property
    def nonzeros(self) -> int:
        """The weights that scoring uses, without the intercept."""
        return 0 if self.stored.plan.is_blank else self._predictor().nonzeros()

    @property
    def settings(self) -> dict[str, Any]:
        """With what was inferred and what tuned itself. `Model(**settings)` takes them."""
        return self.stored.plan.reported_settings() | self._run

    @property
    def columns(self) -> dict[str, str]:
        """Each column's role."""
        return dict(self.stored.plan.schema.roles)

    @property
    def classes(self) -> list[Any]:
        """(negative, positive), or all of them in the order of `predict_proba`."""
        plan = self.stored.plan
        return [] if plan.is_blank else plan.target.values()

    def learn(self, data: Any, **settings: Any) -> Self:
        """Go on exactly where learning stopped. Of a file that was learned before, only new rows
        are. It takes the keywords of `train`, but for `resume`."""
        given, reading, run = split_keywords(settings)
        if "resume" in run:
            raise TypeError("a model goes on from itself. To resume another, use leanline.train")
        learner = file.as_learner(self.stored)
        options = ReadOptions(**self._reading | reading), RunOptions(**self._run | run)
        with self._lock:
            self._chosen, self._trainer = None if learner.plan.is_blank else learner, None
        try:
            self.last_run = Scores(**training.train(data, given, *options, learner).summary())
        finally:
            with self._lock:
                self._chosen = None
        return self

    def _adjust(self, changed: Settings) -> None:
        with self._lock:
            adjust(file.as_learner(self.stored), changed)
            self._chosen = self._trainer = None

    def _streaming(self, horizon: int | None) -> Trainer:
        known = Circumstances(horizon, patient=False)
        self._trainer = Trainer(file.as_learner(self.stored), Skipped(False), known)
        return self._trainer

    def learn_one(self, row: Row, label: Any, weight: float | None = None) -> None:
        """Learn one row. `weight` defaults to the row's weight column, or else 1."""
        if type(row) is not dict:
            require_row(row)
        if weight is not None and not 0 <= weight <= HEAVIEST:
            raise DataError(f"the weight {weight!r} is not a number from 0 to 1e30")
        with self._lock:
            (self._trainer or self._streaming(horizon=1)).learn_one(row, label, weight)
            self._chosen = self.stored

    def _learn_some(self, source: Source) -> None:
        """A few rows of a stream, which are kept while the plan may be chosen again."""
        with self._lock:
            self._chosen = None
            collections.deque((self._trainer or self._streaming(None)).take_now(source), 0)

    def _outcome(self, row: Row) -> F64:
        """Valid while the lock is held."""
        if type(row) is not dict:
            require_row(row)
        return self._single.outcome(self._chosen or self._predictor(), row)

    def predict_one(self, row: Row) -> Any:
        """What `predict` gives for one row: a float, or a class under softmax. Before the first
        row is learned, it is what a model with no weights would say: 0.5 unless `loss` is set."""
        with self._lock:
            if self._chosen is None and self.stored.plan.is_blank:
                require_row(row)
                return _BLANK_PREDICTIONS[self.stored.plan.given.loss or "logistic"]
            outcome = self._outcome(row)
            if len(outcome) == MARGINS + 2 and self.stored.plan.loss.task != "multiclass":
                return outcome.item(MARGINS + 1)
            return self.classes[int(predictions_of(outcome[None]).argmax())]

    def predict_proba_one(self, row: Row) -> dict[Any, float]:
        """Each class's probability."""
        with self._lock:
            probabilities = self._probabilities(self._outcome(row)[None])[0]
            return dict(zip(self.classes, probabilities.tolist(), strict=True))

    def _options(self, reading: dict[str, Any]) -> ReadOptions:
        return ReadOptions(**self._reading | reading)

    def _scored(self, data: Any, reading: dict[str, Any], part: Callable[[F64_2], F64_2]) -> F64_2:
        return scoring.collected(self._predictor(), sources_of(data), self._options(reading), part)

    def predict(self, data: Any, **reading: Any) -> NDArray[Any]:
        """For each row: the probability of the positive class (logistic), the margin (hinge), the
        value (squared), the mean (poisson) or the class (softmax)."""
        if self._predictor().plan.loss.task != "multiclass":
            return self._scored(data, reading, predictions_of)[:, 0]
        codes = self._scored(data, reading, _likeliest)[:, 0]
        classes, bad = np.array(self.classes)[np.nan_to_num(codes).astype(int)], np.isnan(codes)
        return np.where(bad, np.nan, classes.astype(object)) if bad.any() else classes

    def predict_proba(self, data: Any, **reading: Any) -> F64_2:
        """A column for each of `classes`."""
        return self._scored(data, reading, self._probabilities)

    def _probabilities(self, outcomes: F64_2) -> F64_2:
        loss, predictions = self.stored.plan.loss, predictions_of(outcomes)
        if loss.task == "multiclass":
            return predictions.copy()
        if loss.task != "binary" or not loss.predicts_mean:
            raise UsageError(f"the {loss.name} loss gives no probabilities")
        return np.column_stack([1 - predictions, predictions])

    def margins(self, data: Any, **reading: Any) -> NDArray[np.float64]:
        """The linear scores: one for each row, or one for each row and class under softmax."""
        margins = self._scored(data, reading, margins_of)
        return margins if self.stored.plan.loss.task == "multiclass" else margins[:, 0]

    def evaluate(self, data: Any, *, negative_rate: float = 1.0, **reading: Any) -> Scores:
        """Score labelled rows without learning. `negative_rate` is that of this data."""
        metrics, skipped = scoring.evaluate(
            self._predictor(), sources_of(data), self._options(reading), negative_rate
        )
        return Scores(**metrics.summary(), skipped=skipped)

    def weights(self) -> pa.Table:
        """`feature`, `weight` and, under softmax, `class`: the intercept, then the non-zero weights
        with most evidence first."""
        with self._lock:
            chosen = self._predictor()
            return named_weights(
                chosen if isinstance(chosen, Scorer) else chosen.scorer(None, False)
            )[0]

    def inspect(self, top: int = 20) -> Scores:
        return Scores(**insight.describe(self.stored, top))

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page about the model."""
        from leanline.report import write_report

        check_output(Path(path))
        write_report(Path(path), insight.describe(self.stored, 30))

    def save(self, path: PathLike) -> None:
        """Write the whole model, atomically."""
        check_output(Path(path), is_model=True)
        file.save(self.stored, Path(path))

    def export(self, path: PathLike, max_weights: int | None = None) -> None:
        """`.parquet`: a small model that only scores. `.csv` or `.json`: the weights by name."""
        export(self.stored, Path(path), max_weights)

    def __getstate__(self) -> tuple[bytes, bool, dict[str, Any]]:
        with self._lock:
            is_finished = self._chosen is not self.stored or not self._trainer
            return file.to_bytes(self.stored), is_finished, self._reading | self._run

    def __setstate__(self, state: tuple[bytes, bool, dict[str, Any]]) -> None:
        data, is_finished, options = state
        self._attach(file.from_bytes(data), *split_keywords(options)[1:])
        self._chosen = None if is_finished or self.stored.plan.is_blank else self.stored

    def _facts(self) -> dict[str, Any]:
        settings = self.settings
        shown = (
            "method",
            "loss",
            "learning_rate",
            "beta",
            self.stored.plan.method.sparsity,
            "max_weights",
        )
        sizes = {"rows": self.rows, "features": self.features, "nonzeros": self.nonzeros}
        return {name: settings[name] for name in shown if name in settings} | sizes

    def __repr__(self) -> str:
        facts = " ".join(f"{name}={value}" for name, value in self._facts().items())
        return f"<leanline.Model {facts}>"

    def _repr_html_(self) -> str:
        facts = self._facts() | {
            f"column {name}": role for name, role in list(self.columns.items())[:50]
        }
        rows = (
            f"<tr><th>{html.escape(n)}</th><td>{html.escape(str(v))}</td></tr>"
            for n, v in facts.items()
        )
        return f"<table><caption>leanline.Model</caption>{''.join(rows)}</table>"


def _likeliest(outcomes: F64_2) -> F64_2:
    predictions = predictions_of(outcomes)
    return np.where(np.isnan(predictions[:, :1]), np.nan, predictions.argmax(axis=1)[:, None])


_BLANK_PREDICTIONS = {
    "logistic": 0.5,
    "hinge": 0.0,
    "squared": 0.0,
    "poisson": 1.0,
    "quantile": 0.0,
    "softmax": None,
}


def load(path: PathLike) -> Model:
    """Open a saved model or a `.parquet` export. Raises `ModelError` if it is damaged."""
    return Model.around(file.load(Path(path)))


def train(data: Any, **settings: Any) -> Model:
    """Learn a model in one pass. The keywords are the options of `leanline train`."""
    given, reading, options = split_keywords(settings)
    run = training.train(data, given, ReadOptions(**reading), RunOptions(**options))
    model = Model.around(run.learner)
    model.last_run = Scores(**run.summary())
    return model
