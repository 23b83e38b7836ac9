"""From any batch to examples, under one schema."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features.crosses import WILDCARD, groups_in
from leanline.features.examples import Examples, RawLabels
from leanline.features.from_sparse import code_labels, encode_sparse, sparse_labels
from leanline.features.from_table import BoundTable
from leanline.features.keys import seed_and_group
from leanline.features.rows import Detail
from leanline.features.schema import Schema
from leanline.read.batches import Batch, Table, Want
from leanline.read.dicts import DictTable
from leanline.read.options import tidy_name

SAMPLE_ROWS = 10_000
"""What is inferred, is inferred from this many rows."""


def _is_table(batch: Batch, schema: Schema) -> bool:
    """Whether to read the batch as cells. Dicts suit either kind of model."""
    if schema.kind == "sparse" and isinstance(batch, DictTable):
        return False
    if schema.kind is not None and isinstance(batch, Table) != (schema.kind == "table"):
        kinds = ["a table", "svmlight or Vowpal Wabbit text, or a matrix"]
        was, now = kinds if schema.kind == "table" else kinds[::-1]
        raise DataError(f"{batch.source.name} is {now}, but the model learns from {was}")
    return isinstance(batch, Table)


def _enough(detail: Detail, schema: Schema) -> Detail:
    return Detail.ALL if schema.crosses else detail


def read_labels(batch: Batch, schema: Schema) -> RawLabels:
    """The labels as written, which needs no roles and no classes."""
    if _is_table(batch, schema):
        assert isinstance(batch, Table)
        return BoundTable(batch, schema, labelled=True, growing=False).raw_labels()
    return sparse_labels(encode_sparse(batch, schema.label, Detail.KEYS))


def count_labels(raws: Sequence[RawLabels], most: int) -> collections.Counter[str]:
    """Among the first `most` labelled rows."""
    counts: collections.Counter[str] = collections.Counter()
    for raw in raws:
        counts.update(raw.counted(most - counts.total()))
    return +counts


def settle_columns(schema: Schema, batches: Sequence[Batch]) -> None:
    """Fix the kind of input, and the roles of the columns that the first rows show."""
    tables = [b for b in batches if _is_table(b, schema) and isinstance(b, Table)]
    if not tables:
        _check_sparse_options(schema, batches)
        schema.kind = "sparse"
        return
    samples, room = [], SAMPLE_ROWS
    for table in tables:
        if room > 0:
            samples.append(
                BoundTable(table.head(room), schema, labelled=True, growing=True).sample(room)
            )
            room -= len(samples[-1][1])
    names = tables[0].names
    if names is not None or (tables[0].source.path and room < SAMPLE_ROWS - 100):
        grids = [grid for grid, _ in samples]
        if tables[0].maps:  # with the keys that are ignored
            grids.append(tables[0].head(SAMPLE_ROWS).grid(lambda name: Want.TEXT))
        shown = (name for grid in grids for shape in grid.shapes for name in shape.names)
        known = itertools.chain(tables[0].source.all_names, names or (), shown)
        schema.check_options(list(dict.fromkeys(known)))
    places = {tidy_name(name): at for at, name in enumerate(names or ())}
    columns = sorted(schema.newcomers(samples), key=lambda c: places.get(c.name, len(places)))
    with schema.lock:
        schema.kind, schema.header = "table", names or ()
        for column in columns:
            schema.add(column)


def _check_sparse_options(schema: Schema, batches: Sequence[Batch]) -> None:
    unused = [role for role, patterns in schema.patterns.items() if patterns]
    for option in unused + ["weight"] * bool(schema.weight) + ["label"] * (schema.label != "label"):
        raise UsageError(f"--{option} names a column, but {batches[0].source.name} has none")
    if named := {name for cross in schema.crosses for name in cross} - {WILDCARD}:
        encoded = (encode_sparse(batch, schema.label, Detail.ALL).rows for batch in batches)
        groups = {g for rows in encoded for g in groups_in(rows)[0]}
        for name in sorted(name for name in named if seed_and_group(name)[1] not in groups):
            raise UsageError(
                f"--cross names {name!r}, but the first rows have no such namespace. "
                "Give its full name, not its first letter"
            )


def encode(batch: Batch, schema: Schema, labelled: bool, detail: Detail = Detail.KEYS) -> Examples:
    """Changes nothing, so any thread may call it. If names are asked for, the batch is to be
    learned, and the result has no version if the batch has something to teach the schema."""
    growing, detail = detail > Detail.KEYS, _enough(detail, schema)
    if not _is_table(batch, schema):
        examples = encode_sparse(batch, schema.label, detail)
        examples.version = schema.version
        if labelled:
            assert schema.target is not None
            code_labels(examples, schema.target)
        else:
            examples.labels[:] = np.nan
        return examples
    assert isinstance(batch, Table)
    bound = BoundTable(batch, schema, labelled, growing)
    bound.require_columns()
    examples = bound.encode(detail)
    if (
        growing
        and any(b.unknown for b in bound.bindings)
        and schema.newcomers([bound.sample(batch.size)])
    ):
        examples.version = None
    return examples


def encode_in_turn(batch: Batch, schema: Schema, halts: bool) -> Examples:
    """Encode the next batch to be learned: new columns get roles, and scales take their samples."""
    if not _is_table(batch, schema):
        return encode(batch, schema, labelled=True, detail=Detail.NAMES)
    assert isinstance(batch, Table)
    with schema.lock:
        bound = BoundTable(batch, schema, labelled=True, growing=True)
        bound.require_columns()
        if columns := schema.newcomers([bound.sample(batch.size)]):
            for column in columns:
                schema.add(column)
            bound = BoundTable(batch, schema, labelled=True, growing=True)
        examples = bound.encode(_enough(Detail.NAMES, schema), teach=True, halts=halts)
        schema.version += examples.version is None
        return examples
