"""Keep the newest sound model from a file that is replaced from time to time."""

import logging
import threading
import time
from pathlib import Path

from leanline.serve.answers import Answerer

log = logging.getLogger("leanline")

POLL_SECONDS = 0.2

LONGEST_PATIENCE = 30.0
"""A file that could not be loaded is tried again at doubling intervals, up to this."""


class Follower:
    """A new model is loaded and warmed on another thread, and then takes over in one assignment."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path, _stamp(path)
        self.answerer, self.loaded_at = Answerer(path), time.time()
        self.error: str | None = None
        """Why the file that is there now is not the one in use."""
        self.reloads = self.failures = 0
        self._refused: tuple[int, ...] | None = ()
        self._patience = self._retry_at = 0.0

    def follow(self, stopped: threading.Event) -> None:
        while not stopped.wait(POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        if (stamp := _stamp(self._path)) == self._stamp and not self.error:
            return
        if stamp == self._refused and time.monotonic() < self._retry_at:
            return
        try:
            self.answerer, self.loaded_at = Answerer(self._path), time.time()
        except Exception as error:  # whatever it is, this thread must live to try again
            self.error = str(error) or type(error).__name__
            if stamp != self._refused:
                self._refused, self._patience, self.failures = (
                    stamp,
                    POLL_SECONDS,
                    self.failures + 1,
                )
                log.warning("keeping the previous model: %s", self.error)
            self._patience = min(2 * self._patience, LONGEST_PATIENCE)
            self._retry_at = time.monotonic() + self._patience
        else:
            self._stamp, self._refused, self.error, self.reloads = stamp, (), None, self.reloads + 1
            log.info(
                "loaded %s, which has learned %s rows", self._path, f"{self.answerer.model.rows:,}"
            )


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
