"""A scorer as one SQL view, in what DuckDB, PostgreSQL and Spark SQL have in common.

They share no name for a double, so `EXP(0)` makes one. They quote differently, so a character that
could mean something in a string is written as `CHR(n)`.
"""

import itertools
import re
from collections.abc import Sequence

from leanline.errors import UsageError, quoted
from leanline.export.lookups import (
    HOUR,
    KNOT,
    TEXT,
    WHOLE,
    Lookup,
    knots_only_between_values,
    lookups,
)
from leanline.features.table import knots, parts
from leanline.learn.losses.poisson import LARGEST_MARGIN
from leanline.score.description import Curve, Description
from leanline.version import __version__

_UNSAFE = re.compile(r"([\0-\x1f'\\;$])")
_STRING = "VARCHAR(10485760)"
_BLANKS = "' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160)"
_NO_OLD_PREDICTION = """\
-- An error if input already has a column prediction, which would hide the new one
CROSS JOIN (SELECT 0 AS prediction) AS guard WHERE prediction = 0"""


def as_sql(model: Description, for_spark: bool) -> str:
    model.require("SQL", "category", "number", "timestamp")
    return _View(model, for_spark).statement()


def literal(value: object) -> str:
    if isinstance(value, str):
        pieces = enumerate(_UNSAFE.split(value))
        return " || ".join(f"CHR({ord(p)})" if i % 2 else f"'{p}'" for i, p in pieces if p) or "''"
    if isinstance(value, float):  # with an exponent, or it would be a decimal
        return text if "e" in (text := float.__repr__(value)) else f"{text}e0"
    return str(value).upper()


def _total(terms: Sequence[str]) -> str:
    """In halves, since engines limit the depth of an expression."""
    if len(terms) <= 16:
        return "\n    + ".join(terms)
    return f"({_total(terms[: len(terms) // 2])})\n    + ({_total(terms[len(terms) // 2 :])})"


def _curve(curve: Curve, x: str, output: int) -> str:
    """Null where x is."""
    pieces = zip(curve.intercepts[:, output], curve.slopes[:, output], strict=True)
    lines = [f"{literal(a)} + {literal(b)} * {x}" if b else literal(a) for a, b in pieces]
    ends = [*(f"< {literal(p)}" for p in curve.points), f">= {literal(curve.points[-1])}"]
    cases = (f"\n      WHEN {x} {end} THEN {line}" for end, line in zip(ends, lines, strict=True))
    return f"CASE{''.join(cases)} END"


