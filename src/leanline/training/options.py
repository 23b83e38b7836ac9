"""What belongs to one run and not to the model, and how Python's keywords are shared out."""

import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter

from leanline.errors import UsageError
from leanline.read.options import ReadOptions
from leanline.settings import Settings, check_fields, setting


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None
    """Where to save the model."""
    resume: Path | None = None
    """Go on from this model. It needs no other setting, and skips the rows that it has learned."""
    checkpoint_every: str | None = None
    """Save to -o this often: a time such as 60s, or a row count. An existing -o is resumed."""
    overwrite: Annotated[bool, Parameter(negative=())] = False
    """Replace -o, although it is a checkpoint to go on from, or looks like data."""
    validate: Any = None
    """With --resume: replace -o only if the new model is not clearly worse on this data."""
    force: Annotated[bool, Parameter(negative=())] = False
    """Learn rows that look like a broken export, or that repeat those of another file."""
    predictions: Path | None = None
    """Write each row's prediction, from before it was learned, to this file."""
    keep: Sequence[str] = ()
    """Copy this column through to --predictions. Repeatable."""
    report: Path | None = None
    """Write a self-contained HTML page to this file."""
    passes: int | None = setting(None, span=(1, math.inf))
    """Passes over the data. Metrics come from the first. Default: 1, unless self-tuning meets a few
    rows whose weights are large counts."""
    shuffle: bool | None = None
    """Learn in a seeded random order. Default: if the input is sorted, or self-tuning finds that
    better."""
    seed: int = setting(0, span=(0, math.inf))
    """The seed of the shuffle. Default: 0."""

    def __post_init__(self) -> None:
        check_fields(self)
        for name in "output", "resume", "predictions", "report":
            path = getattr(self, name)
            object.__setattr__(self, name, Path(path) if path else None)
        object.__setattr__(
            self, "keep", [self.keep] if isinstance(self.keep, str) else [*self.keep]
        )
        if self.keep and not self.predictions:
            raise UsageError("--keep needs --predictions, where the column goes")
        if self.checkpoint_every and not self.output:
            raise UsageError("--checkpoint-every needs -o (--output), where the checkpoints go")
        if self.validate is not None and not self.resume:
            raise UsageError("--validate needs --resume, the model to compare the new one with")
        if self.validate is not None and self.checkpoint_every:
            raise UsageError("--checkpoint-every would replace -o before --validate had judged it")


class Keywords(NamedTuple):
    settings: Settings
    reading: dict[str, Any]
    run: dict[str, Any]


_NAMES = [{f.name for f in dataclasses.fields(c)} for c in (Settings, ReadOptions, RunOptions)]


def split_keywords(keywords: Mapping[str, Any]) -> Keywords:
    """None is the same as leaving one out, and `no_shuffle=True` as `shuffle=False`."""
    known = set().union(*_NAMES)
    given = {name: value for name, value in keywords.items() if value is not None}
    for name in sorted(given.keys() - known):
        if name.removeprefix("no_") not in known:
            raise _unknown(name, known)
        if given.pop(name):
            given[name.removeprefix("no_")] = False
    settings, reading, run = ({n: v for n, v in given.items() if n in names} for names in _NAMES)
    return Keywords(Settings(**settings), reading, run)


def reading_options(keywords: Mapping[str, Any]) -> ReadOptions:
    for name in sorted(keywords.keys() - _NAMES[1]):
        raise _unknown(name, _NAMES[1])
    return ReadOptions(**keywords)


def _unknown(name: str, known: Iterable[str]) -> TypeError:
    close = difflib.get_close_matches(name, known, 1)
    return TypeError(f"there is no setting {name!r}" + "".join(f"; try {c!r}" for c in close))
