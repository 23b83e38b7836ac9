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
    to_float,
    trailing_zeros,
    unsigned,
)
from leanline.jit.vectors import Lanes, Words, lane_bits, minimum, pick, splat_wide, where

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
def leading_digit_count(word: Word) -> Word:
    """How many of a word's first bytes are digits."""
    word ^= _ZEROS
    return trailing_zeros(((word + _OVER_NINE) | word) & _TOPS) >> 3


@inline
def are_digits(data: U8, start: int, end: int) -> bool:
    while rarely(end - start > 8) and leading_digit_count(load_word(data, start)) == 8:
        start += 8
    return bool(leading_digit_count(load_word(data, start)) >= end - start)


@inline
def _value_of(word: Word, count: Word) -> Word:
    """The number that a word's first `count` digits spell: two at a time, then four, then eight."""
    half = unsigned(32 - 4 * count)
    word = (word ^ _ZEROS) << half << half
    word = (word * np.uint64(10) + (word >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100) + (word >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    return (word & np.uint64(0xFFFF)) * np.uint64(10000) + (word >> np.uint64(32))


@inline
def read_digits(data: U8, at: int, end: int, number: Word) -> tuple[Word, int]:
    """Append the digits from `at` to `number`, eight at a time. Returns it and where they end."""
    while True:
        word = load_word(data, at)
        count = min(leading_digit_count(word), end - at)
        number = number * _integer_powers()[count] + _value_of(word, count)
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
def times_power_of_ten(number: Word, exponent: Word) -> tuple[Word, Word, Word]:
    """high, low and s, with the product = (high + low / 2⁶⁴) · 2ˢ."""
    high, low = multiply_wide(number, pick(_wide_powers(), exponent - _LOWEST))
    return high, low, (217706 * exponent + (2048 << 16) >> 16) - 2047  # 217706 / 2¹⁶ is log₂ 10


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


@inline
def _in_binary(mantissa: Word, exponent: Word) -> tuple[Lanes, Word]:
    """v and p with mantissa · 10^exponent = v · 2ᵖ."""
    shift = leading_zeros(mantissa)
    high, low, scale = times_power_of_ten(mantissa << unsigned(shift), exponent)
    # The low bit keeps what was cut off from looking like a tie.
    return to_float(high | unsigned(64 - leading_zeros(low) + 63 >> 6)), scale - shift


@outline
def _scale(mantissa: Word, exponent: int) -> float:
    if mantissa == 0 or exponent < _LOWEST:
        return 0.0
    if exponent >= _HIGHEST:
        return math.inf
    value, power = _in_binary(mantissa, exponent)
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


@inline
def _power_of_ten(count: Words) -> Words:
    """Up to 10⁸. This is quicker than a look at a table for each lane."""
    low = where(count & 2 != 0, where(count & 1 != 0, 1000, 100), where(count & 1 != 0, 10, 1))
    return low * where(count < 4, 1, where(count < 8, 10**4, 10**8))


@inline
def _read_many_digits(
    data: U8, word: Words, at: Words, ends: Words, number: Words
) -> tuple[Words, Words, Words, Lanes]:
    """`read_digits`, given the word at `at`. Also returns the byte after the digits, and 10 to the
    power of their count, which is NaN if the number nears 20 digits."""
    scale = splat_wide(1.0)
    while True:
        count = minimum(leading_digit_count(word), ends - at)
        power = _power_of_ten(count)
        if rarely(number >> 32 != 0):
            scale = where(to_float(number) * to_float(power) < 9.9e18, scale, math.nan)
        number, at = number * power + _value_of(word, count), at + count
        scale *= to_float(power)
        if not lane_bits((count == 8) & (at < ends)):
            return number, at, word >> (count << 3) & 0xFF, scale
        word = load_word(data, at)


@inline
def parse_numbers(data: U8, starts: Words, ends: Words, first: Words, second: Words) -> Lanes:
    """What `parse_number` gives, to the bit, or NaN for anything out of the ordinary. The first
    two words of each text are already loaded, or at least 11 bytes of them."""
    bad = starts == ends
    negative = (first & 0xFF == MINUS) & ~bad
    if lane_bits(negative):
        starts, shift = where(negative, starts + 1, starts), where(negative, 8, 0)
        first, second = first >> shift | second << 64 - shift, second >> shift
    mantissa = (first & 0xFF) - ZERO
    if lane_bits(~(bad | (mantissa >= 0) & (mantissa < 10) & (first >> 8 & 0xFF == DOT))):
        mantissa, at, after, scale = _read_many_digits(data, first, starts, ends, splat_wide(0))
        point = where((after == DOT) & (at < ends), at + 1, at)
        bad, word = bad | ~(scale > 0.0), load_word(data, point)
    else:  # one digit and a point, as most values begin
        at, point = minimum(starts + 1, ends), minimum(starts + 2, ends)
        word = first >> 16 | second << 48
    whole_digits = at - starts
    mantissa, at, _, scale = _read_many_digits(data, word, point, ends, mantissa)
    bad, exponent = bad | ~(scale > 0.0) | (whole_digits + at - point == 0), point - at

    more = at < ends
    if lane_bits(more):
        word = load_word(data, at)
        sign = word >> 8 & 0xFF
        skipped = where((sign == PLUS) | (sign == MINUS), 2, 1)
        count, rest = ends - at - skipped, word >> (skipped << 3)
        good = (word & 0xDF == ord("E")) & (count > 0) & (count <= leading_digit_count(rest))
        bad, power = bad | more & ~good, where(more, _value_of(rest, count), 0)
        exponent += where(sign == MINUS, 0 - power, power)
        scale = pick(_exact_powers(), minimum(where(exponent < 0, 0 - exponent, 0), 22))

    value = to_float(mantissa) / scale
    inexact = ~bad & ((mantissa >> 53 != 0) | (exponent < -22) | (exponent > 0))
    if lane_bits(inexact):
        bad |= (exponent < -200) | (exponent > 200)
        scaled, power = _in_binary(mantissa, where(bad, 0, exponent))
        value = where(inexact, scaled * float_from_bits(power + 1023 << 52), value)
    if lane_bits(negative):
        value = where(negative, value * -1.0, value)
    return where(bad, math.nan, value)
