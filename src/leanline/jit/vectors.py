"""Vectors: `Lanes` of floats, `Words` of 64-bit integers, and the `Mask` of a comparison.

Kernels compute with them as if they were single numbers, also mixed with plain ones. LLVM maps them
to whatever vectors the CPU has, and the order of every operation is fixed, so that changes no bit.
Words wrap around and compare as signed. Shifts fill with zeros, and by 64 or more they give 0.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from leanline.jit.compiler import Emitter, constant, cpu_has, inline, primitive

WIDTH, WIDE = 8, 16 if cpu_has("avx512f") else 8
"""Lanes for arithmetic, and for parsing. Its steps each wait for the one before, so more lanes keep
the CPU busy, if they fit in its registers."""

Lanes: TypeAlias = Any
Words: TypeAlias = Any
Mask: TypeAlias = Any

BIT, BYTE, INT, WORD = map(ir.IntType, (1, 8, 32, 64))
FLOAT = ir.DoubleType()


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int) -> None:
        super().__init__(f"{width} of {element}")
        self.element, self.width = element, width


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(kind.element, kind.width))


def like(element: Any, otherwise: Any = None) -> Callable[..., Any]:
    """A result as wide as the operands, or `otherwise` if none is a vector."""
    return lambda *kinds: next(
        (Vector(element, kind.width) for kind in kinds if isinstance(kind, Vector)), otherwise
    )


def _element(*kinds: Any) -> Any:
    """What these operands combine to."""
    elements = [
        FLOAT if kind == types.float64 else getattr(kind, "element", WORD) for kind in kinds
    ]
    return FLOAT if FLOAT in elements else BIT if BIT in elements else WORD


def is_vector(value: Any) -> bool:
    return isinstance(value.type, ir.VectorType)


def retyped(value: Any, element: Any) -> Any:
    """The type of `value` with other elements."""
    return ir.VectorType(element, value.type.count) if is_vector(value) else element


def overloaded(name: str, kind: Any) -> str:
    """The name of an LLVM intrinsic for this type."""
    if isinstance(kind, ir.VectorType):
        return f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return f"llvm.{name}.{kind.intrinsic_name}"


def shuffle(builder: Any, a: Any, b: Any, order: Iterable[int]) -> Any:
    order = list(order)
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(order))(order))


def matched(emit: Emitter, *values: Any, width: int = 0) -> list[Any]:
    """Vectors of one type, from vectors and numbers."""
    width = width or next(value.type.count for value in values if is_vector(value))
    vectors = [value if is_vector(value) else emit.repeat(value, width) for value in values]
    if all(vector.type.element != FLOAT for vector in vectors):
        return vectors
    floats = ir.VectorType(FLOAT, width)
    return [v if v.type == floats else emit.builder.sitofp(v, floats) for v in vectors]


def _define(name: str, floats: Any, integers: Any, compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        return like(BIT if compares else _element(a, b))(a, b)

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        emit = Emitter(context, builder)
        a, b = matched(emit, *map(emit.operand, signature.args, operands))
        return (floats if a.type.element == FLOAT else integers)(builder, a, b)

    for spelling in [f"__{name}__"] if compares else [f"__{name}__", f"__i{name}__"]:
        type_callable(operation := getattr(operator, spelling))(lambda _: typer)
        for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(operation, *pair)(lower)


def _shift(name: str, builder: Any, words: Any, counts: Any) -> Any:
    within = builder.icmp_unsigned("<", counts, counts.type(64))
    return builder.select(within, getattr(builder, name)(words, counts), words.type(None))


def _compare(how: str, sign: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, how)(sign, a, b)


_BUILD = ir.IRBuilder
_define("add", _BUILD.fadd, _BUILD.add)
_define("sub", _BUILD.fsub, _BUILD.sub)
_define("mul", _BUILD.fmul, _BUILD.mul)
_define("truediv", _BUILD.fdiv, None)
_define("and", None, _BUILD.and_)
_define("or", None, _BUILD.or_)
_define("xor", None, _BUILD.xor)
_define("lshift", None, functools.partial(_shift, "shl"))
_define("rshift", None, functools.partial(_shift, "lshr"))
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define(_name, _compare("fcmp_ordered", _sign), _compare("icmp_signed", _sign), compares=True)

type_callable(operator.invert)(lambda _: lambda a: a if isinstance(a, Vector) else None)
lower_builtin(operator.invert, Vector)(lambda _, builder, __, operands: builder.not_(*operands))


@primitive(lambda mask, a, b: Vector(_element(a, b), mask.width))
def where(emit: Emitter, mask: Any, a: Any, b: Any) -> Any:
    return emit.builder.select(mask, *matched(emit, a, b, width=mask.type.count))


@primitive(like(WORD))
def minimum(emit: Emitter, a: Any, b: Any) -> Any:
    a, b = matched(emit, a, b)
    return emit.call(overloaded("smin", a.type), a.type, a, b)


def bits_of(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), WORD)


@primitive(types.int64)
def lane_bits(emit: Emitter, mask: Any) -> Any:
    """A bit for each lane that is set, so 0 if none is."""
    return bits_of(emit.builder, mask)


@primitive(types.int64)
def last_lane(emit: Emitter, words: Any) -> Any:
    return emit.builder.extract_element(words, INT(words.type.count - 1))


@primitive(lambda mask, words, before: words)
def carried(emit: Emitter, mask: Any, words: Any, before: Any) -> Any:
    """For each lane, the word of the nearest chosen lane up to it, or else `before`."""
    builder, width = emit.builder, mask.type.count
    chosen = bits_of(builder, mask)
    for step in (1 << power for power in range(width.bit_length() - 1)):
        earlier = shuffle(builder, words, words, [max(lane - step, 0) for lane in range(width)])
        words = builder.select(mask, words, earlier)
        chosen = builder.or_(chosen, builder.shl(chosen, WORD(step)))
        mask = builder.bitcast(builder.trunc(chosen, ir.IntType(width)), mask.type)
    return builder.select(mask, words, emit.repeat(before, width))


def lanes_of(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, INT(lane)) for lane in range(vector.type.count)]


def vector_of(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT(lane))
    return vector


def unzipped(builder: Any, pairs: list[Any]) -> list[Any]:
    """Vectors of two as two vectors."""
    size = 2 * len(pairs)
    while len(pairs) > 2:
        both = range(2 * pairs[0].type.count)
        pairs = [shuffle(builder, a, b, both) for a, b in zip(pairs[::2], pairs[1::2], strict=True)]
    return [shuffle(builder, pairs[0], pairs[1], range(side, size, 2)) for side in (0, 1)]


def _as_held(builder: Any, vector: Any) -> Any:
    """Narrow integers are held as words, so they must not be negative."""
    wide = vector.type.element in (FLOAT, WORD)
    return vector if wide else builder.zext(vector, retyped(vector, WORD))


def _store(emit: Emitter, array: Any, at: Any, vector: Any) -> None:
    kind = retyped(vector, array.data.type.pointee)
    narrowed = vector if vector.type == kind else emit.builder.trunc(vector, kind)
    emit.builder.store(narrowed, emit.address(array, at, kind, kind.count), align=1)


store = primitive(types.void)(_store)


@primitive(types.void)
def store_chosen(emit: Emitter, array: Any, at: Any, vector: Any, mask: Any) -> None:
    """`store` for the chosen lanes, side by side. Up to a whole vector is overwritten."""
    builder = emit.builder
    if not cpu_has("avx512f"):  # LLVM's stand-in for packing a vector is slow, or fails
        for value, chosen in zip(lanes_of(builder, vector), lanes_of(builder, mask), strict=True):
            _store(emit, array, at, vector_of(builder, [value]))
            at = builder.add(at, builder.zext(chosen, WORD))
        return
    for first in range(0, mask.type.count, WIDTH):  # LLVM splits a wider one through memory
        part, chosen = (shuffle(builder, v, v, range(first, first + WIDTH)) for v in (vector, mask))
        name = overloaded("experimental.vector.compress", part.type)
        _store(emit, array, at, emit.call(name, part.type, part, chosen, part.type(None)))
        at = builder.add(at, builder.ctpop(bits_of(builder, chosen)))


@primitive(lambda array, at: like(_element(array.dtype), array.dtype)(at))
def pick(emit: Emitter, array: Any, at: Any) -> Any:
    """`array[at]`, for one index or many. Single loads beat the gather instructions."""
    builder, element = emit.builder, array.data.type.pointee
    if not is_vector(at):
        return builder.load(emit.address(array, at, element))
    values = [builder.load(emit.address(array, index, element)) for index in lanes_of(builder, at)]
    return _as_held(builder, vector_of(builder, values))


class _Makers(NamedTuple):
    load: Callable[..., Any]
    """(array, at), and perhaps the end from which to take zeros."""
    splat: Callable[..., Any]
    """(number): in every lane."""
    counting: Callable[..., Any]
    """(first): `first`, `first + 1`, and so on."""


def _makers(width: int) -> _Makers:
    def load(emit: Emitter, array: Any, at: Any, end: Any = None) -> Any:
        builder, kind = emit.builder, ir.VectorType(array.data.type.pointee, width)

        def whole() -> Any:
            return builder.load(emit.address(array, at, kind, width), align=1)

        if end is None:
            return _as_held(builder, whole())
        left, vector = builder.sub(end, at), cgutils.alloca_once(builder, kind)
        # Without AVX-512, a masked load can be so slow that a branch around it pays.
        enough = builder.icmp_signed(">=", left, WORD(width))
        with builder.if_else(BIT(0) if cpu_has("avx512f") else enough) as (plain, masked):
            with plain:
                builder.store(whole(), vector)
            with masked:
                inside = builder.icmp_signed("<", counting(emit, WORD(0)), emit.repeat(left, width))
                pointer = emit.address(array, at, kind, builder.select(enough, WORD(width), left))
                name = overloaded("masked.load", kind) + ".p0"
                builder.store(emit.call(name, kind, pointer, INT(1), inside, kind(None)), vector)
        return _as_held(builder, builder.load(vector))

    def splat(emit: Emitter, number: Any) -> Any:
        return emit.repeat(number, width)

    def counting(emit: Emitter, first: Any) -> Any:
        lanes = ir.VectorType(WORD, width)(list(range(width)))
        return emit.builder.add(emit.repeat(first, width), lanes)

    made = primitive(lambda first, *_: Vector(_element(getattr(first, "dtype", first)), width))
    return _Makers(made(load), made(splat), made(counting))


load, splat, counting = _makers(WIDTH)
load_wide, splat_wide, counting_wide = _makers(WIDE)


@constant
def _lane_lists() -> Any:
    clear = ~np.arange(1 << WIDTH)[:, None] >> np.arange(WIDTH) & 1
    return np.argsort(clear, kind="stable").astype(np.int32).ravel()


@inline
def chosen_lanes(bits: int) -> Words:
    """The numbers of the lanes whose bits are set, and then the others."""
    return load(_lane_lists(), WIDTH * bits)
