"""What `inspect` and reports show of a model."""

import collections
import itertools
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from leanline.jit import F64
from leanline.model.learner import Learner, Point
from leanline.model.scorer import Scorer
from leanline.settings import as_flags, names_of
from leanline.store.export import named_weights
from leanline.tune.reasons import reasons

JUDGED = 20_000
"""The weights from which the importance of columns is summed."""


def loss_title(name: str) -> str:
    return "log loss" if name in ("logistic", "softmax") else f"{name} loss"


def rule_flags(settings: Mapping[str, Any]) -> str:
    names = ("method", "loss", *names_of("method"))
    return as_flags({name: settings[name] for name in names if name in settings})


def overview(model: Learner | Scorer) -> dict[str, Any]:
    with model.lock:
        nonzeros = model.nonzeros()
        return {
            "features": model.features,
            "nonzeros": min(nonzeros, model.plan.given.max_weights or nonzeros),
            "evicted": model.evicted if isinstance(model, Learner) else 0,
            "settings": model.plan.reported_settings(),
            "reasons": reasons(model.plan),
        }


def describe(model: Learner | Scorer, top: int) -> dict[str, Any]:
    """The essentials. Metrics are progressive, over the model's whole life."""
    with model.lock:
        plan, learner = model.plan, model if isinstance(model, Learner) else None
        table, evidence = named_weights(model.scorer().strongest(max(JUDGED, top)))
        names, roles = table["feature"].to_pylist(), plan.schema.roles
        return {
            **model.metrics.summary(),
            "rows": model.rows,
            **overview(model),
            "scoring_only": learner is None,
            "classes": plan.target.classes,
            "columns": dict(roles),
            "importance": _importance(roles, names, evidence) if learner else {},
            "weights": table.slice(0, top + int(np.count_nonzero(evidence == 0))).to_pylist(),
            "calibration": model.metrics.calibration(),
            "last_run": dict(learner.last_run) if learner else {},
            "curve": _curve(learner) if learner else [],
        }


def _curve(learner: Learner) -> list[dict[str, float]]:
    earlier = (point for point in learner.history if point.rows < learner.rows)
    return [
        {
            "rows": now.rows,
            "loss": now.loss / now.weight,
            "recent_loss": (now.loss - before.loss) / (now.weight - before.weight),
            "nonzeros": now.nonzeros,
            "features": now.features,
        }
        for before, now in itertools.pairwise([Point(0, 0, 0, 0, 0), *earlier, learner.point()])
        if now.weight > before.weight
    ]


def _importance(known: Collection[str], names: list[str], evidence: F64) -> dict[str, float]:
    """Each column's or namespace's share of Σ w²·n, which grows with the loss that it saves."""
    columns = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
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
