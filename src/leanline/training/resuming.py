"""Settings given for a model that already exists: some may change, and the rest must agree."""

import dataclasses
import logging
from typing import Any

from leanline.errors import UsageError
from leanline.features.labels import canonical
from leanline.features.table.columns import Patterns
from leanline.features.table.inference import check_crosses
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.read.options import fold
from leanline.settings import ROLES, Settings, as_flags, flag, names_of

log = logging.getLogger("leanline")


def adjust(learner: Learner, new: Settings) -> None:
    """What has been learned stays, but for the features of a column that is now ignored."""
    with learner.lock:
        old, given = learner.plan, {name: getattr(new, name) for name in sorted(new.given)}
        if old.is_blank:
            learner.forget(Plan.blank(dataclasses.replace(old.given, **given)))
            return
        plan = old
        for name, value in given.items():
            if not _agrees(old, name, value):
                plan = _changed(plan, name, value, learner.rows)
        if plan is not old:
            plan = _without_lost_crosses(plan, old, new)
            learner.adopt(plan)
            learner.drop_columns([n for n in old.schema.columns if n not in plan.schema.columns])


def inherited(plan: Plan, new: Settings) -> str:
    """As flags, what a model was given earlier that still shapes its learning."""
    usual, own = Settings().as_dict(), plan.given.as_dict()
    names = (n for n in (*names_of("adjustable"), "weight", "ignore") if n not in new.given)
    return as_flags({name: own[name] for name in names if own[name] != usual[name]})


def _agrees(plan: Plan, name: str, value: Any) -> bool:
    stored = getattr(plan.settings, name)
    if name in names_of("adjustable"):
        return bool(value == getattr(plan.given, name))
    if name in ROLES:
        matches = Patterns({name: value}).value_for
        roles = {role for column, role in plan.schema.roles.items() if matches(column)}
        return set(value) <= set(stored) or roles == {name}
    if name in ("label", "weight", "trials"):
        return fold(value or "") == fold(stored or "")
    if name == "positive":
        return plan.loss.task == "binary" and plan.target.codes.get(canonical(value)) == 1
    if name == "classes":
        return set(map(canonical, value)) == set(map(canonical, plan.target.classes))
    if name == "baseline" and value == "auto":
        return "baseline" in plan.chosen
    return value in (stored, plan.given.as_dict()[name], plan.reported_settings().get(name))


def _changed(plan: Plan, name: str, value: Any, rows: int) -> Plan:
    def giving(value: Any) -> Plan:
        return plan.but(given=dataclasses.replace(plan.given, **{name: value}))

    if name in names_of("adjustable"):
        # One that is no longer given stands as it is until the next search.
        is_open = value is None and name in giving(None).open_settings
        return giving(value).choosing(**{name: getattr(plan.given, name)} if is_open else {})
    if name == "ignore" and plan.schema.kind == "table":
        return giving((*plan.given.ignore, *value))
    if name == "cross" and value != ("none",):
        kept = ("auto",) if plan.finds_crosses else ()
        crosses = (c for c in (*plan.given.cross, *kept, *value) if c != "none")
        is_due = "auto" in value and not plan.finds_crosses
        plan = giving(tuple(dict.fromkeys(crosses)))
        return plan.but(next_search=rows) if is_due else plan
    if name == "cross" and not plan.schema.crosses:
        return giving(value)
    if name == "classes" and plan.loss.task == "multiclass":
        target = plan.target
        for label in value:
            target = target.with_class(label) or target
        if set(map(canonical, value)) == set(map(canonical, target.classes)):
            return giving(target.classes).with_target(target)
    raise _contradiction(plan, name, value)


def _without_lost_crosses(plan: Plan, old: Plan, new: Settings) -> Plan:
    """With the schema of its settings, in which nothing names a column that is now ignored."""
    ignored = Patterns({"ignore": new.ignore}).value_for
    lost = [name for name in old.schema.columns if ignored(name)]
    is_lost = Patterns({"": lost}).names

    def kept(name: str, options: Any) -> Any:
        if name == "cross":
            return [c for c in options if c in new.cross or not any(map(is_lost, c.split(",")))]
        if name == "parts":
            return [option for option in options if not is_lost(option.rpartition("=")[0])]
        is_role = name in ROLES and name != "ignore"
        return [option for option in options if not is_lost(option)] if is_role else options

    given = Settings(**{name: kept(name, value) for name, value in plan.given.as_dict().items()})
    plan = plan.but(given=given, chosen={n: kept(n, value) for n, value in plan.chosen.items()})
    if gains := plan.findings.get("crosses"):
        plan = plan.finding(crosses={cross: gains[cross] for cross in kept("cross", gains)})
    schema = plan.schema.under(plan.settings)
    for pattern in set(new.ignore) - set(old.settings.ignore):
        if not any(map(Patterns({"ignore": [pattern]}).value_for, old.schema.columns)):
            log.warning("--ignore %s matches none of the model's columns so far", pattern)
    if schema.kind == "table":
        check_crosses(new.crosses, list(schema.columns))
    return plan.with_schema(schema)


def _contradiction(plan: Plan, name: str, value: Any) -> UsageError:
    known = plan.reported_settings() | {"classes": plan.target.classes or None}
    new, old = (" ".join(v) if isinstance(v, tuple) else v for v in (value, known.get(name)))
    stored = f"{name} is {'not set' if old is None else old}"
    stored = "roles are stored in it" if name in ROLES else stored
    return UsageError(
        f"{flag(name)} {new} contradicts the model, whose {stored}. Leave it out, or train afresh"
    )
