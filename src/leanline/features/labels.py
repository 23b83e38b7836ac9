"""What the labels mean: the loss that they call for, their classes, and each one's code."""

import collections
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from leanline.errors import DataError, UsageError, listed, quoted
from leanline.features.rows import LARGEST_VALUE
from leanline.read.options import fold
from leanline.read.spelling import LIST_MARK

MOST_CLASSES = 10_000
RARE_SHARE = 0.4
MOST_DOUBTFUL = 20
"""So few distinct integers could be classes, ratings or counts."""

MOST_NUMBERED, THIN_TAIL = 1000, 0.01
UNSEEN = "(not seen yet)"
"""The other class, while single rows have shown only one."""

_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive"))
_USUAL = {name: float(code) for pair in _PAIRS for code, name in enumerate(pair)}
_INITIALS = (("f", "t"), ("n", "y"))
"""They mean false and true only as a pair."""
_MISSING = {"", "nan", "null", "\\n"}
_LISTS = "a label is a list. Give each row one label, and train a model for each that may coincide"
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")
_WHOLE = re.compile(r"([-+]?)0*([0-9]+)(\.0*)?")
_PADDED = re.compile(r"^0\d|\.\d+0$")


def canonical(label: str) -> str:
    """One spelling for a label: `+1`, `1.0` and ` 1` are `1`, and `Spam` is `spam`."""
    label = fold(label).replace("−", "-")
    if whole := _WHOLE.fullmatch(label):
        return f"-{whole[2]}" if whole[1] == "-" and whole[2] != "0" else whole[2]
    return repr(float(label)).removesuffix(".0") if _NUMBER.fullmatch(label) else label


def _as_code(label: str) -> str:
    """Its canonical spelling, unless it has zeros that a code may need: `007`, `1.10`."""
    text = fold(label)
    return text if _NUMBER.fullmatch(text) and _PADDED.search(text) else canonical(label)


class BadLabelError(Exception):
    """Says what is wrong with a label, for a message that will add where it is."""


@dataclass(frozen=True)
class Target:
    loss: str
    classes: tuple[str, ...]
    """As they were first written: (negative, positive), or all of them. Empty for regression."""
    codes: Mapping[str, float]
    """By canonical spelling, or as a code where two classes would have the same."""
    lowest: float = -LARGEST_VALUE
    rates: bool = False
    """Whether a label of two classes may be any number from 0 to 1."""
    rest: bool = False
    """Whether any other label is negative."""

    @property
    def is_numeric(self) -> bool:
        return self.rates or not self.classes

    def takes(self, label: str) -> bool:
        try:
            self.code(label)
        except BadLabelError:
            return False
        return True

    def code(self, label: str) -> float:
        """A label as the loop takes it: 0 or 1, a class's index, or the number itself."""
        if (name := _as_code(label)) in self.codes or (name := canonical(label)) in self.codes:
            return self.codes[name]
        if name in _MISSING:
            raise BadLabelError("the label is missing")
        if LIST_MARK in name:
            raise BadLabelError(_LISTS)
        if self.rest:
            return 0.0
        if self.rates:
            if _is_rate(name):
                return float(name)
            raise BadLabelError(
                f"the label {quoted(label)} is not a rate from 0 to 1, as the first ones were. If "
                "it is no mistake, pass --loss squared"
            )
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
        if name in _MISSING or LIST_MARK in name or self.takes(label) or self.is_numeric:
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
        classes = (*classes[:at], _shown(label), *classes[at + 1 :])
        return replace(self, classes=classes, codes={**self.codes, name: float(at)})

    def values(self) -> list[Any]:
        """The classes as Python would have them: booleans, integers or floats if they all are."""
        names = list(map(canonical, self.classes))
        if set(names) <= {"false", "true"}:
            return [name == "true" for name in names]
        whole = [bool(_WHOLE.fullmatch(name)) for name in names]
        are_codes = len(set(names)) < len(names) or any(map(_has_leading_zero, self.classes))
        are_short = not any(len(n) > 18 for n in compress(names, whole))
        if all(map(_NUMBER.fullmatch, names)) and are_short and not are_codes:
            return list(map(int if all(whole) else float, names))
        return list(self.classes)


