"""A checksum of a stream that does not depend on how the stream is cut into blocks.

It is the sum, over the stream's 32-bit words, of each word times a factor that its place decides.
That is several times as quick as a CRC, which would slow the reading of a log. It notices accidents
and is no defence against forgery.
"""

import numpy as np

from leanline.jit import U8, Word, inline, kernel
from leanline.jit.memory import load_word


@inline
def _term(word: Word, place: int) -> Word:
    factor = np.uint64(place * (place + 1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    low, high = word & np.uint64(0xFFFFFFFF), word >> np.uint64(32)
    return low * factor + high * (factor ^ np.uint64(0xC2B2AE3D27D4EB4E))


@kernel
def extended(before: Word, data: U8, size: int, offset: int) -> Word:
    """The checksum after `data[:size]`, which stands at `offset` in its stream."""
    first = min(-offset & 7, size)
    words, total = (size - first) >> 3, before
    for i in range(words):
        total += _term(load_word(data, first + 8 * i), ((offset + first) >> 3) + i)
    for start, stop in (0, first), (first + 8 * words, size):
        for at in range(start, stop):
            shift = np.uint64(8 * ((offset + at) & 7))
            total += _term(np.uint64(data[at]) << shift, (offset + at) >> 3)
    return total
