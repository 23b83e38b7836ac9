"""Search for whatever tunes itself: rates, order, encodings, crosses and sparsity, in turn."""

import copy
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leanline.features.encoder import group_names
from leanline.features.table import parts
from leanline.jit import F64
from leanline.learn import averaging
from leanline.learn.arrays import LEAST
from leanline.learn.rule import Rule
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.tune import encodings
from leanline.tune import scale as scales
from leanline.tune.crosses import are_worth_having, find_crosses
from leanline.tune.judge import Judge
from leanline.tune.opening import Opening
from leanline.tune.rates import NEAR_TIE, Climber, first_guess
from leanline.tune.sample import Encoded, Sample, affordable_rows
from leanline.tune.trial import with_importance

ORDER_DOUBTS = 1
"""The standard errors by which the rows' own order must beat a shuffle."""

FEWEST_ROWS = 400
"""Fewer can't tell one set of features from another."""

LEAST_GAIN = 0.005
"""For which a text takes more features."""

STRAIGHT_GAIN = 0.1
"""For which numbers go unclipped, so that a wild one would give a wild prediction."""

REPEATED_ROWS, MOST_PASSES = 1 << 18, 64
"""Limits on the passes that the search chooses, and that its trials make."""
LARGE_COUNT = 4
"""Rows that stand for fewer lose little in one pass."""

PILOT_WORK = 1 << 19

MATURE, MATURE_DOUBTS = 8, 3.0
"""A model that has learned so many times the rows at hand is changed only on sure evidence."""

FLATTERY = 1.05
"""From this ratio of the loss on later rows to the progressive one, both are reported."""


class Circumstances(NamedTuple):
    """What a search needs to know of the run."""

    horizon: int | None = None
    shuffle: bool | None = False
    """None if the search may choose."""
    in_time: bool = False
    """Whether rows that are to be shuffled came in an order whose end is most like the future."""
    provisional: bool = False
    """Whether the plan will be chosen again on more of these rows."""
    patient: bool = True
    """Whether doubtful labels can be refused."""
    label_counts: Mapping[str, int] | None = None
    """Of more rows than the opening's."""
    passes: int | None = 1
    """None if the search may choose."""
    one_by_one: bool = False
    """Whether the rows come through `learn_one`."""
    lean: bool = False
    """Whether the state is to hold the method's own fields alone, as when shards are merged."""


