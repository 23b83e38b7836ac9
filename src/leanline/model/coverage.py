"""How much of some rows a model can use: what each column lacks, and what is new to the model."""

import dataclasses
from typing import NamedTuple

import numpy as np

from leanline.features.encoder import as_table, encode, group_names
from leanline.features.keys import distinct
from leanline.features.names import spelled
from leanline.features.rows import Detail, Rows
from leanline.jit import I32, I64
from leanline.model.scorer import Predictor
from leanline.read.batches import Batch, PickedRows


class Coverage(NamedTuple):
    missing: float
    """The share of the rows without a value."""
    unseen: float
    """The share of the values that the model has no feature for. Every number and time has some."""
    rows: Rows
    new_entries: I64

    def commonest_unseen(self, most: int) -> dict[str, int]:
        """Those features by name, with their counts."""
        codes, firsts = distinct(self.rows.keys[self.new_entries])
        counts = np.bincount(codes)
        order = np.argsort(-counts, kind="stable")[:most]
        names = spelled(self.rows.names, self.rows.keys, self.new_entries[firsts[order]])
        return dict(zip(names, counts[order].tolist(), strict=True))


def coverage(model: Predictor, batch: Batch, chosen: I32) -> dict[str, Coverage]:
    """For each column or namespace, in these rows of a table, or as many first rows of any other
    batch."""
    plan, count = model.plan, len(chosen)
    schema = plan.schema.under(dataclasses.replace(plan.settings, parts=()))
    batch = PickedRows(table, chosen) if (table := as_table(batch, schema)) else batch
    rows = encode(batch, schema, False, Detail.ALL, growing=False).rows.head(count)
    size, owners = rows.indptr[-1], np.repeat(np.arange(count), np.diff(rows.indptr))
    with model.lock:
        is_new = model.vocabulary.slots_of(rows.keys[:size]) == 0
    order = np.argsort(groups := rows.groups[:size] | 1, kind="stable")
    groups, found = groups[order], {}
    for group, name in group_names(schema, [batch]).items():
        own = order[slice(*groups.searchsorted(np.array([group - 1, group], np.uint32), "right"))]
        new = own[is_new[own] & (schema.roles.get(name) not in ("number", "timestamp"))]
        present = int(np.count_nonzero(np.diff(owners[own], prepend=-1)))
        if schema.roles.get(name) != "vector":  # whose positions stand for it
            found[name] = Coverage(1 - present / count, len(new) / max(len(own), 1), rows, new)
    return found
