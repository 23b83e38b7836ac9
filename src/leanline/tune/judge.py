"""Judge a rule as its model will be used: on rows that come well after those it has learned.

The rows are cut into stretches, and each is scored with the weights from before that stretch.
Progressive loss would reward a rule for chasing the last few rows, which a saved model cannot do.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from leanline.jit import F64, F64_2, I64
from leanline.learn.arrays import FIRST_SLOT, LEAST, LOSS, MARGINS, SlotRows, margins_of
from leanline.learn.rule import Rule
from leanline.learn.state import State
from leanline.model.learner import Learner
from leanline.parallel import run_all
from leanline.tune.sample import Sample
from leanline.tune.scale import nearly_largest, rounded
from leanline.tune.screening import Residuals

CUTS = (1 / 4, 3 / 8, 1 / 2, 3 / 4, 1)
"""Where stretches end, as shares of the rows. The first is only learned."""

MOST_STRETCHES = 128
"""A horizon that would need more is as good as the next row."""

BLOCKS, LONG_BLOCKS = 32, 8
"""Doubt is measured between this many runs of rows, or the fewer if neighbours are alike."""

TRIFLE = 0.25
"""In nats, over all the judged rows."""

UNSEEN_ERRORS = 0.1
"""The rows that a rule is charged as if it had got them wrong. Where it got none wrong, nothing
else would hold its margins down."""

WILD_LOSS, WILD_MARGIN = 30.0, 1000.0
"""For a class, more than these comes of a wild value."""

WORTH_THREADS = 10_000
"""Entries in the sample."""


@dataclass(frozen=True, eq=False)
class Verdict:
    rule: Rule
    losses: F64
    """For each block of the judged rows, its part of the mean loss above the least possible."""

    trifle: float = 0.0
    """A saving that counts for nothing, so that labels with no noise don't drive the rate up for
    ever."""

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def gain_over(self, other: "Verdict", doubts: float = 0.0) -> float:
        """The share of the other's loss that it saves, less so many standard errors."""
        if not math.isfinite(self.loss + other.loss) or other.loss <= 0:
            return 1.0 if self.loss < other.loss else -1.0
        saved = (other.losses - self.losses) / other.loss
        doubt = saved.std() * math.sqrt(len(saved))
        return float(saved.sum() - doubts * doubt - (self.trifle / other.loss if doubts else 0))


