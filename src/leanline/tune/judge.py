"""Judge a rule as its model will be used: on rows that come well after those it has learned.

The rows are cut into stretches, and each is scored with the weights from before that stretch.
Progressive loss would reward a rule for chasing the last few rows, which a saved model cannot do.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leanline.jit import F64, F64_2
from leanline.learn.loop import FIRST_SLOT, LEAST, LOSS, SlotRows
from leanline.learn.rule import Rule
from leanline.learn.state import State
from leanline.model.learner import Learner
from leanline.parallel import run_all
from leanline.tune.sample import Sample

CUTS = (1 / 4, 3 / 8, 1 / 2, 3 / 4, 1)
"""Where stretches end, as shares of the rows. The first is only learned."""

MOST_STRETCHES = 128
"""A horizon that would need more is as good as the next row."""

BLOCKS = 32
"""Neighbouring rows are alike, so doubt is measured between this many runs of them."""


@dataclass(frozen=True, eq=False)
class Verdict:
    rule: Rule
    losses: F64
    """For each block of the judged rows, its part of the mean loss above the least possible."""
    progressive: float = math.inf
    """The same mean, with each row predicted just before it was learned."""
    outcomes: F64_2 | None = None
    """The progressive ones of all rows, if they were asked for."""

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def gain_over(self, other: "Verdict", doubts: float = 0.0) -> float:
        """The share of the other's loss that it saves, less so many standard errors."""
        if not math.isfinite(self.loss + other.loss) or other.loss <= 0:
            return 1.0 if self.loss < other.loss else -1.0
        saved = (other.losses - self.losses) / other.loss
        return float(saved.sum() - doubts * saved.std() * math.sqrt(len(saved)))


class Judge:
    def __init__(self, sample: Sample, horizon: int | None, start: Learner | None = None) -> None:
        """Trials begin from the state of `start`, or else from nothing."""
        self.sample, self._horizon, self._start, size = sample, horizon, start, len(sample)
        self._cuts = [int(share * size) for share in CUTS]
        self._next_row = horizon is not None and horizon * MOST_STRETCHES < size
        if horizon and horizon < size / 4:
            steps = () if self._next_row else range(size // 4 + horizon, size, horizon)
            self._cuts = [size // 4, *steps, size]
        self._state: State | None = None
        if start:
            slots = np.append(np.arange(FIRST_SLOT), start.vocabulary.slots_of(sample.keys))
            self._state = start.weights.selection(slots)
            self._state.records[FIRST_SLOT:][slots[FIRST_SLOT:] == 0] = 0
        self._ceiling = math.inf

    def on(self, sample: Sample) -> "Judge":
        """For the same rows under another schema."""
        judge = Judge(sample, self._horizon, self._start)
        judge._ceiling = self._ceiling
        return judge

    def forgive_wild_rows(self, rule: Rule) -> None:
        """Cap each row's loss far above that of an untrained model on all but a few rows. One wild
        label or value would otherwise decide everything."""
        state, size = self._new_state(rule), len(self.sample)
        outcomes = np.zeros((size, state.width))
        state.score(self.sample.rows, 0, size, state.workspace(self.sample.longest_row), outcomes)
        self._ceiling = 10 * nearly_largest(outcomes[:, LOSS] - outcomes[:, LEAST]) or math.inf

    def _new_state(self, rule: Rule) -> State:
        state = self._state.selection().under(rule) if self._state else State(rule)
        state.grow(FIRST_SLOT + len(self.sample.keys))
        return state

    def verdicts(self, rules: Iterable[Rule]) -> list[Verdict]:
        return run_all(
            (functools.partial(self.verdict, rule) for rule in rules), self.sample.entries > 10_000
        )

    def verdict(self, rule: Rule, to_the_end: bool = False) -> Verdict:
        """With `to_the_end`, the last stretch is learned too, for the progressive outcomes."""
        state, rows, size = self._new_state(rule), self.sample.rows, len(self.sample)
        work = state.workspace(self.sample.longest_row)
        progressive = np.empty((size, state.width))
        later = progressive if self._next_row else np.empty((size, state.width))
        for first, stop in itertools.pairwise([0, *self._cuts]):
            is_scored = first >= self._cuts[0] and not self._next_row
            if is_scored and state.finished().score(rows, first, stop, work, later[first:]) < stop:
                return self._diverged(rule)
            is_learned = stop < size or to_the_end or self._next_row
            if is_learned and state.learn(rows, first, stop, work, progressive[first:]) < stop:
                return self._diverged(rule)
        if not to_the_end:
            return Verdict(rule, self._losses(later))
        return Verdict(rule, self._losses(later), self._losses(progressive).sum(), progressive)

    def shuffled_verdict(self, rule: Rule) -> Verdict:
        """Before each stretch, a new model learns all the earlier rows in a random order."""
        later = np.empty((len(self.sample), State(rule).width))
        for (first, stop), earlier in zip(self._stretches, self._shuffled, strict=True):
            state = self._new_state(rule)
            work = state.workspace(self.sample.longest_row)
            if (
                state.learn(earlier, 0, first, work, np.empty((first, state.width))) < first
                or state.finished().score(self.sample.rows, first, stop, work, later[first:]) < stop
            ):
                return self._diverged(rule)
        return Verdict(rule, self._losses(later))

    @property
    def _stretches(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise(self._cuts))

    @functools.cached_property
    def _shuffled(self) -> list[SlotRows]:
        rng = np.random.default_rng(0)
        return [self.sample.in_order(rng.permutation(first)) for first, _ in self._stretches]

    def _losses(self, outcomes: F64_2) -> F64:
        judged, weights = outcomes[self._cuts[0] :], self.sample.rows.weights[self._cuts[0] :]
        losses = np.minimum(judged[:, LOSS] - judged[:, LEAST], self._ceiling) * weights
        blocks = np.arange(len(losses)) * BLOCKS // max(len(losses), 1)
        return np.bincount(blocks, losses, BLOCKS) / (weights.sum() or 1)

    @staticmethod
    def _diverged(rule: Rule) -> Verdict:
        return Verdict(rule, np.full(BLOCKS, math.inf))


def nearly_largest(sizes: F64) -> float:
    """Of those that are not 0, leaving out two and one in 2,000."""
    sizes = np.sort(sizes[sizes > 0])
    return (
        float(sizes[max(len(sizes) // 2, len(sizes) - 3 - len(sizes) // 2000)])
        if len(sizes)
        else 0.0
    )
