"""Columns of text, as `features/table/words.py` reads them."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from leanline.export.runtime.columns import Column, Tokens, tally
from leanline.features.table.parts import PAIRS, SUBWORDS, WORDS
from leanline.features.table.plain_cells import composed, is_missing_text, trimmed_text
from leanline.features.table.words import (
    IDEOGRAPH,
    LETTER,
    SILENT,
    SUBWORD,
    SYMBOL,
    TABLE_SIZE,
    classified,
    rare_kind,
)


@functools.cache
def kind_and_form(character: str) -> str:
    is_rare = ord(character) >= TABLE_SIZE
    kind, plain = (rare_kind(ord(character)), character) if is_rare else classified(character)
    return f"{kind}{plain}"


def weighted(tokens: Iterable[str]) -> Tokens:
    """Repeats say less and less, and a long text does not outweigh the rest of its row."""
    counts = tally(tokens)
    scale = math.sqrt(2 / max(sum(counts.values()), 2))
    return {token: math.sqrt(count) * scale for token, count in counts.items()}


class Text(Column):
    def tokens(self, cell: Any) -> Tokens:
        return self.read(cell, self.parts)

    def crossed(self, cell: Any) -> Tokens:
        return self.read(cell, self.parts & WORDS)

    def read(self, cell: Any, parts: int) -> Tokens:
        text = trimmed_text(composed(cell))
        both = "" if is_missing_text(text) else "".join(map(kind_and_form, text))
        kinds, plain = both[::2], both[1::2]

        def matches(pattern: str) -> Iterator[str]:
            """The letters of its group. It is a pattern of the characters' kinds."""
            for match in re.finditer(pattern, kinds):
                yield "".join(plain[at] for at in range(*match.span(1)) if kinds[at] != f"{SILENT}")

        words, found = list(matches(f"({LETTER}[{LETTER}{SILENT}]*)")), Tokens()
        if parts & WORDS:
            unspaced = (
                *matches(f"([{IDEOGRAPH}{SYMBOL}])"),
                *matches(f"(?=({IDEOGRAPH}{IDEOGRAPH}))"),
            )
            found |= weighted([*words, *unspaced])
        if parts & PAIRS:
            found |= weighted(map(" ".join, itertools.pairwise(words)))
        if parts & SUBWORDS:
            found |= weighted(
                f"~{word[at : at + SUBWORD]}"
                for word in (f"<{letters}>" for letters in matches(f"({LETTER}+)"))
                for at in range(max(len(word) - SUBWORD, 0) + 1)
            )
        return found
