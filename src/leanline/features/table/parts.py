"""The kinds of feature that a column can give, of which `--parts` chooses some."""

from collections.abc import Iterable

from leanline.errors import UsageError

LINE, BENDS, TAILS, VALUES, RANGES, WORDS, PAIRS, SUBWORDS = (1 << bit for bit in range(8))
HOUR, WEEKDAY, FAINT, SCALED, RAW = (1 << bit for bit in range(8, 13))

FAINT_VALUE = 0.125
"""Of a weekday that learns slowly."""

BY_ROLE = {
    "number": {
        "line": LINE,
        "bends": BENDS,
        "tails": TAILS,
        "values": VALUES,
        "ranges": RANGES,
        "scaled": SCALED,
        "raw": RAW,
    },
    "text": {"words": WORDS, "pairs": PAIRS, "subwords": SUBWORDS},
    "timestamp": {"hour": HOUR, "weekday": WEEKDAY, "faint": FAINT},
}
USUAL = {"number": LINE | BENDS | TAILS | VALUES, "text": WORDS, "timestamp": HOUR | WEEKDAY}


def parsed(names: str, column: str, role: str) -> int:
    """From `line+bends`."""
    known = BY_ROLE.get(role, {})
    if unknown := [name for name in names.split("+") if name not in known]:
        offered = f"Its parts are {', '.join(known)}" if known else "It has none"
        raise UsageError(f"the {role} column {column!r} has no part {unknown[0]!r}. {offered}")
    chosen = sum(known[name] for name in set(names.split("+")))
    if (chosen & (LINE | SCALED | RAW)).bit_count() > 1:
        raise UsageError(f"the column {column!r} can have only one of line, scaled and raw")
    return chosen


def spelled(parts: int, role: str) -> str:
    return "+".join(name for name, bit in BY_ROLE[role].items() if parts & bit)


def by_names(options: Iterable[str]) -> dict[str, list[str]]:
    """The columns or globs that each choice of parts is for, from options like `age=line+bends`."""
    found: dict[str, list[str]] = {}
    for option in options:
        pattern, _, names = option.rpartition("=")
        if not pattern:
            raise UsageError(f"--parts {option} must be like age=line+bends or note=words+pairs")
        found.setdefault(names, []).append(pattern)
    return found
