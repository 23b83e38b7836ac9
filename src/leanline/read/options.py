"""How to read an input."""

import codecs
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, get_args

from leanline.errors import UsageError

Format: TypeAlias = Literal["csv", "tsv", "parquet", "arrow", "orc", "jsonl", "svmlight", "vw"]

DELIMITERS = (",", ";", "\t", "|", "\x01", " ")
_SPELLED = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "ctrl-a": "\x01",
    "\\x01": "\x01",
    "\\001": "\x01",
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: Format | None = None
    """The format. Default: from the file's name, else from its first bytes."""
    delimiter: str | None = None
    """One of , ; tab | ctrl-a space. Default: from the first rows."""
    encoding: str | None = None
    """The text encoding, if it is not UTF-8."""
    header: bool | None = None
    """Whether the first row names the columns. Default: from the first rows."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV or TSV file. Default: from the first rows."""
    skip_bad_rows: bool = False
    """Go on past a bad row, and report how many there were."""

    def __post_init__(self) -> None:
        if self.delimiter in _SPELLED:
            object.__setattr__(self, "delimiter", _SPELLED[self.delimiter])
        for name, allowed in (
            ("format", get_args(Format)),
            ("delimiter", DELIMITERS),
            ("decimal", (".", ",")),
        ):
            if getattr(self, name) not in (None, *allowed):
                raise UsageError(f"--{name} must be one of {', '.join(map(repr, allowed))}")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise UsageError(f"--encoding {self.encoding} is not a known text encoding") from None


@dataclass(frozen=True)
class Request:
    """What the caller expects of a table, which is how a reader finds its header."""

    options: ReadOptions
    label: str
    needs_label: bool
    header: tuple[str, ...] = ()
    """The columns of the table that the model was trained on, in order."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The model's feature columns."""
    reads: Callable[[str], bool] = lambda name: True
    """Whether a column will be used at all."""
    named: tuple[str, ...] = ()
    """Other columns that the caller will ask for."""
    sampled: int = 0
    """The first rows, from whose text the roles are yet to be inferred."""
    recorded: bool = False
    """Whether places in a file will be recorded, with their checksums."""
    growing: bool = False
    """Whether a file's last line may be half written, unless it has its line end."""

    def keeping(self, names: Sequence[str]) -> "Request":
        """With these columns too."""
        kept, reads = set(map(fold, names)), self.reads
        return replace(
            self, reads=lambda n: fold(n) in kept or reads(n), named=(*self.named, *names)
        )


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def fold(name: str) -> str:
    """The form in which names are compared."""
    return tidy_name(name).casefold()


def find_name(name: str, names: Sequence[str]) -> int | None:
    """Where a name is: as it is written, or else whatever its case and outer spaces."""
    if name in names:
        return names.index(name)
    return next((at for at, other in enumerate(names) if fold(other) == fold(name)), None)
