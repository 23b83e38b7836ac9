"""Columns of categories, tags and numbers."""

import bisect
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from leanline.errors import DataError
from leanline.features.table.items import SEPARATORS, WRAPPING
from leanline.features.table.knots import SHARE
from leanline.features.table.parts import BENDS, RANGES, VALUES
from leanline.features.table.plain_cells import (
    BLANKS,
    as_number,
    as_value,
    composed,
    is_missing_text,
    trimmed_text,
)
from leanline.read.spelling import LIST_MARK

Tokens = dict[str, float]


class PerClass(tuple[float, ...]):
    """A weight for each class, which adds and multiplies as one number would."""

    def __add__(self, other: Any) -> "PerClass":
        return PerClass(map(sum, zip(self, other, strict=True))) if other else self

    def __mul__(self, factor: Any) -> "PerClass":
        return PerClass(weight * factor for weight in self)

    __radd__ = __add__


def as_weight(value: Any) -> Any:
    return PerClass(value) if isinstance(value, list) else value


def tally(tokens: Iterable[str]) -> Tokens:
    counts: Tokens = {}
    for token in tokens:
        counts[token] = counts.get(token, 0.0) + 1
    return counts


def items_in(text: str) -> list[str]:
    return [trimmed_text(item).strip(WRAPPING) for item in re.split(f"[{SEPARATORS}]", text)]


class Column:
    """Reads a cell as tokens, each with a value."""

    def __init__(self, name: str, details: dict[str, Any], weights: dict[str, Any]) -> None:
        self.name, self.details, self.parts = name, details, details["parts"]
        self.weights = {token: as_weight(weight) for token, weight in weights.items()}

    def tokens(self, cell: Any) -> Tokens:
        return {}

    def crossed(self, cell: Any) -> Tokens:
        """Those that take part in crosses."""
        return self.tokens(cell)

    def score(self, cell: Any) -> Any:
        """Its own part of the margin."""
        weights = self.weights
        return sum(weights[t] * value for t, value in self.tokens(cell).items() if t in weights)

    def refusal(self, cell: Any, kind: str) -> DataError:
        return DataError(f"column {self.name!r}: {cell!r} is not {kind}")


class Category(Column):
    def tokens(self, cell: Any) -> Tokens:
        text = composed(cell)
        if text[:1] == LIST_MARK:
            return tally(as_value(trimmed_text(item)) for item in text.split(LIST_MARK))
        return {as_value(trimmed_text(text)): 1.0}

    def score(self, cell: Any) -> Any:
        if type(cell) is int:
            return self.weights.get(str(cell), 0.0)
        if type(cell) is not str or not cell.isascii() or cell.strip(BLANKS) is not cell:
            return super().score(cell)
        return self.weights.get(cell) or self.weights.get(as_value(cell), 0.0)


class Tags(Column):
    def tokens(self, cell: Any) -> Tokens:
        return tally(map(as_value, items_in(composed(cell))))


class Vector(Column):
    def positions(self, cell: Any) -> dict[str, str]:
        """Each is a number column of its own."""
        items = items_in(composed(cell).removeprefix(LIST_MARK))
        return {f"{self.name}.{at}": item for at, item in enumerate(items)}


def knot_token(knot: int) -> str:
    """No cell is written so, since cells are trimmed."""
    return f" knot {knot}"


def as_function(curve: dict[str, Any] | None) -> Callable[[float], Any] | None:
    """Straight between its points, and level outside them."""
    if not curve:
        return None
    points, weights = curve["points"], (map(as_weight, curve[n]) for n in ("intercepts", "slopes"))
    pieces = list(zip(*weights, strict=True))

    def at(x: float) -> Any:
        intercept, slope = pieces[bisect.bisect(points, x)]
        return intercept + slope * x

    return at


class Number(Category):
    """Two curves, one of x and one of z = (x − centre) / spread, and a weight for each whole
    value. A model that has met words here takes those as categories."""

    def __init__(self, name: str, details: dict[str, Any], weights: dict[str, Any]) -> None:
        super().__init__(name, details, weights)
        self.centre, self.spread = details["centre"], details["spread"]
        self.by_z, self.by_x, self.knot = (
            as_function(details[n]) for n in ("by_z", "by_x", "knot")
        )

    def tokens(self, cell: Any) -> Tokens:
        """Of a cell that is no number."""
        text = trimmed_text(composed(cell))
        if not self.details["variant"] or re.fullmatch(r"(?i)[-+]?inf(inity)?", text):
            raise self.refusal(cell, "a finite number")
        return {} if is_missing_text(text) else super().tokens(cell)

    def is_value(self, x: float) -> bool:
        return bool(self.parts & VALUES) and x.is_integer() and abs(x) < 1e18

    def score(self, cell: Any) -> Any:
        if not math.isfinite(x := as_number(cell)):
            return Column.score(self, cell) if x == x else 0.0
        total = self.by_z((x - self.centre) / self.spread) if self.by_z else 0.0
        if self.by_x:
            total += self.by_x(x)
        if self.weights and self.is_value(x):
            total += self.weights.get(str(int(x)), 0.0) * SHARE
        return total

    def crossed(self, cell: Any) -> Tokens:
        """A whole number's value, or else the two knots that it lies between."""
        if not math.isfinite(x := as_number(cell)):
            return self.tokens(cell) if x == x else {}
        if self.is_value(x) and not self.parts & RANGES:
            return {str(int(x)): SHARE}
        if not (self.knot and self.parts & BENDS):
            return {}
        knot, share = divmod(self.knot((x - self.centre) / self.spread), 1)
        return {
            knot_token(int(knot)): SHARE * (1 - share),
            knot_token(int(knot) + 1): SHARE * share,
        }
