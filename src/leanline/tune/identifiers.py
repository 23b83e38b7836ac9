"""Columns that name a row and say nothing about the next: row numbers and one-off ids."""

import numpy as np

from leanline.features.encoder import sampled_cells
from leanline.features.schema import SAMPLE_ROWS, Schema
from leanline.features.table.inference import unknown_columns
from leanline.features.table.roles import LIST, Profile
from leanline.tune.opening import Opening

FEWEST_VALUES = 200
DISTINCT = 0.995

MISSED_REPEATS = 20
"""So many would have come by chance, if whole numbers in so narrow a range were a quantity."""


def identifiers(blank: Schema, schema: Schema, opening: Opening) -> dict[str, str]:
    """Among the columns whose roles were inferred, each with what it is."""
    inferred = (
        c for c in schema.columns.values() if not blank.columns.given_roles.value_for(c.name)
    )
    found = {c.name: c.role for c in inferred if c.role in ("category", "number")}
    for rows in sorted({min(most, opening.rows) for most in (SAMPLE_ROWS // 5, opening.rows)}):
        if found:  # most columns repeat within the first, small, sample
            cells = unknown_columns(blank.columns, sampled_cells(blank, opening.spaced(rows)))
            found = {
                name: role
                for name, role in found.items()
                if name in cells
                and _never_repeats(Profile(name, cells[name], True), role, rows == opening.rows)
            }
    if len(found) == len(schema.columns):
        return {}
    return {
        name: "row number" if role == "number" else "one-off id" for name, role in found.items()
    }


def _never_repeats(profile: Profile, role: str, is_whole_opening: bool) -> bool:
    count = profile.count
    if count < FEWEST_VALUES or profile.distinct() < DISTINCT * count:
        return False
    if role == "category":
        return not (profile.kinds == LIST).any()
    values = profile.numbers()
    if len(values) < DISTINCT * count or (values != np.floor(values)).any():
        return False
    low, high = np.quantile(values, [0.01, 0.99])
    repeats = count * count / (2 * (high - low + 1))
    return not is_whole_opening or repeats > max(MISSED_REPEATS, 4 * (count - profile.distinct()))
