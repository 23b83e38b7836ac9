"""Count sightings in a small sketch, so that rare features never get state (McMahan et al. 2013).

It is a counting Bloom filter with conservative updates, whose three counters for a key share a
cache line. It may admit a feature early, and is late only for sightings that are long past.
"""

import numpy as np

from leanline.jit import I64, U8, Word, outline

LARGEST_SKETCH = 16 << 20


def new_sketch(memory: int) -> U8:
    """A power of two, and at most an eighth of the budget."""
    return np.zeros(min(LARGEST_SKETCH, 1 << (memory // 8).bit_length() - 1), np.uint8)


@outline
def admits(sketch: U8, sightings: I64, key: Word, min_count: int) -> bool:
    """Count a sighting, and say whether that makes `min_count`."""
    bits = int(np.int64(key >> np.uint64(1)))
    line = (bits >> 18) & (len(sketch) - 64)
    cells = line + (bits & 63), line + (bits >> 6 & 63), line + (bits >> 12 & 63)
    count = min(sketch[cells[0]], sketch[cells[1]], sketch[cells[2]]) + 1
    if count >= min_count:
        return True
    for cell in cells:
        sketch[cell] = max(sketch[cell], count)
    sightings[0] += count == 1
    if sightings[0] > len(sketch) // 4:  # age the counts before a full sketch admits everything
        sightings[0] = 0
        for cell in range(len(sketch)):
            sketch[cell] >>= 1
    return False