class _View:
    def __init__(self, model: Description, for_spark: bool) -> None:
        self._model, self._for_spark = model, for_spark
        self._outputs = range(len(model.intercept))
        self._terms = [[f"{literal(intercept)} * EXP(0)"] for intercept in model.intercept]
        self._tables: list[str] = []
        self._joins: list[str] = []

    def statement(self) -> str:
        for name in self._model.used:
            field = self._model.fields[name]
            for curve, x in (field.by_z, self._z), (field.by_x, self._x):
                for output in self._outputs if curve else ():
                    assert curve is not None
                    self._terms[output].append(f"COALESCE({_curve(curve, x(name), output)}, 0)")
        for lookup in lookups(self._model):
            self._join(lookup)
        tables = "WITH " + ",\n".join(self._tables) + "\n" if self._tables else ""
        return (
            f"-- A linear model from leanline {__version__}, which scores the table input\n"
            f"CREATE OR REPLACE {'TEMPORARY ' if self._for_spark else ''}VIEW predictions AS\n"
            f"{tables}SELECT input.*,\n  {self._prediction()} AS prediction\n"
            f"FROM input{''.join(self._joins)}\n{_NO_OLD_PREDICTION};\n"
        )

    def _prediction(self) -> str:
        margins, classes = [f"({_total(terms)})" for terms in self._terms], self._model.classes
        if classes:
            cases = (
                f"\n  WHEN {m} THEN {literal(c)}" for m, c in zip(margins, classes, strict=True)
            )
            return f"CASE GREATEST({', '.join([*margins, '-1e300'])}){''.join(cases)} END"
        if self._model.loss == "logistic":  # PostgreSQL refuses to overflow or underflow
            return f"1 / (1 + EXP(-GREATEST(-700, LEAST(700, {margins[0]}))))"
        if self._model.loss == "poisson":
            return f"EXP(GREATEST(-700, LEAST({literal(LARGEST_MARGIN)}, {margins[0]})))"
        return margins[0]

    def _column(self, name: str) -> str:
        mark = "`" if self._for_spark else '"'
        if "\0" in name or (self._for_spark and "${" in name):
            raise UsageError(f"SQL can't name the column {quoted(name)}. Rename it")
        is_plain = re.fullmatch("[a-z_][a-z0-9_]*", name)
        return f"input.{name if is_plain else mark + name.replace(mark, 2 * mark) + mark}"

    def _x(self, name: str) -> str:
        return f"NULLIF({self._column(name)} * EXP(0), 'NaN')"

    def _z(self, name: str) -> str:
        field = self._model.fields[name]
        centre, spread = literal(field.centre), literal(min(field.spread, 1e300))
        return f"(({self._x(name)} - ({centre})) / {spread})"

    def _text(self, name: str) -> str:
        return f"TRIM(BOTH {_BLANKS} FROM CAST({self._column(name)} AS {_STRING}))"

    def _hour_of_week(self, name: str) -> str:
        """Of a timestamp, ISO text or an epoch time. Other text is an error."""
        text, column = f"NULLIF(REPLACE({self._text(name)}, '/', '-'), '')", self._column(name)
        if self._for_spark:  # which writes an instant in the session's zone, and does not say so
            utc = f"CAST(TO_UTC_TIMESTAMP({text}, CURRENT_TIMEZONE()) AS STRING)"
            text = f"IF(TYPEOF({column}) = 'timestamp', {utc}, {text})"

        def digits(source: str, at: str) -> str:
            return f"COALESCE(CAST(NULLIF(SUBSTRING({source}, {at}, 2), '') AS INTEGER), 0)"

        tail = f"REPLACE(SUBSTRING({text}, 17), ':', '')"
        sign = f"(POSITION('+' IN {tail}) + POSITION('-' IN {tail}))"
        zone = f"(60 * {digits(tail, f'{sign} + 1')} + {digits(tail, f'{sign} + 3')})"
        east = f"CASE WHEN {tail} LIKE '%+%' THEN {zone} WHEN {sign} > 0 THEN -{zone} ELSE 0 END"
        days = f"EXTRACT(DOW FROM CAST(SUBSTRING({text}, 1, 10) AS DATE))"
        hour = f"CASE WHEN UPPER({text}) LIKE '%AM' THEN {digits(text, '12')} % 12"
        hour += f" WHEN UPPER({text}) LIKE '%PM' THEN {digits(text, '12')} % 12 + 12"
        hour += f" ELSE {digits(text, '12')} END"
        iso = f"24 * ({days} - EXTRACT(DOW FROM DATE '2024-01-01') + 14) + {hour}"
        iso += f" + FLOOR(({digits(text, '15')} - {east}) / 60e0)"
        epoch = f"CAST({text} AS DECIMAL(38, 6))"
        units = " ".join(f"WHEN {epoch} < 1e{11 + n} THEN 3600e{n}" for n in (0, 3, 6))
        hours = f"FLOOR({epoch} / CASE {units} ELSE 3600e9 END) + 72"
        either = f"CASE WHEN SUBSTRING({text}, 5, 1) = '-' THEN {iso} ELSE {hours} END"
        return f"(CAST({either} AS BIGINT) % 168)"

    def _keys(self, name: str, kind: str) -> list[tuple[str, str | None]]:
        """Each that a row has, with its value unless that is 1."""
        field, x, share = self._model.fields[name], self._x(name), literal(knots.SHARE)
        is_whole = f"{x} = FLOOR({x}) AND ABS({x}) < 1e18"
        if kind == TEXT:
            return [(self._text(name), None)]
        if kind == WHOLE:
            return [(f"CASE WHEN {is_whole} THEN CAST({x} AS BIGINT) END", share)]
        if kind == KNOT:
            assert field.knot is not None
            place = f"({_curve(field.knot, self._z(name), 0)})"
            knot, above = f"CAST(FLOOR({place}) AS BIGINT)", f"({place} - FLOOR({place}))"
            if knots_only_between_values(field):
                knot = f"CASE WHEN NOT ({is_whole}) THEN {knot} END"
            return [(knot, f"{share} * (1 - {above})"), (f"{knot} + 1", f"{share} * {above}")]
        if kind == HOUR:
            return [(f"{self._hour_of_week(name)} % 24", None)]
        faint = literal(parts.FAINT_VALUE) if field.parts & parts.FAINT else None
        return [(f"CAST(FLOOR({self._hour_of_week(name)} / 24e0) AS BIGINT) + 1", faint)]

    def _join(self, lookup: Lookup) -> None:
        table = f"weights_{len(self._tables) + 1}"
        names = [*(f"key_{i}" for i in range(len(lookup.by))), *(f"w_{c}" for c in self._outputs)]
        rows = (", ".join(map(literal, (*key, *w.tolist()))) for key, w in lookup.weights.items())
        values = ",\n".join(f"  ({row})" for row in rows)
        self._tables.append(
            f"{table} AS (SELECT * FROM (VALUES\n{values}\n) AS t({', '.join(names)}))"
        )
        for keys in itertools.product(*(self._keys(*by) for by in lookup.by)):
            alias = f"j{len(self._joins) + 1}"
            matches = " AND ".join(f"{alias}.key_{i} = {key}" for i, (key, _) in enumerate(keys))
            self._joins.append(f"\nLEFT JOIN {table} AS {alias} ON {matches}")
            factors = "".join(f" * {value}" for _, value in keys if value)
            for output in self._outputs:
                self._terms[output].append(f"COALESCE({alias}.w_{output}{factors}, 0)")
