"""The array types that kernels take: C-contiguous and writable, with dtype and rank fixed."""

from typing import Annotated, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numba import types
from numpy.typing import DTypeLike, NDArray

U8 = Annotated[NDArray[np.uint8], types.uint8[::1]]
U32 = Annotated[NDArray[np.uint32], types.uint32[::1]]
U64 = Annotated[NDArray[np.uint64], types.uint64[::1]]
I32 = Annotated[NDArray[np.int32], types.int32[::1]]
I64 = Annotated[NDArray[np.int64], types.int64[::1]]
I64_2 = Annotated[NDArray[np.int64], types.int64[:, ::1]]
F64 = Annotated[NDArray[np.float64], types.float64[::1]]
F64_2 = Annotated[NDArray[np.float64], types.float64[:, ::1]]
F64_3 = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]

Word: TypeAlias = Annotated[Any, types.uint64]
"""An unsigned 64-bit integer. Numba mixes it with a signed one into a float, so keep them apart."""


def scratch(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array for one batch.

    It comes from Arrow's pool, which hands freed pages out again. The system allocator returns
    large blocks to the kernel, and touching fresh pages costs more than parsing into them.
    """
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def grown(array: NDArray[Any], used: int, needed: int, most: int) -> NDArray[Any]:
    """`array`, or a copy of the `used` part of its last axis with zeros up to at least `needed`.

    Zeros take no memory until they are written, so growth is generous. The last step goes straight
    to `most`, so that no copy is made when the memory budget is more than half spent.
    """
    if needed <= array.shape[-1]:
        return array
    size = 4 * needed if 8 * needed < most else max(most, needed + needed // 8)
    larger = np.zeros((*array.shape[:-1], size), array.dtype)
    larger[..., :used] = array[..., :used]
    return larger
