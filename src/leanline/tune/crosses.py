"""Find the crosses that help: screen many, try the best few together, and go round again."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from leanline.features.crosses import WILDCARD, Crosses
from leanline.features.keys import seed_and_group
from leanline.features.schema import Schema
from leanline.parallel import run_all
from leanline.tune.judge import Verdict
from leanline.tune.rates import Climber
from leanline.tune.screening import Factor, Residuals, constant_factor, factors_of, product

Cross: TypeAlias = tuple[str, ...]

MOST_CROSSES, MOST_PARTS, AT_ONCE = 24, 4, 4

PATIENCE = 3
"""Rounds in which the judge may refuse the best proposal, where the rows have an order. Screening
then also likes crosses that only tell the time."""

MOST_COLUMNS = 64
"""Of wider data, those that say most on their own."""

WIDEST, MOST_ENTRIES = 32, 128
"""The features that one cross, and all of them, may add to a row."""

MOST_ROWS, FEWEST_ROWS, SCREENING_WORK = 1 << 17, 1 << 12, 1 << 23
"""The rows of the first screening are as many as the work allows, for all its candidates."""

FINALISTS, REMEMBERED = 16, 96
"""The candidates that are screened on all the rows, and that stay for the next round."""

LEAST_NATS, PEER_SHARE = 4.0, 0.2
"""What a proposal must gain, and how much of the best one's gain, so that none gets in on the back
of the others."""

LEAST_IN_ORDER = 0.1
"""Residuals of a model that follows the latest rows hide most of a gain, so the judge is asked."""

LEAST_GAIN, DOUBTS = 3e-4, 1.0
"""The share of the loss that each cross must save, beyond so many standard errors."""

FINAL_DOUBTS, LARGE_GAIN = 4, 0.02
"""Crosses are picked from many on the rows that judge them, so together they must gain surely, or
else much."""


def find_crosses(
    climber: Climber, schema: Schema, names: Mapping[int, str]
) -> tuple[Climber, dict[Cross, float]]:
    """Among the groups that have these names. Returns a climber whose sample has the new crosses,
    and the share of the loss that each saved."""
    finder, gains = _Finder(climber, schema, names), dict[Cross, float]()
    patience = PATIENCE if climber.judge.is_ordered else 1
    while patience and (proposed := finder.propose(climber)):
        for count in sorted({len(proposed), 1}, reverse=True):
            tried = dict(itertools.islice(proposed.items(), count))
            rival = climber.on(climber.judge.sample.crossed(tuple(tried)))
            if rival.best.gain_over(climber.best, DOUBTS) > LEAST_GAIN * count:
                break
        else:
            patience -= 1
            finder.pass_over(tried)
            continue
        share = rival.best.gain_over(climber.best) / sum(tried.values())
        gains |= {cross: share * nats for cross, nats in tried.items()}
        finder.take(tried)
        climber = rival
        if share * sum(tried.values()) > LARGE_GAIN:
            climber.tune_rates()
            climber.fine_tune()
    return climber, gains


def are_worth_having(crossed: Verdict, plain: Verdict) -> bool:
    is_sure = crossed.gain_over(plain, FINAL_DOUBTS) > 0
    return is_sure or crossed.gain_over(plain, DOUBTS) > LARGE_GAIN


class _Finder:
    def __init__(self, climber: Climber, schema: Schema, names: Mapping[int, str]) -> None:
        sample = climber.judge.sample
        self._rows = min(len(sample), MOST_ROWS)
        numbers = {seed_and_group(n)[1] for n, role in schema.roles.items() if role == "number"}
        found = factors_of(sample.plain, self._rows, numbers)
        entries = _entries_by_group(
            sample.plain.groups[: sample.plain.indptr[min(256, self._rows)]]
        )
        columns = {
            names[group]: factor
            for group, factor in found.items()
            if group in names
            and "," not in names[group]
            and names[group] not in (WILDCARD, "")
            and 0 < factor.width <= WIDEST / 2
            and (factor.keys != factor.keys[0]).any()
        }
        if len(columns) > MOST_COLUMNS:
            alone = self._residuals(climber, untrained=True)
            one = constant_factor(self._rows)
            ranked = sorted(columns, key=lambda name: -alone.gain(columns[name], one, self._rows))
            columns = {name: columns[name] for name in ranked[:MOST_COLUMNS]}
        self._columns = sorted(columns)
        self._factors: dict[Cross, Factor] = {(name,): factor for name, factor in columns.items()}
        self._widths = {
            name: max(
                columns[name].width, entries.get(seed_and_group(name)[1], 0) / min(256, self._rows)
            )
            for name in columns
        }
        self.crosses: list[Cross] = []
        self._refused: set[frozenset[str]] = set()
        self._given: Crosses = schema.resolved_crosses
        self._candidates: list[Cross] = list(itertools.combinations(self._columns, 2))
        self.take(c for c in self._given if set(c) <= set(columns))

    def _residuals(self, climber: Climber, untrained: bool = False) -> Residuals:
        return climber.judge.residuals(climber.best.rule, untrained)

    def _factor(self, cross: Cross) -> Factor:
        if cross not in self._factors:
            self._factors[cross] = product(self._factor(cross[:-1]), self._factors[cross[-1:]])
        return self._factors[cross]

    def _width(self, cross: Cross) -> float:
        return float(np.prod([self._widths[name] for name in cross]))

    def take(self, crosses: Iterable[Cross]) -> None:
        """Each may then be crossed with one more column."""
        for cross in crosses:
            self.crosses.append(cross)
            self._factor(cross)
            if len(cross) < MOST_PARTS:
                self._candidates += [(*cross, name) for name in self._columns if name not in cross]

    def pass_over(self, crosses: Iterable[Cross]) -> None:
        self._refused.update(map(frozenset, crosses))

    def _is_new(self, cross: Cross, taken: set[frozenset[str]]) -> bool:
        covered = any(
            len(given) == len(cross) and set(given) - {WILDCARD} <= set(cross)
            for given in self._given
            if WILDCARD in given
        )
        is_new = not covered and frozenset(cross) not in taken
        taken.add(frozenset(cross))
        return is_new

    def propose(self, climber: Climber) -> dict[Cross, float]:
        """The best few, each with the nats that it gains after those before it."""
        room = MOST_ENTRIES - sum(map(self._width, self.crosses))
        taken = self._refused.union(map(frozenset, self.crosses))
        candidates = [
            c
            for c in self._candidates
            if self._width(c) <= min(WIDEST, room) and self._is_new(c, taken)
        ]
        if not candidates or len(self.crosses) >= MOST_CROSSES:
            return {}
        residuals = self._residuals(climber)

        def gain(cross: Cross, rows: int, taken: bool = False) -> float:
            return residuals.gain(self._factors[cross[:-1]], self._factors[cross[-1:]], rows, taken)

        def ranked(crosses: list[Cross], rows: int) -> list[Cross]:
            gains = run_all(functools.partial(gain, cross, rows) for cross in crosses)
            return [crosses[at] for at in np.argsort(np.negative(gains), kind="stable")]

        rows = min(self._rows, max(FEWEST_ROWS, SCREENING_WORK // len(candidates)))
        self._candidates = ranked(candidates, rows)[:REMEMBERED]
        finalists, proposed = self._candidates[:FINALISTS], dict[Cross, float]()
        while finalists and len(proposed) < min(AT_ONCE, MOST_CROSSES - len(self.crosses)):
            best, *finalists = ranked(finalists, self._rows)
            nats = gain(best, self._rows, taken=True)
            least = LEAST_IN_ORDER if climber.judge.is_ordered else LEAST_NATS
            if nats < max([least, *(PEER_SHARE * other for other in proposed.values())]):
                break
            proposed[best], finalists = nats, finalists[: FINALISTS // 2]
        return proposed


def _entries_by_group(groups: np.ndarray) -> dict[int, int]:
    return dict(
        zip(*(part.tolist() for part in np.unique(groups, return_counts=True)), strict=True)
    )
