"""Columns of timestamps."""

from typing import Any

from leanline.export.runtime.columns import Column, Tokens
from leanline.features.table.parts import FAINT, FAINT_VALUE, HOUR, WEEKDAY
from leanline.features.table.plain_cells import as_number, composed, trimmed_text
from leanline.features.table.time_formats import as_iso
from leanline.features.table.timestamps import (
    DAY_FIRST,
    FORMATTED,
    MONTH_FIRST,
    NEITHER,
    NO_TIME,
    epoch_hours,
    hours_in,
)


class Timestamp(Column):
    def tokens(self, cell: Any) -> Tokens:
        text, order = trimmed_text(composed(cell)), self.details["variant"]
        if (number := as_number(text)) != number:
            return {}
        data = (as_iso(text, self.details["format"]) if order == FORMATTED else text).encode()

        def under(order: int) -> int:
            return hours_in(data + bytes(4), 0, len(data), order)  # type: ignore[arg-type]

        hour = under(order)
        if hour == NO_TIME and order != FORMATTED:
            hour = epoch_hours(number)
        if hour == NO_TIME and order == NEITHER:  # 13/02/2024 leaves no doubt
            low, high = sorted([under(DAY_FIRST), under(MONTH_FIRST)])
            hour = high if low == NO_TIME else NO_TIME
        if hour == NO_TIME:
            raise self.refusal(cell, "a timestamp")
        found = {f".hour={hour % 24}": 1.0} if self.parts & HOUR else {}
        if self.parts & WEEKDAY:
            found[f".weekday={hour // 24 % 7 + 1}"] = FAINT_VALUE if self.parts & FAINT else 1.0
        return found
