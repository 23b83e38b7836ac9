"""Everything that knows about Numba and LLVM.

`compiler` turns annotated functions into cached kernels, `vectors` and `lanes` compute with many
numbers at once, `memory` reaches bytes and bits, and `decimals` and `buffers` read and write
text. The rest of the package uses only their names.
"""

from leanline.jit.arrays import (
    F64,
    F64_2,
    F64_3,
    I32,
    I64,
    I64_2,
    U8,
    U32,
    U64,
    Word,
    grown,
    scratch,
)
from leanline.jit.compiler import constant, inline, kernel, outline

__all__ = [
    "F64",
    "F64_2",
    "F64_3",
    "I32",
    "I64",
    "I64_2",
    "U8",
    "U32",
    "U64",
    "Word",
    "constant",
    "grown",
    "inline",
    "kernel",
    "outline",
    "scratch",
]
