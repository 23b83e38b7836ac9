"""Keep the newest sound model from a file that is replaced from time to time."""

import logging
import threading
import time
from pathlib import Path

from leanline.errors import ModelError
from leanline.serve.scorer import Scorer

log = logging.getLogger("leanline")

POLL_SECONDS = 0.2


class Follower:
    """A new model is loaded and warmed on another thread, and then takes over in one assignment."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path, _stamp(path)
        self.scorer, self.loaded_at = Scorer(path), time.time()
        self.error: str | None = None
        """Why the file that is there now is not the one in use."""
        self.reloads = self.failures = 0

    def follow(self, stopped: threading.Event) -> None:
        while not stopped.wait(POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        if (stamp := _stamp(self._path)) == self._stamp:
            return
        self._stamp = stamp
        try:
            self.scorer, self.loaded_at = Scorer(self._path), time.time()
        except (ModelError, MemoryError) as error:
            self.error, self.failures = str(error) or "out of memory", self.failures + 1
            log.warning("keeping the previous model: %s", self.error)
        else:
            self.error, self.reloads = None, self.reloads + 1
            log.info(
                "loaded %s, which has learned %s rows", self._path, f"{self.scorer.model.rows:,}"
            )


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
