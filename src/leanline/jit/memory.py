"""Bytes and bits for kernels, in portable LLVM IR.

Words and vectors are read past the end of short tokens, so byte arrays carry `PADDING` spare bytes.
What takes one word or one place also takes `Words`, so a helper can serve one token or many.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from leanline.jit.arrays import Word
from leanline.jit.compiler import Emitter, cpu_has, inline, primitive
from leanline.jit.vectors import (
    BYTE,
    FLOAT,
    INT,
    WIDE,
    WORD,
    Vector,
    bits_of,
    is_vector,
    lanes_of,
    like,
    matched,
    overloaded,
    retyped,
    shuffle,
    unzipped,
    vector_of,
)

PADDING = 64

_LINE, _INTS = ir.VectorType(BYTE, 64), ir.VectorType(INT, 16)
_TO_INTS = _INTS.as_pointer()


_WORDS = like(WORD, types.uint64)


def _two_words(*kinds: Any) -> Any:
    return types.UniTuple(_WORDS(*kinds), 2)


@primitive(_WORDS)
def load_word(emit: Emitter, data: Any, at: Any) -> Any:
    """The 8 bytes at `data[at]`, the first one lowest."""
    builder = emit.builder
    places = lanes_of(builder, at) if is_vector(at) else [at]
    reach = 64 // data.data.type.pointee.width
    words = [builder.load(emit.address(data, place, WORD, reach), align=1) for place in places]
    return vector_of(builder, words) if is_vector(at) else words[0]


def _pairs_at(emit: Emitter, data: Any, places: list[Any]) -> Any:
    builder, pair = emit.builder, ir.VectorType(WORD, 2)
    pairs = [builder.load(emit.address(data, place, pair, 16), align=1) for place in places]
    return cgutils.pack_array(builder, unzipped(builder, pairs))


@primitive(_two_words)
def load_two_words(emit: Emitter, data: Any, at: Any) -> Any:
    """For many places."""
    return _pairs_at(emit, data, lanes_of(emit.builder, at))


@primitive(types.UniTuple(Vector(WORD, WIDE), 2))
def load_listed(emit: Emitter, data: Any, places: Any, at: Any) -> Any:
    """The same for the 32-bit `places[at:]`, which is quicker than taking them from a vector."""
    builder, first = emit.builder, emit.address(places, at, INT, WIDE)
    listed = (builder.load(builder.gep(first, [INT(lane)])) for lane in range(WIDE))
    return _pairs_at(emit, data, [builder.zext(place, WORD) for place in listed])


@primitive(types.void)
def store_word(emit: Emitter, data: Any, at: Any, word: Any) -> None:
    emit.builder.store(word, emit.address(data, at, WORD, 8), align=1)


@primitive(types.void)
def copy16(emit: Emitter, target: Any, to: Any, source: Any, at: Any) -> None:
    vector = ir.VectorType(BYTE, 16)
    value = emit.builder.load(emit.address(source, at, vector, 16), align=1)
    emit.builder.store(value, emit.address(target, to, vector, 16), align=1)


@primitive(types.void)
def prefetch(emit: Emitter, array: Any, at: Any) -> None:
    """Start to fetch the cache line of `array[at]`. Any index is harmless."""
    pointer = emit.builder.bitcast(emit.builder.gep(array.data, [at]), BYTE.as_pointer())
    emit.call("llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(3), INT(1))


def _compare(emit: Emitter, operator: str, data: Any, at: Any, byte: Any) -> Any:
    builder = emit.builder
    line = builder.load(emit.address(data, at, _LINE, 64), align=1)
    repeated = emit.repeat(builder.trunc(byte, BYTE), 64)
    return builder.bitcast(builder.icmp_unsigned(operator, line, repeated), WORD)


@primitive(types.uint64)
def equal_bits(emit: Emitter, data: Any, at: Any, byte: Any) -> Any:
    """One bit for each of the 64 bytes from `data[at]`, set where it equals `byte`."""
    return _compare(emit, "==", data, at, byte)


@primitive(types.uint64)
def below_bits(emit: Emitter, data: Any, at: Any, byte: Any) -> Any:
    """One bit for each of the 64 bytes from `data[at]`, set where it is below `byte`."""
    return _compare(emit, "<", data, at, byte)


@inline
def first_bits(count: int) -> Word:
    """A mask of the lowest `count` bits, or of all 64."""
    return ~np.uint64(0) >> np.uint64(max(64 - count, 0))


@primitive(_WORDS)
def equal_bytes(emit: Emitter, words: Any, byte: Any) -> Any:
    """The words with FF for each byte that equals `byte`, and 00 for the rest."""
    builder, size = emit.builder, 8 * words.type.count
    text, repeated = ir.VectorType(BYTE, size), emit.repeat(emit.builder.trunc(byte, BYTE), size)
    equal = builder.icmp_unsigned("==", builder.bitcast(words, text), repeated)
    return builder.bitcast(builder.sext(equal, text), words.type)


@primitive(_WORDS)
def first_bytes(emit: Emitter, words: Any, counts: Any) -> Any:
    """The words with zeros after their first bytes. The counts lie between -128 and 127."""
    builder, size = emit.builder, 8 * words.type.count
    text = ir.VectorType(BYTE, size)
    counts = builder.bitcast(counts, text)
    spread = shuffle(builder, counts, counts, [at & ~7 for at in range(size)])
    kept = builder.icmp_signed(">", spread, text([at & 7 for at in range(size)]))
    return builder.and_(words, builder.bitcast(builder.sext(kept, text), words.type))


@primitive(types.void)
def list_bits(emit: Emitter, out: Any, to: Any, bits: Any, base: Any) -> None:
    """Write `base` plus the place of each set bit to the 32-bit `out[to:]`, and junk up to 64
    elements in all. They go in batches, so that the branch is nearly always the same."""
    builder = emit.builder
    first, base = emit.address(out, to, INT, 64), builder.trunc(base, INT)
    count, batch = builder.ctpop(bits), WIDE
    if cpu_has("avx512vbmi2"):  # elsewhere LLVM would pack bytes one at a time
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 64))
        name, every = "llvm.experimental.vector.compress.v64i8", _LINE(list(range(64)))
        places = emit.call(name, _LINE, every, mask, _LINE(None))

    def write(done: int, bits: Any) -> None:
        if cpu_has("avx512vbmi2"):
            part = shuffle(builder, places, places, range(done, done + batch))
            part = builder.add(builder.zext(part, _INTS), emit.repeat(base, batch))
            builder.store(part, builder.bitcast(builder.gep(first, [INT(done)]), _TO_INTS), align=4)
        else:
            for at in range(done, done + batch):
                place = builder.trunc(builder.cttz(bits, ir.IntType(1)(0)), INT)
                builder.store(builder.add(base, place), builder.gep(first, [INT(at)]))
                bits = builder.and_(bits, builder.sub(bits, WORD(1)))
        if done + batch < 64:
            with builder.if_then(builder.icmp_unsigned(">", count, WORD(done + batch))):
                write(done + batch, bits)

    write(0, bits)


def _count_zeros(name: str) -> Callable[..., Any]:
    def count(emit: Emitter, word: Any) -> Any:
        return emit.call(overloaded(name, word.type), word.type, word, ir.IntType(1)(0))

    return primitive(like(WORD, types.int64))(count)


trailing_zeros, leading_zeros = map(_count_zeros, ["cttz", "ctlz"])


@primitive(types.int64)
def count_bits(emit: Emitter, word: Any) -> Any:
    return emit.builder.ctpop(word)


@primitive(_WORDS)
def unsigned(emit: Emitter, number: Any) -> Any:
    return number


@primitive(_two_words)
def multiply_wide(emit: Emitter, a: Any, b: Any) -> Any:
    """The high and low words of a 128-bit product. Vectors multiply only 32-bit halves."""
    builder = emit.builder
    if not (is_vector(a) or is_vector(b)):
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
        halves = builder.lshr(product, wide(64)), product
        return cgutils.pack_array(builder, [builder.trunc(half, WORD) for half in halves])

    a, b = matched(emit, a, b)

    def low(words: Any) -> Any:
        return builder.and_(words, a.type(0xFFFFFFFF))

    def high(words: Any) -> Any:
        return builder.lshr(words, a.type(32))

    bottom = builder.mul(low(a), low(b))
    left = builder.add(builder.mul(high(a), low(b)), high(bottom))
    right = builder.add(builder.mul(low(a), high(b)), low(left))
    top = builder.add(builder.mul(high(a), high(b)), builder.add(high(left), high(right)))
    bottom = builder.or_(builder.shl(right, a.type(32)), low(bottom))
    return cgutils.pack_array(builder, [top, bottom])


@primitive(like(FLOAT, types.float64))
def to_float(emit: Emitter, word: Any) -> Any:
    """The float nearest to an unsigned word."""
    return emit.builder.uitofp(word, retyped(word, FLOAT))


@primitive(like(FLOAT, types.float64))
def float_from_bits(emit: Emitter, word: Any) -> Any:
    return emit.builder.bitcast(word, retyped(word, FLOAT))


@primitive(_WORDS)
def bits_from_float(emit: Emitter, value: Any) -> Any:
    return emit.builder.bitcast(value, retyped(value, WORD))


@primitive(types.uint64)
def matching_words(emit: Emitter, words: Any, at: Any, pattern: Any, free: Any) -> Any:
    """One bit for each of the 8 words from `words[at]`, set where it equals `pattern` in all but
    the low bits that are set in `free`."""
    builder, vector = emit.builder, ir.VectorType(WORD, 8)
    differing = builder.xor(
        builder.load(emit.address(words, at, vector, 8), align=8), emit.repeat(pattern, 8)
    )
    matching = builder.icmp_unsigned("<=", differing, emit.repeat(free, 8))
    return builder.zext(builder.bitcast(matching, BYTE), WORD)


@primitive(types.boolean)
def rarely(emit: Emitter, condition: Any) -> Any:
    """The condition, or whether any lane of a mask is set, with a hint that keeps its branch out of
    the hot loop's way."""
    if is_vector(condition):
        condition = emit.builder.icmp_unsigned("!=", bits_of(emit.builder, condition), WORD(0))
    return emit.call("llvm.expect.i1", condition.type, condition, condition.type(0))


@primitive(types.boolean)
def claim(emit: Emitter, words: Any, at: Any, word: Any) -> Any:
    """Write the word unless another thread has written there first. Returns whether it did."""
    old = emit.builder.cmpxchg(emit.address(words, at, WORD), WORD(0), word, "monotonic")
    return emit.builder.extract_value(old, 1)
