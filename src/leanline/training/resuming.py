"""Settings given for a model that already exists: some may change, and the rest must agree."""

import dataclasses
from typing import Any

from leanline.errors import UsageError
from leanline.features.labels import canonical
from leanline.features.table.columns import Patterns
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.read.options import fold
from leanline.settings import ROLES, Settings, flag, names_of


def adjust(learner: Learner, new: Settings) -> None:
    with learner.lock:
        plan, given = learner.plan, {name: getattr(new, name) for name in sorted(new.given)}
        if plan.is_blank:
            learner.forget(Plan.blank(dataclasses.replace(plan.given, **given)))
            return
        changed = {name: value for name, value in given.items() if not _agrees(plan, name, value)}
        for name in sorted(changed.keys() - names_of("adjustable")):
            raise _contradiction(plan, name, changed[name])
        if changed:
            learner.adopt(plan.but(given=dataclasses.replace(plan.given, **changed)))


def _agrees(plan: Plan, name: str, value: Any) -> bool:
    stored = getattr(plan.settings, name)
    if name in ROLES:
        matches = Patterns({name: value}).value_for
        roles = {role for column, role in plan.schema.roles.items() if matches(column)}
        return set(value) <= set(stored) or roles == {name}
    if name in ("label", "weight"):
        return fold(value or "") == fold(stored or "")
    if name == "positive":
        return plan.loss.task == "binary" and plan.target.codes.get(canonical(value)) == 1
    if name == "classes":
        return set(map(canonical, value)) == set(map(canonical, plan.target.classes))
    if name == "baseline" and value == "auto":
        return "baseline" in plan.chosen
    return value in (stored, plan.reported_settings().get(name))


def _contradiction(plan: Plan, name: str, value: Any) -> UsageError:
    new, old = (
        " ".join(v) if isinstance(v, tuple) else v
        for v in (value, plan.reported_settings().get(name))
    )
    stored = f"{name} is {'not set' if old is None else old}"
    stored = "roles are stored in it" if name in ROLES else stored
    return UsageError(
        f"{flag(name)} {new} contradicts the model, whose {stored}. Leave it out, or train afresh"
    )
