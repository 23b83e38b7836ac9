"""Settings given for a model that already exists: some may change, and the rest must agree."""

import dataclasses
from typing import Any

from leanline.errors import UsageError
from leanline.features.labels import canonical
from leanline.features.schema import Schema
from leanline.model.core import Core
from leanline.read.options import fold
from leanline.settings import ADJUSTABLE, ROLES, RULE, Settings, flag


def adjust(core: Core, new: Settings) -> None:
    """A value for a setting that is still racing leaves the candidates that have it."""
    given = {name: getattr(new, name) for name in sorted(new.given)}
    changed = {name: value for name, value in given.items() if not _agrees(core, name, value)}
    rule = {name: changed.pop(name) for name in RULE if name in changed}
    if fixed := [name for name in changed if name not in ADJUSTABLE]:
        raise _contradiction(core, fixed[0], changed[fixed[0]])
    if rule:
        candidates = core.learner.team.candidates if core.is_started else []
        kept = [k for k, candidate in enumerate(candidates) if rule.items() <= candidate.items()]
        if not kept:
            name = next(name for name in rule if core.current_settings()[name] != rule[name])
            raise _contradiction(core, name, rule[name])
        core.learner.narrow(kept)
    core.change_settings(dataclasses.replace(core.settings, **changed))


def _agrees(core: Core, name: str, value: Any) -> bool:
    stored = getattr(core.settings, name)
    if name in ROLES:
        matches = Schema("", None, {name: value}).given_role
        roles = {column.role for column in core.schema.columns.values() if matches(column.name)}
        return set(value) <= set(stored) or roles == {name}
    if name in ("label", "weight"):
        return fold(value or "") == fold(stored or "")
    if name in RULE or not core.is_started:
        return bool(value == stored)
    if name == "positive":
        return core.loss.task == "binary" and core.target.codes.get(canonical(value)) == 1
    if name == "classes":
        return set(map(canonical, value)) == set(map(canonical, core.target.classes))
    return bool(value == core.current_settings()[name])


def _contradiction(core: Core, name: str, value: Any) -> UsageError:
    new, old = (
        " ".join(v) if isinstance(v, tuple) else v for v in (value, core.current_settings()[name])
    )
    stored = f"{name} is {'not set' if old in (None, '') else old}"
    stored = "roles are stored in it" if name in ROLES else stored
    return UsageError(
        f"{flag(name)} {new} contradicts the model, whose {stored}. Leave it out, or train afresh"
    )
