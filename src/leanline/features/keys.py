"""64-bit keys for features. They are stored in model files, so they must never change.

A key is the hash of a token times the odd seed of its column or namespace, so tokens can be hashed
before it is known whose they are. The mixing step is the folded 128-bit product that wyhash made
popular.
"""

import numpy as np

from leanline.jit import I32, I64, U8, U64, Word, constant, inline, kernel
from leanline.jit.memory import (
    first_bytes,
    load_two_words,
    load_word,
    multiply_wide,
    prefetch,
    rarely,
    unsigned,
)
from leanline.jit.vectors import Words, splat_wide, where
from leanline.read.batches import padded

# Digits of π, e and the golden ratio.
_A, _B, _C = map(np.uint64, (0x243F6A8885A308D3, 0xB7E151628AED2A6B, 0x9E3779B97F4A7C15))


@constant
def _masks() -> U64:
    """For a token of n bytes, at 2n and 2n + 1: the bits that it fills in two words."""
    return np.tril(np.full((17, 16), 0xFF, np.uint8), -1).view(np.uint64).ravel()


@inline
def mix(a: Word, b: Word) -> Word:
    high, low = multiply_wide(a, b)
    return high ^ low


@inline
def _finish(first: Word, second: Word, size: Word, state: Word) -> Word:
    """The last step: a token's last 16 bytes or fewer, padded with zeros, and its whole length."""
    high, low = multiply_wide(first ^ _A, second ^ state)
    return mix(low ^ _B ^ unsigned(size), high ^ _C)


@inline
def _hash_bytes(data: U8, start: int, end: int) -> Word:
    size, state = end - start, _C
    while rarely(end - start > 16):
        state = mix(load_word(data, start) ^ _A, load_word(data, start + 8) ^ state)
        start += 16
    masks, left = _masks(), 2 * (end - start)
    first = load_word(data, start) & masks[left]
    second = load_word(data, start + 8) & masks[left + 1]
    return _finish(first, second, size, state)


@inline
def hash_many(data: U8, starts: Words, ends: Words, first: Words, second: Words) -> Words:
    """The hashes of many tokens, whose first two words are already loaded."""
    sizes, states = ends - starts, splat_wide(_C)
    while rarely(ends - starts > 16):
        long = ends - starts > 16
        states = where(long, mix(first ^ _A, second ^ states), states)
        starts = where(long, starts + 16, starts)
        first, second = load_two_words(data, starts)
    first, second = first_bytes(first, ends - starts), first_bytes(second, ends - starts - 8)
    return _finish(first, second, sizes, states)


@inline
def key_of(data: U8, start: int, end: int, seed: Word) -> Word:
    return _hash_bytes(data, start, end) * seed


@inline
def key_of_word(word: Word, size: int, seed: Word) -> Word:
    """For a token of up to 8 bytes. With a negative size, it is the key of no token."""
    return _finish(word, np.uint64(0), size, _C) * seed


@inline
def as_seed(hashed: Word) -> Word:
    return hashed | np.uint64(1)


@inline
def seed_of(data: U8, start: int, end: int) -> Word:
    return as_seed(_hash_bytes(data, start, end))


@inline
def default_seed() -> Word:
    """Of the namespace that has no name."""
    return as_seed(key_of_word(np.uint64(ord("|")), 1, np.uint64(1)))


@inline
def group_of(seed: Word) -> Word:
    """The odd 32-bit id by which crosses know a column or namespace."""
    return seed >> np.uint64(32) | np.uint64(1)


@inline
def uncrossed(group: Word) -> Word:
    """For those of its features that take no part in crosses."""
    return np.uint64(group) ^ np.uint64(1)


@kernel
def _seed_and_group(data: U8, size: int) -> tuple[int, int]:
    seed = seed_of(data, 0, size)
    return int(np.int64(seed)), group_of(seed)


def seed_and_group(name: str) -> tuple[int, int]:
    """The seed of a column or namespace, as a signed integer, and its group."""
    text = f"|{name}".encode(errors="replace")
    return _seed_and_group(padded(text), len(text))


@kernel
def _key(data: U8, size: int, seed: int) -> int:
    return int(np.int64(key_of(data, 0, size, np.uint64(seed))))


def key_in(owner: str, token: str) -> int:
    """Of a value or a word in a column or namespace."""
    text = token.encode()
    return _key(padded(text), len(text), seed_and_group(owner)[0]) % 2**64


@kernel
def _factorize(
    ids: U64, row: int, codes: I32, cells: U64, firsts: I64, count: int
) -> tuple[int, int]:
    """`cells` is a hash table of pairs: an id, and its number + 1. Returns the row reached, which
    is short of the end if that is half full, and the count of numbers."""
    mask = len(cells) - 2
    while row < len(ids) and 4 * count < len(cells):
        prefetch(cells, np.int64(mix(ids[min(row + 16, len(ids) - 1)], _C)) & mask)
        if codes[row] >= 0:
            at = np.int64(mix(ids[row], _C)) & mask
            while cells[at + 1] and cells[at] != ids[row]:
                at = (at + 2) & mask
            if not cells[at + 1]:
                firsts[count], cells[at], cells[at + 1] = row, ids[row], count + 1
                count += 1
            codes[row] = cells[at + 1] - np.uint64(1)
        row += 1
    return row, count


def distinct(ids: U64, skipped: np.ndarray | None = None) -> tuple[I32, I64]:
    """Number the distinct ids as they appear. Returns each one's number, which is negative if it
    is skipped, and where each number first appears."""
    codes = np.zeros(len(ids), np.int32) if skipped is None else -skipped.astype(np.int32)
    firsts, row, count = np.empty(len(ids), np.int64), 0, 0
    while row < len(ids):
        cells = np.zeros(max(16 * count, 1 << 10), np.uint64)
        known = ids[firsts[:count]]
        _factorize(known, 0, np.zeros(count, np.int32), cells, np.empty(count, np.int64), 0)
        row, count = _factorize(ids, row, codes, cells, firsts, count)
    return codes, firsts[:count]
