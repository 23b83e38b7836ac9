"""Reason codes: the columns and crosses that moved each row's margin most. Under softmax, that is
the margin of the likeliest class."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from leanline.features.encoder import encode, group_names
from leanline.features.rows import Detail
from leanline.features.skipped import Skipped
from leanline.jit import F64_2, I64, I64_2, kernel
from leanline.learn.arrays import INTERCEPT, margins_of
from leanline.model.contributions import NONE, Contributions, Parts, title
from leanline.model.scorer import Scored, Scorer, score
from leanline.read.columns import from_numpy, string_array
from leanline.read.dicts import Row, dict_batch


def _parts(scorer: Scorer, part: Scored) -> tuple[Contributions, Iterator[Parts], I64]:
    schema, batch, stop = scorer.plan.schema, part.examples.batch, part.first + len(part.outcomes)
    rows = encode(batch, schema, False, Detail.ALL, growing=False).rows
    rows = rows._replace(indptr=rows.indptr[part.first : stop + 1])
    names, outputs = group_names(schema, [batch]), margins_of(part.outcomes).argmax(axis=1)
    found = Contributions(scorer.vocabulary, scorer.weights.values, names, schema.resolved_crosses)
    return found, found.of(rows, outputs), outputs


def explanation(scorer: Scorer, row: Row) -> dict[str, float]:
    """The intercept, and then the largest first."""
    (part,) = score(scorer, dict_batch([row]), skipped := Skipped(False))
    skipped.note(part.examples)
    found, pieces, (output,) = _parts(scorer, part)
    values = {t: v for p in pieces for t, v in zip(p.terms.tolist(), p.values[:, 0], strict=True)}
    named = {title(t): float(values.get(at, 0)) for at, t in enumerate(found.terms) if t != ("",)}
    intercept = scorer.weights.values[INTERCEPT, output] * scorer.plan.given.intercept
    ranked = sorted(named.items(), key=lambda pair: -abs(pair[1]))
    return {"(intercept)": float(intercept + scorer.plan.baselines[output]), **dict(ranked)}


@kernel
def _keep_largest(parts: Parts, terms: I64_2, values: F64_2) -> None:
    for i in range(len(parts.rows)):
        row, value, at = parts.rows[i], parts.values[i, 0], terms.shape[1]
        while at > 0 and abs(values[row, at - 1]) < abs(value):
            if at < terms.shape[1]:
                terms[row, at], values[row, at] = terms[row, at - 1], values[row, at - 1]
            at -= 1
        if at < terms.shape[1]:
            terms[row, at], values[row, at] = parts.terms[i], value


def reason_columns(scorer: Scorer, part: Scored | None, count: int) -> dict[str, pa.Array]:
    """A row that has fewer reasons has empty ones, which contribute 0."""
    size, names = len(part.outcomes) if part else 0, list[str]()
    terms, values = np.full((size, count), NONE), np.zeros((size, count))
    if part:
        found, pieces, _ = _parts(scorer, part)
        for piece in pieces:
            _keep_largest(piece, terms, values)
        names = list(map(title, found.terms))
    reasons, columns = string_array(["", *names]), {}
    for at in range(count):
        columns[f"reason_{at + 1}"] = reasons.take(from_numpy(terms[:, at] - NONE))
        columns[f"contribution_{at + 1}"] = from_numpy(values[:, at])
    return columns
