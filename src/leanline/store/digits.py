"""Write a column of floats as lines of text, with the 17 digits that always round-trip.

Arrow's writer looks for the shortest digits, which takes as long as scoring the row did.
With it, predicting a click log takes up to a tenth longer.
"""

import math

import numpy as np

from leanline.jit import F64, U8, inline, kernel, scratch
from leanline.jit.buffers import put_integer
from leanline.jit.decimals import DOT, MINUS, ZERO, eight_digits, times_power_of_ten
from leanline.jit.memory import PADDING, bits_from_float, store_word
from leanline.read.blocks import LF

LONGEST_LINE = 25
_LEADING_ZEROS, _NAN = (int.from_bytes(text, "little") for text in (b"0.000000", b"nan"))


@inline
def _seventeen_digits(size: float) -> tuple[int, int]:
    """d and p with size ≈ d · 10^(p − 16), where d has 17 digits."""
    bits = int(np.int64(bits_from_float(size)))
    mantissa, exponent = np.uint64(bits) << np.uint64(11) | np.uint64(1 << 63), (bits >> 52) - 1023
    power = (exponent * 78913 >> 18) + 1  # × log₁₀ 2; it may be one too high
    while True:
        high, _, scale = times_power_of_ten(mantissa, 16 - power)
        digits = int(np.int64(high >> np.uint64(62 - exponent - scale))) + 1 >> 1
        if digits >= 10**16:
            return digits, power
        power -= 1


@kernel
def _write(values: F64, text: U8) -> int:
    to = 0
    for value in values:
        text[to] = MINUS
        to += value < 0
        if math.isnan(value) or value == 0:
            store_word(text, to, _NAN if value else ZERO)
            to += 3 if value else 1
        else:
            digits, power = _seventeen_digits(abs(value))
            store_word(text, to, _LEADING_ZEROS)
            first = to + (1 - power if -7 <= power < 0 else 1)
            text[first] = ZERO + digits // 10**16
            store_word(text, first + 1, eight_digits(digits // 10**8 % 10**8))
            store_word(text, first + 9, eight_digits(digits % 10**8))
            positional = -7 <= power < 16
            if power >= 0 or not positional:  # move the whole digits before the point
                whole = power + 1 if positional else 1
                for at in range(to, to + whole):
                    text[at] = text[at + 1]
                text[to + whole] = DOT
            to = first + 17
            while text[to - 1] == ZERO:
                to -= 1
            to -= text[to - 1] == DOT
            if not positional:
                text[to] = ord("e")
                to = put_integer(text, to + 1, power)
        text[to] = LF
        to += 1
    return to


def float_lines(values: F64) -> memoryview | None:
    """None if a value is too near the ends of the range for the table of powers."""
    sizes = np.abs(values)
    if ((sizes > 1e290) | ((sizes < 1e-290) & (sizes > 0))).any():
        return None
    text = scratch(LONGEST_LINE * (len(values) + 1) + len(values) + PADDING, np.uint8)
    return text[: _write(np.require(values, requirements=["C", "W"]), text)].data
