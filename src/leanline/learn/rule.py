"""How rows change weights: a method, a loss and their settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from leanline.errors import UsageError
from leanline.learn import averaging
from leanline.learn.arrays import MARGINS
from leanline.learn.forgetting import with_forgetting
from leanline.learn.losses.rule import Loss
from leanline.learn.methods.rule import SCHEDULES, Method, Parameters


@dataclass(frozen=True)
class Rule:
    method: Method
    loss: Loss
    settings: Mapping[str, Any]
    """By their public names. One that is absent does nothing."""
    baselines: tuple[float, ...]
    """What each output's margin starts from."""

    def but(self, **settings: Any) -> Self:
        return replace(self, settings={**self.settings, **settings})

    @property
    def quantile(self) -> float:
        return float(self.settings.get("quantile", 0.5))

    @property
    def outcome_size(self) -> int:
        return MARGINS + 2 * len(self.baselines)

    @property
    def full_method(self) -> Method:
        """With the fields that forgetting and averaging add."""
        method = with_forgetting(self.method) if self.settings.get("forget") else self.method
        return averaging.with_mean(method) if self.settings.get("average") else method

    @property
    def parameters(self) -> Parameters:
        given = {"threshold": math.inf, "every": 1, **self.settings}
        given["alpha"], given["linear"] = given["learning_rate"], given.get("l1_growth") == "linear"
        given["schedule"] = SCHEDULES.index(given["schedule"])
        return Parameters(*(float(given.get(name, 0)) for name in Parameters._fields))


def with_defaults(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings of a method and its defaults, if it can use them."""
    for name in sorted(given.keys() - method.settings):
        raise UsageError(f"--{name.replace('_', '-')} has no use with --method {method.name}")
    settings = {"schedule": "adaptive", **method.defaults, **given}
    if settings["schedule"] not in method.schedules:
        raise UsageError(
            f"--method {method.name} takes only --schedule {' or '.join(method.schedules)}"
        )
    if settings["schedule"] != "adaptive":
        settings.pop("beta", None)
    elif method.needs_beta and settings.get("beta") == 0:
        raise UsageError(f"--method {method.name} needs --beta above 0")
    return settings


def left_to_tune(method: Method, settings: Mapping[str, Any]) -> list[str]:
    beta = "beta" if settings["schedule"] == "adaptive" else None
    return [n for n in ("learning_rate", beta, method.sparsity) if n and n not in settings]
