"""One training run: lessons in, and a model, metrics, predictions and checkpoints out."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features.examples import Examples
from leanline.interrupts import Interrupts
from leanline.jit import F64_2
from leanline.learn.metrics import Metrics
from leanline.model import file
from leanline.model.core import Core
from leanline.model.feed import Feed, Lesson
from leanline.model.predictions import PredictionWriter, open_predictions
from leanline.model.shuffling import Hand
from leanline.model.skipped import Skipped, usable_rows
from leanline.read.batches import Batch, Mark, Source
from leanline.read.blocks import digest
from leanline.read.options import ReadOptions

log = logging.getLogger("leanline")

RECENT_ROWS = 1 << 15

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Checkpoints:
    """Saves a model every so many seconds (`60s`, `5m`, `1h`) or rows (`100000`)."""

    def __init__(self, path: Path, every: str | int) -> None:
        match = re.fullmatch(
            rf"(\d+\.?\d*) ?({'|'.join(_SECONDS)})?", re.sub("[_,]", "", str(every))
        )
        if not match or not float(match[1]):
            raise UsageError(
                f"--checkpoint-every {every} is not a time, such as 60s, or a row count"
            )
        self.path, self._by_time = path, match[2] is not None
        self._period = float(match[1]) * _SECONDS.get(match[2], 1)
        self.longest_pause = 0.0
        self.restart(0)

    def restart(self, rows: int) -> None:
        self._rows, self._time = rows, time.monotonic()

    def is_due(self, rows: int) -> bool:
        passed = time.monotonic() - self._time if self._by_time else rows - self._rows
        return rows > self._rows and passed >= self._period

    def save(self, core: Core) -> None:
        began = time.monotonic()
        file.save(core, self.path)
        self.restart(core.rows)
        self.longest_pause = max(self.longest_pause, self._time - began)


def starting_point(
    resume: str | os.PathLike[str] | None,
    output: str | os.PathLike[str] | None,
    checkpoints: object,
    overwrite: bool,
) -> Path | None:
    """The model to go on from. A checkpoint comes first, so that the same command recovers from a
    crash, and weeks of learning are never replaced by a fresh start."""
    if checkpoints and output and Path(output).exists() and not overwrite:
        return Path(output)
    return Path(resume) if resume else None


def checkpoints_for(output: Path | None, every: str | int | None) -> Checkpoints | None:
    if not every:
        return None
    if not output:
        raise UsageError("--checkpoint-every needs -o (--output), where the checkpoints go")
    return Checkpoints(output, every)


class Run:
    """Its attributes stay true if `execute` raises, and so does the model."""

    def __init__(
        self,
        core: Core,
        sources: Sequence[Source],
        options: ReadOptions,
        predictions: Path | None = None,
        checkpoints: Checkpoints | None = None,
        watch: Callable[["Run"], None] = lambda run: None,
    ) -> None:
        core.require_state()
        self.core, self.sources, self._options = core, sources, options
        self._predictions_path, self.checkpoints, self._watch = predictions, checkpoints, watch
        self._predictions: PredictionWriter | None = None
        self.skipped, self.unlabelled = Skipped(options.skip_bad_rows), 0
        self.first_row = core.rows
        self.metrics: Metrics | None = None
        self._windows: list[Metrics] = []
        self._bookmarks = {source: core.ledger.find(source, options) for source in sources}
        self._starts = {
            s: b.entry.mark if b and b.entry else None for s, b in self._bookmarks.items()
        }
        self._reached: dict[Source, Mark | None] = {}
        self._latest: tuple[Batch, int | None] | None = None
        self._identity: str | None = None
        self._passed = self._replay = 0

    @property
    def recent(self) -> Metrics | None:
        """On a live input, the metrics of the last one or two windows of `RECENT_ROWS`."""
        return self._windows[0] if self._windows else None

    def execute(self) -> None:
        with contextlib.ExitStack() as stack:
            if path := self._predictions_path:
                writer = open_predictions(self.core, path, (), self.sources)
                self._predictions = stack.enter_context(writer)
            self._execute()

    def _execute(self) -> None:
        with Interrupts() as interrupts:
            feed = Feed(self.core, self._starts, self._options, interrupts)
            with contextlib.closing(feed):
                if feed.open():
                    try:
                        self._learn_all(feed, interrupts)
                    finally:
                        self._record_progress()
                        self.core.is_trimmed = True
        self.skipped.report()
        self._account_for_inputs()

    def _learn_all(self, feed: Feed, interrupts: Interrupts) -> None:
        core = self.core
        if feed.shuffled or core.settings.passes > 1:
            self._identify(feed)
        sample = feed.sample()
        with core.lock:
            is_new = not core.is_started
            if is_new:
                core.start(sample)
        del sample
        self.metrics = core.metrics if is_new else Metrics(core.loss)
        self._windows = [Metrics(core.loss)] * feed.live
        if self.checkpoints:
            self.checkpoints.restart(core.rows)
        held = None
        if feed.deck:
            for part in feed.deck.parts:
                self._count(part)
                self._reach(part.batch, None)
            if self._predictions:
                held = np.full((feed.deck.firsts[-1], core.learner.team.width), np.nan)

        self._watch(self)
        for lesson in feed.lessons():
            if lesson:
                self._learn(lesson, held)
            self._watch(self)
            if lesson and lesson.ahead:
                continue
            if not feed.live:
                interrupts.check()
            if self.checkpoints and self.checkpoints.is_due(core.rows):
                self._record_progress()
                self.checkpoints.save(core)
        interrupts.check()
        self._identity = core.ledger.unfinished = None
        if feed.deck and self._predictions and held is not None:
            for part, first in zip(feed.deck.parts, feed.deck.firsts, strict=False):
                self._predictions.write(
                    self._predictions.prepare(part, held[first : first + len(part)])
                )

    def _identify(self, feed: Feed) -> None:
        """A shuffled or repeated run has no one place in its files. It is resumed by replaying it
        without learning, up to where it stopped."""
        settings, marks = self.core.settings, list(self._bookmarks.values())
        if all(marks):
            openings = b"".join(mark.opening for mark in marks if mark)
            self._identity = digest(
                openings + repr((feed.shuffled, settings.seed, settings.passes)).encode()
            )
            if (unfinished := self.core.ledger.unfinished) and unfinished[0] == self._identity:
                self._replay = feed.replay = unfinished[1]

    def _learn(self, lesson: Lesson, held: F64_2 | None) -> None:
        core, examples, fresh = self.core, lesson.examples, lesson.turn == 0
        batch, stop = examples.batch, usable_rows(examples, self._options.skip_bad_rows)
        examples.labels[: max(0, self._replay - self._passed)] = np.nan
        outcomes, done = [np.empty((0, core.learner.team.width))], 0
        try:
            with core.lock:
                if not fresh and core.learner.racing:  # from here on, the answers are known
                    core.learner.narrow([core.learner.team.leader])
                for first, planes, labels, weights in core.learn(examples, stop, fresh):
                    outcomes.append(planes[0][0])
                    done = first + len(labels)
                    for metrics in self._open_metrics() if fresh else ():
                        metrics.add(outcomes[-1], labels, weights)
        finally:
            self._passed += done
            if fresh and done and not isinstance(batch, Hand):
                self._reach(batch, None if done == len(examples) else done)
        if not fresh:
            return
        if isinstance(batch, Hand):
            if held is not None:
                held[batch.chosen] = np.concatenate(outcomes)
            return
        if self._predictions:
            self._predictions.write(self._predictions.prepare(examples, np.concatenate(outcomes)))
        self._count(examples)

    def _count(self, examples: Examples) -> None:
        self.skipped.note(examples)
        if self.core.schema.kind == "sparse" and not self._replay:
            self.unlabelled += int(np.isnan(examples.labels).sum()) - len(examples.problems)

    def _open_metrics(self) -> list[Metrics]:
        if self._windows and self._windows[-1].rows >= RECENT_ROWS:
            self._windows = [self._windows[-1], Metrics(self.core.loss)]
        assert self.metrics is not None
        return self._windows + [self.metrics] * (self.metrics is not self.core.metrics)

    def _reach(self, batch: Batch, rows: int | None) -> None:
        """Note how far a source is learned. The place is worked out only when it is needed."""
        if self._latest and self._latest[0].source is not batch.source:
            self._mark_latest()
        self._latest = batch, rows

    def _mark_latest(self) -> None:
        if self._latest:
            batch, rows = self._latest
            self._reached[batch.source] = batch.mark(rows)

    def _record_progress(self) -> None:
        ledger = self.core.ledger
        self._mark_latest()
        with self.core.lock:
            if self._identity:
                ledger.unfinished = self._identity, max(self._passed, self._replay)
                return
            for source, mark in self._reached.items():
                if mark and (bookmark := self._bookmarks[source]):
                    ledger.advance(bookmark, mark)

    def _account_for_inputs(self) -> None:
        resumed = [source for source, start in self._starts.items() if start]
        for source in self.sources:
            if source in resumed:
                news = "only what was new" if source in self._reached else "nothing new in it"
                log.warning("%s was learned before; found %s", source.name, news)
            elif source not in self._reached and len(self.sources) > 1:
                log.warning("%s has no rows", source.name)
        if self.core.rows == self.first_row and not (
            resumed or self._replay or (self.core.rows and self.sources[0].live)
        ):
            why = "no rows"
            if self.skipped.count or self.unlabelled:
                why = "no good rows" if self.skipped.count else "no row with a label"
            raise DataError(
                f"{', '.join(source.name for source in self.sources[:3])}: {why} to learn from"
            )

    def summary(self) -> dict[str, Any]:
        """The rows and metrics are those of this run's first pass."""
        return {
            **(self.metrics or Metrics(self.core.loss)).summary(),
            "skipped": self.skipped.count,
            "unlabelled": self.unlabelled,
            "total_rows": self.core.rows,
        }
