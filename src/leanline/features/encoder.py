"""From any batch to examples, under one schema. Nothing here changes anything, so any thread may
call it."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features.crosses import WILDCARD, groups_in
from leanline.features.examples import Examples, RawLabels
from leanline.features.keys import distinct, seed_and_group
from leanline.features.names import spelled
from leanline.features.rows import Detail
from leanline.features.schema import Schema
from leanline.features.sparse.dict_words import readings
from leanline.features.sparse.encoder import Parsed, code_labels, encode_sparse, read_sparse_labels
from leanline.features.table.encoder import BoundTable
from leanline.features.table.inference import Samples, check_options, new_columns
from leanline.jit import I32
from leanline.read.batches import Batch, Table, Want
from leanline.read.dicts import DictTable
from leanline.read.lines import Lines
from leanline.read.options import tidy_name


def as_table(batch: Batch, schema: Schema) -> Table | None:
    """The batch, if it is to be read as cells. Dicts suit either kind of model."""
    if schema.kind == "sparse" and isinstance(batch, DictTable):
        return None
    if schema.kind is not None and isinstance(batch, Table) != (schema.kind == "table"):
        kinds = ["a table", "svmlight or Vowpal Wabbit text, a matrix or bags of words"]
        was, now = kinds if schema.kind == "table" else kinds[::-1]
        raise DataError(f"{batch.source.name} is {now}, but the model learns from {was}")
    return batch if isinstance(batch, Table) else None


def kept_parsed(batch: Batch, schema: Schema, grouped: bool) -> Batch:
    """For a batch that will be read several times. Crosses need it `grouped`."""
    detail = Detail.ALL if grouped else Detail.NAMES
    return Parsed(batch, schema, detail) if isinstance(batch, Lines) else batch


def read_labels(batch: Batch, schema: Schema) -> RawLabels:
    """The labels as written, which needs no roles and no classes."""
    if table := as_table(batch, schema):
        return BoundTable(table, schema, labelled=True, growing=False).raw_labels()
    return read_sparse_labels(batch, schema)


def first_fault(batch: Batch, schema: Schema) -> DataError | None:
    """Of those that leave a row without a label."""
    if table := as_table(batch, schema):
        return next((table.error(row, why) for row, why in table.faults.items()), None)
    return next(encode_sparse(batch, schema, Detail.KEYS).errors(), None)


def sampled_cells(schema: Schema, sample: Sequence[tuple[Batch, I32]]) -> Samples:
    """Of these rows of these batches. Empty unless they are tables."""
    return [
        (BoundTable(table.head(int(rows[-1]) + 1), schema, labelled=True, growing=True).grid, rows)
        for batch, rows in sample
        if len(rows) and (table := as_table(batch, schema))
    ]


def settled(
    schema: Schema, sample: Sequence[tuple[Batch, I32]], scaled: bool, provisional: bool
) -> Schema:
    """With the kind of input, and the columns that these rows of these batches show."""
    tables = [table for batch, _ in sample if (table := as_table(batch, schema))]
    if not tables:
        _check_sparse_options(schema, [batch for batch, _ in sample])
        return dataclasses.replace(schema, kind="sparse")
    first, cells = tables[0], sampled_cells(schema, sample)
    places = {tidy_name(name): at for at, name in enumerate(first.names or ())}
    found = new_columns(schema.columns, cells, scaled, provisional)
    schema = schema.with_columns(sorted(found, key=lambda c: places.get(c.name, len(places))))
    if any(column.role == "vector" for column in found):  # whose positions are columns too
        cells = sampled_cells(schema, sample)
        schema = schema.with_columns(new_columns(schema.columns, cells, scaled, provisional))
    if first.names is not None or (first.source.path and sum(len(r) for _, r in cells) > 100):
        grids = [grid for grid, _ in cells]
        if first.maps:  # with the keys that are ignored
            grids.append(first.grid(lambda name: Want.TEXT))
        shown = (name for grid in grids for shape in grid.shapes for name in shape.names)
        known = itertools.chain(first.source.all_names, first.names or (), shown)
        check_options(schema.columns, schema.crosses, list(dict.fromkeys(known)))
    return dataclasses.replace(schema, kind="table", header=schema.header or first.names or ())


def _check_sparse_options(schema: Schema, batches: Sequence[Batch]) -> None:
    columns = schema.columns
    options = {
        **columns.given_roles.by_value,
        "weight": columns.weight,
        "trials": columns.trials,
        "parts": columns.given_parts.by_value,
    }
    for option, given in (options | {"label": schema.label != "label" and not schema.bags}).items():
        if given:
            raise UsageError(f"--{option} names a column, but {batches[0].source.name} has none")
    if named := {name for cross in schema.crosses for name in cross} - {WILDCARD}:
        encoded = (encode_sparse(batch, schema, Detail.ALL).rows for batch in batches)
        groups = {group for rows in encoded for group in groups_in(rows)}
        for name in sorted(name for name in named if seed_and_group(name)[1] not in groups):
            raise UsageError(
                f"--cross names {name!r}, but the first rows have no such namespace. "
                "Give its full name, not its first letter"
            )


def group_names(schema: Schema, batches: Sequence[Batch]) -> dict[int, str]:
    """The columns, or else the namespaces that these batches show, by their groups."""
    if schema.kind != "sparse":
        return {seed_and_group(name)[1]: name for name in schema.columns}
    found: dict[int, str] = {}
    for batch in batches:
        rows = encode_sparse(batch, schema, Detail.ALL, learning=False).rows
        _, firsts = distinct(rows.groups[: rows.indptr[-1]].astype(np.uint64))
        names = spelled(rows.names, rows.keys, firsts)
        spaces = {seed_and_group(space)[1]: space for n in names for space, _ in readings(n)}
        found |= {group: spaces[group] for group in rows.groups[firsts].tolist()}
    return found


def encode(
    batch: Batch,
    schema: Schema,
    labelled: bool,
    detail: Detail = Detail.KEYS,
    teaching: slice | None = None,
    halts: bool = False,
    growing: bool = True,
) -> Examples:
    """If names are asked for, the batch is to be learned, unless the schema is not `growing`. The
    rows in `teaching` are learned next, up to a bad one if that `halts` learning, and the result's
    schema has what they teach: new columns, and the scales of numbers. Without them it has no
    schema if they would teach it any."""
    growing, detail = growing and detail > Detail.KEYS, Detail.ALL if schema.crosses else detail
    if (table := as_table(batch, schema)) is None:
        examples = encode_sparse(batch, schema, detail, growing)
        examples.schema = schema
        if labelled:
            assert schema.target is not None
            code_labels(examples, schema.target)
        else:
            examples.labels[:] = np.nan
        return examples
    bound = BoundTable(table, schema, labelled, growing)
    bound.require_columns()
    is_new = growing and any(binding.unknown for binding in bound.bindings)
    newcomers = new_columns(schema.columns, [(bound.grid, bound.data_rows())]) if is_new else []
    if newcomers and teaching:
        return encode(batch, schema.with_columns(newcomers), labelled, detail, teaching, halts)
    examples = bound.encode(detail, teaching, halts)
    if newcomers:
        examples.schema = None
    return examples