class Search:
    _climber: Climber
    """Holds the best rule so far, and a sample that has the plan's features."""

    def __init__(
        self, plan: Plan, opening: Opening, known: Circumstances, start: Learner | None
    ) -> None:
        """Trials begin from `start`, or else from nothing."""
        self._plan, self._opening, self._known = plan, opening, known
        self._is_revision = "searched_rows" in plan.findings or start is not None
        self._picked = opening.spaced(affordable_rows(plan, opening))
        self._recodes = plan.is_self_tuned and not self._is_revision
        self._is_wide = self._recodes and encodings.is_wide(plan, opening, self._picked)
        if self._is_wide:
            plan = self._plan = encodings.with_lines(plan)
        self._seed = 0 if known.shuffle and not known.in_time else None
        sample, horizon = self._sample(plan), plan.given.horizon or known.horizon
        horizon = horizon and math.ceil(horizon * len(sample) * opening.share / opening.rows)
        is_ordered, shuffles = scales.has_order(sample.rows.labels), known.in_time
        self._judge = Judge(sample, horizon, start, is_ordered, shuffles)
        if (passes := known.passes) is None and plan.is_self_tuned and not (start or horizon):
            count = _usual_count(sample.rows.weights) if plan.given.negative_rate == 1 else 1
            passes = min(count, REPEATED_ROWS // opening.rows)
            self._plan = plan.choosing(passes=passes) if passes > 1 else plan
        if passes and (passes := min(passes, REPEATED_ROWS // max(len(sample), 1))) > 1:
            is_counted = "passes" in self._plan.chosen
            shuffles = bool(known.shuffle) or is_counted
            self._judge = self._judge.but(
                passes=passes,
                shuffles=shuffles,
                is_counted=is_counted,
                has_trials=is_counted and plan.target.rates,
            )
        if start and start.rows > MATURE * opening.rows:
            self._judge = self._judge.but(doubts=MATURE_DOUBTS)

    def _sample(self, plan: Plan) -> Sample:
        return Sample.of(plan, self._picked, self._seed)

    def start_at_the_base_rate(self) -> None:
        rows, loss = self._judge.sample.rows, self._plan.loss
        quantile = self._plan.given.quantile or 0.5
        baseline = scales.best_constant(rows, len(rows.labels), loss, quantile)
        self._plan = self._plan.but(baselines=(baseline,)).choosing(baseline=baseline)
        early = scales.best_constant(rows, max(self._judge.cuts[0], 1), loss, quantile)
        self._judge = self._judge.but(baselines=(early,))

    def run(self) -> Plan:
        plan, rows, names = self._plan, self._judge.sample.rows, self._plan.open_settings
        plan = self._plan = plan.choosing(**{name: plan.chosen.get(name, 1.0) for name in names})
        if not len(rows.labels) or not (names or plan.finds_crosses):
            return plan  # without rows, every one is bad, which learning will report
        scale = scales.measure(rows, plan.loss, plan.baselines[0])
        if self._judge.is_counted and plan.rule.settings["schedule"] == "adaptive":
            scale = scale._replace(row_weight=self._judge.passes)  # of one row that was counted
        if plan.is_self_tuned and plan.loss.is_unbounded:
            self._plan = plan.choosing(
                clip=scales.safe_clip(rows.labels, plan.loss, plan.baselines[0])
            )
        may_average = self._may_average()
        guess = first_guess(self._plan.rule, names, scale)
        self._choose_rates(guess.but(average=True) if may_average else guess)
        if len(rows.labels) >= FEWEST_ROWS:
            self._choose_features()
        if may_average:
            self._climber.try_without_averaging()
        if may_forget := self._may_forget():
            self._climber.forget_unless_it_harms()
        self._climber.tune_sparsity(scale)
        rule = self._climber.fine_tune().rule

        chosen = {name: rule.settings[name] for name in names}
        if may_forget:
            chosen["forget"] = bool(rule.settings.get("forget"))
        if may_average and rule.settings["average"]:
            chosen["average"] = True
            if rule.loss.is_tilted and plan.given.intercept and plan.given.shift is None:
                chosen["shift"] = self._climber.judge.quantile_shift(rule, self._opening.rows)
        if self._climber.judge.shuffles or self._known.shuffle:
            chosen["shuffle"] = True
        plan = self._plan.choosing(**chosen).finding(
            searched_rows=len(rows.labels),
            horizon=self._judge.horizon,
            later_loss=self._later_loss(),
        )
        is_last = not self._known.provisional or self._is_revision
        return with_importance(plan, self._climber.judge, self._picked) if is_last else plan

    def _may_forget(self) -> bool:
        is_open = self._plan.is_self_tuned and self._plan.given.forget is None
        return is_open and not self._known.lean

    def _may_average(self) -> bool:
        is_open = self._plan.is_self_tuned and self._plan.given.average is None
        is_possible = not (self._known.lean or self._is_revision or self._judge.is_progressive)
        expected = self._opening.rows * (2 if self._opening.is_full else 1)
        return is_open and is_possible and expected < averaging.LENGTH

    def _choose_rates(self, guess: Rule) -> None:
        """And the order. A shuffled model owes nothing to the luck of its last rows, so the rows'
        own order must earn its place."""
        plan, judge, names = self._plan, self._judge.forgiving(guess), self._plan.open_settings
        self._climber = climber = Climber(judge, plan.rule if self._is_revision else guess, names)
        if (fresh := climber.verdicts([guess])[0]).gain_over(climber.best, 2) > 0:
            climber.best = fresh
        in_order = climber.tune_rates()
        is_open = self._known.shuffle is None and plan.is_self_tuned and not judge.horizon
        if is_open and judge.is_ordered and not judge.shuffles:
            shuffled = Climber(judge.but(shuffles=True), guess, names)
            if in_order.gain_over(shuffled.tune_rates(), ORDER_DOUBTS) <= 0:
                self._climber = shuffled
                self._plan = plan.finding(order_cost=shuffled.best.gain_over(in_order))

    def _choose_features(self) -> None:
        before, numbers, recodes = self._climber, None, self._recodes
        if recodes and encodings.open_columns(self._plan, "number"):
            encode = functools.partial(Encoded.of, picked=self._picked, seed=self._seed)
            numbers = encodings.Numbers(self._plan, encode)
            if self._is_wide:
                self._enrich(numbers)
            self._recode_whole_numbers(numbers)
        if recodes and (texts := encodings.open_columns(self._plan, "text")):
            for part in parts.PAIRS, parts.SUBWORDS:
                columns = self._plan.schema.columns
                more = {name: columns.parts_of(columns[name]) | part for name in texts}
                if self._shows_promise(plan := encodings.with_parts(self._plan, more)):
                    self._try(plan, LEAST_GAIN, doubts=1)
        if recodes and (times := encodings.open_columns(self._plan, "timestamp")):
            # Until it has come round again, a weekday only soaks up what the rest have to learn.
            faint = dict.fromkeys(times, parts.USUAL["timestamp"] | parts.FAINT)
            self._try(encodings.with_parts(self._plan, faint), -NEAR_TIE)
        crossed, rows = None, len(self._judge.sample)
        if self._plan.finds_crosses and rows > self._plan.findings.get("crossed_rows", 0):
            self._plan = self._plan.finding(crossed_rows=rows)  # as few again would show no more
            crossed = self._with_crosses()
        self._prune(numbers)
        if crossed:
            crossed._prune(numbers)
            if are_worth_having(crossed._climber.best, self._climber.best):
                self._plan, self._climber = crossed._plan, crossed._climber
        if recodes and self._plan.loss.margin_has_unit:
            self._try(encodings.unclipped(self._plan), STRAIGHT_GAIN, doubts=1)
        if self._climber is not before:
            self._climber.tune_rates()

    def _shows_promise(self, plan: Plan) -> bool:
        """Whether features that multiply the work gain anything on a part of a large sample."""
        climber, sample = self._climber, self._climber.judge.sample
        if (work := sample.entries * len(plan.baselines)) < 2 * PILOT_WORK:
            return True
        picked = self._opening.spaced(len(sample) * PILOT_WORK // work + 1)
        before, after = (climber.on(Sample.of(p, picked, self._seed)) for p in (self._plan, plan))
        return after.fine_tune().gain_over(before.fine_tune()) > 0

    def _try(self, plan: Plan | None, least_gain: float, doubts: float = 0) -> None:
        """Take other features if they gain so much."""
        if plan and len(sample := self._sample(plan)) == len(self._judge.sample):
            rival = self._climber.on(sample)
            if rival.fine_tune().gain_over(self._climber.fine_tune(), doubts) > least_gain:
                self._plan, self._climber = plan, rival

    def _enrich(self, numbers: encodings.Numbers) -> None:
        """Of many numbers that began as straight lines, go on with those that may need more."""
        judge, rule = self._climber.judge, self._climber.best.rule
        numbers.keep_promising(judge.residuals(rule, untrained=True), judge.residuals(rule))
        usual = dict.fromkeys(numbers.names, parts.USUAL["number"])
        self._plan = encodings.with_parts(self._plan, usual)
        self._climber = self._climber.on(self._sample(self._plan))

    def _recode_whole_numbers(self, numbers: encodings.Numbers) -> None:
        if not (names := list(filter(numbers.has_many_values, numbers.names))):
            return
        judge, rule = self._climber.judge, self._climber.best.rule
        gains = numbers.gains(judge.residuals(rule, untrained=True), names)
        repeating = {name: found for name, found in gains.items() if numbers.repeats(name)}
        self._try(encodings.as_ids(self._plan, repeating), -NEAR_TIE)
        if self._plan.finds_crosses and not self._plan.schema.crosses:
            self._plan = encodings.crossed_by_range(self._plan, gains)
            if self._plan.chosen["parts"]:  # the same features, in other groups
                plain = Encoded.of(self._plan, self._picked, self._seed).rows
                self._climber.regroup(plain)

    def _with_crosses(self) -> "Search | None":
        """A search that goes on from here with the crosses that help, if any do."""
        plan, other = self._plan, copy.copy(self)
        if len(names := group_names(plan.schema, [batch for batch, _ in self._picked[:2]])) < 2:
            return None
        self._climber.fine_tune()  # or a cross would get the credit for that
        other._climber, gains = find_crosses(self._climber, plan.schema, names)
        if not are_worth_having(other._climber.best, self._climber.best):
            return None
        found = {",".join(cross): gain for cross, gain in gains.items()}
        known = plan.findings.get("crosses", {})
        other._plan = plan.recoding(cross=list(found)).finding(crosses={**known, **found})
        return other

    def _prune(self, numbers: encodings.Numbers | None) -> None:
        """Leave the numbers that no cross needs only the parts that help."""
        if not numbers:
            return
        plan, uncrossed = self._plan, set(encodings.uncrossed(self._plan))
        names = [name for name in numbers.names if name in uncrossed]
        plan = self._plan = encodings.with_parts(plan, dict.fromkeys(names, parts.USUAL["number"]))
        if not names:
            return
        lines = self._sample(encodings.with_parts(plan, dict.fromkeys(names, parts.LINE)))
        residuals = self._climber.judge.but(sample=lines).residuals(self._climber.best.rule)
        chosen = {
            n: encodings.parts_that_help(g) for n, g in numbers.gains(residuals, names).items()
        }
        self._try(encodings.with_parts(plan, chosen), -NEAR_TIE / 3)

    def _later_loss(self) -> float | None:
        """On the last stretches, if progressive loss is well below it."""
        judge, best = self._climber.judge, self._climber.best
        if judge.is_progressive or judge.is_counted or not judge.is_ordered:
            return None
        if judge.shuffles:
            judge = judge.but(sample=judge.sample.shuffled())
        outcomes = judge.progressive_outcomes(best.rule)
        if outcomes is None or best.loss < FLATTERY * judge.losses(outcomes).sum():
            return None
        return best.loss + float(np.average(outcomes[:, LEAST], weights=judge.sample.rows.weights))


def _usual_count(weights: F64) -> int:
    """The rows that each stands for, if weights are counts. One step learns far less."""
    are_counts = len(weights) and (weights == np.floor(weights)).all()
    return (
        int(min(weights.mean(), MOST_PASSES)) if are_counts and weights.mean() >= LARGE_COUNT else 1
    )
