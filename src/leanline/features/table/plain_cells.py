"""What `cells` makes of a cell, in plain Python: for exports, and for naming values to users."""

import math
import re
import unicodedata
from typing import Any

from leanline.features.table.cells import MISSING_NUMBERS
from leanline.read.spelling import cell_text

BLANKS = "".join(map(chr, range(33))) + "\xa0"
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
DRESSING = re.compile(
    r"^[-+ \xa0\u202f$£€%]+|(?<=\d)[ \xa0\u202f](?=\d{3}(?!\d))|[ \xa0\u202f]*[$£€%]$", re.ASCII
)


def composed(cell: Any) -> str:
    text = cell if type(cell) is str else cell_text(cell)
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def trimmed_text(text: str) -> str:
    return text.lstrip(BLANKS + "\ufeff").rstrip(BLANKS)


def is_missing_text(text: str) -> bool:
    is_name = text[:1] == "N" and text[-1].islower()
    return text in ("", "\\N") or (text.lower() in ("nan", "null") and not is_name)


def as_value(text: str) -> str:
    """`7.0` is `7`, and `True` is `true`."""
    if text.endswith(".0") and re.fullmatch(r"-?[0-9]*", text[:-2]):
        return text[:-2] or text
    return text.lower() if len(text) < 6 and text.lower() in ("true", "false") else text


def as_number(cell: Any) -> float:
    """NaN for a missing number, and infinity for anything else that is none."""
    if type(cell) is float or (type(cell) is int and abs(cell) < 1e300):
        return abs(cell) if cell == -math.inf else float(cell)
    text = trimmed_text(composed(cell))
    if not PLAIN_NUMBER.fullmatch(text):
        if text.lower() in ("", *MISSING_NUMBERS):
            return math.nan
        text = DRESSING.sub(lambda m: re.sub("[^-+]", "", m[0]), text.replace("−", "-"))
    return as_number(float(text)) if PLAIN_NUMBER.fullmatch(text) else math.inf
