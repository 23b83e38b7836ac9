"""Bring the description in an older model file up to the present format."""

from typing import Any

import numpy as np

from leanline.model.plan import SEARCH_GROWTH


def upgraded(stored: dict[str, Any], version: int) -> dict[str, Any]:
    for step in (_from_format_1,)[version - 1 :]:
        stored = step(stored)
    return stored


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """It held the state of every setting that was still racing, and goes on as their leader."""
    settings, schema = old["settings"], old["schema"]
    for of_a_run in "passes", "shuffle", "seed":
        del settings[of_a_run]
    scales = iter(schema.pop("scales"))
    for column in schema["columns"]:
        column["scale"] = next(scales) if column["role"] == "number" else []
    plan: dict[str, Any] = {"chosen": {}, "baselines": [0.0], "findings": {}, "next_search": None}
    if "candidates" not in old:
        return old | {"plan": plan}

    if unfinished := old.get("ledger", {}).get("unfinished"):
        unfinished.append(None)
    leader = int(np.argmin(np.multiply(old["scores"], old["handicaps"])))
    tunable = {"learning_rate", "beta", "l1", "threshold"}
    chosen = {
        name: value
        for name, value in old["candidates"][leader].items()
        if name in tunable and settings[name] is None and value != np.inf
    }
    if chosen:
        plan["next_search"] = SEARCH_GROWTH * old["rows"][0]
    chosen |= {"baseline": old["baseline"]} if old["baseline"] else {}
    chosen |= {"average": True} if "mean" in old["fields"] else {}
    target = schema["target"]
    target["rest"] = settings["positive"] is not None and not settings["classes"]
    outputs = len(target["classes"]) if target["loss"] == "softmax" else 1
    return old | {
        "plan": plan | {"chosen": chosen, "baselines": [old["baseline"]] * outputs},
        "last_run": {},
        "state_column": f"state_{leader}",
        "progress": {
            "rows": old["rows"][0],
            "clock": old["clocks"][leader],
            "lowest_label": old["label_range"][0],
            "highest_label": old["label_range"][1],
            "clip_growth": 1.0,
            "slope_size": 0.0,
        },
    }
