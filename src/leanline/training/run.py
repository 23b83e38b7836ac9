"""One run of training, for the command line and Python alike. Nothing of it outlives the call but
the learner and its summary."""

import collections
import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from leanline.errors import DataError, UsageError
from leanline.features.examples import Examples
from leanline.features.skipped import Skipped
from leanline.interrupts import Interrupts
from leanline.learn.metrics import Metrics
from leanline.model.learner import Learner, Step
from leanline.model.scorer import Scored
from leanline.read.batches import Batch, Source
from leanline.read.options import ReadOptions
from leanline.score.diagnosis import Diagnosis
from leanline.score.predictions import PredictionWriter
from leanline.score.wording import of_leaks
from leanline.training.beginning import Beginning, SortedError
from leanline.training.changes import Changes
from leanline.training.checkpoints import Checkpoints
from leanline.training.feed import Feed, Item
from leanline.training.options import RunOptions
from leanline.training.order import Order, OrderWatch
from leanline.training.place import Place
from leanline.training.prediction_log import PredictionLog
from leanline.training.shuffling import ShuffledRows
from leanline.training.trainer import Trainer
from leanline.tune.search import Circumstances

log = logging.getLogger("leanline")

RECENT_ROWS = 1 << 15


class Run:
    """Its attributes stay true if `execute` raises, and so does the learner."""

    def __init__(
        self,
        learner: Learner,
        sources: Sequence[Source],
        reading: ReadOptions,
        options: RunOptions,
        watch: Callable[["Run"], None] = lambda run: None,
    ) -> None:
        self.learner, self.sources, self._reading, self._options = (
            learner,
            sources,
            reading,
            options,
        )
        self.first_row, self._watch, self._began = learner.rows, watch, time.monotonic()
        self.checkpoints = None
        if options.output and options.checkpoint_every:
            self.checkpoints = Checkpoints(options.output, options.checkpoint_every, learner.rows)
        self._live = any(source.live for source in sources)
        self._predictions: PredictionWriter | None = None
        self.skipped, self.unlabelled = Skipped(reading.skip_bad_rows), 0
        self.strays: collections.Counter[str] = collections.Counter()
        """The words in each column of numbers."""
        self._metrics: list[Metrics] = []
        """Of the run, unless those are the model's; then, on a live input, of recent rows."""
        self._is_new = learner.plan.is_blank
        self._place = Place(learner.ledger, sources, reading, options)
        self.rereadable = all(source.rereadable for source in sources)
        self._log = PredictionLog(learner, sources, options) if options.predictions else None
        self._changes = Changes(learner) if learner.rows and not self._place.to_pass else None
        self.diagnosis = Diagnosis() if options.report else None
        self._importance = learner.plan.findings.get("importance")
        self._order: OrderWatch | None = None
        self._seen = 0
        self._notes: list[str] = []

    @property
    def metrics(self) -> Metrics:
        """Of its first pass."""
        if self._is_new:
            return self.learner.metrics
        return self._metrics[0] if self._metrics else self.learner.plan.new_metrics()

    @property
    def recent(self) -> Metrics | None:
        """On a live input, the metrics of the last one or two windows of `RECENT_ROWS`."""
        return self._metrics[1] if len(self._metrics) > 1 else None

    def execute(self, is_sorted: bool = False) -> None:
        with contextlib.ExitStack() as stack:
            with Interrupts() as interrupts:
                starts, growing = self._place.starts, bool(self.checkpoints)
                feed = Feed(
                    self.learner, starts, self._reading, interrupts, growing, self._options.keep
                )
                with contextlib.closing(feed):
                    self._look_ahead(feed)
                    if self._log:
                        self._predictions = stack.enter_context(self._log.open())
                    try:
                        self._learn_all(feed, is_sorted)
                    except BaseException:
                        self._record(finished=False)
                        raise
                    self._record(finished=True)
            self._account_for_inputs()

    def _look_ahead(self, feed: Feed) -> None:
        """A bad day is refused before any of it is learned, where the input can be read twice."""
        if not (self._changes and feed.rereadable):
            return
        batches = feed.read(lambda batch: batch)
        # Broken input will be reported in its turn.
        with contextlib.closing(batches), contextlib.suppress(DataError):
            for batch in filter(None, batches):
                self._changes.see(batch)
                if not self._changes.has_doubts:
                    break
        feed.check_interrupts()
        if not self._options.force:
            self._changes.check()

    def _look_at(self, batch: Batch) -> None:
        """A stream can be judged only as it goes by."""
        if self._changes and self._changes.has_doubts and not self.rereadable:
            self._changes.see(batch)

    def _learn_all(self, feed: Feed, is_sorted: bool) -> None:
        options, place = self._options, self._place
        known, passes = Circumstances(self._horizon(), options.shuffle), options.passes or 1
        if known.shuffle is None and (known.horizon or self.learner.plan.given.horizon):
            known = known._replace(shuffle=False)  # whoever speaks of a horizon means the order
        is_watched = known.shuffle is None
        if place.shuffled is not None:
            known = known._replace(shuffle=place.shuffled)
        if passes > 1 and not feed.rereadable and not options.shuffle:
            raise UsageError(
                "--passes needs an input that can be read again, or --shuffle to hold it"
            )

        repeats = None if options.passes is None and known.shuffle is not False else passes
        beginning = Beginning(self.learner, feed, known._replace(passes=repeats))
        beginning.settle(is_sorted, teaches=not place.to_pass)
        place.shuffled = beginning.shuffled is not None
        if beginning.shuffled:
            self._learn_shuffled(feed, beginning.shuffled)
            return
        self._order = OrderWatch() if is_watched else None
        trainer = Trainer(self.learner, self.skipped, known._replace(shuffle=False))
        if self._is_new and not self.learner.plan.is_blank:
            self._watch(self)
        for items in feed.prepared(beginning.items), feed:
            with contextlib.closing(iter(items)) as going:
                for item in going:
                    self._take(trainer, item, feed.is_slow)
                    self._pause(feed)
        if feed.rereadable:
            feed.check_interrupts()
        self._note_all(trainer.finish())
        feed.check_end()
        if self._order and self._order.order() is Order.SORTED:
            raise SortedError("that showed only after it was learned. Pass --shuffle")

        for _ in range(1, passes):
            place.repeats = True
            feed.rewind()
            for item in filter(None, feed):
                assert isinstance(item, Examples)
                for step in trainer.learn(item, place.skip(len(item)), fresh=False):
                    place.passed += len(step.labels)
                self._pause(feed)
            feed.check_end()

    def _horizon(self) -> int | None:
        """A live model is used until the next checkpoint replaces it."""
        if not (self._live and self.checkpoints):
            return None
        return self.checkpoints.rows_between(self._seen / (time.monotonic() - self._began + 0.1))

    def _take(self, trainer: Trainer, item: Item | None, is_slow: bool) -> None:
        if item is not None:
            size = len(item) if isinstance(item, Examples) else len(item.labels.codes)
            self._seen += size
            self._look_at(item.batch)
            trainer.known = trainer.known._replace(horizon=self._horizon())
            if (first := self._place.skip(size)) == size > 0:
                self._place.reach(item.batch, None)
            else:
                self._note_all(trainer.take(item, first))
        if is_slow:
            self._note_all(trainer.catch_up())

    def _note_all(self, steps: Iterable[Step]) -> None:
        for step in steps:
            examples, is_last = step.examples, step.stop == len(step.examples)
            self._count(step)
            self._place.reach(examples.batch, None if is_last else step.stop)
            if self._order:
                self._order.add(examples.batch.source, step.labels)
            self._show(Scored(examples, step.first, step.outcomes[0]))
            if is_last:
                self._count_oddities(examples)

    def _show(self, part: Scored) -> None:
        """Progressive predictions, in the input's order."""
        if self.diagnosis:
            plan = self.learner.plan
            self.diagnosis.add(plan, part, part.examples.weights_at(plan.given.negative_rate))
        if self._predictions:
            self._predictions.write(part)

    def _count(self, step: Step) -> None:
        self._place.passed += len(step.labels)
        plan = self.learner.plan
        if not self._metrics or self._metrics[0].loss is not plan.loss:
            self._metrics = [plan.new_metrics() for _ in range(2 if self._live else 1)]
        if self._live and self._metrics[-1].rows >= RECENT_ROWS:
            self._metrics[1:] = [self._metrics[-1], plan.new_metrics()]
        for metrics in self._metrics[1:] if self._is_new else self._metrics:
            metrics.add(step.outcomes[0], step.labels, step.weights)

    def _count_oddities(self, examples: Examples) -> None:
        self.strays.update(examples.strays)
        if self.learner.plan.schema.kind == "sparse":
            self.unlabelled += int(np.isnan(examples.labels).sum()) - len(examples.problems)

    def _pause(self, feed: Feed) -> None:
        """Between two batches."""
        if not self.learner.plan.is_blank:
            self._watch(self)
        if feed.rereadable:
            feed.check_interrupts()
        if self.checkpoints and self.checkpoints.is_due(self.learner.rows):
            self._record(finished=False)
            self.checkpoints.save(self.learner)

    def _learn_shuffled(self, feed: Feed, rows: ShuffledRows) -> None:
        learner, place = self.learner, self._place
        for part in rows.parts:
            self.skipped.note(part)
            self._look_at(part.batch)
            self._count_oddities(part)
        is_shown = self._predictions or self.diagnosis
        held = np.full((rows.firsts[-1] if is_shown else 0, learner.weights.width), np.nan)
        self._watch(self)
        for turn in range(self._options.passes or learner.plan.chosen.get("passes", 1)):
            for examples, chosen in rows.shuffled(self._options.seed, turn):
                first = place.skip(len(examples))
                for step in learner.learn(examples, first, len(examples), fresh=not turn):
                    if turn:
                        place.passed += len(step.labels)
                        continue
                    self._count(step)
                    if len(held):
                        held[chosen[step.first : step.stop]] = step.outcomes[0]
                self._pause(feed)
                feed.check_interrupts()
        for part, first in zip(rows.parts, rows.firsts, strict=False):
            place.reach(part.batch, None)
            self._show(Scored(part, 0, held[first : first + len(part)]))

    def _record(self, finished: bool) -> None:
        if finished or self._place.passed:
            with self.learner.lock:
                self._place.record(finished)
                if self._log:
                    self._log.record(finished)
                if self._changes and self.learner.rows > self.first_row:
                    summary = self.metrics.summary()
                    self._notes = self._changes.notes(summary)
                    changes = {"changes": self._notes, "unseen": self._changes.unseen}
                    self.learner.last_run = summary | changes

    def _account_for_inputs(self) -> None:
        self.skipped.report()
        self._place.report()
        doubts = self.learner.plan.findings.get("doubts", []) if self._is_new else []
        measured = self.learner.plan.findings.get("importance")
        leaks = of_leaks(measured["leaks"]) if measured and measured is not self._importance else []
        for note in *doubts, *leaks, *self._notes:
            log.warning("%s", note)
        if self._changes and not (self._options.force or self.checkpoints):
            self._changes.check()
        rows = self.learner.rows
        if rows == self.first_row and not (self._place.is_resumed or (rows and self._live)):
            why = "no rows"
            if self.skipped.count or self.unlabelled:
                why = "no good rows" if self.skipped.count else "no row with a label"
            raise DataError(
                f"{', '.join(source.name for source in self.sources[:3])}: {why} to learn from"
            )
        plan = self.learner.plan
        is_bare = not plan.schema.columns
        if plan.schema.kind == "sparse":  # where a few rows may well have none
            is_bare = not self.learner.features and plan.given.min_count == 1 and rows >= 10
        if is_bare and rows and self.sources[0].skippable:
            raise DataError(
                f"{self.sources[0].name}: the rows have no feature to learn from. If they have "
                "several columns, name what separates them with --delimiter"
            )

    def summary(self) -> dict[str, Any]:
        """The rows and metrics are those of this run's first pass."""
        plan, later = self.learner.plan, self.learner.plan.findings.get("later_loss")
        return {
            **self.metrics.summary(),
            **({"later_loss": later} if later is not None and self._is_new else {}),
            "skipped": self.skipped.count,
            "unlabelled": self.unlabelled,
            "stray_words": dict(self.strays),
            "left_out": dict(plan.findings.get("left_out", {})),
            "changes": self._notes,
            "total_rows": self.learner.rows,
        }
