"""Bytes and bits for kernels, in portable LLVM IR.

Words and vectors are read past the end of short tokens, so byte arrays carry `PADDING` spare bytes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from leanline.jit.arrays import U8
from leanline.jit.compiler import Emitter, kernel, primitive

PADDING = 64

_BYTE, _INT, _WORD, _WIDE = (ir.IntType(bits) for bits in (8, 32, 64, 128))
_LINE = ir.VectorType(_BYTE, 64)


@primitive(types.uint64)
def load_word(emit: Emitter, data: Any, at: Any) -> Any:
    """The 8 bytes at `data[at]`, the first one lowest."""
    return emit.builder.load(emit.address(data, at, _WORD, 8), align=1)


@primitive(types.void)
def store_word(emit: Emitter, data: Any, at: Any, word: Any) -> None:
    emit.builder.store(word, emit.address(data, at, _WORD, 8), align=1)


@primitive(types.void)
def copy16(emit: Emitter, target: Any, to: Any, source: Any, at: Any) -> None:
    vector = ir.VectorType(_BYTE, 16)
    value = emit.builder.load(emit.address(source, at, vector, 16), align=1)
    emit.builder.store(value, emit.address(target, to, vector, 16), align=1)


@primitive(types.void)
def prefetch(emit: Emitter, array: Any, at: Any) -> None:
    """Start to fetch the cache line of `array[at]`. Any index is harmless."""
    pointer = emit.builder.bitcast(emit.builder.gep(array.data, [at]), _BYTE.as_pointer())
    emit.call("llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))


def _compare(emit: Emitter, operator: str, data: Any, at: Any, byte: Any) -> Any:
    builder = emit.builder
    line = builder.load(emit.address(data, at, _LINE, 64), align=1)
    repeated = emit.repeat(builder.trunc(byte, _BYTE), 64)
    return builder.bitcast(builder.icmp_unsigned(operator, line, repeated), _WORD)


@primitive(types.uint64)
def equal_bits(emit: Emitter, data: Any, at: Any, byte: Any) -> Any:
    """One bit for each of the 64 bytes from `data[at]`, set where it equals `byte`."""
    return _compare(emit, "==", data, at, byte)


@primitive(types.uint64)
def below_bits(emit: Emitter, data: Any, at: Any, byte: Any) -> Any:
    """One bit for each of the 64 bytes from `data[at]`, set where it is below `byte`."""
    return _compare(emit, "<", data, at, byte)


@primitive(types.int64)
def trailing_zeros(emit: Emitter, word: Any) -> Any:
    return emit.builder.cttz(word, ir.IntType(1)(0))


@primitive(types.int64)
def leading_zeros(emit: Emitter, word: Any) -> Any:
    return emit.builder.ctlz(word, ir.IntType(1)(0))


@primitive(types.int64)
def count_bits(emit: Emitter, word: Any) -> Any:
    return emit.builder.ctpop(word)


@primitive(types.UniTuple(types.uint64, 2))
def multiply_wide(emit: Emitter, a: Any, b: Any) -> Any:
    """The high and low words of a 128-bit product."""
    builder = emit.builder
    product = builder.mul(builder.zext(a, _WIDE), builder.zext(b, _WIDE))
    halves = [builder.trunc(builder.lshr(product, _WIDE(64)), _WORD), builder.trunc(product, _WORD)]
    return emit.context.make_tuple(builder, types.UniTuple(types.uint64, 2), halves)


@primitive(types.float64)
def float_from_bits(emit: Emitter, word: Any) -> Any:
    return emit.builder.bitcast(word, ir.DoubleType())


@primitive(types.uint64)
def bits_from_float(emit: Emitter, value: Any) -> Any:
    return emit.builder.bitcast(value, _WORD)


@primitive(types.uint64)
def matching_words(emit: Emitter, words: Any, at: Any, pattern: Any, free: Any) -> Any:
    """One bit for each of the 8 words from `words[at]`, set where it equals `pattern` in all but
    the low bits that are set in `free`."""
    builder, vector = emit.builder, ir.VectorType(_WORD, 8)
    differing = builder.xor(
        builder.load(emit.address(words, at, vector, 8), align=8), emit.repeat(pattern, 8)
    )
    matching = builder.icmp_unsigned("<=", differing, emit.repeat(free, 8))
    return builder.zext(builder.bitcast(matching, _BYTE), _WORD)


@primitive(types.boolean)
def rarely(emit: Emitter, condition: Any) -> Any:
    """The condition, with a hint that keeps its branch out of the hot loop's way."""
    return emit.call("llvm.expect.i1", condition.type, condition, condition.type(0))


@primitive(types.void)
def touch(emit: Emitter, data: Any, at: Any) -> None:
    """Write to a byte without changing it, even while another thread writes there."""
    # LLVM would turn an atomic `or` with a literal 0 into a read. The index is never negative.
    zero = emit.builder.trunc(emit.builder.lshr(at, _WORD(63)), _BYTE)
    emit.builder.atomic_rmw("or", emit.address(data, at, _BYTE), zero, "monotonic")


@kernel
def _touch_pages(data: U8, first: int) -> None:
    for at in range(first, len(data), 4096):
        touch(data, at)


def map_ahead(array: NDArray[Any], used: int, coming: int) -> None:
    """Have the system map the pages that `array` is about to grow into. That takes longer than
    filling them, so a thread with time to spare does it for the one that learns."""
    _touch_pages(array[used : used + coming].view(np.uint8), 0)
