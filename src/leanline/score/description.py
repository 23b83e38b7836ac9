"""A scorer in plain terms, with no key or slot. Every export and every drawn effect starts here.

A margin is the intercept, plus two curves for each number, plus a weight for each token of a column
and for each combination of tokens in a cross, times their values.
"""

import collections
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from leanline.errors import UsageError, listed
from leanline.features.crosses import spelled_out
from leanline.features.keys import key_in
from leanline.features.sparse.dict_words import readings
from leanline.features.table import knots, parts
from leanline.features.table.columns import Column, Columns
from leanline.jit import F64, F64_2
from leanline.learn.arrays import FIRST_SLOT, INTERCEPT
from leanline.model.scorer import Scorer

Token: TypeAlias = str | int
"""A value, a word or a part of a time; or else a knot of a number's bends."""

_TIME = r"(?P<time>\.(?:hour|weekday)=\d+)"
_SUFFIX = re.compile(
    rf"[=:](?P<value>.*)|{_TIME}|~(?P<near>[-+]?\d+)|@(?P<sign>-?)2\^(?P<far>-?\d+)|", re.DOTALL
)
_LARGEST = 1e150


class Curve(NamedTuple):
    """Straight between its points, and level outside them. Where i points are at or below x, it is
    `intercepts[i] + slopes[i] * x`, for each output."""

    points: F64
    intercepts: F64_2
    slopes: F64_2

    @classmethod
    def through(cls, points: F64, values: F64_2) -> "Curve":
        slopes = np.diff(values, axis=0) / np.diff(points)[:, None]
        nearer = np.arange(len(slopes)) + (np.abs(points[1:]) < np.abs(points[:-1]))  # to 0
        intercepts = values[nearer] - slopes * points[nearer, None]
        level = np.zeros_like(values[:1])
        return cls(
            points,
            np.vstack([values[0], intercepts, values[-1]]),
            np.vstack([level, slopes, level]),
        )

    def at(self, x: F64) -> F64_2:
        piece = self.points.searchsorted(x, "right")
        return self.intercepts[piece] + self.slopes[piece] * x[:, None]


@dataclass(frozen=True)
class Field:
    """A column, with what reading it takes. For a number, z is (x − centre) / spread."""

    column: Column
    parts: int
    centre: float
    spread: float
    by_z: Curve | None
    by_x: Curve | None
    knot: Curve | None
    """Where z lies among the knots that crosses use. Its two neighbours share the value."""


@dataclass(frozen=True)
class Description:
    loss: str
    classes: list[Any]
    """If the prediction is one of them."""
    intercept: F64
    fields: dict[str, Field]
    """Empty for a model of sparse text, whose terms are of namespaces."""
    terms: dict[tuple[str, ...], dict[tuple[Token, ...], F64]]
    """The weights of each column and cross, by token."""

    @property
    def used(self) -> list[str]:
        """The columns that bear on a score."""
        named = {name for term in self.terms for name in term}
        return [n for n, f in self.fields.items() if n in named or f.by_z or f.by_x]

    def require(self, target: str, *roles: str) -> None:
        """Refuse what a target can't express: other roles, lists, and words among numbers."""
        if not self.fields:
            raise UsageError(f"{target} needs columns, which sparse input has not. Export to .py")
        for name in self.used:
            column, owner = self.fields[name].column, self.fields.get(name.rpartition(".")[0])
            what = "" if column.role in roles else f"the {column.role} column"
            if owner and owner.column.role == "vector":
                name, what = owner.column.name, "the vector column"
            elif column.role == "category" and column.variant:
                what = "the lists in column"
            elif column.role == "timestamp" and (column.variant or column.format):
                what = "the format of the times in column"
            elif column.role == "number" and not all(map(is_whole, self.values_of(name))):
                what = "the words among the numbers of column"
            if what:
                raise UsageError(
                    f"{target} can't express {what} {listed([name])}. Export to .py, or train "
                    f"with --ignore {name!r}"
                )

    def values_of(self, name: str) -> Iterator[str]:
        for term, weights in self.terms.items():
            for at in (at for at, column in enumerate(term) if column == name):
                yield from (t for tokens in weights if isinstance(t := tokens[at], str))


