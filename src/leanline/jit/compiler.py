"""Compile annotated Python functions with Numba, once, and keep the result on disk.

Kernels release the GIL and never allocate, so they run without Numba's reference counting.
They check no bounds and no argument types unless NUMBA_BOUNDSCHECK=1, as in the tests.
"""

import contextlib
import functools
import hashlib
import logging
import numbers
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import caching, cgutils, codegen, config
from numba.extending import intrinsic

from leanline.interrupts import Interrupts
from leanline.jit.arrays import Forward
from leanline.jit.pipelines import HelperCompiler, KernelCompiler
from leanline.parallel import COMPILER_LOCK

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("leanline")

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_DISPATCHERS: list[Any] = []

ON_FIRST_COMPILATION: list[Callable[[], None]] = []


class _Helper:
    """Costs nothing at import, since most runs compile nothing."""

    def __init__(self, function: Callable[..., Any], inlined: bool) -> None:
        self._function, self._inlined = function, inlined

    @functools.cached_property
    def _numba_type_(self) -> Any:
        options = {"forceinline": self._inlined, "pipeline_class": HelperCompiler, **_OPTIONS}
        self._dispatcher = dispatcher = numba.njit(**options)(self._function)
        resolve, hints = dispatcher.get_call_template, self._function.__annotations__.values()

        def as_annotated(arguments: Any, keywords: Any) -> Any:
            """Numba would compile the helper again for every literal and width of integer, which
            makes the first run 10% longer."""
            kinds = [
                _SCALARS.get(hint) or types.unliteral(kind)
                for kind, hint in zip(arguments, hints, strict=False)
            ]
            return resolve(tuple(kinds), keywords)

        dispatcher.get_call_template = as_annotated
        return types.Dispatcher(dispatcher)


def inline(function: F) -> F:
    """A helper for kernels, inlined into each caller."""
    return cast(F, _Helper(function, inlined=True))


def outline(function: F) -> F:
    """A helper that is never inlined: it is rare or large, or its loop needs all the registers."""
    return cast(F, _Helper(function, inlined=False))


def kernel(function: F, variant: str = "") -> F:
    """A function to call from Python, compiled for its annotations on the first call.

    A closure must name what it closes over in `variant`, which keys its place in the cache.
    """
    compiled: Callable[..., Any] | None = None

    def build() -> Callable[..., Any]:
        nonlocal compiled
        # An exception from a signal would be lost in LLVM's callbacks, or crash them.
        with COMPILER_LOCK, Interrupts():
            compiled = compiled or _compile(function, variant)
        return compiled

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (compiled or build())(*arguments)

    vars(call)["build"] = build
    return cast(F, call)


@functools.cache
def cpu_has(feature: str) -> bool:
    """Whether the CPU that kernels are compiled for has this feature, by LLVM's name for it."""
    chosen = config.CPU_FEATURES
    features = codegen.get_host_cpu_features() if chosen is None else chosen
    return f"+{feature}" in features.split(",")


def compile_now(*kernels: Callable[..., Any]) -> None:
    for each in kernels:
        vars(each)["build"]()


