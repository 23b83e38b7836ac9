"""Write Arrow tables as CSV in which a user's text stays text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from leanline.read.columns import string_array, to_numpy
from leanline.store.digits import float_lines

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def _defused(column: Any) -> Any:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    import pyarrow.compute as pc

    guarded = pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(column, _NUMBER), column, guarded)


def csv_rows(columns: Sequence[Any]) -> Any:
    """As a buffer."""
    only_floats = len(columns) == 1 and columns[0].type == pa.float64()
    if only_floats and (lines := float_lines(to_numpy(columns[0], np.float64))):
        return lines
    sink = pa.BufferOutputStream()
    table = pa.Table.from_arrays(list(map(_defused, columns)), [""] * len(columns))
    pyarrow.csv.write_csv(
        table, sink, pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 14)
    )
    return sink.getvalue()


def csv_header(names: Sequence[str]) -> bytes:
    plain = (
        n if n.isalnum() else bytes(csv_rows([string_array([n])]))[:-1].decode() for n in names
    )
    return ",".join(plain).encode() + b"\n"
