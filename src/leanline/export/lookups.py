"""The tables of a target that matches cells as they are, with no code to tidy them."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from leanline.features.table import parts
from leanline.jit import F64
from leanline.score.description import Description, Field

TEXT, WHOLE, KNOT, HOUR, WEEKDAY = "text", "whole", "knot", "hour", "weekday"
"""What a column is looked up by."""


class Lookup(NamedTuple):
    by: tuple[tuple[str, str], ...]
    """Columns, each with what is taken of it."""
    weights: dict[tuple[str | int, ...], F64]
    is_crossed: bool


def lookups(model: Description) -> Iterator[Lookup]:
    """A row has one key in each, except that it lies between two knots."""
    for term, weights in model.terms.items():
        tables: dict[tuple[str, ...], dict[tuple[str | int, ...], F64]] = {}
        for tokens, weight in weights.items():
            fields = (model.fields[name] for name in term)
            keys = [_key(f, token, len(term) > 1) for f, token in zip(fields, tokens, strict=True)]
            if None not in keys:
                kinds, spellings = zip(*keys, strict=True)
                table = tables.setdefault(kinds, {})
                table |= dict.fromkeys(itertools.product(*spellings), weight)
        for kinds, table in tables.items():
            yield Lookup(tuple(zip(term, kinds, strict=True)), table, len(term) > 1)


def _key(
    field: Field, token: str | int, is_crossed: bool
) -> tuple[str, Iterable[str | int]] | None:
    """None if the column, as it is read now, never gives this token."""
    role, chosen = field.column.role, field.parts
    if isinstance(token, int):
        return (KNOT, [token]) if field.knot else None
    if role == "number":
        is_taken = chosen & parts.VALUES and not (is_crossed and chosen & parts.RANGES)
        return (WHOLE, [int(token)]) if is_taken else None
    if role == "timestamp":
        kind, _, number = token[1:].partition("=")
        return (kind, [int(number)]) if chosen & parts.BY_ROLE[role].get(kind, 0) else None
    return TEXT, _spellings(token)


def _spellings(value: str) -> list[str]:
    """The other ways to write a value, which a column of another type would have."""
    if value in ("true", "false"):
        return [value, value.title(), value.upper()]
    if re.fullmatch(r"-?[0-9]+", value):
        return [value, f"{value}.0"]
    return list(dict.fromkeys([value, unicodedata.normalize("NFD", value)]))


def knots_only_between_values(field: Field) -> bool:
    """Whether a whole number crosses by its value instead."""
    return field.parts & (parts.VALUES | parts.RANGES) == parts.VALUES
