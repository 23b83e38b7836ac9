"""How far a run has come in its files, so that the same command can go on from there."""

import logging
from collections.abc import Sequence

from leanline.errors import DataError
from leanline.read.batches import Batch, Mark, Source
from leanline.read.blocks import digest
from leanline.read.ledger import Ledger
from leanline.read.options import ReadOptions
from leanline.training.options import RunOptions

log = logging.getLogger("leanline")


class Place:
    """A shuffled or repeated run has no one place in its files. It is resumed by passing over as
    many rows as it had learned."""

    def __init__(
        self, ledger: Ledger, sources: Sequence[Source], reading: ReadOptions, options: RunOptions
    ) -> None:
        self._ledger, self._options = ledger, options
        self._bookmarks = ledger.find(sources, reading, options.force)
        self._sizes = [source.path.stat().st_size for source in sources if source.path]
        self.starts = {
            s: b.entry.mark if b and b.entry else None for s, b in self._bookmarks.items()
        }
        self._reached: dict[Source, Mark | None] = {}
        self._latest: tuple[Batch, int | None] | None = None
        self.passed = self.to_pass = 0
        self.repeats = False
        """Whether the first pass is over. Until then, rows keep their places as a file grows."""
        self.shuffled: bool | None = None
        """Known from the start if an earlier attempt at this run was cut short."""
        for shuffled in False, True:
            if ledger.unfinished and ledger.unfinished[0] == self._identity(shuffled):
                self.shuffled, self.to_pass = shuffled, ledger.unfinished[1]
        if self.to_pass and ledger.unfinished and ledger.unfinished[2] not in (None, self._sizes):
            if not options.force:
                raise DataError(
                    "the input has changed size since this shuffled or repeated run was cut short, "
                    "so its rows can't be told apart. Start afresh, or --force a whole new run"
                )
            self.shuffled, self.to_pass = None, 0

    def _identity(self, shuffled: bool) -> str | None:
        if not all(marks := self._bookmarks.values()):
            return None
        order = shuffled, self._options.seed, self._options.passes or 1
        return digest(b"".join(mark.head.opening for mark in marks if mark) + repr(order).encode())

    def skip(self, rows: int) -> int:
        """How many of the next rows an earlier attempt has learned."""
        count = min(rows, max(0, self.to_pass - self.passed))
        self.passed += count
        return count

    def reach(self, batch: Batch, rows: int | None) -> None:
        """Note how far a source is learned. The place is worked out only when it is needed."""
        if self._latest and self._latest[0].source is not batch.source:
            self._mark_latest()
        self._latest = batch, rows

    def _mark_latest(self) -> None:
        if self._latest:
            batch, rows = self._latest
            self._reached[batch.source] = batch.mark(rows)

    def record(self, finished: bool) -> None:
        """In the ledger."""
        self._mark_latest()
        identity = None if finished else self._identity(bool(self.shuffled))
        is_counted = bool(identity and (self.shuffled or (self._options.passes or 1) > 1))
        count = max(self.passed, self.to_pass) if is_counted else 0
        sizes = self._sizes if self.shuffled or self.repeats else None
        self._ledger.unfinished = (identity, count, sizes) if identity else None
        for source, mark in () if is_counted else self._reached.items():
            if mark and (bookmark := self._bookmarks[source]):
                self._ledger.advance(bookmark, mark)

    @property
    def is_resumed(self) -> bool:
        return bool(self.to_pass) or any(self.starts.values())

    def report(self) -> None:
        for source, start in self.starts.items():
            if start:
                news = "only what was new" if source in self._reached else "nothing new in it"
                log.warning("%s was learned before; found %s", source.name, news)
            elif source not in self._reached and len(self.starts) > 1:
                log.warning("%s has no rows", source.name)
