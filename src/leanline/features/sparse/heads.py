"""What the parsers of svmlight and Vowpal Wabbit text share: a row's head, and its faults."""

import enum
import math
from typing import NamedTuple

import numpy as np

from leanline.jit import F64_2, I32, I64, I64_2, U8, inline, outline
from leanline.jit.decimals import MINUS, ZERO, is_digit, parse_number_rarely
from leanline.jit.memory import equal_bits, trailing_zeros
from leanline.read.batches import SPACE
from leanline.read.blocks import CR, LF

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
    Fault.PAIR: "{} is not name:value or field:name:value, with a word or a whole number as name",
    Fault.WORDS: "{} is one word too many before the first bar",
}


class Heads(NamedTuple):
    """What each row has besides its features."""

    numbers: F64_2
    """By LABEL (NaN if there is none), WEIGHT and OFFSET."""
    lines: I32
    faults: I64_2
    """The fault, and the span of its word. Zeros for a good row."""
    tags: I64_2
    cursor: I64
    """The byte and the line at which the next row starts."""
    weighted: bool
    """Whether an svmlight label may be `label:weight`."""


def new_heads(lines: I32, weighted: bool = False) -> Heads:
    """For as many rows as `lines` has room for."""
    spans = np.zeros((len(lines), 3), np.int64), np.zeros((len(lines), 2), np.int64)
    return Heads(np.empty((3, len(lines))), lines, *spans, np.zeros(2, np.int64), weighted)


@inline
def is_line_end(byte: int) -> bool:
    return (byte == LF) | (byte == CR)


@inline
def begin_head(heads: Heads, row: int, line: int) -> None:
    heads.numbers[LABEL, row] = math.nan
    heads.numbers[WEIGHT, row] = 1
    heads.numbers[OFFSET, row] = 0
    heads.lines[row] = line


@inline
def read_head(data: U8, heads: Heads, row: int, field: int, start: int, end: int) -> bool:
    """Read a label, a weight or an initial margin. Returns whether it is a number."""
    negative = data[start] == MINUS
    digit = data[start + negative]
    if (end - start == 1 + negative) & is_digit(digit):  # no branch to guess the label
        number = float((np.int64(digit) - ZERO) * (1 - 2 * negative))
    else:
        number = parse_number_rarely(data, start, end)
    heads.numbers[field, row] = number
    return math.isfinite(number)


@outline
def reject(data: U8, heads: Heads, row: int, fault: int, start: int) -> None:
    """Record a fault in the word that begins at `start`."""
    end = start
    while data[end] > SPACE:
        end += 1
    heads.faults[row, 0], heads.faults[row, 1], heads.faults[row, 2] = fault, start, end


@inline
def line_end(data: U8, at: int, mark: int) -> int:
    """The first line end or `mark` from `at`."""
    while True:
        found = equal_bits(data, at, LF) | equal_bits(data, at, CR) | equal_bits(data, at, mark)
        if found:
            return int(at + trailing_zeros(found))
        at += 64


@inline
def after_line_end(data: U8, end: int) -> int:
    return end + (2 if data[end] == CR and data[end + 1] == LF else 1)
