"""Read a run's opening rows, and settle from them its order and, for a new model, the plan."""

import collections
import contextlib
import logging
import math
from collections.abc import Callable

from leanline.errors import DataError
from leanline.features.encoder import read_labels
from leanline.features.examples import Examples
from leanline.features.labels import MOST_CLASSES, is_by_rarity
from leanline.features.schema import SAMPLE_ROWS
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.training.feed import Feed, Item, as_held
from leanline.training.order import Order, OrderWatch
from leanline.training.shuffling import ShuffledRows, TooLargeError
from leanline.tune import opening as openings
from leanline.tune.opening import Opening
from leanline.tune.planning import first_plan, revised_plan, target_for
from leanline.tune.search import Circumstances

log = logging.getLogger("leanline")

SORTED = "the input is sorted or grouped by label"

OPTIONAL_BYTES = 2 << 30
"""The most that a shuffle takes, unless it is asked for or the input is sorted."""

GROWTH_WHEN_ENCODED = 3
"""At least."""


class SortedError(DataError):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"{SORTED}, which would ruin an online model, and {why}. If its order is meant, as in "
            "time, pass --no-shuffle"
        )


class Beginning:
    """Afterwards, the run goes on with `shuffled` if there is one, and else with `items`."""

    def __init__(
        self, learner: Learner, feed: Feed, known: Circumstances, waits: bool = False
    ) -> None:
        """If it `waits`, a slow input is read like any other."""
        self._learner, self._feed, self._known = learner, feed, known
        self._waits = waits or known.shuffle is True
        self.items: list[Item] = []
        self.shuffled: ShuffledRows | None = None
        self.is_slow = False
        self.opening, self._watch = Opening(learner.plan), OrderWatch()
        self._rows = self._bytes = 0

    def _read(self, enough: Callable[[], bool]) -> None:
        items = iter(self._feed)
        while not enough() and not self._feed.ended and not self.is_slow:
            if (item := next(items, None)) is not None:
                labels = item.labels if isinstance(item, Examples) else item.labels.as_numbers()
                self._watch.add(item.batch.source, labels)
                self.items.append(item)
                self._rows, self._bytes = self._rows + len(labels), self._bytes + item.batch.nbytes
                if not isinstance(item, Examples) and not self.opening.is_full:
                    self.opening.add(item)
            self.is_slow = not self._waits and self._feed.is_slow
        if self._feed.rereadable:
            self._feed.check_interrupts()
            if self._feed.error and self._rows < SAMPLE_ROWS:
                raise self._feed.error

    def settle(self, is_sorted: bool, teaches: bool) -> None:
        """Sorted input is noticed, unless it `is_sorted` for certain. With `teaches` the rows are
        new to the model."""
        plan, asked = self._learner.plan, self._known.shuffle
        if plan.is_blank:
            self._read(lambda: self.opening.is_full)
        elif asked is None:
            self._read(lambda: self._rows >= SAMPLE_ROWS or self._bytes > openings.BYTES)
        if self.is_slow:
            return
        order = Order.SORTED if is_sorted else self._order() if asked is None else Order.MIXED
        is_wanted = order >= (Order.UNEVEN if plan.is_self_tuned else Order.GROUPED)
        self._known = self._known._replace(in_time=order is Order.UNEVEN)
        if asked or order is Order.SORTED:
            try:
                self._shuffle(None, plan.given.memory_bytes, teaches)
            except TooLargeError:
                raise self._too_large(bool(asked)) from None
        elif is_wanted or (asked is None and plan.chosen.get("shuffle")):
            self._shuffle_if_it_fits(None)
        if self.shuffled and not asked and is_wanted:
            why = (
                SORTED
                if order >= Order.GROUPED
                else "the input has labels that drift or come in bursts"
            )
            log.info("%s, so it is shuffled. --no-shuffle keeps its order", why)
        if self.shuffled or not plan.is_blank or not self.opening.rows:
            return
        may_choose = asked is None and not is_wanted and not self._feed.is_cut_short
        self._known = self._known._replace(in_time=False)
        once = self._known._replace(shuffle=False, passes=self._known.passes or 1)
        known = self._known._replace(shuffle=None) if may_choose else once
        plan = first_plan(plan.given, self.opening, self._with_all_labels(known))
        if plan.chosen.get("shuffle") and not self._shuffle_if_it_fits(plan):
            plan = first_plan(
                plan.given, self.opening, once._replace(label_counts=self._known.label_counts)
            )
        if not self.shuffled:
            self._learner.start(plan)

    def _order(self) -> Order:
        """Going by the opening if that is clearly mixed, and else by as many rows as it takes."""
        if self._feed.ended or self._watch.order() is Order.MIXED:
            return self._watch.order()
        if not self._feed.rereadable:
            self._read(lambda: self._bytes > openings.BYTES or self._watch.order() is Order.MIXED)
            return self._watch.order()
        return self._scan(until_mixed=True)

    def _scan(self, until_mixed: bool) -> Order:
        """Read the labels alone, from the start."""
        schema, watch = self._learner.plan.schema, OrderWatch()
        counts: collections.Counter[str] = collections.Counter()
        scanned = self._feed.read(lambda batch: (batch.source, read_labels(batch, schema)))
        # Broken input will be reported in its turn.
        with contextlib.closing(scanned), contextlib.suppress(DataError):
            for source, labels in filter(None, scanned):
                watch.add(source, labels.as_numbers())
                if len(counts) <= MOST_CLASSES:
                    counts.update(labels.counted())
                if until_mixed and counts.total() > self._rows and watch.order() is Order.MIXED:
                    break
        self._known = self._known._replace(label_counts=counts)
        return watch.order()

    def _with_all_labels(self, known: Circumstances) -> Circumstances:
        """Which of two classes is the rarer must not depend on which rows come first."""
        given, feed = self._learner.plan.given, self._feed
        if not feed.ended and feed.rereadable and given.positive is None:
            target = target_for(given, self.opening, known._replace(patient=False))
            if is_by_rarity(target):
                self._scan(until_mixed=False)
        return known._replace(label_counts=self._known.label_counts)

    def _shuffle_if_it_fits(self, plan: Plan | None) -> bool:
        """A stream that was cut short keeps its order, so that the rows it gave are learned."""
        budget = min(OPTIONAL_BYTES, self._learner.plan.given.memory_bytes)
        self._read(lambda: GROWTH_WHEN_ENCODED * self._bytes > budget)
        with contextlib.suppress(TooLargeError):
            if not self._feed.is_cut_short:
                self._shuffle(plan, budget, teaches=True)
        return self.shuffled is not None

    def _shuffle(self, plan: Plan | None, budget: int, teaches: bool) -> None:
        """Under this plan, or else one that is chosen on all the rows."""
        learner, old = self._learner, self._learner.plan
        self._read(lambda: GROWTH_WHEN_ENCODED * self._bytes > budget)
        if not self._feed.ended:
            raise TooLargeError
        self._feed.check_end()
        is_due = old.is_blank or learner.rows + self._rows > (old.next_search or math.inf)
        if plan is None and is_due and teaches:
            whole = Opening(old, whole=True)
            for item in self.items:
                whole.add(as_held(item, old))
            self.opening = whole
            if not whole.rows:
                return
            known = self._known._replace(shuffle=True)
            if old.is_blank:
                counts = known.label_counts or whole.all_label_counts()
                plan = first_plan(old.given, whole, known._replace(label_counts=counts))
            else:
                plan = revised_plan(old, learner.rows, learner, whole, known)
        if self.items:
            batches = [item.batch for item in self.items]
            self.shuffled, self.items = ShuffledRows(plan or old, batches, teaches, budget), []
            (learner.start if old.is_blank else learner.adopt)(self.shuffled.plan)

    def _too_large(self, was_asked: bool) -> DataError:
        why = (
            f"too large to shuffle within --memory {self._learner.plan.given.memory}, or with over "
            "4 GiB of feature names. Raise that, or shuffle the file beforehand"
        )
        return DataError(f"the input is {why}") if was_asked else SortedError(f"it is {why}")
