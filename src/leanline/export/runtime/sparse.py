"""Models of svmlight or Vowpal Wabbit text, whose rows are features by name."""

import collections
import re
from typing import Any

from leanline.errors import DataError
from leanline.export.runtime.columns import Tokens
from leanline.export.runtime.scorers import Scorer, crossed_sum
from leanline.features.rows import LARGEST_VALUE
from leanline.features.sparse.dict_words import OPENS_AS_NUMBER, as_bag, words_of
from leanline.features.table.plain_cells import PLAIN_NUMBER
from leanline.read.dicts import Row


class SparseScorer(Scorer):
    def __init__(self, model: dict[str, Any], readers: object) -> None:
        super().__init__(model)

    def margins(self, row: Row) -> Any:
        spaces: dict[str, Tokens] = collections.defaultdict(dict)
        if self.model["bags"]:
            row = as_bag(row, self.model["label"], self.model["bags"])
        for space, name, text in words_of(row, self.model["label"], learning=False):
            if PLAIN_NUMBER.fullmatch(text) and abs(value := float(text)) < LARGEST_VALUE:
                name = name or "0"
            elif OPENS_AS_NUMBER.match(text) or re.fullmatch(r"(?i)[-+]?(inf|nan)|infinity", text):
                raise DataError(f"the value of {name!r} is not a number below 1e100: {text!r}")
            else:
                name, value = f"{name}={text}", 1.0
            spaces[space][name] = spaces[space].get(name, 0.0) + value
        terms = (
            (t["weights"], [spaces[name] for name in t["columns"]]) for t in self.model["terms"]
        )
        return sum((crossed_sum(*term) for term in terms), self.intercept)
