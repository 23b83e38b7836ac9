"""All that a model is, and how one batch of examples is learned or scored."""

import dataclasses
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from leanline.errors import ModelError, UsageError
from leanline.features.encoder import SAMPLE_ROWS, encode
from leanline.features.examples import Examples
from leanline.features.labels import Target
from leanline.features.rows import Detail
from leanline.features.schema import Schema
from leanline.jit import F64, F64_2, F64_3
from leanline.learn import averaging, metrics, race
from leanline.learn.losses import loss_named
from leanline.learn.losses.rule import Loss
from leanline.learn.methods import method_named
from leanline.learn.methods.rule import Method
from leanline.learn.metrics import Metrics
from leanline.learn.team import Candidate, Team
from leanline.model.learner import HISTORY_POINTS, DivergedError, Learner, next_point
from leanline.model.pieces import measure, pieces
from leanline.read.batches import Batch
from leanline.read.ledger import Ledger
from leanline.read.options import ReadOptions, Request
from leanline.settings import ROLES, Settings
from leanline.vocabulary.vocabulary import Vocabulary

DIVERGED = (
    "the model's numbers would overflow here. If the row's values are sound, "
    "lower --learning-rate or use --schedule adaptive"
)


class Point(NamedTuple):
    """The state of things at a milestone. Loss and weight are sums from the start."""

    rows: int
    weight: float
    loss: float
    nonzeros: int
    features: int


