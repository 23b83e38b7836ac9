"""Columns that tell of the file and not of the next row: row numbers, one-off ids, and the key by
which it is sorted."""

import re

import numpy as np

from leanline.features.encoder import sampled_cells
from leanline.features.schema import SAMPLE_ROWS, Schema
from leanline.features.table.inference import unknown_columns
from leanline.features.table.roles import LIST, Profile, is_named_as_date
from leanline.tune.opening import Opening

FEWEST_VALUES = 200
DISTINCT = 0.995

MISSED_REPEATS = 20
"""So many would have come by chance, if whole numbers in so narrow a range were a quantity."""

_ID_NAME = re.compile(r"(?i:(^|[^a-z])(ids?|index|idx|row|key|no|nr|unnamed)([^a-z]|$)|id$)|^c\d+$")
_PERIOD_NAME = re.compile(r"year|quarter|season|month|week|period", re.IGNORECASE)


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
    steps = np.sign(np.diff(values))
    if not _ID_NAME.search(profile.name) and abs(steps.mean()) < 0.5:
        return False  # such as a rank
    low, high = np.quantile(values, [0.01, 0.99])
    repeats = count * count / (2 * (high - low + 1))
    return not is_whole_opening or repeats > max(MISSED_REPEATS, 4 * (count - profile.distinct()))


def is_grouped(blank: Schema, schema: Schema, opening: Opening) -> bool:
    """Whether the rows come one value of a category at a time, as from folders by site. Their end
    is then no more like the future than their start."""
    cells = unknown_columns(blank.columns, sampled_cells(blank, opening.spaced(SAMPLE_ROWS // 5)))
    for name, role in schema.roles.items():
        is_time = is_named_as_date(name) or _PERIOD_NAME.search(name)
        if role == "category" and name in cells and not is_time:
            profile = Profile(name, cells[name], True)
            runs = np.count_nonzero(profile.ids[1:] != profile.ids[:-1]) + 1
            if 1 < runs == profile.distinct() < profile.count / 4:
                return True
    return False
