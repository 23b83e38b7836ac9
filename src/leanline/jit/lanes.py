"""The maths of `Lanes`, and moves between lanes and records of floats."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from leanline.jit.compiler import Emitter, primitive
from leanline.jit.vectors import (
    FLOAT,
    INT,
    WIDTH,
    WORD,
    Lanes,
    Vector,
    lanes_of,
    like,
    matched,
    overloaded,
    shuffle,
    unzipped,
    vector_of,
    where,
)

__all__ = [
    "Lanes",
    "copysign",
    "exp",
    "expm1",
    "fabs",
    "floor",
    "log1p",
    "records",
    "runs",
    "sqrt",
    "total",
    "where",
]

_PAIR = ir.VectorType(FLOAT, 2)


def _elementwise(name: str) -> Callable[..., Lanes]:
    def build(emit: Emitter, *operands: Any) -> Any:
        kind = (vectors := matched(emit, *operands))[0].type
        return emit.call(overloaded(name, kind), kind, *vectors)

    return primitive(like(FLOAT))(build)


sqrt, fabs, floor, copysign = map(_elementwise, ["sqrt", "fabs", "floor", "copysign"])


def _lane_by_lane(name: str) -> Callable[..., Lanes]:
    def build(emit: Emitter, lanes: Any) -> Any:
        values = [emit.call(name, FLOAT, value) for value in lanes_of(emit.builder, lanes)]
        return vector_of(emit.builder, values)

    return primitive(like(FLOAT))(build)


exp, expm1, log1p = map(_lane_by_lane, ["exp", "expm1", "log1p"])


@primitive(types.float64)
def total(emit: Emitter, lanes: Any) -> Any:
    """The sum of the lanes, taken in halves."""
    builder = emit.builder
    while (half := lanes.type.count // 2) > 0:
        low = shuffle(builder, lanes, lanes, range(half))
        lanes = builder.fadd(low, shuffle(builder, lanes, lanes, range(half, 2 * half)))
    return builder.extract_element(lanes, INT(0))


class RecordMoves(NamedTuple):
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
def records(count: int) -> RecordMoves:
    """The moves for records of `count` fields. They travel in 16-byte pairs."""
    kind = types.UniTuple(Vector(FLOAT, WIDTH), count)
    pairs, singles = range(0, count - 1, 2), range(count - count % 2, count)

    def pointers(emit: Emitter, array: Any, base: Any, places: Any, at: Any) -> list[Any]:
        builder = emit.builder
        first = emit.address(places, at, WORD, WIDTH)
        offsets = [builder.load(builder.gep(first, [INT(lane)])) for lane in range(WIDTH)]
        return [emit.address(array, builder.add(base, o), FLOAT, count) for o in offsets]

    def pair_at(builder: Any, start: Any, field: int) -> Any:
        return builder.bitcast(builder.gep(start, [INT(field)]), _PAIR.as_pointer())

    def gather(emit: Emitter, *where: Any) -> Any:
        builder, starts, fields = emit.builder, pointers(emit, *where), []
        for field in pairs:
            loaded = [builder.load(pair_at(builder, p, field), align=8) for p in starts]
            fields += unzipped(builder, loaded)
        for field in singles:
            values = [builder.load(builder.gep(start, [INT(field)])) for start in starts]
            fields.append(vector_of(builder, values))
        return emit.context.make_tuple(builder, kind, fields)

    def scatter(emit: Emitter, *operands: Any) -> None:
        builder = emit.builder
        fields = cgutils.unpack_tuple(builder, operands[-1])
        for lane, start in enumerate(pointers(emit, *operands[:-1])):
            for field in pairs:
                pair = shuffle(builder, fields[field], fields[field + 1], [lane, WIDTH + lane])
                builder.store(pair, pair_at(builder, start, field), align=8)
            for field in singles:
                value = builder.extract_element(fields[field], INT(lane))
                builder.store(value, builder.gep(start, [INT(field)]))

    def vectors(emit: Emitter, array: Any, at: Any) -> list[Any]:
        first = emit.address(array, at, ir.VectorType(FLOAT, WIDTH), count * WIDTH)
        return [emit.builder.gep(first, [INT(field)]) for field in range(count)]

    def load_all(emit: Emitter, array: Any, at: Any) -> Any:
        fields = [emit.builder.load(pointer, align=8) for pointer in vectors(emit, array, at)]
        return emit.context.make_tuple(emit.builder, kind, fields)

    def store_all(emit: Emitter, array: Any, at: Any, fields: Any) -> None:
        for field, pointer in enumerate(vectors(emit, array, at)):
            emit.builder.store(emit.builder.extract_value(fields, field), pointer, align=8)

    reads, writes = primitive(kind), primitive(types.void)
    return RecordMoves(reads(gather), writes(scatter), reads(load_all), writes(store_all))


@functools.cache
def runs(count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The moves for eight records of `count` fields that follow one another: `(array, at)` loads a
    tuple of lanes, and `(array, at, fields, others, mask)` stores each lane of one or the other."""
    kind, whole = types.UniTuple(Vector(FLOAT, WIDTH), count), ir.VectorType(FLOAT, WIDTH * count)

    def load_run(emit: Emitter, array: Any, at: Any) -> Any:
        builder, size = emit.builder, whole.count
        run = builder.load(emit.address(array, at, whole, size), align=8)
        fields = [shuffle(builder, run, run, range(field, size, count)) for field in range(count)]
        return emit.context.make_tuple(builder, kind, fields)

    def store_run(emit: Emitter, array: Any, at: Any, fields: Any, others: Any, mask: Any) -> None:
        builder, run, places = emit.builder, whole(None), range(whole.count)
        for field in range(count):
            lanes = builder.select(
                mask, *(builder.extract_value(t, field) for t in (fields, others))
            )
            spread = shuffle(builder, lanes, lanes, (place // count for place in places))
            order = (p + whole.count if p % count == field else p for p in places)
            run = shuffle(builder, run, spread, order)
        builder.store(run, emit.address(array, at, whole, whole.count), align=8)

    return primitive(kind)(load_run), primitive(types.void)(store_run)
