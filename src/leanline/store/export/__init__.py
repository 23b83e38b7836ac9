"""Write a scorer for use without its training state."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from leanline.errors import UsageError
from leanline.jit import F64
from leanline.learn.loop import FIRST_SLOT, INTERCEPT
from leanline.model.scorer import Scorer
from leanline.read.columns import from_numpy, string_array
from leanline.settings import Settings
from leanline.store import file, seal
from leanline.store.atomic import check_output, replacing
from leanline.store.csv_text import csv_header, csv_rows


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


def export(model: file.Stored, path: Path, max_weights: int | None) -> None:
    kind, most = path.suffix.lower(), Settings(max_weights=max_weights).max_weights
    if kind not in (".parquet", ".csv", ".json"):
        raise UsageError(f"cannot export to {path}: the name must end in .parquet, .csv or .json")
    check_output(path, is_model=kind == ".parquet")
    if seal.of(path) and file.has_training_state(path):
        raise UsageError(f"{path} is a model that can go on learning. Name another file")
    scorer = model.scorer(most)
    if kind == ".parquet":
        file.save(scorer.exported(most), path)
        return
    table, _ = named_weights(scorer)
    with replacing(path) as out:
        if kind == ".csv":
            out.write(csv_header(table.column_names))
            out.writelines(csv_rows(batch.columns) for batch in table.to_batches(1 << 16))
        else:
            out.write(json.dumps(table.to_pylist(), ensure_ascii=False).encode() + b"\n")
