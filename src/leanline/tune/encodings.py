"""Propose other encodings of the columns, which the judge then accepts or not."""

import glob
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from leanline.features.keys import distinct, seed_and_group
from leanline.features.table import parts
from leanline.model.plan import Plan
from leanline.tune.opening import Opening
from leanline.tune.sample import Encoded, Picked
from leanline.tune.screening import Factor, Residuals, constant_factor, factors_of

LEAST_NATS = 3.0

ID_RATIO, SMOOTH_RATIO = 2.0, 1.25
"""What a column's exact values gain, over what its ranges gain: above the first its order means
nothing, and below the second it means all."""

FEW_VALUES = 12
"""So few are crossed by value, whatever they gain."""

SCREENED_ROWS = 1 << 16

MANY_NUMBERS, STRONGEST = 32, 16
"""Of many, those that say most alone keep the parts that crosses need."""


class Gains(NamedTuple):
    by_range: float
    by_value: float


def with_parts(plan: Plan, chosen: Mapping[str, int]) -> Plan:
    """For these columns, in place of what was chosen before."""
    columns = plan.schema.columns
    options = dict(option.rsplit("=", 1) for option in plan.chosen.get("parts", ()))
    for name, bits in chosen.items():
        options[glob.escape(name)] = parts.spelled(bits, columns[name].role)
        usual = parts.USUAL[columns[name].role]
        if bits == (parts.LINE if "*" in options and columns[name].role == "number" else usual):
            del options[glob.escape(name)]
    return plan.recoding(parts=[f"{name}={spelled}" for name, spelled in options.items()])


def is_wide(plan: Plan, opening: Opening, picked: Picked) -> bool:
    """Whether it has so many numbers that trials can't afford all their parts on all the rows."""
    is_cut = sum(len(rows) for _, rows in picked) < opening.rows
    return is_cut and len(open_columns(plan, "number")) > MANY_NUMBERS


def with_lines(plan: Plan) -> Plan:
    return plan.recoding(parts=["*=line"])


def unclipped(plan: Plan) -> Plan | None:
    """With straight lines for the numbers that no cross needs. A sum of skewed amounts is mostly
    its far values, of which bends see too few."""
    names = uncrossed(plan)
    return with_parts(plan, dict.fromkeys(names, parts.SCALED)) if names else None


def uncrossed(plan: Plan) -> list[str]:
    """The open columns of numbers that are in no cross."""
    crossed = {name for cross in plan.schema.resolved_crosses for name in cross}
    return [name for name in open_columns(plan, "number") if not crossed & {name, "*"}]


def open_columns(plan: Plan, role: str) -> list[str]:
    """Those whose parts were not given."""
    given = Plan.blank(plan.given).schema.columns.given_parts
    return [n for n, r in plan.schema.roles.items() if r == role and not given.value_for(n)]


class Numbers:
    """The columns of numbers, each by its ranges and, if whole, by its values."""

    def __init__(self, plan: Plan, encode: Callable[[Plan], Encoded]) -> None:
        self.names = open_columns(plan, "number")
        kept = {*self.names, *map(plan.schema.columns.vector_of, self.names)}
        others = [glob.escape(name) for name in plan.schema.roles.keys() - kept]
        both = dict.fromkeys(self.names, parts.BENDS | parts.VALUES | parts.RANGES)
        rows = encode(with_parts(plan.recoding(ignore=others), both)).rows
        self._rows = min(len(rows.indptr) - 1, SCREENED_ROWS)
        groups = {seed_and_group(name)[1]: name for name in self.names}
        apart = {group - 1: name for group, name in groups.items()}
        found = factors_of(rows, self._rows, groups | apart)
        self._ranges = {name: found[group] for group, name in groups.items() if group in found}
        self._values = {
            name: found[group]
            for group, name in apart.items()
            if group in found and found[group].width > 0.95 * self._ranges[name].width
        }

    def is_whole(self, name: str) -> bool:
        return name in self._values

    def has_many_values(self, name: str) -> bool:
        return self.is_whole(name) and len(np.unique(self._values[name].keys[:4096])) > FEW_VALUES

    def repeats(self, name: str) -> bool:
        """Whether a later row is likely to have a value that an earlier one had."""
        keys = self._values[name].keys
        return 2 * len(distinct(keys)[1]) < len(keys)

    def keep_promising(self, untrained: Residuals, beyond_lines: Residuals) -> None:
        alone, rest = self.gains(untrained, self.names), self.gains(beyond_lines, self.names)
        strongest = sorted(self.names, key=lambda name: -max(alone[name]))[:STRONGEST]
        self.names = [
            name
            for name in self.names
            if parts_that_help(rest[name]) != parts.LINE
            or (name in strongest and max(alone[name]) > LEAST_NATS)
        ]

    def gains(self, residuals: Residuals, names: Iterable[str]) -> dict[str, Gains]:
        rows = min(self._rows, residuals.rows)
        one = constant_factor(rows)

        def gain(factor: Factor | None) -> float:
            return residuals.gain(factor, one, rows) if factor else 0.0

        return {n: Gains(gain(self._ranges.get(n)), gain(self._values.get(n))) for n in names}


def as_ids(plan: Plan, gains: Mapping[str, Gains]) -> Plan | None:
    """Whole numbers whose order says little become categories."""
    given = Plan.blank(plan.given).schema.columns.given_roles
    ids = [
        glob.escape(name)
        for name, (by_range, by_value) in gains.items()
        if by_value > ID_RATIO * by_range + LEAST_NATS and not given.value_for(name)
    ]
    return plan.recoding(category=ids) if ids else None


def crossed_by_range(plan: Plan, gains: Mapping[str, Gains]) -> Plan:
    """Whole numbers whose exact values add little to their ranges."""
    smooth = [
        name
        for name, (by_range, by_value) in gains.items()
        if plan.schema.roles[name] == "number" and by_value <= SMOOTH_RATIO * by_range + LEAST_NATS
    ]
    return with_parts(plan, dict.fromkeys(smooth, parts.USUAL["number"] | parts.RANGES))


def parts_that_help(gains: Gains) -> int:
    """From what a column still gains beyond a straight line."""
    bends = parts.BENDS | parts.TAILS if gains.by_range > LEAST_NATS / 3 else 0
    return parts.LINE | bends | (parts.VALUES if gains.by_value > gains.by_range + 1 else 0)
