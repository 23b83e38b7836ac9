"""The array types that kernels take: C-contiguous and writable, with dtype and rank fixed."""

import operator
from typing import Annotated, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numba import types
from numba.core.datamodel.models import ArrayModel
from numba.extending import lower_builtin, register_model
from numpy.typing import DTypeLike, NDArray


class Forward(types.Array):  # type: ignore[misc]
    """An array whose indices never count from the end. Testing for that takes three instructions
    at every access, and a register for every length: 11% of training on a click log."""

    def __init__(self, dtype: Any, ndim: int, layout: str = "C", readonly: bool = False) -> None:
        name = f"forward({dtype}, {ndim}, {layout}, {readonly})"
        super().__init__(dtype, ndim, layout, readonly, name=name)

    def copy(self, **changes: Any) -> Any:
        plain = super().copy(**changes)
        return Forward(plain.dtype, plain.ndim, plain.layout, not plain.mutable)


register_model(Forward)(ArrayModel)


def _index_as_unsigned(operation: Any, *stored: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array, index, *rest = signature.args
        unsigned = types.uintp
        if isinstance(index, types.BaseTuple):
            unsigned = types.UniTuple(types.uintp, len(index))
        at = context.cast(builder, operands[1], index, unsigned)
        plain = signature.return_type(types.Array.copy(array), unsigned, *rest)
        return context.get_function(operation, plain)(builder, [operands[0], at, *operands[2:]])

    for index in types.Integer, types.BaseTuple:
        lower_builtin(operation, Forward, index, *stored)(lower)


_index_as_unsigned(operator.getitem)
_index_as_unsigned(operator.setitem, types.Any)

U8 = Annotated[NDArray[np.uint8], Forward(types.uint8, 1)]
U32 = Annotated[NDArray[np.uint32], Forward(types.uint32, 1)]
U64 = Annotated[NDArray[np.uint64], Forward(types.uint64, 1)]
I32 = Annotated[NDArray[np.int32], Forward(types.int32, 1)]
I64 = Annotated[NDArray[np.int64], Forward(types.int64, 1)]
I64_2 = Annotated[NDArray[np.int64], Forward(types.int64, 2)]
F64 = Annotated[NDArray[np.float64], Forward(types.float64, 1)]
F64_2 = Annotated[NDArray[np.float64], Forward(types.float64, 2)]
F64_3 = Annotated[NDArray[np.float64], Forward(types.float64, 3)]

Word: TypeAlias = Annotated[Any, types.uint64]
"""An unsigned 64-bit integer. Numba mixes it with a signed one into a float, so keep them apart."""

_AMPLE = 256 << 20


def scratch(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array for one batch.

    It comes from Arrow's pool, which hands freed pages out again. The system allocator returns
    large blocks to the kernel, and touching fresh pages costs more than parsing into them.
    """
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def grown(array: NDArray[Any], used: int, needed: int, most: int) -> NDArray[Any]:
    """`array`, or a copy of the `used` part of its last axis with zeros up to at least `needed`.

    Zeros take no memory until they are written, so growth is generous, but less so with several
    rows, which would each take a huge page. The last step goes straight to `most`, so that no copy
    is made when the memory budget is more than half spent.
    """
    if needed <= array.shape[-1]:
        return array
    size = 4 * needed
    if array.nbytes > 1 << 20 and array.size == array.shape[-1]:
        size = max(size, _AMPLE * array.shape[-1] // array.nbytes)
    if 2 * size > most:
        size = max(most, needed + needed // 8)
    larger = np.zeros((*array.shape[:-1], size), array.dtype)
    larger[..., :used] = array[..., :used]
    return larger
