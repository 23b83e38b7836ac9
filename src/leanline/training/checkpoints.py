"""Save a model every so many seconds (`60s`, `5m`, `1h`) or rows (`100000`)."""

import re
import time
from pathlib import Path

from leanline.errors import UsageError
from leanline.model.learner import Learner
from leanline.store import file

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Checkpoints:
    def __init__(self, path: Path, every: str, rows: int) -> None:
        """For a model that has learned so many rows."""
        match = re.fullmatch(rf"(\d+\.?\d*) ?({'|'.join(_SECONDS)})?", re.sub("[_,]", "", every))
        if not match or not float(match[1]):
            raise UsageError(
                f"--checkpoint-every {every} is not a time, such as 60s, or a row count"
            )
        self.path, self._by_time = path, match[2] is not None
        self._period = float(match[1]) * _SECONDS.get(match[2], 1)
        self.longest_pause = 0.0
        self._rows, self._time = rows, time.monotonic()

    def rows_between(self, rows_a_second: float) -> int:
        return max(1, int(self._period * rows_a_second if self._by_time else self._period))

    def is_due(self, rows: int) -> bool:
        passed = time.monotonic() - self._time if self._by_time else rows - self._rows
        return rows > self._rows and passed >= self._period

    def save(self, learner: Learner) -> None:
        began = time.monotonic()
        file.save(learner, self.path)
        self._rows, self._time = learner.rows, time.monotonic()
        self.longest_pause = max(self.longest_pause, self._time - began)
