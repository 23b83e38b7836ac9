"""A vocabulary and the state that is learned on it, within a memory budget.

Whatever reshapes the state happens between two rows that are fixed by the stream alone, so it does
not matter how the stream was cut into batches.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leanline.errors import ModelError
from leanline.features.encoder import encode
from leanline.features.examples import Examples
from leanline.features.rows import Detail
from leanline.interrupts import Interrupts
from leanline.jit import F64, F64_2
from leanline.learn import evidence
from leanline.learn.arrays import FIRST_SLOT, Workspace
from leanline.learn.averaging import next_point
from leanline.learn.metrics import Metrics
from leanline.learn.rule import Rule
from leanline.learn.state import State, learn_side_by_side
from leanline.learn.weights import FixedWeights
from leanline.model.chunks import Chunk, chunks
from leanline.model.plan import Plan
from leanline.model.scorer import Scorer
from leanline.model.shortcut import ColumnSlots, MatrixSlots
from leanline.parallel import fork_safe_lock
from leanline.read.batches import Batch
from leanline.read.ledger import Ledger
from leanline.read.lines import MatrixRows
from leanline.vocabulary.admission import new_sketch
from leanline.vocabulary.index import Policy
from leanline.vocabulary.vocabulary import SLOT_BYTES, Vocabulary

KEPT_SHARE = 0.75
"""Of the features, at an eviction."""

EVICTION_BYTES = 12
"""What choosing them takes for each slot."""

HISTORY_POINTS = 2
"""In each doubling of the rows."""

LONGEST_INDEX = 10
"""The digits in the name of a matrix column."""

MOST_SLOTS = 1 << 30
STEP_WORK, STEP_FLOATS = 1 << 23, 1 << 21
"""Limits on one call of the loop, so that signals are seen soon and outcomes stay small."""

DIVERGED = (
    "the model's numbers would overflow here. If the row's values are sound, "
    "lower --learning-rate or use --schedule adaptive"
)


class Point(NamedTuple):
    """The state of things after so many rows. Loss and weight are sums from the start."""

    rows: int
    weight: float
    loss: float
    nonzeros: int
    features: int


class Step(NamedTuple):
    """Some rows that have just been learned."""

    examples: Examples
    first: int
    outcomes: list[F64_2]
    """For each state, from before each row was learned."""
    labels: F64
    weights: F64

    @property
    def stop(self) -> int:
        return self.first + len(self.labels)


class Learner:
    """Whoever reads or changes it holds `lock`, except in `prepare`."""

    metrics: Metrics
    """Progressive, over the model's life."""

    def __init__(self, plan: Plan) -> None:
        self.lock = fork_safe_lock()
        self.forget(plan)

    def forget(self, plan: Plan) -> None:
        """All that it has learned, and from which files."""
        with self.lock:
            self.ledger = Ledger()
            self._clear(plan)

    def _clear(self, plan: Plan) -> None:
        self.vocabulary, self.evicted = Vocabulary(), 0
        self.states: list[State] = []
        """One, unless rules are being compared."""
        self.history: list[Point] = []
        self.last_run: Mapping[str, Any] = {}
        """Its metrics, and what was new in it, if the model had learned before."""
        self.policy = Policy(0, 0, 1, np.zeros(0, np.uint8), np.zeros(1, np.int64))
        self._column_slots: ColumnSlots | None = None
        self.plan = plan

    def start(self, plan: Plan, rules: Sequence[Rule] = ()) -> None:
        """Begin from row 0, under the plan's rule or else under these side by side."""
        plan.check()
        with self.lock:
            self._clear(plan)
            self.states = [State(rule) for rule in rules or [plan.rule]]
            self.metrics = plan.new_metrics()
            self.set_budget(plan.given.memory_bytes)

    def copy(self) -> "Learner":
        """Of its features and their state."""
        copy = Learner(self.plan)
        copy.vocabulary = self.vocabulary.selection(np.arange(len(self.vocabulary)))
        copy.states = [self.weights.selection()]
        return copy

    def adopt(self, plan: Plan) -> None:
        """Go on under another plan, with what has been learned."""
        plan.check()
        with self.lock:
            own = [replace(state.rule, baselines=plan.baselines) for state in self.states]
            rules = [plan.rule] if len(own) == 1 else own
            self.states = [s.under(rule) for s, rule in zip(self.states, rules, strict=True)]
            self.plan = plan
            if self.states:
                self.set_budget(plan.given.memory_bytes)

    def set_budget(self, memory: int) -> None:
        sketch, min_count = self.policy.sketch, self.plan.given.min_count
        if min_count > 1 and not len(sketch):
            sketch = new_sketch(memory)
        cost = SLOT_BYTES + EVICTION_BYTES + sum(8 * state.stride for state in self.states)
        budget = max(min(memory, MOST_SLOTS * cost) - len(sketch), 4 * FIRST_SLOT * cost)
        self.policy = Policy(budget, cost, min_count, sketch, self.policy.sightings)

    @property
    def weights(self) -> State:
        if not self.states:
            raise ModelError("the model has not learned anything yet")
        return self.states[0]

    @property
    def rows(self) -> int:
        return self.states[0].rows if self.states else 0

    @property
    def features(self) -> int:
        return len(self.vocabulary) - FIRST_SLOT

    @property
    def spent(self) -> int:
        """Bytes of the budget."""
        return len(self.vocabulary) * self.policy.slot_cost + self.vocabulary.name_bytes

    def nonzeros(self) -> int:
        with self.lock:
            return self.states[0].nonzeros() if self.states else 0

    def prepare(self, batch: Batch) -> Examples:
        """Encode a batch and look up its keys, on a reading thread. That leaves less for the one
        thread that learns."""
        schema, vocabulary = self.plan.schema, self.vocabulary
        rest, known = (batch, None) if schema.crosses else self._split(batch)
        examples = encode(rest, schema, labelled=True, detail=Detail.NAMES)
        examples.batch, examples.matrix_slots = batch, known
        examples.lookup = None if schema.crosses else vocabulary.find(examples.rows)
        return examples

    def _split(self, batch: Batch) -> tuple[Batch, MatrixSlots | None]:
        """The shortcut for a matrix, where the budget has room for all its columns: an eviction
        would move the slots of batches that are on their way."""
        if not isinstance(batch, MatrixRows):
            return batch, None
        columns, slots = batch.source.matrix.shape[1], self._column_slots
        if self.spent + columns * (self.policy.slot_cost + LONGEST_INDEX) > self.policy.budget:
            return batch, None
        if not slots or slots.era is not self.vocabulary.era or len(slots.by_column) != columns:
            slots = self._column_slots = ColumnSlots(self.vocabulary, columns)
        return slots.split(batch)

    def is_current(self, examples: Examples) -> bool:
        """Whether examples that were prepared ahead can be learned as they are."""
        known = examples.matrix_slots
        return examples.schema is self.plan.schema and (
            not known or known.era is self.vocabulary.era
        )

    def learn(
        self, examples: Examples, start: int, stop: int, fresh: bool = True
    ) -> Iterator[Step]:
        """Learn rows `start:stop`, and take on the examples' schema. Rows that are not `fresh` were
        seen in an earlier pass, so no metric counts them."""
        if (schema := examples.schema or self.plan.schema) is not self.plan.schema:
            with self.lock:
                self.plan = self.plan.with_schema(schema)
        crosses, rate = schema.resolved_crosses, self.plan.given.negative_rate
        for chunk in chunks(examples, start, stop, crosses, self.vocabulary, rate, learning=True):
            rows, work = chunk.slot_rows, self.workspace(chunk.longest_row)
            per_row = (int(rows.indptr[-1]) // len(rows.indptr) + 8) * self.weights.outputs
            most = min(STEP_WORK // per_row, STEP_FLOATS // self.weights.width) // len(self.states)
            row, end = max(0, start - chunk.first), len(rows.labels)
            while row < end:
                with self.lock:
                    size = min(max(most, 1), end - row, self.rows_to_next_point())
                    outcomes = [np.empty((size, state.width)) for state in self.states]
                    reached, diverged = self.step(chunk, row, row + size, work, outcomes, fresh)
                own, done = slice(row, reached), [part[: reached - row] for part in outcomes]
                yield Step(examples, chunk.first + row, done, rows.labels[own], rows.weights[own])
                if diverged:
                    raise examples.batch.error(chunk.first + reached, DIVERGED)
                row = reached

    def workspace(self, longest_row: int) -> Workspace:
        return max(self.states, key=lambda state: state.stride).workspace(longest_row)

    def rows_to_next_point(self) -> int:
        return next_point(self.rows, HISTORY_POINTS) - self.rows

    def step(
        self,
        chunk: Chunk,
        start: int,
        stop: int,
        work: Workspace,
        outcomes: list[F64_2],
        fresh: bool,
    ) -> tuple[int, bool]:
        """Learn from `start` towards `stop`, or evict if the budget is spent. Returns the row
        reached, and whether it diverged. A rule that diverges alone drops out, outcomes too."""
        _, rows, slot_rows, lookup, known = chunk
        vocabulary, policy, state = self.vocabulary, self.policy, self.states[0]
        stop, full = vocabulary.intern(rows, slot_rows.labels, start, stop, lookup, policy)
        if known:
            known.settle(lookup.slots, *rows.indptr[[start, stop]])
        if (slots := vocabulary.entries.used.item()) > state.slots:
            for each in self.states:
                each.grow(slots, policy.budget // policy.slot_cost)
        before = state.rows
        if len(self.states) == 1:
            reached = state.learn(slot_rows, start, stop, work, outcomes[0])
        else:
            reached = learn_side_by_side(self.states, slot_rows, start, stop, work, outcomes)
        if fresh:
            self.metrics.add(outcomes[0], slot_rows.labels, slot_rows.weights, start, reached)
        t = state.rows
        if not t & 7 and before < t == next_point(t - 1, HISTORY_POINTS) and len(self.states) == 1:
            self.history.append(self.point())
        if full and reached == stop:
            with Interrupts():
                self.evict()
        return reached, reached < stop

    def point(self) -> Point:
        metrics = self.metrics
        return Point(self.rows, metrics.weight, metrics.total_loss, self.nonzeros(), self.features)

    def evict(self) -> None:
        """Drop the features with least evidence."""
        slots = len(self.vocabulary)
        count = int(slots * KEPT_SHARE * min(1, self.policy.budget / self.spent))
        kept = evidence.largest(evidence.of_features(self.weights), count)
        kept = self.vocabulary.with_parents(kept)
        if kept.all():  # a few crosses and their parents fill a tiny budget
            kept[FIRST_SLOT:] = False
        self._keep(kept)
        self.evicted += slots - len(self.vocabulary)

    def drop_columns(self, columns: Sequence[str]) -> None:
        """Their features, and the crosses of those."""
        if columns:
            self._keep(self.vocabulary.with_parents(~self.vocabulary.named_after(columns)))

    def _keep(self, kept: np.ndarray) -> None:
        self.vocabulary.keep(chosen := np.flatnonzero(kept))
        for state in self.states:
            state.keep_slots(chosen)

    @property
    def scores_as_it_stands(self) -> bool:
        """Whether its scorer would have the very weights that it has."""
        return self.plan.given.max_weights is None and not self.weights.averages

    def scorer(self, most: int | None = None, finished: bool = True) -> Scorer:
        """Its non-zero weights. If `finished`, they are averaged as the plan says, and cut to the
        `most` with most evidence, or else to the plan's limit."""
        with self.lock:
            state = self.weights
            values = state.weights(averaged=finished)
            slots = np.flatnonzero(self.vocabulary.with_parents((values != 0).any(axis=1)))
            values = values[slots]
            scorer = Scorer(
                self.plan,
                self.vocabulary.selection(slots),
                FixedWeights(state.rule, values),
                evidence.of_weights(state, slots, values),
                self.rows,
                self.metrics.copy(),
            )
        return scorer.strongest(most or scorer.plan.given.max_weights) if finished else scorer
