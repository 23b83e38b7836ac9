"""Which files a model has learned, and how far, so that no row is lost or learned twice.

A file is known by its content, since logs are renamed as they rotate. Its opening finds it, and a
checksum of all that was learned proves it. Digests of a few runs of its rows find what was made
from it: an edited copy, or the same rows in another format.
"""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from leanline.errors import DataError
from leanline.read.batches import Mark, Source
from leanline.read.blocks import digest
from leanline.read.files import FileSource, Head
from leanline.read.options import ReadOptions

log = logging.getLogger("leanline")

LEAD_SIZE = 1024
"""Less than this could open an unrelated file, unless its rows are varied."""

RUN_ROWS, KEPT_RUNS = 8, 4

_BETWEEN_CELLS = re.compile(rb"(?:\.0+)?(?:[\s,;|\"]+|$)")

_REMEDY = "Put the new rows in a file of their own, or pass --force to learn all of it"


@dataclass(eq=False)
class Entry:
    path: str
    size: int
    """The bytes of the opening that `head` digests."""
    lead: str
    head: str
    mark: Mark
    runs: Sequence[str] = ()
    stamp: str = ""
    """If the file still has it, it need not be read again to be proved."""


@dataclass
class Bookmark:
    """One file of a run."""

    name: str
    path: str
    stamp: str
    head: Head
    entry: Entry | None = None
    runs: list[str] = field(init=False)

    def __post_init__(self) -> None:
        """Only a run whose rows all differ says which file this is."""
        rows = [_BETWEEN_CELLS.sub(b" ", row[:1024].lower()) for row in self.head.rows]
        runs = (rows[at : at + RUN_ROWS] for at in range(len(rows) - RUN_ROWS + 1))
        self.runs = [digest(b"\n".join(run))[:16] for run in runs if len(set(run)) == RUN_ROWS]

    @property
    def kept_runs(self) -> list[str]:
        return self.runs[:: -max(1, len(self.runs) // KEPT_RUNS)][:KEPT_RUNS]


def disguised(path: Path) -> str:
    """A model that is passed on does not reveal paths."""
    return digest(bytes(path.resolve()))


class Ledger:
    def __init__(self, stored: dict[str, Any] | None = None) -> None:
        stored = stored or {"files": []}
        self._entries = [
            Entry(**{**entry, "mark": Mark(*entry["mark"])}) for entry in stored["files"]
        ]
        self.unfinished: tuple[str, int, list[int] | None] | None = stored.get("unfinished")
        """A shuffled or repeated run that was cut short: a digest of it, the rows it had passed,
        and the sizes of its files."""
        self.predictions: tuple[str, int] | None = stored.get("predictions")
        """The file of predictions that a run may go on with, and its size."""
        self.origin: str | None = stored.get("origin")
        """The seal of the model that its checkpoints were resumed from."""

    def describe(self) -> dict[str, Any]:
        others = {name: getattr(self, name) for name in ("unfinished", "predictions", "origin")}
        return {"files": list(map(asdict, self._entries)), **others}

    def find(
        self, sources: Collection[Source], options: ReadOptions, force: bool
    ) -> dict[Source, Bookmark | None]:
        """None for an input that is not a regular file. Unless it is forced, it refuses a file
        that would give a row for the second time, though a new model takes what it is given."""
        found = {source: self._find(source, options, force) for source in sources}
        learned = {run for entry in self._entries for run in entry.runs}
        others: dict[str, Bookmark] = {}
        for mark in () if force else filter(None, found.values()):
            if mark.entry and mark.entry.mark.offset >= mark.head.size:
                continue  # it has nothing new
            for run in mark.runs:
                twin = others.get(run)
                if twin or (run in learned and not mark.entry):
                    known = twin.name if twin else "a file that was learned"
                    # A file that is named twice may be meant twice.
                    if self._entries and not (twin and twin.path == mark.path):
                        raise DataError(f"{mark.name} repeats rows of {known}. {_REMEDY}")
                    log.warning("%s repeats rows of %s; both are learned", mark.name, known)
                    break
            others.update(dict.fromkeys(mark.kept_runs, mark))
        return found

    def _find(self, source: Source, options: ReadOptions, force: bool) -> Bookmark | None:
        if not isinstance(source, FileSource) or source.path is None:
            return None
        status = source.path.stat()
        stamp = digest(f"{status.st_ino} {status.st_size} {status.st_ctime_ns}".encode())
        mark = Bookmark(source.name, disguised(source.path), stamp, source.head(options))
        opening = mark.head.opening
        lead = digest(opening[:LEAD_SIZE])
        alike = [
            entry
            for entry in self._entries
            if (entry.lead == lead if entry.size >= LEAD_SIZE else entry.runs)
            or entry.path == mark.path
            if entry.head == digest(opening[: entry.size])
        ]
        for entry in sorted(alike, key=lambda entry: entry.mark.offset, reverse=True):
            if entry.stamp == stamp or source.holds(options, entry.mark):
                entry.stamp, mark.entry = stamp, entry
                return mark
        for entry in (entry for entry in alike if entry.path == mark.path and not force):
            raise DataError(
                f"{source.name} was learned up to line {entry.mark.line} and has changed above "
                f"that line. {_REMEDY}"
            )
        return mark

    def advance(self, bookmark: Bookmark, mark: Mark) -> None:
        if bookmark.entry in self._entries:
            self._entries.remove(bookmark.entry)
        opening = bookmark.head.opening[: mark.offset if bookmark.head.grows else None]
        bookmark.entry = Entry(
            bookmark.path,
            len(opening),
            digest(opening[:LEAD_SIZE]),
            digest(opening),
            mark,
            bookmark.kept_runs,
            bookmark.stamp,
        )
        self._entries.append(bookmark.entry)