RATES = Target("logistic", ("0", "1"), {"0": 0.0, "1": 1.0}, lowest=0.0, rates=True)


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
    if any(LIST_MARK in name for name in counts):
        raise DataError(_LISTS)
    may_be_rates = loss in (None, "logistic") and not classes and positive is None
    if may_be_rates and _are_rates(counts if loss else _without_strays(counts)):
        return RATES
    if classes:
        names = list(dict.fromkeys(map(canonical, classes)))
        if len(names) < 2 or len(set(map(_as_code, classes))) < len(classes):
            raise UsageError("--classes must name at least two different classes, each once")
        task = task or ("multiclass" if len(names) < len(classes) else None)
    else:
        names = sorted(counts if task == "multiclass" else _without_strays(counts), key=_in_order)
    if not names:
        raise DataError("none of the first rows has a label")

    task = task or (
        "binary" if positive is not None else _task_of(names, counts, bool(classes), patient)
    )
    if task == "regression" and not loss and patient:
        for label in filter(_has_leading_zero, seen):
            raise DataError(
                f"labels such as {quoted(label)} look like codes. Say which they are with --loss "
                "softmax or --loss squared"
            )
    loss = loss or {"binary": "logistic", "multiclass": "softmax", "regression": "squared"}[task]
    if task != "binary" and positive is not None:
        raise UsageError(f"--positive has no use with the {loss} loss")
    if task == "regression":
        if classes:
            raise UsageError(f"--classes has no use with the {loss} loss")
        return Target(loss, (), {})
    if task == "binary":
        target = _two_classes(loss, names, counts, spelled, positive, patient)
        return replace(target, rest=positive is not None and not classes)
    if len(names) > MOST_CLASSES:
        raise DataError(f"the labels have {len(names):,} classes, over the limit of 10,000")
    if len(names) < 2 and patient:
        raise DataError(
            f"the first rows show only {_listed(names)}. Name all classes with --classes"
        )
    return _softmax(loss, names, classes or seen)


def is_by_rarity(target: Target) -> bool:
    """Whether nothing but their counts says which of two classes is positive."""
    return len(target.codes) == 2 and target.loss != "softmax" and not _usual_codes([*target.codes])


def _has_leading_zero(label: str) -> bool:
    return label[:1] == "0" and label[1:2].isdigit()


def _shown(label: str) -> str:
    """As a class: `+1.0` is `1`, but `007` stays."""
    name = canonical(label)
    return name if _WHOLE.fullmatch(name) and not _has_leading_zero(label) else label


def _softmax(loss: str, names: Sequence[str], labels: Iterable[str]) -> Target:
    """Labels such as 1.1 and 1.10, side by side, are two classes."""
    written = collections.defaultdict[str, dict[str, str]](dict)
    for label in labels:
        written[canonical(label)].setdefault(_as_code(label), label)
    classes: dict[str, str] = {}
    for name in names:
        for code, label in sorted(written[name].items()):
            classes |= {name: _shown(label)} if len(written[name]) == 1 else {code: label}
    return Target(loss, tuple(classes.values()), {n: float(i) for i, n in enumerate(classes)})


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
    if rare and (usual or not numeric) and not _usual_codes(names):
        return pair
    return names


def _usual_codes(names: Sequence[str]) -> Mapping[str, float]:
    """If the labels themselves say which is positive."""
    for codes in _USUAL, *({no: 0.0, yes: 1.0} for no, yes in _INITIALS):
        if codes.keys() >= set(names) and not {"0", "-1"} <= set(names):
            return codes
    return {}


def _is_rate(name: str) -> bool:
    return bool(_NUMBER.fullmatch(name)) and 0 <= float(name) <= 1


def _are_rates(names: Collection[str]) -> bool:
    return all(map(_is_rate, names)) and not set(names) <= {"0", "1"}


def _are_class_numbers(numbers: Mapping[int, int]) -> bool:
    """Given their counts. They run from 0 or 1 with hardly a gap, and without the thin upper tail
    of a quantity."""
    low, high = min(numbers), max(numbers)
    top = sum(count for number, count in numbers.items() if number > 0.9 * high)
    is_run = low in (0, 1) and high <= MOST_NUMBERED and len(numbers) > 0.9 * (high - low + 1)
    return is_run and top > THIN_TAIL * sum(numbers.values())


def _task_of(names: list[str], counts: Mapping[str, int], are_classes: bool, patient: bool) -> str:
    whole = all(_WHOLE.fullmatch(name) for name in names)
    numeric = all(_NUMBER.fullmatch(name) for name in names)
    if _usual_codes(names) or (len(names) == 2 and (whole or not numeric or are_classes)):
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
    if whole and patient and _are_class_numbers({int(name): counts[name] for name in names}):
        raise DataError(
            f"the labels ({_listed(names)}) look like the numbers of {len(names)} classes, which "
            "'--loss' must confirm: --loss softmax, or --loss squared if they are a quantity"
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
    if (usual := _usual_codes(names)) and chosen in (None, *usual):
        pair = max(_PAIRS + _INITIALS, key=lambda pair: sum(name in pair for name in names))
        flip = chosen is not None and usual[chosen] == 0
        codes = {name: 1 - code if flip else code for name, code in usual.items()}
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
