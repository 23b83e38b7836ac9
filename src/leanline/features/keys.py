"""64-bit keys for features. They are stored in model files, so they must never change.

A key hashes a token under the seed of its column or namespace. The mixing step is the folded
128-bit product that wyhash made popular.
"""

import numpy as np

from leanline.jit import I32, I64, U8, U64, Word, constant, inline, kernel
from leanline.jit.memory import load_word, multiply_wide, rarely
from leanline.read.batches import padded

# Digits of π, e and the golden ratio.
_A, _B, _C = map(np.uint64, (0x243F6A8885A308D3, 0xB7E151628AED2A6B, 0x9E3779B97F4A7C15))


@constant
def _masks() -> U64:
    """For a token of n bytes, at 2n and 2n + 1: the bits that it fills in two words."""
    return np.tril(np.full((17, 16), 0xFF, np.uint8), -1).view(np.uint64).ravel()


@inline
def fold(a: Word, b: Word) -> Word:
    high, low = multiply_wide(a, b)
    return high ^ low


@inline
def hash_words(first: Word, second: Word, size: int, seed: Word) -> Word:
    """The last step: a token's last 16 bytes or fewer, padded with zeros, and its whole length."""
    high, low = multiply_wide(first ^ _A, second ^ seed)
    return fold(low ^ _B ^ np.uint64(size), high ^ _C)


@inline
def hash_bytes(data: U8, start: int, end: int, seed: Word) -> Word:
    size = end - start
    while rarely(end - start > 16):
        seed = fold(load_word(data, start) ^ _A, load_word(data, start + 8) ^ seed)
        start += 16
    masks, left = _masks(), 2 * (end - start)
    first = load_word(data, start) & masks[left]
    second = load_word(data, start + 8) & masks[left + 1]
    return hash_words(first, second, size, seed)


@inline
def seed_of(data: U8, start: int, end: int) -> Word:
    return hash_bytes(data, start, end, _C)


@inline
def group_of(seed: Word) -> int:
    """The positive 32-bit id by which crosses know a column or namespace."""
    return int(np.int64(seed >> np.uint64(32)) | 1)


@inline
def cross_key(summed_keys: Word) -> Word:
    """From the sum of the parents' keys, so that their order does not matter."""
    return fold(fold(summed_keys ^ _A, _C) ^ _B, _A)


@kernel
def _seed_and_group(data: U8, size: int) -> tuple[int, int]:
    seed = seed_of(data, 0, size)
    return int(np.int64(seed)), group_of(seed)


def seed_and_group(name: str) -> tuple[int, int]:
    """The seed of a column or namespace, as a signed integer, and its group."""
    text = name.encode(errors="replace")
    return _seed_and_group(padded(text), len(text))


@kernel
def _factorize(ids: U64, codes: I32, table: I32, firsts: I64) -> int:
    count, mask = 0, len(table) - 1
    for row in range(len(ids)):
        if codes[row] >= 0:
            at = np.int64(fold(ids[row], _C)) & mask
            while table[at] and ids[firsts[table[at] - 1]] != ids[row]:
                at = (at + 1) & mask
            if not table[at]:
                firsts[count], table[at] = row, count + 1
                count += 1
            codes[row] = table[at] - 1
    return count


def distinct(ids: U64, skipped: np.ndarray) -> tuple[I32, I64]:
    """Number the distinct ids as they appear. Returns each one's number, which is negative if it
    is skipped, and where each number first appears."""
    codes, firsts = -skipped.astype(np.int32), np.empty(len(ids), np.int64)
    count = _factorize(ids, codes, np.zeros(2 << len(ids).bit_length(), np.int32), firsts)
    return codes, firsts[:count]
