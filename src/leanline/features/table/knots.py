"""The features of a number: bounded, and free of its unit.

A column is measured on the opening rows, or else on its first `SAMPLE` values as they come. Its
median and spread put each value at a distance z, and the features are

    age        line: z, clipped
    age~+2     bends: two neighbouring knots on z, evenly spaced near 0 and on a log scale far out
    age@2^5    tails: two neighbouring knots at powers of 2, which need no sample to be sound
    age=39     values: a whole number itself, in case it is an id

Neighbouring knots share the value between them, so together they can draw any bent line.
"""

import math
from collections.abc import Sequence

import numpy as np

from leanline.features.keys import key_of, key_of_word, seed_and_group, uncrossed
from leanline.features.names import EQUALS, FAR, LINE, NEAR, WHOLE, numbered
from leanline.features.rows import Cursor, Prefix, Rows, append, append_noted
from leanline.features.table import parts
from leanline.jit import F64, I64, inline, kernel, outline
from leanline.jit.buffers import SHORT_NUMBER, digits_of, put, put_integer
from leanline.jit.memory import bits_from_float, float_from_bits, rarely

SAMPLE = 128
COUNT, CENTRE, SPREAD, VALUES = range(4)
SCALE_SIZE = VALUES + SAMPLE
"""A column's scale: how many values it has kept, their centre and spread, and the values,
sorted."""

MOST_ENTRIES, LONGEST_SUFFIX = 6, 24

LINE_CLIP, Z_CLIP = 4.0, 1e12
KNOTS_AN_OCTAVE = 2
SHARE = 0.6
"""Of a category's value of 1, for each kind of feature: they learn the same thing together."""
FAR_SHARE = 0.3

_MANTISSA = (1 << 52) - 1


def spread_of(centre: float, spread: float) -> float:
    """A column that has not varied yet is measured against a 256th of its size."""
    return spread or abs(centre) / 256 or 1.0


_spread_of = inline(spread_of)


