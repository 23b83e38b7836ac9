"""The policy on bad rows: stop at the first, or count them and say so."""

import itertools
import logging

from leanline.errors import counted
from leanline.features.examples import Examples

log = logging.getLogger("leanline")

SHOWN = 5


class Skipped:
    def __init__(self, skip: bool, quiet: bool = False) -> None:
        self.goes_on, self.count, self._shown = skip, 0, 0 if quiet else SHOWN

    def usable(self, examples: Examples, first: int = 0) -> int:
        """The row that stops the run, or else the end."""
        return len(examples) if self.goes_on else examples.usable(first, len(examples))

    def note(self, examples: Examples) -> None:
        """Raises at a bad row, unless those are to be skipped."""
        if not examples.problems:
            return
        if not self.goes_on:
            error = next(examples.errors())
            if examples.batch.source.skippable:
                error.args = (f"{error}. To go on past bad rows, pass --skip-bad-rows",)
            raise error
        for error in itertools.islice(examples.errors(), max(0, self._shown - self.count)):
            log.warning("skipped %s", error)
        self.count += len(examples.problems)

    def report(self) -> None:
        if self.count:
            log.warning("skipped %s", counted(self.count, "bad row"))
