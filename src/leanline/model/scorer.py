"""A model that only scores, and how any model scores a batch."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from leanline.features.encoder import encode
from leanline.features.examples import Examples
from leanline.features.skipped import Skipped
from leanline.jit import F64_2
from leanline.learn.arrays import FIRST_SLOT
from leanline.learn.evidence import largest
from leanline.learn.metrics import Metrics
from leanline.learn.weights import FixedWeights, Weights
from leanline.model.chunks import chunks
from leanline.model.plan import Plan
from leanline.read.batches import Batch
from leanline.vocabulary.vocabulary import Vocabulary

MOST_FLOATS = 1 << 20
"""In the outcomes that are made at a time."""


class Predictor(Protocol):
    """A `Scorer`, or a `Learner` with its weights as they stand."""

    @property
    def plan(self) -> Plan: ...
    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def weights(self) -> Weights: ...
    @property
    def lock(self) -> contextlib.AbstractContextManager[Any]:
        """Held while the others are used together."""

    @property
    def rows(self) -> int: ...
    @property
    def features(self) -> int: ...
    def nonzeros(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Scorer:
    """A plan and its non-zero weights. It never changes, so any number of threads may use it."""

    plan: Plan
    vocabulary: Vocabulary
    weights: FixedWeights
    evidence: F64_2 | None
    """For each weight, |w|·√n. Without it, the slots are in the order of their evidence."""
    rows: int
    metrics: Metrics
    """Progressive, over the model's life."""

    checksum: str = ""
    """Of the file that it was read from."""
    lock = contextlib.nullcontext()

    def nonzeros(self) -> int:
        """Without the intercept."""
        return int(np.count_nonzero(self.weights.values[FIRST_SLOT:]))

    @property
    def features(self) -> int:
        return len(self.vocabulary) - FIRST_SLOT

    def scorer(self, most: int | None = None) -> Self:
        """As a learner's."""
        return self.strongest(most)

    def strengths(self) -> F64_2:
        """For each weight, a number that is larger for more evidence, and 0 for no weight."""
        if self.evidence is not None:
            return self.evidence
        values = self.weights.values
        return np.where(values != 0, 1 / np.arange(1.0, len(values) + 1)[:, None], 0.0)

    def strongest(self, most: int | None) -> Self:
        """With only the `most` weights that have the most evidence."""
        if most is None or most >= self.nonzeros():
            return self
        values, strengths = self.weights.values.copy(), self.strengths()[FIRST_SLOT:]
        values[FIRST_SLOT:] *= largest(strengths.ravel(), most).reshape(strengths.shape)
        slots = np.flatnonzero(self.vocabulary.with_parents((values != 0).any(axis=1)))
        return self._selection(slots, values)

    def exported(self, most: int | None = None) -> Self:
        """With the strongest features first, and nothing of the training data but their names."""
        scorer = self.strongest(most)
        order = np.argsort(-scorer.strengths()[FIRST_SLOT:].max(axis=1), kind="stable")
        slots = np.append(np.arange(FIRST_SLOT), FIRST_SLOT + order)
        given = dataclasses.replace(
            self.plan.given, max_weights=most or self.plan.given.max_weights
        )
        return dataclasses.replace(
            scorer._selection(slots, scorer.weights.values),
            plan=self.plan.but(given=given, schema=self.plan.schema.without_samples()),
            evidence=None,
            metrics=self.metrics.without_sketch(),
        )

    def _selection(self, slots: np.ndarray, values: F64_2) -> Self:
        evidence = self.evidence
        return dataclasses.replace(
            self,
            vocabulary=self.vocabulary.selection(slots),
            weights=FixedWeights(self.weights.rule, values[slots]),
            evidence=None if evidence is None else evidence[slots] * (values[slots] != 0),
        )

    def with_labels(self, **settings: Any) -> Self:
        """For data whose labels have other names, or are given another way."""
        plan = self.plan.but(given=dataclasses.replace(self.plan.given, **settings))
        return dataclasses.replace(self, plan=plan.with_schema(plan.schema.under(plan.settings)))


class Scored(NamedTuple):
    """Some rows of a batch."""

    examples: Examples
    first: int
    outcomes: F64_2


def score(
    predictor: Predictor, batch: Batch, skipped: Skipped, labelled: bool = False
) -> Iterator[Scored]:
    """A batch, up to a bad row that is not to be skipped. It comes in one part, unless there are so
    many classes that its outcomes would fill memory."""
    examples, first = encode(batch, predictor.plan.schema, labelled), 0
    while True:
        with predictor.lock:
            schema, vocabulary = predictor.plan.schema, predictor.vocabulary
            if examples.schema is not schema:  # a learner has moved on
                examples = encode(batch, schema, labelled)
            weights, end = predictor.weights, skipped.usable(examples)
            stop = min(end, first + max(1, MOST_FLOATS // weights.width))
            outcomes = np.empty((stop - first, weights.width))
            for chunk in chunks(examples, first, stop, schema.resolved_crosses, vocabulary):
                size, work = len(chunk.rows.indptr) - 1, weights.workspace(chunk.longest_row)
                vocabulary.look_up(chunk.rows.keys, chunk.rows.indptr[-1], chunk.lookup)
                start, to = max(0, first - chunk.first), max(0, chunk.first - first)
                reached = weights.score(chunk.slot_rows, start, size, work, outcomes[to:])
                if reached < size:
                    raise batch.error(chunk.first + reached, "the values are too large to score")
        yield Scored(examples, first, outcomes)
        if (first := stop) == end:
            return
