"""Find when, and for which rows, a model's predictions stray from the labels."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from leanline.features.table.timestamps import NO_TIME, ORIGIN
from leanline.jit import F64, F64_2, I64
from leanline.learn.arrays import LOSS, margins_of, predictions_of
from leanline.model.plan import Plan
from leanline.model.scorer import Scored
from leanline.read.batches import Batch, Table
from leanline.score.slices import OTHERS, Slicer

ROWS, WEIGHT, TOTAL_LOSS, PREDICTED, OBSERVED, NOISE = range(6)
MOST_COLUMNS, MOST_VALUES, MOST_POINTS, MOST_DAYS = 64, 500, 48, 45
WORST, WORST_OF_A_COLUMN = 8, 3
SURE, FAR_OFF = 4.0, 0.05
"""A miss counts from so many standard errors, and from this share of what was to be expected."""


def _claims(plan: Plan, outcomes: F64_2, labels: F64) -> tuple[np.ndarray, np.ndarray]:
    """What each prediction leads one to expect, and what came of it."""
    predictions, margins = predictions_of(outcomes), margins_of(outcomes)[:, 0]
    if plan.loss.predicts_mean:
        return predictions[:, 0], labels
    if plan.loss.task == "multiclass":
        return predictions.max(axis=1), 1.0 * (predictions.argmax(axis=1) == labels)
    if plan.loss.is_tilted:
        return np.full(len(labels), plan.given.quantile or 0.5), 1.0 * (labels <= margins)
    return 1.0 * (margins > 0), labels


class _Sums:
    def __init__(self) -> None:
        self.by_code = np.zeros((0, NOISE + 1))

    def add(self, codes: np.ndarray, terms: F64_2) -> None:
        size = max(len(self.by_code), codes.max(initial=-1) + 1)
        self.by_code = np.pad(self.by_code, ((0, size - len(self.by_code)), (0, 0)))
        self.by_code += np.transpose([np.bincount(codes, term, size) for term in terms])


class _Timeline:
    """Sums over equal stretches of hours or rows, which lengthen as the span grows."""

    def __init__(self) -> None:
        self.step, self.sums = 1, dict[int, F64]()

    def add(self, places: I64, terms: F64_2) -> None:
        if not len(places):
            return
        ends = [places.min(), places.max(), *(at * self.step for at in self.sums)]
        while (max(ends) - min(ends)) // self.step >= MOST_POINTS:
            factor, old, self.sums = 3 if self.step == 1 else 2, self.sums, {}  # to reach a day
            self.step *= factor
            for at, sums in old.items():
                self.sums[at // factor] = self.sums.get(at // factor, 0) + sums
        first = int(places.min()) // self.step
        (new := _Sums()).add(places // self.step - first, terms)
        for at, sums in enumerate(new.by_code, first):
            self.sums[at] = self.sums.get(at, 0) + sums


def _means(sums: F64) -> dict[str, Any]:
    loss, predicted, observed = sums[TOTAL_LOSS:NOISE] / sums[WEIGHT]
    return {"rows": int(sums[ROWS]), "loss": loss, "predicted": predicted, "observed": observed}


class Diagnosis:
    """Is shown every scored row, in the input's order."""

    def __init__(self) -> None:
        self._slicers: dict[Slicer, _Sums] | None = None
        self._by_row, self._by_hour, self._rows = _Timeline(), _Timeline(), 0
        self._whole = np.zeros(NOISE + 1)
        self._has_unit, self._classes = False, _Sums()
        self.numbers: dict[str, F64] = {}
        """Each number column's values in the first batch."""

    def _begin(self, plan: Plan, batch: Batch) -> dict[Slicer, _Sums]:
        roles = plan.schema.roles if isinstance(batch, Table) else {}
        names = [n for n, r in roles.items() if r in ("category", "number", "timestamp")]
        names = [name for name in names if not plan.schema.columns.vector_of(name)]
        slicers = [Slicer(name, plan, batch, MOST_VALUES) for name in names[:MOST_COLUMNS]]
        for slicer in (slicer for slicer in slicers if slicer.column.role == "number"):
            numbers = slicer.field(batch).numbers()
            self.numbers[slicer.column.name] = numbers[np.isfinite(numbers)]
        self._has_unit = plan.loss.margin_has_unit and plan.loss.predicts_mean
        return {slicer: _Sums() for slicer in slicers}

    def add(self, plan: Plan, part: Scored, weights: F64) -> None:
        """With the weights of all the examples."""
        (examples, first, outcomes), batch = part, part.examples.batch
        labels = examples.labels[first : first + len(outcomes)]
        if not len(good := np.flatnonzero(~np.isnan(labels + margins_of(outcomes)[:, 0]))):
            return
        self._slicers = self._begin(plan, batch) if self._slicers is None else self._slicers
        outcomes, rows = outcomes[good], good + first
        (predicted, observed), w = _claims(plan, outcomes, labels[good]), weights[rows]
        noise = w * (predicted - observed) ** 2
        if plan.loss.task != "regression" and plan.loss.name != "hinge":  # none may have come yet
            noise = np.maximum(noise, w * predicted * (1 - predicted))
        terms = np.array(
            [np.ones(len(w)), *(w * v for v in (1, outcomes[:, LOSS], predicted, observed, noise))]
        )
        self._whole += terms.sum(axis=1)
        self._by_row.add(np.arange(self._rows, self._rows + len(rows)), terms)
        self._rows += len(rows)
        if plan.loss.task == "multiclass":
            self._classes.add(labels[good].astype(np.int64), terms)
        for slicer, sums in self._slicers.items():
            sums.add(slicer.codes(field := slicer.field(batch))[rows], terms)
            if slicer is self._clock:
                hours = field.hours(slicer.column.variant)[rows]
                self._by_hour.add(hours[hours != NO_TIME], terms[:, hours != NO_TIME])

    @property
    def _clock(self) -> Slicer | None:
        return next((s for s in self._slicers or () if s.column.role == "timestamp"), None)

    def over_time(self) -> list[dict[str, Any]]:
        """Points `at` a moment, if the rows have times, and else at a count of rows."""
        line = self._by_hour if len(self._by_hour.sums) > 3 else self._by_row
        origin = dt.datetime.combine(ORIGIN, dt.time())

        def place(middle: float) -> Any:
            return middle if line is self._by_row else origin + dt.timedelta(hours=middle)

        full = max((sums[WEIGHT] for sums in line.sums.values()), default=0)
        kept = sorted(at for at, sums in line.sums.items() if sums[WEIGHT] > full / 10)
        return [{"at": place((at + 0.5) * line.step), **_means(line.sums[at])} for at in kept]

    def _miss(self, sums: F64, beside_the_rest: bool = False) -> float:
        """In standard errors, or 0 if it is small or may be chance."""
        whole, expected = self._whole, sums[PREDICTED]
        if beside_the_rest:
            basis = WEIGHT if self._has_unit else PREDICTED
            expected += (whole[OBSERVED] - whole[PREDICTED]) * sums[basis] / (whole[basis] or 1)
        size = abs(expected)
        if self._has_unit:  # where 0 may mean nothing, the usual error is the yardstick
            size = 2 * sums[WEIGHT] * math.sqrt(2 * whole[TOTAL_LOSS] / whole[WEIGHT])
        miss, noise = expected - sums[OBSERVED], math.sqrt(sums[NOISE]) or math.inf
        return miss / noise if abs(miss) > max(SURE * noise, FAR_OFF * size) else 0.0

    def classes(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """The rows of each true class, with those that are least often right first."""
        pairs = zip(names, self._classes.by_code, strict=False)
        found = [{"value": name, **_means(sums)} for name, sums in pairs if sums[WEIGHT]]
        return sorted(found, key=lambda each: each["observed"])

    def _slices(self, slicer: Slicer) -> dict[str | None, F64]:
        assert self._slicers is not None
        pairs = zip(slicer.values, self._slicers[slicer].by_code, strict=False)
        return {value: sums for value, sums in pairs if sums[WEIGHT] and value != OTHERS}

    def days(self) -> list[dict[str, Any]]:
        """Unless they are too many to list, and then only those that are off."""
        days = sorted(p for p in self._slices(self._clock).items() if p[0]) if self._clock else []
        found = [{"value": d, **_means(sums), "is_off": bool(self._miss(sums))} for d, sums in days]
        return found if len(found) <= MOST_DAYS else [d for d in found if d["is_off"]][:MOST_DAYS]

    def worst_slices(self) -> list[dict[str, Any]]:
        """Those that miss, and by more than the rest do, with the surest first."""
        found: list[tuple[float, dict[str, Any]]] = []
        for slicer in self._slicers or ():
            own = [
                (
                    min(abs(alone), abs(beside)),
                    {"column": slicer.column.name, "value": value, **_means(sums)},
                )
                for value, sums in self._slices(slicer).items()
                if (alone := self._miss(sums)) * (beside := self._miss(sums, True)) > 0
            ]
            found += sorted(own, key=lambda pair: -pair[0])[:WORST_OF_A_COLUMN]
        return [each for _, each in sorted(found, key=lambda pair: -pair[0])[:WORST]]
