"""Decimal digits to and from words, and decimal text to float64, within one unit in the last place
of Python's `float`."""

import math
from fractions import Fraction

import numpy as np

from leanline.jit import F64, U8, U64, Word, constant, inline, outline
from leanline.jit.memory import (
    bits_from_float,
    float_from_bits,
    leading_zeros,
    load_word,
    multiply_wide,
    rarely,
    trailing_zeros,
)

ZERO, DOT, PLUS, MINUS = b"0.+-"

_LOWEST, _HIGHEST = -345, 310
_EACH_BYTE = 0x0101010101010101
_ZEROS, _OVER_NINE, _TOPS = (np.uint64(byte * _EACH_BYTE) for byte in (ZERO, 0x76, 0x80))


@constant
def _integer_powers() -> U64:
    return 10 ** np.arange(9, dtype=np.uint64)


@constant
def _exact_powers() -> F64:
    return np.array([float(10**k) for k in range(23)])


@constant
def _wide_powers() -> U64:
    """The leading 64 bits of each power of ten."""
    scaled = (
        Fraction(10) ** k / Fraction(2) ** ((217706 * k >> 16) - 63)
        for k in range(_LOWEST, _HIGHEST)
    )
    return np.array([round(power) for power in scaled], np.uint64)


@inline
def is_digit(byte: int) -> bool:
    return bool(np.uint8(byte - ZERO) < 10)


@inline
def _leading_count(word: Word) -> int:
    """How many of a word's first bytes are 0 to 9."""
    return int(trailing_zeros(((word + _OVER_NINE) | word) & _TOPS)) >> 3


@inline
def are_digits(data: U8, start: int, end: int) -> bool:
    while rarely(end - start > 8) and _leading_count(load_word(data, start) ^ _ZEROS) == 8:
        start += 8
    return _leading_count(load_word(data, start) ^ _ZEROS) >= end - start


@inline
def read_digits(data: U8, at: int, end: int, number: Word) -> tuple[Word, int]:
    """Append the digits from `at` to `number`, eight at a time. Returns it and where they end."""
    while True:
        word = load_word(data, at) ^ _ZEROS
        count = min(_leading_count(word), end - at)
        half = np.uint64(32 - 4 * count)
        word = word << half << half
        word = (word * np.uint64(10) + (word >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
        word = (word * np.uint64(100) + (word >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
        word = (word * np.uint64(10000) + (word >> np.uint64(32))) & np.uint64(0xFFFFFFFF)
        number = number * _integer_powers()[count] + word
        at += count
        if count < 8 or at == end:
            return number, at


@outline
def _leading_digits(data: U8, start: int, end: int) -> tuple[Word, int]:
    """The first 19 significant digits, and how many follow them."""
    number, taken = np.uint64(0), 0
    for at in range(start, end):
        if data[at] != DOT and (taken > 0 or data[at] != ZERO):
            if taken < 19:
                number = number * np.uint64(10) + np.uint64(data[at] - ZERO)
            taken += 1
    return number, max(taken - 19, 0)


@inline
def times_power_of_ten(number: Word, exponent: int) -> tuple[Word, Word, int]:
    """high, low and s, with the product = (high + low / 2⁶⁴) · 2ˢ."""
    high, low = multiply_wide(number, _wide_powers()[exponent - _LOWEST])
    return high, low, (217706 * exponent >> 16) + 1  # 217706 / 2¹⁶ is log₂ 10


@inline
def eight_digits(number: int) -> Word:
    """The text of a number below 10⁸, with leading zeros, as one word. The digits are split out in
    parallel: two halves, then four pairs, then eight bytes."""
    high = number * 3518437209 >> 45  # ÷ 10,000
    word = high | (number - high * 10_000) << 32
    high = word * 10486 >> 20 & 0x7F0000007F  # ÷ 100
    word = high | (word - high * 100) << 16
    high = word * 103 >> 10 & 0x000F000F000F000F  # ÷ 10
    return np.uint64(high | (word - high * 10) << 8) | _ZEROS


@outline
def _scale(mantissa: Word, exponent: int) -> float:
    if mantissa == 0 or exponent < _LOWEST:
        return 0.0
    if exponent >= _HIGHEST:
        return math.inf
    shift = leading_zeros(mantissa)
    high, low, scale = times_power_of_ten(mantissa << np.uint64(shift), exponent)
    # The low bit keeps what was cut off from looking like a tie.
    value, power = float(high | np.uint64(low != 0)), scale - shift
    return (
        value * float(float_from_bits(power + 1023 << 52))
        if abs(power) < 900
        else math.ldexp(value, power)
    )


@inline
def parse_number(data: U8, start: int, end: int) -> float:
    """NaN if the text is not `[sign] digits [. digits] [e [sign] digits]`."""
    negative = data[start] == MINUS
    first = min(start + (negative or data[start] == PLUS), end)
    if data[first + 1] == DOT and is_digit(data[first]) and first < end:  # as most values begin
        mantissa, at = np.uint64(data[first] - ZERO), first + 1
    else:
        mantissa, at = read_digits(data, first, end, np.uint64(0))
    digits, exponent = at - first, 0
    if at < end and data[at] == DOT:
        point = at + 1
        mantissa, at = read_digits(data, point, end, mantissa)
        digits, exponent = digits + at - point, point - at
    if rarely(digits == 0):
        return math.nan
    if rarely(digits > 19):
        mantissa, dropped = _leading_digits(data, first, at)
        exponent += dropped
    if at < end:
        letter, sign = data[at] | 0x20, data[at + 1]
        at += 1 + ((sign == PLUS) | (sign == MINUS))
        if letter != ord("e") or at >= end:
            return math.nan
        power = 0
        while at < end and is_digit(data[at]):
            power = min(10 * power + data[at] - ZERO, 1 << 40)
            at += 1
        if at < end:
            return math.nan
        exponent += -power if sign == MINUS else power
    if rarely(mantissa >= np.uint64(1 << 53) or not -22 <= exponent <= 0):
        value = _scale(mantissa, exponent)
    else:  # both are exact, so the quotient is correctly rounded
        value = float(np.int64(mantissa)) / _exact_powers()[-exponent]
    return float(float_from_bits(bits_from_float(value) | np.uint64(negative) << np.uint64(63)))


@outline
def parse_number_rarely(data: U8, start: int, end: int) -> float:
    """`parse_number` for cold paths, which need no copy of its code."""
    return parse_number(data, start, end)