@dataclass(frozen=True, eq=False)
class Judge:
    sample: Sample
    horizon: int | None
    start: Learner | None = None
    """Trials begin from its state, or else from nothing."""
    is_ordered: bool = False
    """Whether neighbouring rows are alike."""
    shuffles: bool = False
    """Whether, before each stretch, a new model learns all the earlier rows in a random order."""
    passes: int = 1
    """Over those earlier rows."""
    is_counted: bool = False
    """Whether a row stands for all that have its features and label. Its twin with another label
    must then be held out with it, or it would look as if learning did harm."""
    has_trials: bool = False
    """Whether its label is the rate among many trials. Some of those are then held out, since no
    other row may have its features."""
    baselines: tuple[float, ...] | None = None
    """In place of the rules' own, which may know the later rows."""
    ceiling: float = math.inf
    """On the loss of one row."""
    doubts: float = 0.5
    """The standard errors by which a step must gain, so that a few rows leave the start alone."""

    def but(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def forgiving(self, rule: Rule) -> Self:
        """With a ceiling far above the loss of an untrained model on all but a few rows. One wild
        label or value would otherwise decide everything."""
        if rule.loss.task != "regression":
            return self.but(ceiling=WILD_LOSS)
        state, size = self._new_state(rule), len(self.sample)
        outcomes = np.zeros((size, state.width))
        state.score(self.sample.rows, 0, size, state.workspace(self.sample.longest_row), outcomes)
        return self.but(
            ceiling=10 * nearly_largest(outcomes[:, LOSS] - outcomes[:, LEAST]) or math.inf
        )

    @property
    def is_progressive(self) -> bool:
        return self.horizon is not None and self.horizon <= max(
            1, (len(self.sample) - 1) // MOST_STRETCHES
        )

    @functools.cached_property
    def cuts(self) -> list[int]:
        size = len(self.sample)
        if self.has_trials:
            return [size, 2 * size]
        if not self.horizon or self.horizon >= size / 4:
            return [int(share * size) for share in CUTS]
        return [*range(size // 4, size, size if self.is_progressive else self.horizon), size]

    @functools.cached_property
    def _first_state(self) -> State | None:
        if not self.start:
            return None
        slots = np.append(np.arange(FIRST_SLOT), self.start.vocabulary.slots_of(self.sample.keys))
        state = self.start.weights.selection(slots)
        state.records[FIRST_SLOT:][slots[FIRST_SLOT:] == 0] = 0
        return state

    @functools.cached_property
    def _judged(self) -> Sample:
        if self.has_trials:
            return self.sample.trials_split()
        return self.sample.twins_together() if self.is_counted else self.sample

    @functools.cached_property
    def _earlier(self) -> list[SlotRows]:
        """What a new model learns before each stretch, unless one model goes on through them."""
        if not self.shuffles and self.passes == 1:
            return []
        rng = np.random.default_rng(0)
        return [self._judged.in_order(self._order(cut, rng)) for cut in self.cuts[:-1]]

    def _order(self, stop: int, rng: np.random.Generator) -> I64:
        order = rng.permutation if self.shuffles else np.arange
        return np.concatenate([order(stop) for _ in range(self.passes)])

    def _new_state(self, rule: Rule) -> State:
        rule = dataclasses.replace(rule, baselines=self.baselines or rule.baselines)
        state = self._first_state.selection().under(rule) if self._first_state else State(rule)
        state.grow(FIRST_SLOT + len(self.sample.keys))
        return state

    def _learned(self, rule: Rule, rows: SlotRows, stop: int, outcomes: F64_2) -> State | None:
        """None if it diverges. An average soon forgets, so only the second half keeps it up."""
        state, half = self._new_state(rule.but(average=False)), stop // 2
        work = state.workspace(self.sample.longest_row)
        if state.learn(rows, 0, half, work, outcomes) < half:
            return None
        state = state.under(state.rule.but(average=rule.settings.get("average")))
        work = state.workspace(self.sample.longest_row)
        return state if state.learn(rows, half, stop, work, outcomes[half:]) == stop else None

    def learned_up_to(self, stop: int, rule: Rule) -> State | None:
        rows = self.sample.rows
        if self.shuffles or self.passes > 1:
            rows = self.sample.in_order(self._order(stop, np.random.default_rng(0)))
        size = stop * self.passes
        return self._learned(rule, rows, size, np.empty((size, rule.outcome_size)))

    def verdicts(self, rules: Iterable[Rule]) -> list[Verdict]:
        _ = self._first_state, self._earlier  # once, before the threads ask
        jobs = (functools.partial(self.verdict, rule) for rule in rules)
        return run_all(jobs, threads=self.sample.entries > WORTH_THREADS)

    def verdict(self, rule: Rule) -> Verdict:
        if (outcomes := self.later_outcomes(rule)) is None:
            return Verdict(rule, np.full(1, math.inf))
        losses, judged = self.losses(outcomes), len(outcomes) - self.cuts[0]
        if rule.loss.task == "regression":
            return Verdict(rule, losses)
        margins = margins_of(outcomes)[self.cuts[0] :: judged // 256 + 1]
        sureness = np.abs(margins).max(axis=1).clip(max=WILD_MARGIN).mean()
        return Verdict(
            rule, losses + UNSEEN_ERRORS * sureness / judged / len(losses), TRIFLE / judged
        )

    def quantile_shift(self, rule: Rule, learned: int) -> float:
        """What margins lack to cover their share after so many rows, going by the last stretch. The
        nearer its miss is to chance, the less of that counts (Breiman's garrote)."""
        rows, first, share = self._judged.rows, self.cuts[-2], rule.quantile
        if (outcomes := self.later_outcomes(rule)) is None or not rows.weights[first:].any():
            return 0.0
        errors, weights = rows.labels[first:] - outcomes[first:, MARGINS], rows.weights[first:]
        miss = np.average(errors <= 0, weights=weights) - share
        chance = 2 * math.sqrt(share * (1 - share) / len(errors))
        if abs(miss) <= chance:
            return 0.0
        aim = share + chance**2 / miss
        lack = np.quantile(errors, aim, weights=weights, method="inverted_cdf")
        return rounded(lack * math.sqrt(first / learned))

    def progressive_outcomes(self, rule: Rule) -> F64_2 | None:
        outcomes = np.empty((len(self.sample), rule.outcome_size))
        rule = rule.but(average=False)
        return outcomes if self._learned(rule, self.sample.rows, len(outcomes), outcomes) else None

    def residuals(self, rule: Rule, untrained: bool = False) -> Residuals:
        """Of the rule's progressive predictions, or else of those that it starts from."""
        judge = self.but(baselines=None) if untrained else self
        outcomes = judge.progressive_outcomes(rule.but(learning_rate=1e-50) if untrained else rule)
        if outcomes is None:  # it diverges in the last stretch
            outcomes = np.zeros((len(self.sample), rule.outcome_size))
        return Residuals(rule.loss, self.sample.rows, outcomes, self.is_ordered)

    def later_outcomes(self, rule: Rule) -> F64_2 | None:
        """Of the rows after the first cut. None if the rule diverges."""
        if self.is_progressive:
            return self.progressive_outcomes(rule)
        rows, state = self._judged.rows, None
        later, spare = (
            np.empty((len(self._judged) * n, rule.outcome_size)) for n in (1, self.passes)
        )
        for at, (first, stop) in enumerate(itertools.pairwise(self.cuts)):
            if self._earlier or not state:
                earlier = self._earlier[at] if self._earlier else rows
                state = self._learned(rule, earlier, first * self.passes, spare)
            if not state:
                return None
            work = state.workspace(self.sample.longest_row)
            if state.finished().score(rows, first, stop, work, later[first:]) < stop:
                return None
            goes_on = not self._earlier and stop < len(later)
            if goes_on and state.learn(rows, first, stop, work, spare) < stop:
                return None
        return later

    def losses(self, outcomes: F64_2) -> F64:
        judged, weights = outcomes[self.cuts[0] :], self._judged.rows.weights[self.cuts[0] :]
        losses = np.minimum(judged[:, LOSS] - judged[:, LEAST], self.ceiling) * weights
        count = LONG_BLOCKS if self.is_ordered else BLOCKS
        blocks = np.arange(len(losses)) * count // max(len(losses), 1)
        return np.bincount(blocks, losses, count) / (weights.sum() or 1)
