"""What the parsers of svmlight and Vowpal Wabbit text share.

They work in two steps. The first compares 64 bytes at a time and lists the places where tokens
stop. The second goes from stop to stop, and hardly looks at single bytes.
"""

import enum
import math
from typing import NamedTuple

import numpy as np

from leanline.features.decimals import parse_number_rarely
from leanline.jit import F64_2, I32, I64, I64_2, U8, U32, inline, kernel
from leanline.jit.memory import below_bits, count_bits, equal_bits, trailing_zeros
from leanline.read.batches import SPACE
from leanline.read.blocks import CR, LF, first_bits

COLON = ord(":")

LABEL, WEIGHT, OFFSET = range(3)


class Fault(enum.IntEnum):
    NONE = 0
    LABEL = 1
    WEIGHT = 2
    VALUE = 3
    PAIR = 4
    WORDS = 5


EXPLANATIONS = {
    Fault.LABEL: "the label {} is not a number",
    Fault.WEIGHT: "{} is not a weight or an initial margin: it must be a number",
    Fault.VALUE: "the value in {} is not a number below 1e100. Write a category as name=value",
    Fault.PAIR: "{} is not index:value, with a whole index below 2⁶⁴",
    Fault.WORDS: "{} is one word too many before the first bar",
}


class Text(NamedTuple):
    data: U8
    stops: U32
    """The places of spaces, line ends, colons and the dialect's own mark. The last is a line
    end."""
    cursor: I64
    """The stop and the line at which the next row starts."""


class Heads(NamedTuple):
    """What each row has besides its features."""

    numbers: F64_2
    """By LABEL (NaN if there is none), WEIGHT and OFFSET."""
    lines: I32
    faults: I64_2
    """The fault, and the span of its word."""
    tags: I64_2


@kernel
def find_stops(data: U8, size: int, mark: int, stops: U32) -> int:
    count = np.uint64(0)
    for at in range(0, size + 1, 64):
        bits = (
            below_bits(data, at, SPACE + 1)
            | equal_bits(data, at, COLON)
            | equal_bits(data, at, mark)
        )
        bits &= first_bits(size + 1 - at)
        to, count = count, count + np.uint64(count_bits(bits))
        while True:  # twelve at a time, so that the branch is nearly always the same
            for _ in range(12):
                stops[to] = at + trailing_zeros(bits)
                bits &= bits - np.uint64(1)
                to += np.uint64(1)
            if not bits:
                break
    return int(np.int64(count))


@inline
def is_line_end(byte: int) -> bool:
    return (byte == LF) | (byte == CR)


@inline
def stop_at(text: Text, stop: int) -> int:
    return int(np.int64(text.stops[stop]))


@inline
def byte_at(text: Text, at: int) -> int:
    return int(np.int64(text.data[at]))


@inline
def start_after(text: Text, stop: int) -> int:
    """Where the token that ends at stop number `stop` starts."""
    return stop_at(text, stop - 1) + 1 if stop else 0


@inline
def begin_head(heads: Heads, row: int, line: int) -> None:
    heads.numbers[LABEL, row] = math.nan
    heads.numbers[WEIGHT, row] = 1
    heads.numbers[OFFSET, row] = 0
    heads.lines[row], heads.faults[row, 0] = line, Fault.NONE


@inline
def read_head(text: Text, heads: Heads, row: int, field: int, start: int, end: int) -> bool:
    """Read a label, a weight or an initial margin. Returns whether it is a number."""
    if (
        end - start == 1 + (byte_at(text, start) == ord("-"))
        and 0 <= byte_at(text, end - 1) - 48 <= 9
    ):
        number = (byte_at(text, end - 1) - 48.0) * (1 if end - start == 1 else -1)
    else:
        number = parse_number_rarely(text.data, start, end)
    heads.numbers[field, row] = number
    return math.isfinite(number)


@inline
def reject(text: Text, heads: Heads, row: int, fault: int, start: int) -> None:
    """Record a fault in the word that begins at `start`."""
    end = start
    while byte_at(text, end) > SPACE:
        end += 1
    heads.faults[row, 0], heads.faults[row, 1], heads.faults[row, 2] = fault, start, end


@inline
def finish_line(text: Text, stop: int, line: int) -> tuple[int, int]:
    """The stop and the line that follow the line in which `stop` lies."""
    while not is_line_end(byte_at(text, stop_at(text, stop))):
        stop += 1
    at = stop_at(text, stop)
    return stop + 1 + (byte_at(text, at) == CR and byte_at(text, at + 1) == LF), line + 1
