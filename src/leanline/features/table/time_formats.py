"""Times that the table kernel does not read. A library parses each distinct one into ISO text."""

import datetime as dt
import functools
import re
from collections.abc import Callable, Sequence

from leanline.read.spelling import cell_text

ISO_BASIC, RFC_2822 = "ISO 8601", "RFC 2822"
_KNOWN = {
    "%Y%m%d": r"(19|20)\d{6}",
    "%y%m%d%H": r"\d{8}",
    "%Y%m%d%H": r"(19|20)\d{8}",
    "%Y%m%d%H%M": r"(19|20)\d{10}",
    "%Y%m%d%H%M%S": r"(19|20)\d{12}",
    ISO_BASIC: r"\d{8}T\d\d.*",
    RFC_2822: r"\w{3},? (\d\d? \w{3}|\w{3} +\d\d?) .*",
}
"""Each with what a cell must look like for it to be tried."""


def _parsed(text: str, form: str) -> dt.datetime:
    if form == ISO_BASIC:
        return dt.datetime.fromisoformat(text)
    if form == RFC_2822:
        from email.utils import parsedate_to_datetime

        return parsedate_to_datetime(text)
    moment = dt.datetime.strptime(text, form)
    if text.isdigit() and moment.strftime(form) != text:  # or 2024131 would have two readings
        raise ValueError(text)
    return moment


@functools.lru_cache(maxsize=1 << 12)
def as_iso(text: str, form: str) -> str:
    """Or the text itself, if it does not have that form."""
    try:
        return cell_text(_parsed(text.strip().removesuffix(".0"), form))
    except (ValueError, OverflowError, re.error):
        return text


def fitting(texts: Callable[[int], list[str]], given: Sequence[str], digits: bool) -> str:
    """The format of nearly all of a column's texts, or else nothing. Of the known ones, those that
    are only `digits` may be left out."""
    looks = {form: look for form, look in _KNOWN.items() if digits or form[0] != "%"}
    known = (f for f, look in looks.items() if any(re.fullmatch(look, t) for t in texts(3)))
    shares = {
        form: sum(as_iso(text, form) != text for text in sample) / len(sample)
        for form in (*given, *known)
        if any(as_iso(text, form) != text for text in texts(3)) and (sample := texts(500))
    }
    best = max(shares, key=shares.__getitem__, default="")
    return best if shares.get(best, 0) > 0.9 else ""
