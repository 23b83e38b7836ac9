"""The Python interface: `train`, `load` and `Model`."""

import html
import os
import types
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leanline.errors import DataError, UsageError
from leanline.features.examples import HEAVIEST
from leanline.jit import F64, F64_2
from leanline.learn.loop import MARGINS
from leanline.model import file, insight, scoring
from leanline.model.atomic import check_output
from leanline.model.core import Core
from leanline.model.predictions import predictions_of
from leanline.model.resuming import adjust
from leanline.model.single import SingleRows
from leanline.model.training import Run, checkpoints_for, starting_point
from leanline.read.dicts import DictSource, Row, require_row
from leanline.read.options import ReadOptions
from leanline.read.sources import sources_of
from leanline.settings import split_keywords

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
        given, reading = split_keywords(settings)
        self._attach(Core(given), reading)

    def _attach(self, core: Core, reading: dict[str, Any]) -> Self:
        self.core, self._reading = core, reading
        self._single: SingleRows | None = None
        self.last_run: Scores | None = None
        """The rows and progressive metrics of the latest `learn`."""
        self._options({})
        return self

    @classmethod
    def around(cls, core: Core) -> Self:
        return cls.__new__(cls)._attach(core, {})

    def _options(self, reading: dict[str, Any]) -> ReadOptions:
        return ReadOptions(**self._reading | reading)

    @property
    def rows(self) -> int:
        """The rows learned, through all passes and resumes."""
        return self.core.rows

    @property
    def features(self) -> int:
        """The features that hold state."""
        return self.core.learner.features if self.core.is_started else 0

    @property
    def nonzeros(self) -> int:
        """The weights that scoring uses, without the intercept."""
        with self.core.lock:
            return self.core.nonzeros() if self.core.is_started else 0

    @property
    def settings(self) -> dict[str, Any]:
        """With what was inferred and what tuned itself. `Model(**settings)` takes them."""
        with self.core.lock:
            return insight.settings_of(self.core)

    @property
    def columns(self) -> dict[str, str]:
        """Each column's role."""
        with self.core.schema.lock:
            return {name: column.role for name, column in self.core.schema.columns.items()}

    @property
    def classes(self) -> list[Any]:
        """(negative, positive), or all of them in the order of `predict_proba`."""
        return self.core.schema.target.values() if self.core.schema.target else []

    def learn(
        self,
        data: Any,
        *,
        predictions: PathLike | None = None,
        output: PathLike | None = None,
        checkpoint_every: str | int | None = None,
        **settings: Any,
    ) -> Self:
        """Go on exactly where learning stopped. Of a file that was learned before, only new rows
        are. The model is saved to `output` at the end, and at any checkpoints."""
        given, reading = split_keywords(settings)
        sources = sources_of(data)
        for path in filter(None, (output, predictions)):
            check_output(Path(path), [source.path for source in sources])
        checkpoints = checkpoints_for(Path(output) if output else None, checkpoint_every)
        if given.given:
            with self.core.lock:
                adjust(self.core, given)
        written = Path(predictions) if predictions else None
        run = Run(self.core, sources, self._options(reading), written, checkpoints)
        run.execute()
        self.last_run = Scores(**run.summary())
        if output:
            self.save(output)
        return self

    def _fast_path(self) -> SingleRows | None:
        if self._single is None and SingleRows.suits(self.core):
            self._single = SingleRows(self.core)
        return self._single

    def learn_one(self, row: Row, label: Any, weight: float | None = None) -> None:
        """Learn one row. `weight` defaults to the row's weight column, or else 1."""
        core = self.core
        if type(row) is not dict:
            require_row(row)
        with core.lock:
            if weight is not None and not 0 <= weight <= HEAVIEST:
                raise DataError(f"the weight {weight!r} is not a number from 0 to 1e30")
            single = self._single or self._fast_path()
            plain = weight is not None or core.schema.weight is None
            if single and plain and single.learn(row, label, 1.0 if weight is None else weight):
                return
            source = DictSource([{**row, core.schema.label: label}], weight)
            Run(core, [source], self._options({"skip_bad_rows": False})).execute()
            core.untrim()

    def _outcome(self, row: Row) -> F64:
        """Valid while the lock is held."""
        if type(row) is not dict:
            require_row(row)
        single = self._single or self._fast_path()
        outcome = single.outcome(row) if single else None
        if outcome is None:
            return scoring.outcomes_of(self.core, [DictSource([row])], ReadOptions())[0]  # type: ignore[no-any-return]
        return outcome

    def predict_one(self, row: Row) -> Any:
        """What `predict` gives for one row: a float, or a class under softmax. Before the first
        row is learned, it is what a model with no weights would say: 0.5 unless `loss` is set."""
        with self.core.lock:
            if not self._single and not self.core.is_started:
                require_row(row)
                return _BLANK_PREDICTIONS[self.core.settings.loss or "logistic"]
            outcome = self._outcome(row)
            if len(outcome) == MARGINS + 2:
                return outcome.item(MARGINS + 1)
            return self.classes[int(predictions_of(outcome[None]).argmax())]

    def predict_proba_one(self, row: Row) -> dict[Any, float]:
        """Each class's probability."""
        with self.core.lock:
            probabilities = self._probabilities(self._outcome(row)[None])[0]
            return dict(zip(self.classes, probabilities.tolist(), strict=True))

    def _outcomes(self, data: Any, reading: dict[str, Any]) -> F64_2:
        return scoring.outcomes_of(self.core, sources_of(data), self._options(reading))

    def predict(self, data: Any, **reading: Any) -> NDArray[Any]:
        """For each row: the probability of the positive class (logistic), the margin (hinge), the
        value (squared), the mean (poisson) or the class (softmax)."""
        predictions = predictions_of(self._outcomes(data, reading))
        if self.core.loss.task != "multiclass":
            return predictions[:, 0].copy()
        classes = np.array(self.classes)[predictions.argmax(axis=1)]
        bad = np.isnan(predictions[:, 0])
        return np.where(bad, np.nan, classes.astype(object)) if bad.any() else classes

    def predict_proba(self, data: Any, **reading: Any) -> F64_2:
        """A column for each of `classes`."""
        return self._probabilities(self._outcomes(data, reading))

    def _probabilities(self, outcomes: F64_2) -> F64_2:
        loss, predictions = self.core.loss, predictions_of(outcomes)
        if loss.task == "multiclass":
            return predictions.copy()
        if loss.task != "binary" or not loss.predicts_mean:
            raise UsageError(f"the {loss.name} loss gives no probabilities")
        return np.column_stack([1 - predictions, predictions])

    def margins(self, data: Any, **reading: Any) -> NDArray[np.float64]:
        """The linear scores: one for each row, or one for each row and class under softmax."""
        margins = self._outcomes(data, reading)[:, MARGINS:]
        return (
            margins[:, 0].copy()
            if margins.shape[1] == 2
            else margins[:, : margins.shape[1] // 2].copy()
        )

    def evaluate(self, data: Any, *, negative_rate: float = 1.0, **reading: Any) -> Scores:
        """Score labelled rows without learning. `negative_rate` is that of this data."""
        metrics, skipped = scoring.evaluate(
            self.core, sources_of(data), self._options(reading), negative_rate
        )
        return Scores(**metrics.summary(), skipped=skipped)

    def weights(self) -> pa.Table:
        """`feature`, `weight` and, under softmax, `class`: the intercept, then the non-zero weights
        with most evidence first."""
        limit = self.core.settings.max_weights if self.core.is_trimmed else None
        return insight.ranked_weights(self.core, limit, self.core.is_trimmed)[0]

    def inspect(self, top: int = 20) -> Scores:
        return Scores(**insight.describe(self.core, top))

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page about the model."""
        from leanline.report import write_report

        write_report(Path(path), insight.describe(self.core, 30))

    def save(self, path: PathLike) -> None:
        """Write the whole model, atomically."""
        check_output(Path(path))
        file.save(self.core, Path(path))
        self.core.is_trimmed = True

    def export(self, path: PathLike, max_weights: int | None = None) -> None:
        """`.parquet`: a small model that only scores. `.csv` or `.json`: the weights by name."""
        check_output(Path(path))
        insight.export(self.core, Path(path), max_weights)

    def __getstate__(self) -> tuple[bytes, bool, dict[str, Any]]:
        return file.to_bytes(self.core), self.core.is_trimmed, self._reading

    def __setstate__(self, state: tuple[bytes, bool, dict[str, Any]]) -> None:
        self._attach(file.from_bytes(state[0]), state[2])
        self.core.is_trimmed = state[1]

    def _facts(self) -> dict[str, Any]:
        settings = self.settings
        shown = (
            "method",
            "loss",
            "learning_rate",
            "beta",
            self.core.method.sparsity,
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


_BLANK_PREDICTIONS = {
    "logistic": 0.5,
    "hinge": 0.0,
    "squared": 0.0,
    "poisson": 1.0,
    "softmax": None,
}


def load(path: PathLike) -> Model:
    """Open a saved model or a `.parquet` export. Raises `ModelError` if it is damaged."""
    return Model.around(file.load(Path(path)))


def train(
    data: Any,
    *,
    resume: PathLike | None = None,
    output: PathLike | None = None,
    checkpoint_every: str | int | None = None,
    overwrite: bool = False,
    predictions: PathLike | None = None,
    report: PathLike | None = None,
    **settings: Any,
) -> Model:
    """Learn a model in one pass. The keywords are the options of `leanline train`."""
    start = starting_point(resume, output, checkpoint_every, overwrite)
    model, settings = (load(start), settings) if start else (Model(**settings), {})
    model.learn(
        data, predictions=predictions, output=output, checkpoint_every=checkpoint_every, **settings
    )
    if report:
        model.report(report)
    return model
