"""A scorer's weights by name."""

import numpy as np
import pyarrow as pa

from leanline.jit import F64
from leanline.learn.arrays import FIRST_SLOT, INTERCEPT
from leanline.model.scorer import Scorer
from leanline.read.columns import from_numpy, string_array


def named_weights(scorer: Scorer) -> tuple[pa.Table, F64]:
    """The intercept, then the non-zero weights with most evidence first; and their evidence."""
    plan, weights, outputs = scorer.plan, scorer.weights.values.copy(), scorer.weights.outputs
    evidence, first = scorer.strengths().ravel(), FIRST_SLOT * outputs
    weights[INTERCEPT] += plan.baselines
    places = first + np.flatnonzero(weights.ravel()[first:])
    places = places[np.argsort(-evidence[places], kind="stable")]
    if plan.given.intercept or any(plan.baselines):
        places = np.append(np.arange(INTERCEPT * outputs, first), places)
    columns = {
        "feature": scorer.vocabulary.names(places // outputs),
        "weight": from_numpy(weights.ravel()[places]),
    }
    if plan.loss.task == "multiclass":
        columns["class"] = string_array(plan.target.classes).take(from_numpy(places % outputs))
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    return table, np.where(places >= first, evidence[places], 0.0)
