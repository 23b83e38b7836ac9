"""How the rows of an input become features and labels."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from leanline.features.labels import Target
from leanline.features.table import knots
from leanline.features.table.columns import Column, Columns
from leanline.read.batches import Want
from leanline.read.options import ReadOptions, Request, fold
from leanline.settings import Settings

SAMPLE_ROWS = 10_000
"""Roles are inferred from this many rows."""


@dataclass(frozen=True, eq=False)
class Schema:
    """Never changes. What a batch teaches about its columns makes a new one."""

    columns: Columns
    crosses: tuple[tuple[str, ...], ...]
    kind: Literal["table", "sparse"] | None = None
    target: Target | None = None
    header: tuple[str, ...] = ()
    """Of the first table, in order."""
    bags: float | None = None
    """If dicts are bags of words, the largest value that a word may have."""

    @classmethod
    def blank(cls, settings: Settings) -> Self:
        kind: Literal["sparse"] | None = "sparse" if settings.bags else None
        return cls(Columns(settings), settings.crosses, kind, bags=settings.bags)

    def under(self, settings: Settings) -> Self:
        """The same columns, with the roles and crosses that these settings give them."""
        blank, kept = self.blank(settings), []
        for column in self.columns.values():
            role = blank.columns.given_roles.value_for(column.name) or column.role
            if (
                blank.columns.reads(self.columns.vector_of(column.name) or column.name)
                and role != "ignore"
            ):
                kept.append(
                    column if role == column.role else Column(column.name, role, 0, column.usual)
                )
        return dataclasses.replace(self, columns=blank.columns.updated(kept), crosses=blank.crosses)

    def with_columns(self, columns: Iterable[Column]) -> Self:
        return dataclasses.replace(self, columns=self.columns.updated(columns))

    @property
    def label(self) -> str:
        return self.columns.label

    @functools.cached_property
    def roles(self) -> dict[str, str]:
        return {name: column.role for name, column in self.columns.items()}

    @functools.cached_property
    def resolved_crosses(self) -> tuple[tuple[str, ...], ...]:
        """With their columns spelled as the schema has them."""

        def spelled(name: str) -> str:
            return column.name if (column := self.columns.find(name)) else name

        return tuple(tuple(map(spelled, cross)) for cross in self.crosses)

    def want(self, name: str, labelled: bool, growing: bool) -> Want:
        """How a column is best read, with or without labels, and when new columns are welcome."""
        if self.columns.is_special(name):
            classes = fold(name) == fold(self.label) and not (
                self.target and self.target.is_numeric
            )
            return Want.NOTHING if not labelled else Want.TEXT if classes else Want.NUMBERS
        if column := self.columns.find(name):
            return Want.NUMBERS if column.role == "number" else Want.TEXT
        return Want.SAMPLE if growing and self.columns.reads(name) else Want.NOTHING

    def request(self, options: ReadOptions, needs_label: bool) -> Request:
        sampled = SAMPLE_ROWS if self.kind is None else 0
        columns = self.header, self.roles, self.columns.reads
        return Request(options, self.label, needs_label, *columns, sampled=sampled)

    def without_samples(self) -> Self:
        """With no value that a number column was still measuring its scale on."""
        return self.with_columns(
            dataclasses.replace(c, scale=c.scale[: knots.VALUES]) for c in self.columns.values()
        )

    def describe(self) -> dict[str, Any]:
        """As JSON."""
        return {
            "kind": self.kind,
            "target": self.target and asdict(self.target),
            "header": self.header,
            "columns": [asdict(column) for column in self.columns.values()],
        }

    def restored(self, described: Mapping[str, Any]) -> Self:
        if target := described["target"]:
            target = Target(**{**target, "classes": tuple(target["classes"])})
        columns = (Column(**{**c, "scale": tuple(c["scale"])}) for c in described["columns"])
        return dataclasses.replace(
            self.with_columns(columns),
            kind=described["kind"],
            target=target,
            header=tuple(described["header"]),
        )
