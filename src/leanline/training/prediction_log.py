"""The file of a run's progressive predictions. They can't be made again, so a run that goes on
from a checkpoint, or from where it was stopped, goes on with the file too."""

import contextlib
from collections.abc import Iterator, Sequence

from leanline.errors import UsageError
from leanline.model.learner import Learner
from leanline.read.batches import Source
from leanline.read.ledger import disguised
from leanline.score.predictions import PredictionWriter, is_parquet, open_predictions
from leanline.training.options import RunOptions


class PredictionLog:
    def __init__(self, learner: Learner, sources: Sequence[Source], options: RunOptions) -> None:
        assert options.predictions is not None
        self._learner, self._sources, self._options = learner, sources, options
        self._path = options.predictions
        self._kept = self._kept_bytes()
        self._writer: PredictionWriter | None = None
        if is_parquet(self._path) and (self._kept or options.checkpoint_every):
            raise UsageError(f"{self._path} can't be added to after a stop. Name a new .csv file")

    def _kept_bytes(self) -> int | None:
        """Rows of a file since the last checkpoint will come again. Those of a stream won't."""
        options, path = self._options, self._path
        if not options.output:
            return None
        size = path.stat().st_size if path.is_file() else 0
        name, recorded = self._learner.ledger.predictions or ("", 0)
        if all(source.path for source in self._sources):
            return min(size, recorded) if name == disguised(path) else 0
        is_restart = options.checkpoint_every and not options.overwrite
        return size if is_restart or name == disguised(path) else 0

    @contextlib.contextmanager
    def open(self) -> Iterator[PredictionWriter]:
        keep, sources = self._options.keep, self._sources
        with open_predictions(self._learner, self._path, keep, sources, self._kept) as writer:
            self._writer = writer
            yield writer

    def record(self, finished: bool) -> None:
        """In the ledger."""
        ledger = self._learner.ledger
        if self._writer and (self._options.checkpoint_every or not finished):
            with contextlib.suppress(OSError):  # the next write, or closing, will say so
                self._writer.flush()
                ledger.predictions = disguised(self._path), self._path.stat().st_size
        else:
            ledger.predictions = None
