"""Everything about a model that rows don't change one by one."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from leanline.errors import UsageError
from leanline.features.examples import Examples
from leanline.features.labels import Target
from leanline.features.schema import Schema
from leanline.learn.losses import loss_named
from leanline.learn.losses.rule import Loss
from leanline.learn.methods import method_named
from leanline.learn.methods.rule import Method
from leanline.learn.metrics import CAPACITY, Metrics
from leanline.learn.rule import Rule, left_to_tune, with_defaults
from leanline.settings import Settings

SEARCH_GROWTH = 4
"""Settings are searched again when the rows have grown so many times over."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Never changes, so any thread may use it. A new one takes over between two rows."""

    given: Settings
    schema: Schema
    chosen: Mapping[str, Any] = field(default_factory=dict)
    """The settings that tuned themselves. A list adds to the one that was given."""
    baselines: tuple[float, ...] = (0.0,)
    """One for each output."""
    findings: Mapping[str, Any] = field(default_factory=dict)
    """What the search found, and why it chose as it did."""
    next_search: int | None = None
    """The count of rows after which the settings are searched again."""

    @classmethod
    def blank(cls, given: Settings) -> Self:
        """Before any row is seen."""
        plan = cls(given, Schema.blank(given))
        plan.check()
        return plan

    def check(self) -> None:
        with_defaults(self.method, self.given.of_kind("method"))
        if not self.is_blank:
            check_negative_rate(self.given.negative_rate, self.loss)
            if self.target.rates and self.given.negative_rate != 1:
                raise UsageError("--negative-rate has no use with labels that are rates")
            if self.given.clip is not None and not self.loss.is_unbounded:
                raise UsageError(f"--clip has no use with the {self.loss.name} loss")

    def but(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def choosing(self, **chosen: Any) -> Self:
        return self.but(chosen={**self.chosen, **chosen})

    def recoding(self, **chosen: Any) -> Self:
        """With settings that change the schema. Lists of columns and crosses grow."""
        for name in chosen.keys() - {"parts"}:
            chosen[name] = [*self.chosen.get(name, ()), *chosen[name]]
        plan = self.choosing(**chosen)
        return plan.with_schema(plan.schema.under(plan.settings))

    def finding(self, **findings: Any) -> Self:
        return self.but(findings={**self.findings, **findings})

    def with_schema(self, schema: Schema) -> Self:
        """For what a batch has taught, which changes no setting."""
        plan = self.but(schema=schema)
        vars(plan)["settings"] = self.settings
        return plan

    def new_class(self, examples: Examples, first: int) -> tuple[int, Self] | None:
        """The next row whose label can be a new class, and the plan that has it."""
        for row, label in () if self.given.classes else examples.new_labels.items():
            if row >= first and (target := self.target.with_class(label)):
                return row, self.with_target(target)
        return None

    def with_target(self, target: Target) -> Self:
        """New classes start out as rare as the rarest."""
        outputs = len(target.classes) if self.loss.task == "multiclass" else 1
        more = (min(self.baselines),) * (outputs - len(self.baselines))
        schema = dataclasses.replace(self.schema, target=target)
        return self.but(schema=schema, baselines=self.baselines + more)

    @functools.cached_property
    def settings(self) -> Settings:
        """Those that were given, with those that were chosen."""
        given = self.given.as_dict()
        for name, value in self.chosen.items():
            if isinstance(value, list | tuple):
                given[name] = [*given[name], *(item for item in value if item not in given[name])]
            elif given.get(name, "not a setting") is None:
                given[name] = value
        return Settings(**given)

    @property
    def is_blank(self) -> bool:
        return self.schema.target is None

    @property
    def is_self_tuned(self) -> bool:
        return self.given.learning_rate is None

    @property
    def open_settings(self) -> list[str]:
        """Those of the method that tune themselves."""
        return left_to_tune(self.method, with_defaults(self.method, self.given.of_kind("method")))

    @property
    def needs_search(self) -> bool:
        return bool(self.open_settings) or self.given.baseline == "auto" or self.finds_crosses

    @property
    def finds_crosses(self) -> bool:
        return "auto" in self.given.cross or (self.is_self_tuned and not self.given.cross)

    @property
    def method(self) -> Method:
        return method_named(self.given.method)

    @property
    def target(self) -> Target:
        assert self.schema.target is not None
        return self.schema.target

    @functools.cached_property
    def loss(self) -> Loss:
        return loss_named(self.target.loss)

    @property
    def rule(self) -> Rule:
        settings = {n: v for n, v in self.settings.as_dict().items() if v is not None}
        settings |= with_defaults(self.method, self.settings.of_kind("method"))
        if settings["schedule"] != "adaptive":
            settings.pop("beta", None)
        return Rule(self.method, self.loss, settings, self.baselines)

    def new_metrics(self, capacity: int = CAPACITY) -> Metrics:
        return Metrics(self.loss, self.given.quantile or 0.5, capacity)

    def reported_settings(self) -> dict[str, Any]:
        """Those that are set, with defaults and what was inferred, as JSON can hold them."""
        settings = self.settings.as_dict()
        settings |= with_defaults(self.method, self.settings.of_kind("method"))
        if not self.is_blank:
            settings |= {
                "loss": self.target.loss,
                "baseline": settings["baseline"] or 0.0,
                "average": bool(settings["average"]),
                "forget": bool(settings["forget"]),
            }
            if "auto" in settings["cross"]:
                settings["cross"] = tuple(map(",".join, self.settings.crosses))
        settings["shuffle"] = self.chosen.get("shuffle")
        return {n: value for n, value in settings.items() if value not in (None, (), math.inf)}


def check_negative_rate(rate: float, loss: Loss) -> None:
    if Settings(negative_rate=rate).negative_rate != 1 and loss.task != "binary":
        raise UsageError(f"--negative-rate has no use with the {loss.name} loss")
