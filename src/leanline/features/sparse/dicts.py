"""Dicts for a model whose values are used as given. Each becomes a line of Vowpal Wabbit text."""

import math
from collections.abc import Sequence

import numpy as np

from leanline.features.rows import LARGEST_VALUE, Detail, Rows, RowWriter, blank_names
from leanline.features.schema import Schema
from leanline.features.sparse.dict_words import BAG_DIGITS, MEANINGFUL, as_bag, as_name, words_of
from leanline.features.sparse.heads import new_heads
from leanline.features.sparse.vw import parse_vw
from leanline.features.sparse.window import new_window
from leanline.features.table.single import LONGEST_ROW
from leanline.jit.memory import PADDING
from leanline.read.dicts import Row
from leanline.read.spelling import cell_text

BAG_TURNOVER, FEWEST_BAGS = 5, 4
"""Rows are bags if together they have so many times the keys of one. Fewer rows can't show it."""

LIKE_SIZE, HEADROOM = 100, 4
"""Times the median value, and times the largest."""

_NUMBERS = {int, float}


def bag_limit(rows: Sequence[Row], label: str) -> float | None:
    """The setting `bags`, if keys come and go and hold numbers of like size, as words and their
    weights do. Such keys are features. As columns, each would need a role and a scale."""
    keys, entries = set().union(*rows), sum(map(len, rows))
    turnover = min(len(rows) / 2, BAG_TURNOVER)
    if len(rows) < FEWEST_BAGS or len(keys) * len(rows) <= turnover * entries:
        return None
    if not all(isinstance(value, int | float) for row in rows for value in row.values()):
        return None
    sizes = [abs(value) for row in rows for key, value in row.items() if value and key != label]
    is_even = sizes and max(sizes) <= LIKE_SIZE * np.median(sizes)
    return min(max(float(f"{HEADROOM * max(sizes):.2g}"), 1e-50), 1e50) if is_even else None


def vw_line(row: Row, schema: Schema, learning: bool) -> str:
    given = row.get(label := schema.label)
    head = as_name(cell_text(int(given) if isinstance(given, bool) else given))
    features = {key: value for key, value in row.items() if key != label} if label in row else row
    if _is_plain(features, schema.bags or LARGEST_VALUE):
        word = f"%s:%{BAG_DIGITS if schema.bags else 'r'}"
        words = [word % pair for pair in features.items()]
    else:
        row = as_bag(row, label, schema.bags) if schema.bags else row
        words = [f"|{space} {name}:{text}" for space, name, text in words_of(row, label, learning)]
    return f"{head} | {' '.join(words)} |\n"


def _is_plain(row: Row, largest: float) -> bool:
    """Whether every name and value is to stay as it is."""
    values = row.values()
    return (
        _NUMBERS.issuperset(map(type, values))
        and max(map(abs, values), default=0) <= largest
        and not math.isnan(sum(values))
        and not MEANINGFUL.search("".join(map(str, row)))
    )


class SingleWords:
    """Encodes one dict with buffers that it keeps. The rows last until the next call."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self._text = schema, np.zeros(LONGEST_ROW + PADDING, np.uint8)
        self._window, self._heads = new_window(LONGEST_ROW), new_heads(np.empty(2, np.int32))
        names = blank_names(LONGEST_ROW, self._text)
        self._writer = RowWriter(2, 1024, names, Detail.NAMES, valued=True)

    def follow(self, schema: Schema) -> None:
        self.schema = schema

    def encode(self, row: Row, learning: bool) -> Rows | None:
        """None if the row needs more care than this: it has a bad value or crosses, or is huge."""
        text = f"{vw_line(row, self.schema, learning)}\r\0".encode(errors="replace")
        if len(text) > LONGEST_ROW or self.schema.crosses:
            return None
        self._text.data[: len(text)] = text
        self._heads.cursor.fill(0)
        self._heads.faults.fill(0)
        window = self._window._replace(size=len(text) - 2)
        done = self._writer.fill(parse_vw, window, self._heads)[1]
        return self._writer.rows if done and not self._heads.faults.item(0) else None
