"""Say in plain words what a search chose, and why."""

from leanline.model.plan import Plan
from leanline.settings import as_flags

NAMES_SHOWN = 8


def tuned_flags(plan: Plan) -> str:
    """With them, the same rows give the same model with no search, unless it was revised."""
    own = plan.open_settings
    rest = {name: value for name, value in plan.chosen.items() if value and name not in own}
    return as_flags({**{name: plan.chosen[name] for name in own if name in plan.chosen}, **rest})


def reasons(plan: Plan) -> list[str]:
    found, chosen, lines = plan.findings, plan.chosen, []
    if rows := found.get("searched_rows"):
        used = "the next row" if found.get("horizon") == 1 else "later rows"
        after = f" after row {found['revised_at']:,}" if "revised_at" in found else ""
        some = f" of {found['searched_classes']} classes" if "searched_classes" in found else ""
        lines.append(
            f"chose the settings that best predicted {used}, on {rows:,} rows{after or some}"
        )
    for name, what in found.get("left_out", {}).items():
        lines.append(f"left out {name}, a {what} that no later row will share. A role keeps it")
    if ids := chosen.get("category"):
        lines.append(f"took {_some(ids)} as categories, since the numbers' order says little")
    for part, what in ("pairs", "pairs of words"), ("subwords", "parts of words"):
        options = (option.rsplit("=", 1) for option in chosen.get("parts", ()))
        if texts := [name for name, spelled in options if part in spelled.split("+")]:
            lines.append(f"added the {what} in {_some(texts)}, which helped")
    for cross, gain in found.get("crosses", {}).items():
        lines.append(f"crossed {cross.replace(',', ' with ')}, which saved {gain:.2%} of the loss")
    if (cost := found.get("order_cost")) is not None:
        why = f"cost {cost:.1%} on" if cost >= 0.001 else "was no surer guide to"
        lines.append(
            f"shuffled the rows, since their own order {why} later ones. --no-shuffle keeps it"
        )
    if passes := chosen.get("passes"):
        lines.append(
            f"made {passes} shuffled passes, since each row stands for many. --passes 1 makes one"
        )
    if chosen.get("average"):
        lines.append("averaged the weights, since the last rows pushed them about")
    if chosen.get("forget") is False:
        lines.append("turned forgetting off, since it did harm on these rows. --forget keeps it")
    return lines


def _some(names: list[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
