"""The hour that a timestamp falls in, in UTC if it names its zone."""

import datetime as dt
import math

from leanline.jit import U8, inline, outline
from leanline.jit.decimals import DOT, MINUS, PLUS, ZERO, is_digit
from leanline.read.batches import SPACE

NEITHER, DAY_FIRST, MONTH_FIRST, FORMATTED = range(4)
"""The order assumed for a date such as 01/02/2024. Under NEITHER it is not a date. A FORMATTED
column's times are ISO text by now, so a number that is left is no epoch time."""

NO_TIME = -1
ORIGIN = dt.date(1, 1, 1)
"""A Monday."""
_ORIGIN_DAY, _EPOCH_HOURS = 306, 24 * (dt.date(1970, 1, 1) - ORIGIN).days

_MONTHS = tuple(b"janfebmaraprmayjunjulaugsepoctnovdec")
_COLON, _SLASH = b":/"


@inline
def _is_letter(byte: int) -> bool:
    return ord("a") <= byte | 0x20 <= ord("z")


@outline
def _field(data: U8, at: int, end: int) -> tuple[int, int, int]:
    """A number, or minus a month's number for its name; its length; and where it ends."""
    number, after = 0, min(at, end)
    while after < end and is_digit(data[after]):
        number, after = min(10 * number + data[after] - ZERO, 1 << 40), after + 1
    if after > at or at >= end:
        return number, after - min(at, end), after
    while after < end and _is_letter(data[after]):
        after += 1
    for month in range(12 if after - at >= 3 else 0):
        same = True
        for i in range(3):
            same &= data[at + i] | 0x20 == _MONTHS[3 * month + i]
        if same:
            return -month - 1, after - at, after
    return 0, 0, at


@outline
def _past(data: U8, at: int, end: int, marks: tuple[int, ...]) -> int:
    while at < end and data[at] in marks:
        at += 1
    return at


@outline
def _date(data: U8, at: int, end: int, order: int) -> tuple[int, int]:
    """Days since 1 March of the year 0, or NO_TIME, and where the date ends."""
    gaps = (MINUS, _SLASH, DOT, SPACE, ord(","))
    a, a_size, at = _field(data, at, end)
    gap = data[at]
    b, b_size, at = _field(data, _past(data, at, end, gaps), end)
    c, c_size, at = _field(data, _past(data, at, end, gaps), end)
    named = a < 0 or b < 0
    if not (a_size and b_size and c_size) or (gap not in (MINUS, _SLASH, DOT) and not named):
        return NO_TIME, at
    if a_size == 4 and a > 0:
        year, month, day = a, abs(b), c
    elif not (c_size == 4 or (c_size == 2 and (named or gap == _SLASH))):
        return NO_TIME, at
    elif b < 0 or (a > 0 and (gap == DOT or order == DAY_FIRST)):
        year, month, day = c, abs(b), a
    elif a < 0 or order == MONTH_FIRST:
        year, month, day = c, abs(a), b
    else:
        return NO_TIME, at
    year += 2000 * (0 <= year < 100)
    if not (1 <= month <= 12 and 1 <= day <= 31 and 1600 <= year <= 9999):
        return NO_TIME, at
    year, month = year - (month < 3), (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 1, at


@outline
def _clock(data: U8, at: int, end: int) -> tuple[bool, int]:
    """Whether the rest is a time of day, and its minutes from midnight UTC."""
    hour, size, at = _field(data, at, end)
    if not (1 <= size <= 2 and 0 <= hour <= 24 and data[at] == _COLON):
        return False, 0
    minute, size, at = _field(data, at + 1, end)
    while at < end and (is_digit(data[at]) or data[at] in (_COLON, DOT, ord(","), SPACE)):
        at += 1
    if at + 1 < end and data[at] | 0x20 in (ord("a"), ord("p")) and data[at + 1] | 0x20 == ord("m"):
        hour = hour % 12 + 12 * (data[at] | 0x20 == ord("p"))
        at = _past(data, at + 2, end, (SPACE,))
    at = _past(data, at, end, (ord("Z"), ord("U"), ord("T"), ord("C"), ord("G"), ord("M")))
    minutes = 60 * hour + minute
    if at < end and data[at] in (PLUS, MINUS):
        sign = 1 if data[at] == PLUS else -1
        zone, digits, at = _field(data, at + 1, end)
        extra, _, at = _field(data, _past(data, at, end, (_COLON,)), end)
        minutes -= sign * (60 * (zone // 100) + zone % 100 if digits == 4 else 60 * zone + extra)
    return size == 2 and minute < 60 and at == end, minutes


@outline
def hours_in(data: U8, start: int, end: int, order: int) -> int:
    """Hours since `ORIGIN` began, or NO_TIME. A date alone stands for its midnight."""
    days, at = _date(data, start, end, order)
    if days == NO_TIME:
        return NO_TIME
    minutes = 0
    if at < end:
        valid, minutes = _clock(
            data, _past(data, at, end, (SPACE, _COLON, ord("T"), ord(","))), end
        )
        if not valid:
            return NO_TIME
    return (days - _ORIGIN_DAY) * 24 + minutes // 60


@inline
def epoch_hours(moment: float) -> int:
    """The same for seconds, milliseconds, microseconds or nanoseconds since 1970. A smaller number
    than those of 1973 is something else, such as a spreadsheet's count of days."""
    if not 1e8 <= moment < 1e19:
        return NO_TIME
    while moment >= 1e11:
        moment /= 1000
    return math.floor(moment / 3600) + _EPOCH_HOURS