class Core:
    """Whoever reads or changes the learner holds `lock`. A frozen learner needs none."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.method = method_named(settings.method)
        self.rule = race.complete(self.method, settings.rule)
        patterns = {role: getattr(settings, role) for role in ROLES}
        self.schema = Schema(settings.label, settings.weight, patterns, settings.crosses)
        self.ledger = Ledger()
        self.history: list[Point] = []
        self.lock = threading.RLock()
        self.is_trimmed = False
        """Whether `max_weights` and `average` apply: from the end of a run or a save, until the
        next row."""
        self._learner: Learner | None = None
        self._trimmed: Learner | None = None

    @property
    def is_started(self) -> bool:
        return self._learner is not None

    @property
    def learner(self) -> Learner:
        if self._learner is None:
            raise ModelError("the model has not learned anything yet")
        return self._learner

    @property
    def rows(self) -> int:
        return self._learner.team.rows if self._learner else 0

    @property
    def target(self) -> Target:
        assert self.schema.target is not None
        return self.schema.target

    @property
    def loss(self) -> Loss:
        return loss_named(self.target.loss)

    def request(self, options: ReadOptions, needs_label: bool) -> Request:
        schema = self.schema
        with schema.lock:
            roles = {name: column.role for name, column in schema.columns.items()}
        sampled = SAMPLE_ROWS * (schema.kind is None)
        return Request(
            options, schema.label, needs_label, schema.header, roles, schema.reads, sampled
        )

    def install(self, learner: Learner, tally: Metrics | None = None) -> None:
        self._learner, self.metrics = learner, tally or Metrics(self.loss)

    def measure(self, sample: Sequence[Examples]) -> race.Scale:
        """The scale of the first rows. With crosses, a tenth of them hold values enough."""
        settings, nothing = self.settings, Vocabulary()
        cut = (pieces(e, len(e), self.schema, nothing, settings.negative_rate) for e in sample)
        most = SAMPLE_ROWS // (10 if settings.cross else 1)
        centred = settings.intercept and settings.learning_rate is None
        return measure(itertools.chain.from_iterable(cut), most, self.loss, centred)

    def new_team(
        self,
        method: Method,
        candidates: Sequence[Candidate],
        handicaps: Sequence[float] | None,
        baseline: float,
    ) -> Team:
        outputs = len(self.target.classes) if self.loss.task == "multiclass" else 1
        return Team(
            method,
            self.loss,
            candidates,
            handicaps,
            outputs=outputs,
            intercept=self.settings.intercept,
            baseline=baseline,
        )

    def new_learner(self, teams: Sequence[Team], vocabulary: Vocabulary | None = None) -> Learner:
        return Learner(
            teams, vocabulary or Vocabulary(), self.settings.memory_bytes, self.settings.min_count
        )

    def start(self, sample: Sequence[Examples]) -> None:
        """Line up the candidates, on the scale of the first rows."""
        if self.settings.negative_rate != 1 and self.loss.task != "binary":
            raise UsageError(f"--negative-rate has no use with the {self.loss.name} loss")
        tuned = race.open_settings(self.method, self.rule)
        scale = self.measure(sample) if tuned else race.Scale(1, 1, 1, 1, 0)
        candidates, handicaps = race.starting_field(self.method, self.loss, self.rule, scale)
        baseline = scale.baseline if self.settings.baseline is None else self.settings.baseline
        average = self.settings.average
        if average is None:
            average = "learning_rate" in tuned and self.loss.task != "binary"
        method = averaging.with_mean(self.method) if average else self.method
        self.install(self.new_learner([self.new_team(method, candidates, handicaps, baseline)]))

    def change_settings(self, settings: Settings) -> None:
        self.settings, self._trimmed = settings, None
        if self._learner:
            self._learner.limit(settings.memory_bytes, settings.min_count)

    def current_settings(self) -> dict[str, Any]:
        """With what was inferred, and the values of whichever candidate leads."""
        settings = self.settings.as_dict() | self.rule
        if self._learner:
            team = self._learner.team
            settings |= {
                **team.candidates[team.leader],
                "loss": self.target.loss,
                "baseline": team.board.baseline,
                "average": averaging.FIELD in team.method.fields,
            }
        return settings

    def require_state(self) -> None:
        if self._learner and self._learner.is_frozen:
            raise ModelError(
                "this is a scoring export, which has no training state. Resume from the "
                "model that it came from"
            )

    def learn(
        self, examples: Examples, stop: int, fresh: bool = True
    ) -> Iterator[tuple[int, list[F64_3], F64, F64]]:
        """Learn the first `stop` rows, and yield (first row, outcomes, labels, weights) as that
        goes.
        Rows that are not `fresh` were seen in an earlier pass, so no metric counts them."""
        self.untrim()
        learner, rate = self.learner, self.settings.negative_rate
        parts = pieces(examples, stop, self.schema, learner.vocabulary, rate, learner.expect)
        try:
            for piece in parts:
                for start, outcomes in learner.learn(piece):
                    own = slice(start, start + outcomes[0].shape[1])
                    labels, weights = piece.slot_rows.labels[own], piece.slot_rows.weights[own]
                    if fresh:
                        self.metrics.add(outcomes[0][0], labels, weights)
                    self.note_milestone()
                    yield piece.first + start, outcomes, labels, weights
        except DivergedError as error:
            raise examples.batch.error(error.row, DIVERGED) from None

    def anticipate(self, batch: Batch) -> Examples:
        """Encode a batch for learning on a reading thread, and look up what can be. That leaves
        less for the one thread that learns."""
        learner = None if self.schema.crosses else self._learner
        novel, known = learner.split(batch) if learner else (batch, None)
        examples = encode(novel, self.schema, labelled=True, detail=Detail.NAMES)
        examples.batch, examples.known = batch, known
        if learner:
            examples.found = learner.vocabulary.find(examples.rows)
            learner.expect(examples.found.unknown)
        return examples

    def untrim(self) -> None:
        self.is_trimmed, self._trimmed = False, None

    def note_milestone(self) -> None:
        if self.rows == self.learner.milestone == next_point(self.rows - 1, HISTORY_POINTS):
            self.history.append(self.point())

    def point(self) -> Point:
        learner, sums = self.learner, self.metrics.sums
        nonzeros = learner.team.nonzeros(len(learner.vocabulary))
        weight, loss = sums[[metrics.WEIGHT, metrics.SUM_LOSS]].tolist()
        return Point(self.rows, weight, loss, nonzeros, learner.features)

    def scorer(self) -> Learner:
        plain = self.settings.max_weights is None and not self.learner.team.averages
        if plain or not self.is_trimmed or self.learner.is_frozen:
            return self.learner
        self._trimmed = self._trimmed or self.learner.frozen(self.settings.max_weights, ranked=True)
        return self._trimmed

    def nonzeros(self) -> int:
        learner = self.learner
        count = learner.team.nonzeros(len(learner.vocabulary))
        return min(count, self.settings.max_weights or count) if self.is_trimmed else count

    def exported(self, max_weights: int | None = None, ranked: bool = True) -> "Core":
        """A scoring model, with nothing of the training data but the names of its features."""
        limit = max_weights or self.settings.max_weights
        core = Core(dataclasses.replace(self.settings, max_weights=limit, min_count=1))
        with self.lock, self.schema.lock:
            core.schema.restore(self.schema.describe(samples=False))
            core.install(self.learner.frozen(limit, ranked))
            core.metrics.sums[: metrics.FILLED] = self.metrics.sums[: metrics.FILLED]
        return core

    def score(self, examples: Examples, stop: int) -> F64_2:
        """The outcomes of the first `stop` rows."""
        with self.lock:
            scorer = self.scorer()
            if not scorer.is_frozen:
                return self._score(scorer, examples, stop)
            _ = scorer.vocabulary.table  # built once, under the lock
        return self._score(scorer, examples, stop)

    def _score(self, scorer: Learner, examples: Examples, stop: int) -> F64_2:
        parts = [np.empty((0, scorer.team.width))]
        try:
            for piece in pieces(examples, stop, self.schema, scorer.vocabulary):
                parts += scorer.score(piece)
        except DivergedError as error:
            raise examples.batch.error(error.row, "the values are too large to score") from None
        return parts[1] if len(parts) == 2 else np.concatenate(parts)
