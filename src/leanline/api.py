"""The Python interface: `train`, `load` and `Model`."""

import collections
import html
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leanline.errors import DataError, UsageError
from leanline.export import Dialect, export
from leanline.features.examples import HEAVIEST
from leanline.features.skipped import Skipped
from leanline.jit import F64, F64_2
from leanline.keywords import ModelKeywords, PathLike, TrainKeywords, taking
from leanline.learn.arrays import MARGINS, margins_of, predictions_of
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.model.scorer import Scorer
from leanline.model.single import SingleRows
from leanline.parallel import fork_safe_lock
from leanline.read.batches import Source
from leanline.read.dicts import Row, require_row
from leanline.read.options import ReadOptions
from leanline.read.sources import sources_of
from leanline.results import Inspection, Scores
from leanline.score import insight, scoring
from leanline.score.evaluation import Evaluation
from leanline.score.explanations import explanation
from leanline.score.weights import named_weights
from leanline.settings import Settings
from leanline.store import file
from leanline.store.atomic import check_output
from leanline.training import train as training
from leanline.training.options import RunOptions, reading_options, split_keywords
from leanline.training.resuming import adjust
from leanline.training.trainer import Trainer
from leanline.tune.search import Circumstances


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

    @taking(ModelKeywords)
    def __init__(self, **settings: Any) -> None:
        """A model that has learned nothing yet."""
        given, reading, run = split_keywords(settings)
        ReadOptions(**reading), RunOptions(**run)
        for name in sorted(run.keys() - {"passes", "shuffle", "seed"}):
            raise TypeError(f"{name} belongs to one call of train or learn")
        self._attach(Learner(Plan.blank(given)), reading, run)

    def _attach(self, stored: file.Stored, reading: dict[str, Any], run: dict[str, Any]) -> Self:
        self.stored, self._reading, self._run = stored, reading, run
        self._lock = stored.lock if isinstance(stored, Learner) else fork_safe_lock()
        self._single, self._name = SingleRows(), "in memory"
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

    def _scorer(self) -> Scorer:
        """The weights that predict now, which never change."""
        with self._lock:
            chosen = self._predictor()
            return chosen if isinstance(chosen, Scorer) else chosen.scorer(None, False)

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
        known = Circumstances(horizon, patient=False, one_by_one=horizon == 1)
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
        """Some rows of a stream, which are kept while the plan may be chosen again."""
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
        return reading_options(self._reading | reading)

    def _scored(self, data: Any, reading: dict[str, Any], part: Callable[[F64_2], F64_2]) -> F64_2:
        return scoring.collected(self._predictor(), sources_of(data), self._options(reading), part)

    @overload
    def predict(self, data: Any, *, explain: None = None, **reading: Any) -> NDArray[Any]: ...

    @overload
    def predict(self, data: Any, *, explain: int, **reading: Any) -> pa.Table: ...

    def predict(self, data: Any, *, explain: int | None = None, **reading: Any) -> Any:
        """For each row: the probability of the positive class (logistic), the margin (hinge), the
        value (squared, quantile), the mean (poisson) or the class (softmax). With `explain`, the
        table of `leanline predict --explain`."""
        if explain is not None:
            return scoring.explained(
                self._scorer(), sources_of(data), self._options(reading), explain
            )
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

    def explain(self, row: Row) -> dict[str, float]:
        """The part of a row's margin that comes from the intercept, and from each column and cross,
        largest first. Under softmax, that is the margin of the likeliest class."""
        require_row(row)
        return explanation(self._scorer(), row)

    def evaluate(
        self,
        data: Any,
        *,
        label: str | None = None,
        by: str | None = None,
        against: "Model | PathLike | None" = None,
        importance: bool = False,
        report: PathLike | None = None,
        negative_rate: float = 1.0,
        **reading: Any,
    ) -> Scores:
        """Score labelled rows without learning.

        `label` names the label column, if it has another name here.
        `by` adds `slices`: the metrics for each value of a column, or each day of a timestamp.
        `against` adds the difference from another model's loss, with its 95% interval.
        `importance` adds the rise in loss without each column, and likely `leaks`.
        `report` names an HTML page to write, and `negative_rate` is that of this data.
        """
        sources, other = sources_of(data), None
        if isinstance(against, Model):
            other = against._scorer()
        elif against is not None:
            other = file.load_scorer(Path(against))
        if report:
            from leanline.report import write_evaluation

            check_output(Path(report), [source.path for source in sources])
        if label:
            model: file.Stored = self._scorer().with_labels(label=label)
        else:
            model = self._scorer() if importance or report else self._predictor()
        evaluation = Evaluation(model, negative_rate, by, other, importance, bool(report))
        scores = evaluation.run(sources, self._options(reading))
        if report:
            write_evaluation(Path(report), evaluation, scores, sources, self._name)
        return Scores(**scores)

    def weights(self) -> pa.Table:
        """`feature`, `weight` and, under softmax, `class`: the intercept, then the non-zero weights
        with most evidence first."""
        return named_weights(self._scorer())[0]

    def inspect(self, top: int = 20) -> Inspection:
        """What `leanline inspect` shows, with the fields of its `--json` as attributes."""
        return Inspection(insight.describe(self.stored, top), self.stored.plan)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page about the model. `evaluate` can write a fuller one."""
        from leanline.report import write_training

        check_output(Path(path))
        write_training(Path(path), self.stored, self._name, self._scorer().metrics)

    def save(self, path: PathLike) -> None:
        """Write the whole model, atomically."""
        check_output(Path(path), is_model=True)
        file.save(self.stored, Path(path))
        self._name = str(path)

    def export(
        self,
        path: PathLike,
        max_weights: int | None = None,
        *,
        data: Any = None,
        dialect: Dialect | None = None,
        **reading: Any,
    ) -> Scores:
        """`.parquet`, `.py`, `.sql` or `.onnx`: a model that only scores. `.csv` or `.json`: the
        weights by name. Given labelled `data`, the result has the export's metrics, and under
        `against` what `max_weights` cost."""
        sources, options = [] if data is None else sources_of(data), self._options(reading)
        return Scores(**export(self.stored, Path(path), max_weights, dialect, sources, options))

    def __getstate__(self) -> tuple[bytes, bool, dict[str, Any]]:
        with self._lock:
            is_finished = self._chosen is not self.stored or not self._trainer
            return file.to_bytes(self.stored), is_finished, self._reading | self._run

    def __setstate__(self, state: tuple[bytes, bool, dict[str, Any]]) -> None:
        data, is_finished, options = state
        self._attach(file.from_bytes(data), *split_keywords(options)[1:])
        self._chosen = None if is_finished or self.stored.plan.is_blank else self.stored

    def __repr__(self) -> str:
        settings, sparsity = self.settings, self.stored.plan.method.sparsity
        shown = "method", "loss", "learning_rate", "beta", sparsity, "max_weights"
        facts = {name: settings[name] for name in shown if name in settings}
        facts |= {"rows": self.rows, "features": self.features, "nonzeros": self.nonzeros}
        return f"<leanline.Model {' '.join(f'{name}={value}' for name, value in facts.items())}>"

    def _repr_html_(self) -> str:
        return self.inspect(10)._repr_html_() if self.rows else html.escape(repr(self))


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
    model = Model.around(file.load(Path(path)))
    model._name = str(path)
    return model


@taking(TrainKeywords)
def train(data: Any, **settings: Any) -> Model:
    """Learn a model in one pass. The keywords are the options of `leanline train`:"""
    given, reading, options = split_keywords(settings)
    run = training.train(data, given, ReadOptions(**reading), RunOptions(**options))
    model = Model.around(run.learner)
    model.last_run, model._name = Scores(**run.summary()), str(options.get("output", model._name))
    return model
