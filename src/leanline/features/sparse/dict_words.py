"""A dict of features by their exported names, such as `{"user^age": 0.5, "site": "a", 17: 1}`, as
the words of Vowpal Wabbit text."""

import math
import re
from collections.abc import Iterator

from leanline.read.dicts import Row, flattened
from leanline.read.spelling import cell_text

MOST_READINGS = 8
BAG_DIGITS = ".7g"
"""Writing all 17 takes a third of the time of learning a bag."""
OPENS_AS_NUMBER = re.compile(r"[-+]?\.?[0-9]|:")
_SEPARATORS, _BREAKS = re.compile(r"[\0- |:]"), re.compile(r"[\0- |]")
MEANINGFUL = re.compile(r"[\0- |:^]")


def as_name(text: str) -> str:
    return _SEPARATORS.sub("_", text)


def readings(name: str) -> list[tuple[str, str]]:
    """Each namespace that a name may have, with the rest of it. The likeliest comes first."""
    return [*((name[:at], name[at + 1 :]) for at, c in enumerate(name) if c == "^"), ("", name)]


def as_bag(row: Row, label: str, largest: float) -> Row:
    """With names that no separator can merge, and no value so large that it drowns the others."""

    def bounded(value: object) -> object:
        if isinstance(value, int | float) and math.isfinite(value):
            return float(format(min(max(value, -largest), largest), BAG_DIGITS))
        return value

    def escaped(key: object) -> str:
        return MEANINGFUL.sub(lambda found: f"%{ord(found[0]):02X}", str(key))

    return {escaped(key): bounded(value) for key, value in row.items() if key != label}


def words_of(row: Row, label: str, learning: bool) -> Iterator[tuple[str, str, str]]:
    """Namespace, name and value. Scoring tries every reading of a name."""
    for key, value in flattened(row, "^").items():
        names = readings(as_name(str(key)))[: 1 if learning else MOST_READINGS]
        for item in value if isinstance(value, list | tuple) else [] if key == label else [value]:
            text = _BREAKS.sub("_", cell_text(int(item) if isinstance(item, bool) else item))
            if text and not (isinstance(item, float) and math.isnan(item)):
                text = text.replace(":", "_") if OPENS_AS_NUMBER.match(text) else text
                yield from ((space, name, text) for space, name in names)