@inline
def _measure(scale: F64, values: F64, last: int) -> None:
    """From the sorted values up to the `last`."""
    centre = values[last // 2]
    # The range of the middle 80%, or of the values that differ from the centre if most are equal.
    spread = (values[last - last // 10] / 2 - values[last // 10] / 2) / 1.28
    if spread == 0:
        above = below = 0
        for i in range(last + 1):
            above, below = above + (values[i] > centre), below + (values[i] < centre)
        spread = values[last - above // 2] / 2 - values[below // 2] / 2
    scale[CENTRE], scale[SPREAD] = centre, spread


@outline
def observe(scale: F64, value: float) -> None:
    """Keep a value if the sample is not full, and measure the sample again."""
    count = int(scale[COUNT])
    if count == SAMPLE:
        return
    values, at = scale[VALUES:], count
    while at > 0 and values[at - 1] > value:
        values[at] = values[at - 1]
        at -= 1
    values[at], scale[COUNT] = value, count + 1
    _measure(scale, values, count)


@kernel
def _measure_all(scale: F64, values: F64) -> None:
    _measure(scale, values, len(values) - 1)


def measured(values: F64) -> tuple[float, ...]:
    """The finished scale of these values, or none if they are all the same."""
    if not len(values) or values.min() == values.max():
        return ()
    scale = np.array([SAMPLE, 0.0, 0.0])
    _measure_all(scale, np.sort(values))
    return tuple(scale.tolist())


def centre_and_spread(scale: Sequence[float]) -> tuple[float, float]:
    """Those that give z. Before any value is known, it is always 0."""
    if not scale or not scale[COUNT]:
        return 0.0, math.inf
    return scale[CENTRE], spread_of(scale[CENTRE], scale[SPREAD])


def line_terms(scale: Sequence[float], chosen: int) -> tuple[float, float, float, float]:
    """The centre, spread, clip and share of a number whose scale is final and whose only part is
    a line. Zeros for any other."""
    if not scale or scale[COUNT] < SAMPLE:
        return 0, 0, 0, 0
    terms = {
        parts.LINE: (*centre_and_spread(scale), LINE_CLIP, SHARE),
        parts.SCALED: (*centre_and_spread(scale), Z_CLIP, 1),
        parts.RAW: (0, 1, math.inf, 1),
    }
    return terms.get(chosen, (0, 0, 0, 0))


def most_entries(chosen: I64) -> I64:
    """That numbers with these parts can give."""
    pairs = chosen & (parts.BENDS | parts.TAILS)
    return np.asarray(np.bitwise_count(chosen) + np.bitwise_count(pairs))


def kept(scale: F64) -> tuple[float, ...]:
    """A scale, with its sample only while that is still filling."""
    return tuple(scale[: VALUES + int(scale[COUNT]) % SAMPLE].tolist())


@inline
def _octaves(size: float) -> tuple[int, float]:
    """k and f with size = 2ᵏ·(1 + f). Interpolating by f keeps a straight line straight."""
    bits = np.int64(bits_from_float(size))
    return int(bits >> 52) - 1023, float_from_bits(bits & _MANTISSA | 1023 << 52) - 1


def z_of_knot(knots: I64) -> F64:
    octaves, steps = np.divmod(np.abs(knots), KNOTS_AN_OCTAVE)
    return np.asarray(np.sign(knots) * (2.0**octaves * (1 + steps / KNOTS_AN_OCTAVE) - 1))


@kernel
def _key_of_knot(seed: int, kind: int, knot: int) -> int:
    return int(np.int64(key_of_word(np.uint64(knot), -kind, np.uint64(seed))))


def key_of_knot(column: str, part: int, knot: int) -> int:
    kind = {parts.LINE: LINE, parts.BENDS: NEAR, parts.TAILS: FAR}[part]
    return _key_of_knot(seed_and_group(column)[0], kind, knot) % 2**64


@inline
def _knot(
    out: Rows, cursor: Cursor, column: Prefix, kind: int, knot: int, value: float, group: int
) -> Cursor:
    if value == 0:
        return cursor
    key = key_of_word(np.uint64(knot), -kind, column.seed)
    return append_noted(out, cursor, key, value, group, numbered(kind, column.start, knot))


@inline
def _whole(out: Rows, cursor: Cursor, column: Prefix, group: int, number: int) -> Cursor:
    """The same feature as the category that is written so."""
    if rarely(not 0 <= number < SHORT_NUMBER):
        name = out.names.written
        at = put(name, cursor.name_end, out.names.columns, column.start, column.end) + 1
        name[at - 1], end = EQUALS, put_integer(name, at, number)
        return append(out, cursor, key_of(name, at, end, column.seed), SHARE, group, end)
    word, size = digits_of(number)
    key = key_of_word(word, size, column.seed)
    return append_noted(out, cursor, key, SHARE, group, numbered(WHOLE, column.start, number))


@inline
def add_number(
    out: Rows, cursor: Cursor, column: Prefix, group: int, chosen: int, scale: F64, x: float
) -> Cursor:
    """The chosen parts. Crosses take a whole number itself, unless they are to take its range, and
    else its near knots. There must be room for `MOST_ENTRIES`, with values."""
    apart = uncrossed(group)
    if chosen & parts.VALUES and x == math.floor(x) and abs(x) < 1e18:
        own, group = (apart, group) if chosen & parts.RANGES else (group, apart)
        cursor = _whole(out, cursor, column, own, int(x))

    z = 0.0
    if scale[COUNT] > 0:
        spread = _spread_of(scale[CENTRE], scale[SPREAD])
        z = min(max((x - scale[CENTRE]) / spread, -Z_CLIP), Z_CLIP)
    if chosen & parts.LINE:
        value = SHARE * min(max(z, -LINE_CLIP), LINE_CLIP)
        cursor = _knot(out, cursor, column, LINE, 0, value, apart)
    elif chosen & (parts.SCALED | parts.RAW):
        cursor = _knot(out, cursor, column, LINE, 0, x if chosen & parts.RAW else z, apart)

    if chosen & parts.BENDS:
        knot, share = _octaves(1 + abs(z))
        extra = math.floor(share * KNOTS_AN_OCTAVE)
        knot, share = int(knot * KNOTS_AN_OCTAVE + extra), share * KNOTS_AN_OCTAVE - extra
        side = 1 if z > 0 else -1
        for i in range(2):
            value = SHARE * (share if i else 1 - share)
            cursor = _knot(out, cursor, column, NEAR, side * (knot + i), value, group)

    if chosen & parts.TAILS and x != 0:
        knot, share = _octaves(abs(x))
        for i in range(2):
            value = FAR_SHARE * (share if i else 1 - share)
            cursor = _knot(out, cursor, column, FAR, 2 * (knot + i) + (x < 0), value, apart)
    return cursor
