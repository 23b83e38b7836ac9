"""Say when the rows to be scored are not like those that were learned, since a column that is empty
or spelled another way adds nothing to a score, and the score looks as good as any."""

import logging
from collections.abc import Iterator

import numpy as np

from leanline.errors import quoted
from leanline.features.encoder import as_table, encode
from leanline.model.coverage import Coverage, coverage
from leanline.model.scorer import Predictor
from leanline.read.batches import DATA, Batch
from leanline.read.dicts import dict_batch

log = logging.getLogger("leanline")

FEWEST_ROWS, MOST_ROWS = 20, 256
COMMON = 0.02
"""The share of the rows from which another spelling is worth a word."""


def warn_of_mismatches(model: Predictor, batch: Batch) -> None:
    table = as_table(batch, model.plan.schema)
    if not table or table.size < FEWEST_ROWS:
        return
    rows = np.arange(table.size) if table.kinds is None else np.flatnonzero(table.kinds == DATA)
    some = np.setdiff1d(rows[:: len(rows) // MOST_ROWS + 1], list(table.faults)).astype(np.int32)
    for name, found in coverage(model, table, some).items() if len(some) >= FEWEST_ROWS else ():
        for doubt in _doubts(model, name, found, len(some)):
            log.warning("%s: column %r %s", batch.source.name, name, doubt)


def _doubts(model: Predictor, name: str, found: Coverage, rows: int) -> Iterator[str]:
    column = model.plan.schema.columns[name]
    if found.missing == 1 and column.usual:
        yield "is empty in 100% of the first rows, though most rows that were learned had a value"
    if not found.unseen:
        return
    unseen = {key[len(name) + 1 :]: n for key, n in found.commonest_unseen(rows).items()}
    is_category = column.role in ("category", "tags")
    others = _in_another_case(model, name, list(unseen)) if is_category else {}
    if (count := sum(map(unseen.__getitem__, others))) >= max(2, COMMON * rows):
        share, (value, other) = min(count / rows, 1), next(iter(others.items()))
        yield (
            f"has values such as {quoted(value)} in {share:.0%} of the first rows, which add "
            f"nothing, since the model learned {quoted(other)}"
        )
    elif found.unseen == 1 and model.vocabulary.begins_with(name):
        yield (
            f"adds nothing: the model has no weight for 100% of its values in the first rows, "
            f"such as {quoted(next(iter(unseen)))}"
        )


def _in_another_case(model: Predictor, name: str, values: list[str]) -> dict[str, str]:
    pairs = [(v, o) for v in values for o in (v.lower(), v.upper(), v.title()) if o != v]
    if not pairs:
        return {}
    rows = encode(dict_batch([{name: other} for _, other in pairs]), model.plan.schema, False).rows
    with model.lock:
        slots = model.vocabulary.slots_of(rows.keys[rows.indptr[:-1]])
    return dict(
        pair for pair, n, slot in zip(pairs, np.diff(rows.indptr), slots, strict=True) if n and slot
    )
