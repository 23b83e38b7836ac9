"""Which files a model has learned, and how far, so that no row is lost or learned twice.

A file is known by its content, since logs are renamed as they rotate: by its opening, and by the
text just before the place where learning stopped.
"""

from dataclasses import asdict, dataclass
from typing import Any

from leanline.errors import DataError
from leanline.read.batches import Mark, Source
from leanline.read.blocks import digest
from leanline.read.files import FileSource
from leanline.read.options import ReadOptions

LEAD_SIZE = 1024
"""Less than this could open an unrelated file, so it counts only under the same path."""


@dataclass(eq=False)
class Entry:
    path: str
    size: int
    """The bytes of the opening that `head` digests."""
    lead: str
    head: str
    mark: Mark


@dataclass
class Bookmark:
    """One file of a run."""

    path: str
    opening: bytes
    grows: bool
    entry: Entry | None


class Ledger:
    def __init__(self, stored: dict[str, Any] | None = None) -> None:
        stored = stored or {"files": [], "unfinished": None}
        self._entries = [
            Entry(**{**entry, "mark": Mark(*entry["mark"])}) for entry in stored["files"]
        ]
        self.unfinished: tuple[str, int] | None = stored["unfinished"]
        """A shuffled or repeated run that was cut short: a digest of it, and the rows it had
        passed."""

    def describe(self) -> dict[str, Any]:
        return {"files": list(map(asdict, self._entries)), "unfinished": self.unfinished}

    def find(self, source: Source, options: ReadOptions) -> Bookmark | None:
        """None for an input that is not a regular file."""
        if not isinstance(source, FileSource) or source.path is None:
            return None
        path = digest(bytes(source.path.resolve()))  # a shared model does not reveal paths
        opening, grows = source.opening(options)
        lead = digest(opening[:LEAD_SIZE])
        alike = [
            entry
            for entry in self._entries
            if (entry.path == path or (entry.lead == lead and entry.size >= LEAD_SIZE))
            and entry.head == digest(opening[: entry.size])
        ]
        for entry in sorted(alike, key=lambda entry: entry.mark, reverse=True):
            if source.holds(options, entry.mark):
                return Bookmark(path, opening, grows, entry)
        for entry in (entry for entry in alike if entry.path == path):
            raise DataError(
                f"{source.name} was learned up to line {entry.mark.line} and has changed "
                "above that "
                "line. Put the new rows in a file of their own"
            )
        return Bookmark(path, opening, grows, None)

    def advance(self, bookmark: Bookmark, mark: Mark) -> None:
        if bookmark.entry in self._entries:
            self._entries.remove(bookmark.entry)
        head = bookmark.opening[: mark.offset if bookmark.grows else None]
        bookmark.entry = Entry(
            bookmark.path, len(head), digest(head[:LEAD_SIZE]), digest(head), mark
        )
        self._entries.append(bookmark.entry)