def primitive(returns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """An operation for kernels, written as a function from an `Emitter` and operands to LLVM IR.
    `returns` is its type, or a function from the operands' types to that."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typer(_: Any, *operands: Any) -> Any:
            kinds = [types.unliteral(operand) for operand in operands]

            def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                emitter = Emitter(context, builder)
                result = emit(emitter, *map(emitter.operand, kinds, values))
                return context.get_dummy_value() if result is None else result

            result = returns if isinstance(returns, types.Type) else returns(*kinds)
            return result(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return cast(Callable[..., Any], intrinsic(typer))

    return decorate


def constant(build: Callable[[], np.ndarray[Any, Any]]) -> Callable[[], Any]:
    """A table that is built while compiling and stored inside the kernels that call for it."""

    def typer(_: Any) -> Any:
        table = build()
        kind = Forward(numba.from_dtype(table.dtype), 1, readonly=True)
        return kind(), lambda context, builder, *_: context.make_constant_array(
            builder, kind, table
        )

    return cast(Callable[[], Any], intrinsic(typer))


class Emitter:
    """What a primitive needs to write its instructions."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context = context
        self.builder = builder

    def operand(self, kind: Any, value: Any) -> Any:
        """Arrays as their descriptors, integers widened to 64 bits, anything else as it is."""
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value)
        if isinstance(kind, types.Integer):
            return self.context.cast(self.builder, value, kind, types.int64)
        return value

    def address(self, array: Any, index: Any, pointee: Any, reach: Any = 1) -> Any:
        """A pointer to a `pointee` at `array[index]`, which covers `reach` elements."""
        builder = self.builder
        if self.context.enable_boundscheck:
            reach = index.type(reach) if isinstance(reach, int) else reach
            starts = builder.add(builder.sub(array.nitems, reach), index.type(1))
            cgutils.do_boundscheck(self.context, builder, index, starts)
        return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())

    def repeat(self, value: Any, count: int) -> Any:
        """A vector of copies."""
        ir = cgutils.ir
        first = self.builder.insert_element(
            ir.VectorType(value.type, count)(None), value, cgutils.int32_t(0)
        )
        return self.builder.shuffle_vector(
            first, first, ir.VectorType(cgutils.int32_t, count)(None)
        )

    def call(self, name: str, returns: Any, *operands: Any) -> Any:
        """Call an LLVM intrinsic."""
        kind = cgutils.ir.FunctionType(returns, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, operands)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own would make a small job take three times as long, by compiling closures again in
    each run, and then 30% longer, by importing the compiler's library for every kernel."""

    def _index_key(self, sig: Any, _: Any) -> Any:
        """The kernel's name says everything."""
        return self._py_func.__qualname__

    def _files(self) -> list[Path]:
        """Numba's index and machine code, and their checksum."""
        stem = Path(self.cache_path, self._impl.filename_base)
        return [Path(f"{stem}.{end}") for end in ("nbi", "1.nbc", "sum")]

    def _checksum(self) -> bytes:
        return hashlib.sha256(b"".join(path.read_bytes() for path in self._files()[:2])).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Damaged machine code would crash the process, so only what matches its sum is loaded."""
        with contextlib.suppress(OSError):
            is_whole = self._files()[2].read_bytes() == self._checksum()
            if is_whole and (found := self._load_overload(sig, target_context)):
                return found
        _announce()
        target_context.refresh()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next compilation
            self.flush()
            super().save_overload(sig, data)
            self._files()[2].write_bytes(self._checksum())


def _compile(function: Callable[..., Any], variant: str) -> Callable[..., Any]:
    hints = typing.get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    # One name for one compilation, so that edits are noticed and processes never cross files.
    identity = repr((variant, config.BOUNDSCHECK, dispatcher.targetctx.codegen().magic_tuple()))
    digest = hashlib.sha256(_sources() + identity.encode()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{digest}"
    with contextlib.suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    entry_point: Callable[..., Any] = dispatcher.compile(signature)

    def checked(*arguments: Any) -> Any:
        for name, argument, kind in zip(hints, arguments, signature, strict=False):
            if not _fits(argument, kind):
                raise TypeError(f"{function.__name__}: {name} is not of the type {kind}")
        return entry_point(*arguments)

    _DISPATCHERS.append(dispatcher)  # which owns the machine code
    return checked if config.BOUNDSCHECK else entry_point


def _fits(argument: Any, kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return len(argument) == len(kind) and all(map(_fits, argument, kind))
    if isinstance(kind, types.Array):
        return (
            isinstance(argument, np.ndarray)
            and (argument.dtype, argument.ndim) == (kind.dtype.name, kind.ndim)
            and argument.flags.c_contiguous
            and argument.flags.writeable
        )
    return isinstance(
        argument, numbers.Real if kind == types.float64 else (numbers.Integral, np.bool_)
    )


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if typing.get_origin(hint) is typing.Annotated:
        return hint.__metadata__[0]
    fields = typing.get_type_hints(hint, include_extras=True)
    return types.BaseTuple.from_types([_numba_type(field) for field in fields.values()], hint)


@functools.cache
def _sources() -> bytes:
    """A digest of every module that holds kernel code."""
    own, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted(own.parent.rglob("*.py")):
        if b"leanline.jit" in (text := path.read_bytes()) or path.parent == own:
            digest.update(text)
    return digest.digest()


@functools.cache
def _announce() -> None:
    log.info("compiling for this machine; later runs start at once")
    for callback in ON_FIRST_COMPILATION:
        callback()
