"""Give roles to the columns that a sample of rows brings."""

import fnmatch
import functools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from leanline.errors import DataError, UsageError, quoted
from leanline.features.crosses import WILDCARD
from leanline.features.rows import LARGEST_VALUE
from leanline.features.table import knots
from leanline.features.table.columns import Column, Columns
from leanline.features.table.roles import LIST, Profile, Sample
from leanline.features.table.steps import LISTS
from leanline.features.table.timestamps import FORMATTED
from leanline.jit import I32
from leanline.parallel import run_all
from leanline.read.batches import Grid
from leanline.read.options import fold, tidy_name

WORTH_THREADS = 2000
"""Rows."""

Samples: TypeAlias = Sequence[tuple[Grid, I32]]
"""Grids, each with some of its rows."""


def unknown_columns(columns: Columns, samples: Samples) -> dict[str, Sample]:
    """The cells of each column that has no role yet."""
    parts: dict[str, list[tuple[Grid, I32, int]]] = {}
    spelled: dict[str, str] = {}
    for grid, rows in samples:
        beside = set(grid.shapes[0].names) if grid.shapes else set()
        for name, cells, form in _unknown_cells(columns, grid, rows):
            # Names that differ in case are one column, unless a row has both.
            if not (name in beside and spelled.get(fold(name)) in beside):
                name = spelled.setdefault(fold(name), name)
            parts.setdefault(name, []).append((grid, cells, form))
    return dict(parts)


def _unknown_cells(columns: Columns, grid: Grid, rows: I32) -> Iterable[tuple[str, I32, int]]:
    unknown, cells = [columns.bind(shape).unknown for shape in grid.shapes], grid.cells
    if len(grid.shapes) == 1:
        (names, forms), firsts = grid.shapes[0], cells.firsts[rows]
        return [(tidy_name(names[at]), firsts + at * cells.stride, forms[at]) for at in unknown[0]]
    found: dict[str, list[int]] = {}
    for first, shape in zip(cells.firsts[rows].tolist(), cells.shapes[rows].tolist(), strict=True):
        for at in unknown[shape]:
            found.setdefault(grid.shapes[shape].names[at], []).append(first + at * cells.stride)
    return [(tidy_name(name), np.array(cells, np.int32), 0) for name, cells in found.items()]


def new_columns(
    columns: Columns, samples: Samples, scaled: bool = False, provisional: bool = False
) -> list[Column]:
    """The unknown columns that have values in the samples. If `scaled`, numbers take their scales
    from them too. If `provisional`, a column that is still ambiguous is a category for now."""
    total = sum(len(rows) for _, rows in samples)
    unknown = unknown_columns(columns, samples)
    widest = max((len(shape.names) for grid, _ in samples for shape in grid.shapes), default=0)
    if unknown and len(columns) + len(unknown) > columns.most + widest:
        raise DataError(
            f"the rows have brought over {columns.most:,} keys, the limit under this --memory. If "
            f"keys such as {quoted(next(reversed(unknown)))} are values, give them as a list"
        )

    def inferred(name: str, sample: Sample) -> Column | None:
        is_position = columns.vector_of(name) is not None
        given = columns.given_roles.value_for(name) or ("number" if is_position else None)
        may_be_time = given in (None, "timestamp")
        profile = Profile(name, sample, may_be_time or (scaled and given == "number"))
        form = profile.time_format(columns.time_formats, bool(given)) if may_be_time else ""
        try:
            variant = FORMATTED if form else profile.date_order() if given == "timestamp" else 0
            role = (given or "timestamp", variant) if given or form else profile.role()
        except DataError:
            if given or not provisional:
                raise
            role = "category", 0
        if role == ("category", 0) and (profile.kinds == LIST).any():
            role = "category", LISTS
        if not profile.count or not role:
            return None
        numbers = profile.numbers() if scaled and role[0] == "number" else np.empty(0)
        scale, is_usual = knots.measured(numbers), 2 * profile.count > total and not is_position
        deviation = float(np.clip(numbers, -LARGEST_VALUE, LARGEST_VALUE).std()) if scale else 0.0
        return Column(name, *role, is_usual, scale, form, deviation)

    jobs = (functools.partial(inferred, *column) for column in unknown.items())
    return list(filter(None, run_all(jobs, threads=total > WORTH_THREADS)))


def check_options(columns: Columns, crosses: Iterable[Sequence[str]], names: Sequence[str]) -> None:
    """An option that names no column of the input is most likely misspelled."""
    folded, roles = set(map(fold, names)), dict[str, str]()
    options = [*columns.given_roles.by_value.items()]
    options += [("parts", patterns) for patterns in columns.given_parts.by_value.values()]
    for option, patterns in options:
        for pattern in patterns:
            if fold(pattern) not in folded and not fnmatch.filter(folded, fold(pattern)):
                raise UsageError(
                    f"--{option} {pattern} matches no column. "
                    f"The columns are: {', '.join(names[:50])}"
                )
            if option != "parts" and roles.setdefault(fold(pattern), option) != option:
                raise UsageError(f"{pattern} is given two roles")
    check_crosses(crosses, [n for n in names if columns.reads(n) and not columns.is_special(n)])


def check_crosses(crosses: Iterable[Sequence[str]], features: Sequence[str]) -> None:
    folded = set(map(fold, features))
    for name in sorted({name for cross in crosses for name in cross} - {WILDCARD}):
        if fold(name) not in folded:
            raise UsageError(
                f"--cross names {name!r}, which is not a feature column. "
                f"Those are: {', '.join(features[:50])}"
            )
