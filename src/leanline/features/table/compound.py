"""Tell what cells of several items are: vectors, tags, or neither."""

import collections
import re
from collections.abc import Sequence

from leanline.features.table.items import items_of

FEWEST_KINDS = 20
"""So few different cells do as well as categories."""
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|none|null|true|false|", re.IGNORECASE)


def are_vectors(texts: Sequence[str]) -> bool:
    """Numbers that can't be ids, since some are fractions, or rows of one length repeat them."""
    rows = [items_of(text) for text in texts[:200]]
    if not all(_NUMBER.fullmatch(item) for row in rows for item in row):
        return False
    is_even = len(set(map(len, rows))) == 1
    has_fraction = any(re.search(r"\.\d*[1-9]|e-", item) for row in rows for item in row)
    return has_fraction or (is_even and 2 * sum(len(set(r)) < len(r) for r in rows) > len(rows))


def are_tags(texts: Sequence[str]) -> bool:
    """Short items, most of which also occur in some other combination."""
    cells = {frozenset(filter(None, items_of(text))) for text in texts}
    counts = collections.Counter(item for cell in cells for item in cell)
    words = sum(len(item.split()) * count for item, count in counts.items())
    shared = sum(count for count in counts.values() if count > 1)
    is_prose = any("\n" in item for item in counts)
    return len(cells) > FEWEST_KINDS and not is_prose and words < 2.5 * counts.total() < 4 * shared


def are_ids(texts: Sequence[str]) -> bool:
    """Whether `822,716,417` is three tags. Among thousands, some groups would open with a zero, and
    the first group would be unlike the others."""
    rows = [text.split(",") for text in texts]
    later = {item for row in rows for item in row[1:]}
    return (
        any(len(row) > 2 for row in rows)
        and not any(item[:1] == "0" for item in later)
        and 2 * sum(row[0] in later for row in rows) > len(rows)
        and are_tags(texts)
    )
