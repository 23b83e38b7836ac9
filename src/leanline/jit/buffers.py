"""Write bytes and integers into a padded buffer."""

import numpy as np

from leanline.jit import U8, Word, inline, outline
from leanline.jit.decimals import MINUS, ZERO, eight_digits
from leanline.jit.memory import copy16, rarely, trailing_zeros

SHORT_NUMBER = 10**8
"""The digits of a number below this fit in a word."""


@inline
def put(target: U8, to: int, source: U8, start: int, end: int) -> int:
    """Copy bytes, 16 at a time, so up to 16 more are overwritten. Returns where they end."""
    copy16(target, to, source, start)
    done = 16
    while rarely(done < end - start):
        copy16(target, to + done, source, start + done)
        done += 16
    return to + end - start


@inline
def digits_of(number: int) -> tuple[Word, int]:
    """The text of a number from 0 to below `SHORT_NUMBER`, and its length."""
    word = eight_digits(number)
    zeros = trailing_zeros(word & np.uint64(0x0F0F0F0F0F0F0F0F) | np.uint64(1 << 56)) & 56
    return word >> np.uint64(zeros), 8 - (zeros >> 3)


@outline
def put_integer(target: U8, to: int, number: int) -> int:
    if number < 0:
        target[to] = MINUS
        to += 1
    rest, end, power = np.uint64(abs(number)), to + 1, np.uint64(10)
    while rest >= power:
        end += 1
        power *= np.uint64(10)
    for at in range(end - 1, to - 1, -1):
        target[at] = np.uint64(ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return end