def is_whole(token: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", token))


class _Feature(NamedTuple):
    owner: str
    part: int
    """`parts.VALUES` for any token that is text."""
    token: Any


def describe(scorer: Scorer) -> Description:
    """The scorer must have its names."""
    plan, weights, schema = scorer.plan, scorer.weights.values, scorer.plan.schema
    slots = np.arange(FIRST_SLOT, len(weights))
    parents = list(map(scorer.vocabulary.parents, slots.tolist()))
    parse = _table_feature(schema.columns) if schema.kind == "table" else _sparse_feature
    names = zip(parents, scorer.vocabulary.names(slots).to_pylist(), strict=True)
    features = {keys[0]: parse(name, keys[0]) for keys, name in names if len(keys) == 1}
    owners = sorted({feature.owner for feature in features.values() if feature})
    crosses = {tuple(sorted(c)) for c in spelled_out(schema.resolved_crosses, owners)}
    terms: dict[tuple[str, ...], dict[tuple[Token, ...], F64]] = collections.defaultdict(dict)
    own: dict[tuple[str, int], dict[Any, F64]] = collections.defaultdict(dict)
    for keys, weight in zip(parents, weights[FIRST_SLOT:], strict=True):
        found = sorted(filter(None, map(features.get, keys)), key=lambda feature: feature.owner)
        term = tuple(feature.owner for feature in found)
        if len(found) < len(keys) or not weight.any():
            continue
        if len(term) == 1 and found[0].part != parts.VALUES:
            own[found[0][:2]][found[0].token] = weight
        elif len(term) == 1 or term in crosses:  # an earlier plan may have left others
            terms[term][tuple(feature.token for feature in found)] = weight
    fields = {
        name: _field(column, schema.columns, own, terms) for name, column in schema.columns.items()
    }
    classes = plan.target.values() if plan.loss.task == "multiclass" else []
    intercept = weights[INTERCEPT] * plan.given.intercept + plan.baselines
    return Description(plan.loss.name, classes, intercept, fields, dict(terms))


def _sparse_feature(name: str, key: int) -> _Feature | None:
    """Its key tells which caret, if any, ends the namespace."""
    found = (pair for pair in readings(name) if "^" not in name or key_in(*pair) == key)
    return next((_Feature(space, parts.VALUES, token) for space, token in found), None)


def _table_feature(columns: Mapping[str, Column]) -> Callable[[str, int], _Feature | None]:
    sizes = sorted(set(map(len, columns)), reverse=True)

    def reading(owner: str, suffix: str) -> _Feature | None:
        if owner not in columns or not (match := _SUFFIX.fullmatch(suffix)):
            return None
        if match["near"]:
            return _Feature(owner, parts.BENDS, int(match["near"]))
        if match["far"]:
            return _Feature(owner, parts.TAILS, (-1 if match["sign"] else 1, int(match["far"])))
        if not suffix:
            return _Feature(owner, parts.LINE, 0)
        return _Feature(owner, parts.VALUES, match["time"] or match["value"])

    def parse(name: str, key: int) -> _Feature | None:
        """Where one column's name begins another's, the key tells whose feature it is."""
        found = [f for n in sizes if n <= len(name) and (f := reading(name[:n], name[n:]))]
        if len(found) > 1:
            found = [f for f in found if _key(f) == key]
        return found[0] if found else None

    return parse


def _key(feature: _Feature) -> int:
    owner, part, token = feature
    if part == parts.VALUES:
        return key_in(owner, token)
    return knots.key_of_knot(
        owner, part, 2 * token[1] + (token[0] < 0) if part == parts.TAILS else token
    )


def _field(
    column: Column,
    columns: Columns,
    own: Mapping[tuple[str, int], dict[Any, F64]],
    terms: Mapping[tuple[str, ...], Mapping[tuple[Token, ...], F64]],
) -> Field:
    chosen, scale = columns.parts_of(column), columns.scale_of(column)
    name, by_z, by_x = column.name, list[tuple[F64, F64_2]](), list[tuple[F64, F64_2]]()
    if (line := own.get((name, parts.LINE))) and chosen & (parts.LINE | parts.SCALED | parts.RAW):
        end = knots.LINE_CLIP if chosen & parts.LINE else knots.Z_CLIP
        points = np.array([-1.0, 0, 1]) * (_LARGEST if chosen & parts.RAW else end)
        values = np.outer(points * (knots.SHARE if chosen & parts.LINE else 1), line[0])
        (by_x if chosen & parts.RAW else by_z).append((points, values))
    if chosen & parts.BENDS and (bends := own.get((name, parts.BENDS))):
        by_z.append(_hats(bends, knots.z_of_knot, knots.SHARE))
    for sign in (-1, 1) if chosen & parts.TAILS else ():
        if tails := {k: w for (s, k), w in own.get((name, parts.TAILS), {}).items() if s == sign}:
            points, values = _hats(tails, lambda k: 2.0 ** np.clip(k, -1000, 1023), knots.FAR_SHARE)
            by_x.append((sign * points[::sign], values[::sign]))
    crossed = [
        tokens[at]
        for term, weights in terms.items()
        for at in range(len(term))
        for tokens in (weights if term[at] == name and column.role == "number" else ())
        if isinstance(tokens[at], int)
    ]
    knot = None
    if crossed and chosen & parts.BENDS:
        span = np.arange(min(crossed) - 1, max(crossed) + 2)  # type: ignore[operator]
        knot = _summed([(knots.z_of_knot(span), span[:, None] * 1.0)], knots.Z_CLIP)
    curves = _summed(by_z, knots.Z_CLIP), _summed(by_x, np.inf)
    return Field(column, chosen, *knots.centre_and_spread(scale), *curves, knot)


def _hats(
    weights: Mapping[int, F64], place: Callable[[Any], F64], share: float
) -> tuple[F64, F64_2]:
    """The line through the weights of some knots, which is 0 at all the others."""
    span = sorted({knot + step for knot in weights for step in (-1, 0, 1)})
    none = np.zeros_like(next(iter(weights.values())))
    return place(np.array(span)), share * np.array([weights.get(knot, none) for knot in span])


def _summed(lines: list[tuple[F64, F64_2]], limit: float) -> Curve | None:
    if not lines:
        return None
    points = np.unique(np.clip(np.concatenate([points for points, _ in lines]), -limit, limit))
    values = sum(np.transpose([np.interp(points, x, y) for y in ys.T]) for x, ys in lines)
    return Curve.through(points, np.asarray(values))
