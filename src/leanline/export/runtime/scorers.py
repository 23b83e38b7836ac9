"""From a row to its prediction."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from leanline.export.runtime.columns import Column, Tokens, as_weight
from leanline.learn.losses.poisson import LARGEST_MARGIN
from leanline.read.dicts import Row, flattened
from leanline.read.options import fold, tidy_name
from leanline.read.spelling import cell_text

SIMPLE_TYPES = {str, int, float, bool, type(None)}


def crossed_sum(weights: dict[str, Any], tokens: Sequence[Tokens]) -> Any:
    """Weights are nested by the tokens of each column in turn."""
    total, rest = 0.0, tokens[1:]
    for token, value in tokens[0].items():
        if found := weights.get(token):
            total += (crossed_sum(found, rest) if rest else as_weight(found)) * value
    return total


class Scorer:
    def __init__(self, model: dict[str, Any]) -> None:
        self.model, self.intercept = model, as_weight(model["intercept"])

    def margins(self, row: Row) -> Any:
        """The linear score, or one for each class."""
        raise NotImplementedError

    def predict(self, row: Row) -> Any:
        margin, loss, classes = self.margins(row), self.model["loss"], self.model["classes"]
        if classes:
            return classes[margin.index(max(margin))] if classes[1:] else classes[0]
        if loss == "logistic":
            return 1 / (1 + math.exp(min(-margin, 700)))
        return math.exp(min(margin, LARGEST_MARGIN)) if loss == "poisson" else margin


class TableScorer(Scorer):
    def __init__(self, model: dict[str, Any], readers: Mapping[str, type[Column]]) -> None:
        super().__init__(model)
        own = {t["columns"][0]: t["weights"] for t in model["terms"] if len(t["columns"]) == 1}
        self.columns = {
            name: readers[details["role"]](name, details, own.get(name, {}))
            for name, details in model["columns"].items()
        }
        self.crosses = [term for term in model["terms"] if len(term["columns"]) > 1]
        self.crossed = {name for term in self.crosses for name in term["columns"]}
        self.has_vectors = "vector" in readers
        self.bound = functools.lru_cache(maxsize=256)(self.bind)

    def bind(self, keys: tuple[Any, ...]) -> list[tuple[Any, Any]]:
        """The columns that a row has, each with its key. Names match whatever their case."""
        exact, folded = {tidy_name(cell_text(key)): key for key in keys}, {}
        for name in exact.keys() - self.model["names"]:
            folded[fold(name)] = exact[name]
        found = ((c, exact.get(name, folded.get(fold(name)))) for name, c in self.columns.items())
        return [(column, key) for column, key in found if key is not None]

    def margins(self, row: Row) -> Any:
        if not SIMPLE_TYPES.issuperset(map(type, row.values())):
            row = flattened(row)
        for column, key in self.bound(tuple(row)) if self.has_vectors else ():
            if column.details["role"] == "vector":
                row = {**row, **column.positions(row[key])}
        total, bound = self.intercept, self.bound(tuple(row))
        for column, key in bound:
            if (cell := row[key]) is not None:
                total += column.score(cell)
        if self.crosses:
            tokens = {c.name: c.crossed(row[key]) for c, key in bound if c.name in self.crossed}
            for term in self.crosses:
                total += crossed_sum(term["weights"], [tokens.get(n, {}) for n in term["columns"]])
        return total
