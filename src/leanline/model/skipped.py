"""The policy on bad rows: stop at the first, or count them and say so."""

import itertools
import logging

from leanline.features.examples import Examples

log = logging.getLogger("leanline")

SHOWN = 5


def usable_rows(examples: Examples, skip: bool) -> int:
    """The rows before the one that stops the run."""
    return len(examples) if skip else min(examples.problems, default=len(examples))


class Skipped:
    def __init__(self, skip: bool) -> None:
        self._skip, self.count = skip, 0

    def note(self, examples: Examples) -> None:
        """Raises at a bad row, unless those are to be skipped."""
        if not examples.problems:
            return
        if not self._skip:
            error = next(examples.errors())
            if examples.batch.source.skippable:
                error.args = (f"{error}. To go on past bad rows, pass --skip-bad-rows",)
            raise error
        for error in itertools.islice(examples.errors(), max(0, SHOWN - self.count)):
            log.warning("skipped %s", error)
        self.count += len(examples.problems)

    def report(self) -> None:
        if self.count:
            log.warning("skipped %s bad row%s", f"{self.count:,}", "s" * (self.count > 1))
