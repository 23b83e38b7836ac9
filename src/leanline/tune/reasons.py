"""Say in plain words what a search chose, and why."""

from leanline.model.plan import Plan
from leanline.settings import as_flags


def tuned_flags(plan: Plan) -> str:
    """With them, the same rows give the same model with no search, unless it was revised."""
    chosen = {
        name: value
        for name, value in plan.chosen.items()
        if value not in (None, 0.0) or name in plan.open_settings
    }
    return as_flags(
        dict(sorted(chosen.items(), key=lambda pair: pair[0] not in plan.open_settings))
    )


def reasons(plan: Plan) -> list[str]:
    found, chosen, lines = plan.findings, plan.chosen, []
    if rows := found.get("searched_rows"):
        used = "the next row" if found.get("horizon") == 1 else "later rows"
        after = f" after row {found['revised_at']:,}" if "revised_at" in found else ""
        lines.append(f"chose the settings that best predicted {used}, on {rows:,} rows{after}")
    for name, what in found.get("left_out", {}).items():
        lines.append(f"left out {name}, a {what} that no later row will share. A role keeps it")
    if (cost := found.get("order_cost")) is not None:
        why = (
            f"cost {cost:.1%} on later ones"
            if cost >= 0.001
            else "was no surer guide to later ones"
        )
        lines.append(f"shuffled the rows, since their own order {why}. --no-shuffle keeps it")
    if chosen.get("average"):
        lines.append("averaged the weights, since the last rows pushed them about")
    return lines
