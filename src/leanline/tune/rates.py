"""Search for the learning rate, β and the sparsity setting, one step at a time."""

import dataclasses
from collections.abc import Collection, Mapping

from leanline.features.rows import Rows
from leanline.learn.rule import Rule
from leanline.tune.judge import Judge, Verdict
from leanline.tune.sample import Sample
from leanline.tune.scale import Scale, rounded

LEAST_GAIN = 1e-4

NEAR_TIE = 0.0015
"""The share of the loss that each step towards a sparser setting may cost."""

HARM = 0.001

MOST_STEPS = 12

SUNK = 30
"""So many times below the first guess."""

_FIRST_RATES = {"adaptive": 1, "sqrt": 4, "constant": 1 / 8}
_TOTAL_L1, _PER_ROW_L1, _THRESHOLDS = (0, 0.3, 1), (0, 1e-6, 1e-5, 1e-4), (0, 0.03, 0.3)


def first_guess(rule: Rule, names: Collection[str], scale: Scale) -> Rule:
    """With likely values for the named settings, and no sparsity."""
    schedule = rule.settings["schedule"]
    unit = (scale.label if rule.loss.margin_has_unit else 1) / scale.row
    if schedule != "adaptive":
        unit /= scale.row * scale.slope * scale.row_weight
    guesses = {
        "learning_rate": max(rounded(unit * _FIRST_RATES[schedule]), 1e-50),
        "beta": rounded(scale.gradient),
    }
    return rule.but(**{name: guesses.get(name, 0.0) for name in names})


def sparsity_unit(rule: Rule, scale: Scale) -> tuple[float, tuple[float, ...]]:
    """The natural size of the method's sparsity setting, and the multiples of it to try."""
    settings, gradient = rule.settings, scale.gradient
    if rule.method.sparsity == "threshold":  # about the first step of a feature
        step = {"adaptive": 1, "sqrt": gradient / 100, "constant": gradient}[settings["schedule"]]
        return settings["learning_rate"] * step, _THRESHOLDS
    return gradient, _TOTAL_L1 if settings.get("l1_growth") == "fixed" else _PER_ROW_L1


class Climber:
    """Holds the best rule so far, and may change its named settings."""

    def __init__(self, judge: Judge, rule: Rule, names: Collection[str], *others: Rule) -> None:
        self.judge, self._names, self._start = judge, names, rule
        self._known: dict[tuple[object, ...], Verdict] = {}
        self.best = min(self.verdicts([rule, *others]), key=lambda verdict: verdict.loss)

    def on(self, sample: Sample) -> "Climber":
        """For the same rows with other features. More of them want a lower rate. But if the old
        ones said nothing, the rate has sunk too far to tell whether these do."""
        factor = 0.7 if sample.entries > self.judge.sample.entries else 1.4
        rules = [self.best.rule, self._moved({"learning_rate": factor}, 1)]
        if SUNK * self.best.rule.parameters.alpha < self._start.parameters.alpha:
            rules.append(self._start)
        other = Climber(self.judge.but(sample=sample), rules[0], self._names, *rules[1:])
        other._start = self._start
        return other

    def regroup(self, plain: Rows) -> None:
        """Take rows that differ only in what their crosses would be made of."""
        self.judge = self.judge.but(sample=dataclasses.replace(self.judge.sample, plain=plain))

    def _key(self, rule: Rule) -> tuple[object, ...]:
        return *rule.parameters, *(bool(rule.settings.get(n)) for n in ("average", "forget"))

    def verdicts(self, rules: list[Rule]) -> list[Verdict]:
        new = {self._key(rule): rule for rule in rules if self._key(rule) not in self._known}
        self._known.update(zip(new, self.judge.verdicts(new.values()), strict=True))
        return [self._known[self._key(rule)] for rule in rules]

    def _moved(self, factors: Mapping[str, float], power: int) -> Rule:
        settings = self.best.rule.settings
        moved = {n: rounded(settings[n] * f**power) for n, f in factors.items() if n in self._names}
        return self.best.rule.but(**{name: max(value, 1e-50) for name, value in moved.items()})

    def climb(self, **factors: float) -> bool:
        """Multiply or divide by these factors for as long as that gains. Returns whether it did."""
        first, powers = self.best, [1, -1]
        for _ in range(MOST_STEPS):
            verdicts = self.verdicts([self._moved(factors, power) for power in powers])
            found, power = min(zip(verdicts, powers, strict=True), key=lambda pair: pair[0].loss)
            if found.loss == self.best.loss == float("inf") and "learning_rate" in self._names:
                self.best = verdicts[-1]  # both diverged, so go down
            elif found.gain_over(self.best, self.judge.doubts) > LEAST_GAIN:
                self.best, powers = found, [power, 2 * power]
            else:
                break
        return self.best is not first

    def tune_rates(self) -> Verdict:
        self.climb(learning_rate=2)
        if "beta" in self._names and self.climb(learning_rate=2, beta=6):
            self.climb(learning_rate=2)
        return self.best

    def fine_tune(self) -> Verdict:
        self.climb(learning_rate=1.4)
        return self.best

    def tune_sparsity(self, scale: Scale) -> Verdict:
        """Of near ties, take the sparser."""
        if (name := self.best.rule.method.sparsity) and name in self._names:
            unit, levels = sparsity_unit(self.best.rule, scale)
            rules = [self.best.rule.but(**{name: rounded(unit * level)}) for level in levels]
            ranked = enumerate(self.verdicts(rules))
            _, self.best = min(ranked, key=lambda pair: pair[1].loss * (1 - NEAR_TIE * pair[0]))
        return self.best

    def forget_unless_it_harms(self) -> Verdict:
        """The sample can't show the changes to come, so forgetting need not earn its place."""
        never, forgets = self.verdicts([self.best.rule.but(forget=on) for on in (False, True)])
        self.best = never if never.gain_over(forgets, self.judge.doubts) > HARM else forgets
        if forgets.gain_over(never) > NEAR_TIE:
            self.tune_rates()
        return self.best

    def try_without_averaging(self) -> Verdict:
        """Without it, a lower rate does the same work."""
        rules = [self._moved({"learning_rate": 2}, power).but(average=False) for power in (0, -1)]
        found = min(self.verdicts(rules), key=lambda verdict: verdict.loss)
        if found.gain_over(self.best) > -LEAST_GAIN:
            self.best = found
        return self.best
