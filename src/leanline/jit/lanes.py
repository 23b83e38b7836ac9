"""`Lanes`: eight floats that kernels compute with as if they were one.

Arithmetic and comparisons work between lanes and with plain numbers. LLVM maps them to whatever
vectors the CPU has, and the order of every operation is fixed here, so the width changes no bit.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from leanline.jit.compiler import Emitter, primitive

WIDTH = 8

Lanes: TypeAlias = Any

_INT, _WORD, _FLOAT = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_FLOATS = ir.VectorType(_FLOAT, WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)
_WORDS = ir.VectorType(_WORD, WIDTH)
_PAIR = ir.VectorType(_FLOAT, 2)


class _Vector(types.Type):  # type: ignore[misc]
    pass


_LANES, _MASK = _Vector("Lanes"), _Vector("Mask")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        element = _FLOAT if kind == _LANES else ir.IntType(1)
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(order))(order))


def _repeat(builder: Any, value: Any) -> Any:
    return Emitter(None, builder).repeat(value, WIDTH)


def _floats(builder: Any, value: Any) -> Any:
    """Lanes, from lanes or a number."""
    if isinstance(value.type, ir.IntType):
        value = builder.sitofp(value, _FLOAT)
    return value if value.type == _FLOATS else _repeat(builder, value)


def _define(operation: Any, result: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result if _LANES in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return build(builder, *(_floats(builder, operand) for operand in operands))

    type_callable(operation)(lambda _: typer)
    for pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(operation, *pair)(lower)


_define(operator.add, _LANES, ir.IRBuilder.fadd)
_define(operator.sub, _LANES, ir.IRBuilder.fsub)
_define(operator.mul, _LANES, ir.IRBuilder.fmul)
_define(operator.truediv, _LANES, ir.IRBuilder.fdiv)
_define(operator.gt, _MASK, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.le, _MASK, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))


def _elementwise(name: str) -> Callable[..., Lanes]:
    def build(emit: Emitter, *operands: Any) -> Any:
        operands = tuple(_floats(emit.builder, operand) for operand in operands)
        return emit.call(f"llvm.{name}.v{WIDTH}f64", _FLOATS, *operands)

    return primitive(_LANES)(build)


sqrt, fabs, floor, copysign = map(_elementwise, ["sqrt", "fabs", "floor", "copysign"])


def _lane_by_lane(name: str) -> Callable[..., Lanes]:
    def build(emit: Emitter, lanes: Any) -> Any:
        for lane in map(_INT, range(WIDTH)):
            value = emit.call(name, _FLOAT, emit.builder.extract_element(lanes, lane))
            lanes = emit.builder.insert_element(lanes, value, lane)
        return lanes

    return primitive(_LANES)(build)


exp, expm1, log1p = map(_lane_by_lane, ["exp", "expm1", "log1p"])


@primitive(_LANES)
def splat(emit: Emitter, number: Any) -> Any:
    return _floats(emit.builder, number)


@primitive(_LANES)
def where(emit: Emitter, mask: Any, a: Any, b: Any) -> Any:
    return emit.builder.select(mask, _floats(emit.builder, a), _floats(emit.builder, b))


@primitive(types.float64)
def total(emit: Emitter, lanes: Any) -> Any:
    """The sum of the lanes, taken in halves."""
    builder = emit.builder
    while (half := lanes.type.count // 2) > 0:
        low = _shuffle(builder, lanes, lanes, range(half))
        lanes = builder.fadd(low, _shuffle(builder, lanes, lanes, range(half, 2 * half)))
    return builder.extract_element(lanes, _INT(0))


@primitive(_LANES)
def load(emit: Emitter, array: Any, at: Any) -> Any:
    return emit.builder.load(emit.address(array, at, _FLOATS, WIDTH), align=8)


@primitive(types.void)
def store(emit: Emitter, array: Any, at: Any, lanes: Any) -> None:
    emit.builder.store(lanes, emit.address(array, at, _FLOATS, WIDTH), align=8)


def _load_until(emit: Emitter, array: Any, at: Any, end: Any, kind: Any, name: str) -> Any:
    """Eight elements from `at`, with zeros from `end` on."""
    builder = emit.builder
    left = builder.sub(end, at)
    inside = builder.icmp_signed("<", _WORDS(list(range(WIDTH))), _repeat(builder, left))
    reach = builder.select(builder.icmp_signed("<", left, _WORD(WIDTH)), left, _WORD(WIDTH))
    pointer = emit.address(array, at, kind, reach)
    return emit.call(
        f"llvm.masked.load.v{WIDTH}{name}.p0", kind, pointer, _INT(4), inside, kind(None)
    )


@primitive(_LANES)
def load_until(emit: Emitter, array: Any, at: Any, end: Any) -> Any:
    return _load_until(emit, array, at, end, _FLOATS, "f64")


@primitive(_MASK)
def stage(emit: Emitter, places: Any, to: Any, slots: Any, at: Any, end: Any, stride: Any) -> Any:
    """Write `slot * stride` to `places` for eight slots from `at`, with slot 0 from `end` on.
    Returns which slots are not 0."""
    builder, found = emit.builder, _load_until(emit, slots, at, end, _INTS, "i32")
    scaled = builder.mul(builder.zext(found, _WORDS), _repeat(builder, stride))
    builder.store(scaled, emit.address(places, to, _WORDS, WIDTH), align=8)
    return builder.icmp_signed("!=", found, _INTS(None))


class Records(NamedTuple):
    """Moves between tuples of lanes and eight records whose fields lie side by side."""

    gather: Callable[..., Any]
    """(array, base, places, at): the records at `array[base + places[at + lane]]`."""
    scatter: Callable[..., Any]
    """(array, base, places, at, fields): the reverse."""
    load: Callable[..., Any]
    """(array, at): a tuple of lanes from consecutive vectors."""
    store: Callable[..., Any]
    """(array, at, fields): the reverse."""


@functools.cache
def records(count: int) -> Records:
    """The moves for records of `count` fields. The first two travel as one 16-byte pair."""
    kind = types.UniTuple(_LANES, count)
    singles = range(2, count) if count > 1 else range(1)

    def pointers(emit: Emitter, array: Any, base: Any, places: Any, at: Any) -> list[Any]:
        builder = emit.builder
        first = emit.address(places, at, _WORD, WIDTH)
        offsets = [builder.load(builder.gep(first, [_INT(lane)])) for lane in range(WIDTH)]
        return [emit.address(array, builder.add(base, o), _FLOAT, count) for o in offsets]

    def gather(emit: Emitter, *where: Any) -> Any:
        builder, starts, fields = emit.builder, pointers(emit, *where), []
        if count > 1:
            parts = [builder.load(builder.bitcast(p, _PAIR.as_pointer()), align=8) for p in starts]
            while len(parts) > 2:
                both = range(2 * parts[0].type.count)
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [_shuffle(builder, a, b, both) for a, b in pairs]
            low, high = parts
            fields = [_shuffle(builder, low, high, range(field, 2 * WIDTH, 2)) for field in (0, 1)]
        for field in singles:
            lanes = _FLOATS(None)
            for lane, start in enumerate(starts):
                value = builder.load(builder.gep(start, [_INT(field)]))
                lanes = builder.insert_element(lanes, value, _INT(lane))
            fields.append(lanes)
        return emit.context.make_tuple(builder, kind, fields)

    def scatter(emit: Emitter, *operands: Any) -> None:
        builder = emit.builder
        fields = cgutils.unpack_tuple(builder, operands[-1])
        for lane, start in enumerate(pointers(emit, *operands[:-1])):
            if count > 1:
                pair = _shuffle(builder, fields[0], fields[1], [lane, WIDTH + lane])
                builder.store(pair, builder.bitcast(start, _PAIR.as_pointer()), align=8)
            for field in singles:
                value = builder.extract_element(fields[field], _INT(lane))
                builder.store(value, builder.gep(start, [_INT(field)]))

    def vectors(emit: Emitter, array: Any, at: Any) -> list[Any]:
        first = emit.address(array, at, _FLOATS, count * WIDTH)
        return [emit.builder.gep(first, [_INT(field)]) for field in range(count)]

    def load_all(emit: Emitter, array: Any, at: Any) -> Any:
        fields = [emit.builder.load(pointer, align=8) for pointer in vectors(emit, array, at)]
        return emit.context.make_tuple(emit.builder, kind, fields)

    def store_all(emit: Emitter, array: Any, at: Any, fields: Any) -> None:
        for field, pointer in enumerate(vectors(emit, array, at)):
            emit.builder.store(emit.builder.extract_value(fields, field), pointer, align=8)

    reads, writes = primitive(kind), primitive(types.void)
    return Records(reads(gather), writes(scatter), reads(load_all), writes(store_all))
