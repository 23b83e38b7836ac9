"""What the labels mean: the loss that they call for, their classes, and each one's code."""

import collections
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from leanline.errors import DataError, UsageError, listed, quoted
from leanline.features.rows import LARGEST_VALUE
from leanline.read.options import fold

MOST_CLASSES = 10_000
RARE_SHARE = 0.4
MOST_DOUBTFUL = 20
"""So few distinct integers could be classes, ratings or counts."""

UNSEEN = "(not seen yet)"
"""The other class, while single rows have shown only one."""

_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive"))
_USUAL = {name: float(code) for pair in _PAIRS for code, name in enumerate(pair)}
_MISSING = {"", "nan", "null"}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")
_WHOLE = re.compile(r"([-+]?)0*([0-9]+)(\.0*)?")


def canonical(label: str) -> str:
    """One spelling for a label: `+1`, `1.0` and ` 1` are `1`, and `Spam` is `spam`."""
    label = fold(label).replace("−", "-")
    if whole := _WHOLE.fullmatch(label):
        return f"-{whole[2]}" if whole[1] == "-" and whole[2] != "0" else whole[2]
    return repr(float(label)).removesuffix(".0") if _NUMBER.fullmatch(label) else label


class BadLabelError(Exception):
    """Says what is wrong with a label, for a message that will add where it is."""


@dataclass(frozen=True)
class Target:
    loss: str
    classes: tuple[str, ...]
    """As they were first written: (negative, positive), or all of them. Empty for regression."""
    codes: Mapping[str, float]
    """By canonical spelling."""
    lowest: float = -LARGEST_VALUE

    def code(self, label: str) -> float:
        """A label as the loop takes it: 0 or 1, a class's index, or the number itself."""
        name = canonical(label)
        if name in self.codes:
            return self.codes[name]
        if name in _MISSING:
            raise BadLabelError("the label is missing")
        if self.classes:
            raise BadLabelError(
                f"the label {quoted(label)} is not one of the classes "
                f"{_listed(self.classes)}. If it "
                "is no mistake, name all the classes with --classes, or the loss with --loss"
            )
        if not _NUMBER.fullmatch(name) or not self.lowest <= float(name) < LARGEST_VALUE:
            least = " of 0 or more" if self.lowest == 0 else ""
            raise BadLabelError(f"the label {quoted(label)} is not a number{least} below 1e100")
        return float(name)

    def with_class(self, label: str) -> "Target | None":
        """With room for a new label, if it can be a class."""
        name, classes = canonical(label), self.classes
        if name in _MISSING or name in self.codes or not classes:
            return None
        if UNSEEN in classes:
            at = classes.index(UNSEEN)
        elif (
            self.loss != "softmax"
            or len(classes) == MOST_CLASSES
            or (not _NUMBER.fullmatch(name) and all(map(_NUMBER.fullmatch, self.codes)))
        ):
            return None
        else:
            at = len(classes)
        classes = (*classes[:at], name if _WHOLE.fullmatch(name) else label, *classes[at + 1 :])
        return replace(self, classes=classes, codes={**self.codes, name: float(at)})

    def values(self) -> list[Any]:
        """The classes as Python would have them: integers if they all are."""
        whole = all(re.fullmatch(r"-?[1-9]\d{0,17}|0", name) for name in self.classes)
        return [int(name) for name in self.classes] if whole else list(self.classes)


def settle_target(
    seen: Mapping[str, int],
    loss: str | None,
    task: str | None,
    positive: str | None,
    classes: Sequence[str],
    patient: bool = True,
) -> Target:
    """From how often each label was seen. `task` is that of `loss`, if one was given. A caller that
    is not `patient` can neither wait for more rows nor ask, and gets the likeliest reading."""
    counts: collections.Counter[str] = collections.Counter()
    spelled: dict[str, str] = {}
    for label, count in (dict.fromkeys(classes, 0) | dict(seen)).items():
        if (name := canonical(label)) not in _MISSING:
            counts[name] += count
            spelled.setdefault(name, name if _WHOLE.fullmatch(name) else label)
    if classes:
        names = list(dict.fromkeys(map(canonical, classes)))
        if len(names) < 2 or len(names) < len(classes):
            raise UsageError("--classes must name at least two different classes, each once")
    else:
        names = sorted(counts if task == "multiclass" else _without_strays(counts), key=_in_order)
    if not names:
        raise DataError("none of the first rows has a label")

    task = task or ("binary" if positive is not None else _task_of(names, bool(classes), patient))
    loss = loss or {"binary": "logistic", "multiclass": "softmax", "regression": "squared"}[task]
    if task != "binary" and positive is not None:
        raise UsageError(f"--positive has no use with the {loss} loss")
    if task == "regression":
        if classes:
            raise UsageError(f"--classes has no use with the {loss} loss")
        return Target(loss, (), {})
    if task == "binary":
        return _two_classes(loss, names, counts, spelled, positive, patient)
    if len(names) > MOST_CLASSES:
        raise DataError(f"the labels have {len(names):,} classes, over the limit of 10,000")
    if len(names) < 2 and patient:
        raise DataError(
            f"the first rows show only {_listed(names)}. Name all classes with --classes"
        )
    return Target(
        loss, tuple(spelled[n] for n in names), {n: float(i) for i, n in enumerate(names)}
    )


