"""What a model has learned, by name: its weights, and what `inspect` and reports show."""

import collections
import itertools
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from leanline.errors import UsageError
from leanline.jit import F64
from leanline.learn import race
from leanline.learn.evidence import largest, of_weights
from leanline.learn.loop import FIRST_SLOT, INTERCEPT
from leanline.model import file
from leanline.model.atomic import replacing
from leanline.model.core import Core, Point
from leanline.model.tables import csv_header, csv_rows
from leanline.read.columns import from_numpy, string_array
from leanline.settings import RULE, as_flags

JUDGED = 20_000
"""The weights from which the importance of columns is summed."""


def ranked_weights(
    core: Core, max_weights: int | None, averaged: bool = True
) -> tuple[pa.Table, F64]:
    """The intercept, then the non-zero weights with most evidence first; and their evidence."""
    with core.lock:
        learner, board = core.learner, core.learner.team.board
        read = learner.team.averaged_weights if averaged else learner.team.weights
        weights = read(len(learner.vocabulary))
        evidence = of_weights(learner.team, weights).ravel()
        weights[INTERCEPT] += board.baseline
        first = FIRST_SLOT * board.outputs
        places = first + np.flatnonzero(weights.ravel()[first:])
        if max_weights is not None and max_weights < len(places):
            places = places[largest(evidence[places], max_weights)]
        places = places[np.argsort(-evidence[places], kind="stable")]
        if board.intercept or board.baseline:
            places = np.append(np.arange(INTERCEPT * board.outputs, first), places)
        columns = {"feature": learner.vocabulary.names(places // board.outputs)}
    columns["weight"] = from_numpy(weights.ravel()[places])
    if core.loss.task == "multiclass":
        columns["class"] = string_array(core.target.classes).take(
            from_numpy(places % board.outputs)
        )
    return pa.Table.from_arrays(list(columns.values()), list(columns)), evidence[places] * (
        places >= first
    )


def export(core: Core, path: Path, max_weights: int | None) -> None:
    kind = path.suffix.lower()
    if kind not in (".parquet", ".csv", ".json"):
        raise UsageError(f"cannot export to {path}: the name must end in .parquet, .csv or .json")
    if max_weights is not None and max_weights < 1:
        raise UsageError("--max-weights must be a whole number from 1")
    if kind == ".parquet":
        file.save(core.exported(max_weights), path)
        return
    table, _ = ranked_weights(core, max_weights or core.settings.max_weights)
    with replacing(path) as out:
        if kind == ".csv":
            out.write(csv_header(table.column_names))
            out.writelines(csv_rows(batch.columns) for batch in table.to_batches(1 << 16))
        else:
            out.write(json.dumps(table.to_pylist(), ensure_ascii=False).encode() + b"\n")


def loss_title(name: str) -> str:
    return "log loss" if name in ("logistic", "softmax") else f"{name} loss"


def settings_of(core: Core) -> dict[str, Any]:
    """Those that are set, as JSON can hold them."""
    settings = core.current_settings()
    return {name: value for name, value in settings.items() if value not in (None, (), math.inf)}


def tuned_flags(core: Core) -> str:
    """What the race chose or is choosing, as flags. Empty if there was no race."""
    settings, tuned = core.current_settings(), race.open_settings(core.method, core.rule)
    names = [name for name in RULE if name in tuned] + ["baseline"] * bool(
        tuned and settings["baseline"]
    )
    return as_flags({name: settings[name] for name in names}) + " --average" * bool(
        tuned and settings["average"]
    )


def overview(core: Core) -> dict[str, Any]:
    with core.lock:
        return {
            "features": core.learner.features,
            "nonzeros": core.nonzeros(),
            "evicted": core.learner.evicted,
            "racing": len(core.learner.team) * core.learner.racing,
            "settings": settings_of(core),
        }


def describe(core: Core, top: int) -> dict[str, Any]:
    """The essentials. Metrics are progressive, over the model's whole life."""
    most = max(JUDGED, top)
    table, evidence = ranked_weights(core, min(core.settings.max_weights or most, most))
    with core.lock:
        return {
            **core.metrics.summary(),
            "rows": core.rows,
            **overview(core),
            "scoring_only": core.learner.is_frozen,
            "classes": core.target.classes,
            "columns": {name: column.role for name, column in core.schema.columns.items()},
            "importance": _importance(core, table["feature"].to_pylist(), evidence),
            "weights": table.slice(0, top + int(np.count_nonzero(evidence == 0))).to_pylist(),
            "calibration": core.metrics.calibration(),
            "curve": _curve(core),
        }


def _curve(core: Core) -> list[dict[str, float]]:
    if core.learner.is_frozen:
        return []
    points = [Point(0, 0, 0, 0, 0), *(p for p in core.history if p.rows < core.rows), core.point()]
    return [
        {
            "rows": now.rows,
            "loss": now.loss / now.weight,
            "recent_loss": (now.loss - before.loss) / (now.weight - before.weight),
            "nonzeros": now.nonzeros,
            "features": now.features,
        }
        for before, now in itertools.pairwise(points)
        if now.weight > before.weight
    ]


def _importance(core: Core, names: list[str], evidence: F64) -> dict[str, float]:
    """Each column's or namespace's share of Σ w²·n, which grows with the loss that it saves."""
    if core.learner.is_frozen:
        return {}
    columns = "|".join(map(re.escape, sorted(core.schema.columns, key=len, reverse=True)))
    owner = re.compile(
        rf"(?:^| & )({columns})(?=[=:~@.]| & |$)" if columns else r"(?:^| & )([^\s^]+)\^"
    )
    shares: dict[str, float] = collections.defaultdict(float)
    for name, size in zip(
        names, (evidence / max(evidence.max(initial=0), 1e-300)).tolist(), strict=True
    ):
        if size:
            shares[" & ".join(owner.findall(name)) or "(no namespace)"] += size * size
    total = sum(shares.values())
    return {name: share / total for name, share in sorted(shares.items(), key=lambda s: -s[1])}