def is_by_rarity(target: Target) -> bool:
    """Whether nothing but their counts says which of two classes is positive."""
    return len(target.codes) == 2 and target.loss != "softmax" and not _are_usual([*target.codes])


def _in_order(name: str) -> tuple[float, str]:
    return float(name) if _NUMBER.fullmatch(name) else math.inf, name


def _listed(names: Sequence[str]) -> str:
    return listed(names, limit=20)


def _without_strays(counts: collections.Counter[str]) -> list[str]:
    """A few mistakes must not change the task. What is left out here becomes a bad row."""
    numeric = [name for name in counts if _NUMBER.fullmatch(name)]
    names = numeric if 2 * sum(counts[n] for n in numeric) > counts.total() else list(counts)
    pair = sorted(names, key=counts.__getitem__, reverse=True)[:2]
    rest = sum(counts[name] for name in names) - sum(counts[name] for name in pair)
    usual = len(pair) == 2 and {_USUAL.get(name) for name in pair} == {0, 1}
    rare = rest <= max(1, counts.total() // 200) and 10 * rest < counts[pair[-1]] if pair else False
    if rare and (usual or not numeric) and not _are_usual(names):
        return pair
    return names


def _are_usual(names: Sequence[str]) -> bool:
    return all(name in _USUAL for name in names) and not {"0", "-1"} <= set(names)


def _task_of(names: list[str], are_classes: bool, patient: bool) -> str:
    whole = all(_WHOLE.fullmatch(name) for name in names)
    numeric = all(_NUMBER.fullmatch(name) for name in names)
    if _are_usual(names) or (len(names) == 2 and (whole or not numeric or are_classes)):
        return "binary"
    if are_classes or not numeric:
        if len(names) > 100 and all(re.fullmatch(r"[-+$€£]?[\d.,\s]+[%€]?", n) for n in names):
            raise DataError(
                f"the labels ({_listed(names)}) must be plain numbers, or pass --loss softmax"
            )
        return "multiclass" if patient or len(names) > 1 else "binary"
    if (
        whole
        and len(names) <= MOST_DOUBTFUL
        and (len(names) > 1 or abs(int(names[0])) <= MOST_DOUBTFUL)
    ):
        if not patient:
            return "multiclass" if len(names) > 1 else "binary"
        raise DataError(
            f"the labels ({_listed(names)}) could be classes, ratings or counts. "
            "Say which with --loss softmax, --loss squared or --loss poisson"
        )
    return "regression"


def _two_classes(
    loss: str,
    names: list[str],
    counts: Mapping[str, int],
    spelled: dict[str, str],
    positive: str | None,
    patient: bool,
) -> Target:
    chosen = None if positive is None else canonical(positive)
    if _are_usual(names) and chosen in (None, *_USUAL):
        pair = max(_PAIRS, key=lambda pair: sum(name in pair for name in names))
        flip = chosen is not None and _USUAL[chosen] == 0
        codes = {name: 1 - code if flip else code for name, code in _USUAL.items()}
        no, yes = (spelled.get(name, name) for name in (pair[::-1] if flip else pair))
        return Target(loss, (no, yes), codes)
    if len(names) == 1 and chosen in (None, *names) and not patient:
        pair = (UNSEEN, spelled[names[0]]) if chosen else (spelled[names[0]], UNSEEN)
        return Target(loss, pair, {names[0]: float(bool(chosen))})
    if chosen is None:
        if len(names) != 2:
            raise DataError(
                f"the {loss} loss needs two classes, but the labels are {_listed(names)}. "
                "Name the classes with --classes, or the positive one with --positive"
            )
        chosen = min(reversed(names), key=counts.__getitem__)
        if patient and counts[chosen] >= RARE_SHARE * sum(counts[name] for name in names):
            raise DataError(
                f"neither of the labels {_listed([spelled[n] for n in names])} is clearly "
                "the rarer. "
                "Name the positive class with --positive"
            )
    others = [name for name in names if name != chosen]
    if not others:
        raise DataError(
            f"the first rows show only {_listed(names)}. Name both classes with --classes"
        )
    if chosen not in names and len(names) > 1:
        raise UsageError(f"--positive {positive} is not among the labels: {_listed(names)}")
    classes = " or ".join(spelled[name] for name in others), spelled.get(chosen, str(positive))
    return Target(loss, classes, dict.fromkeys(others, 0.0) | {chosen: 1.0})
