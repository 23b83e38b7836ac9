"""Give a learner its rows in their order, and choose its plan again whenever that is due.

While a choice is due, rows are held in a window. A quick input is learned once the window is full,
under the plan that was chosen on it. A slow one is learned as it comes. If the window began at the
model's first row, the plan is chosen again at each quadrupling and the rows are learned again, so
the first rows decide nothing for good.
"""

import collections
import contextlib
import functools
import logging
import math
from collections.abc import Callable, Generator, Iterator
from typing import Any

from leanline.errors import DataError
from leanline.features.encoder import encode
from leanline.features.examples import Examples
from leanline.features.labels import UNSEEN, canonical
from leanline.features.rows import Detail
from leanline.features.skipped import Skipped
from leanline.interrupts import Interrupts
from leanline.model.learner import Learner, Step
from leanline.model.plan import SEARCH_GROWTH, Plan
from leanline.model.single import SingleRows
from leanline.read.ahead import read_ahead
from leanline.read.batches import Batch, Source
from leanline.read.dicts import BATCH_ROWS, Row, dict_batch
from leanline.read.options import ReadOptions
from leanline.read.spelling import cell_text
from leanline.training.feed import Item, as_held
from leanline.tune.opening import Opening
from leanline.tune.planning import first_plan, revised_plan, target_for
from leanline.tune.search import Circumstances

log = logging.getLogger("leanline")

FEWEST_ROWS = 256
"""A model that has learned as many is not changed on the evidence of fewer."""


class Trainer:
    def __init__(self, learner: Learner, skipped: Skipped, known: Circumstances) -> None:
        self._learner, self._skipped, self.known = learner, skipped, known
        self._relearns = learner.plan.is_blank
        self._window = Opening(learner.plan) if self._relearns else None
        self._waiting: collections.deque[tuple[Item, int]] = collections.deque()
        """The window's last batches, which are not learned yet, each with its first row."""
        self._before: Learner | None = None
        self._first_row, self._next_choice = 0, 1
        self._singles: list[tuple[Row, float]] = []
        """Rows of the window that came one by one, and are not in a batch yet."""
        self._single = SingleRows()

    def take(self, item: Item, first: int = 0) -> Iterator[Step]:
        """The next batch, from this row on. Yields what is learned now."""
        if self._window is None:
            due = self._learner.plan.next_search
            if (stopped := (yield from self.learn(item, first, until=due))) is None:
                return
            first, self._window = stopped, self._open_window()
        self._window.add(as_held(item, self._learner.plan, first))
        self._waiting.append((item, first))
        if self._window.is_full:
            yield from self.finish()

    def take_now(self, source: Source) -> Iterator[Step]:
        """Some rows of a stream, which are learned at once."""
        learner, plan = self._learner, self._learner.plan
        jobs = source.jobs(plan.schema.request(ReadOptions(), needs_label=True))
        finish: Callable[[Batch], Item] = learner.prepare
        if self._relearns:
            finish = functools.partial(as_held, plan=plan)
        with contextlib.closing(read_ahead([source], jobs, finish)) as items:
            for item in (item for item in items if item is not None):
                yield from self.take(item)
        yield from self.catch_up()

    def _open_window(self) -> Opening:
        self._first_row, self._before = self._learner.rows, None
        self._next_choice = max(FEWEST_ROWS, (SEARCH_GROWTH - 1) * self._first_row)
        return Opening(self._learner.plan)

    def catch_up(self) -> Iterator[Step]:
        """Learn all that has been taken, since the next rows may be long in coming."""
        if self._window is None or not self._waiting:
            return
        if not self._relearns and self._window.rows >= self._next_choice:
            yield from self.finish()
            return
        if self._relearns and (self._window.rows >= self._next_choice or self._has_odd_label()):
            try:
                self._choose_afresh(provisional=True)
            except DataError:  # the labels need more rows to be clear
                if not self.known.patient:
                    raise
        if not self._learner.plan.is_blank:
            self._keep_the_start()
            while self._waiting:
                yield from self.learn(*self._waiting.popleft())

    def finish(self) -> Iterator[Step]:
        """Choose on the window as it stands, and learn the rest of it."""
        if self._window is not None:
            self._seal()
            self._close_window()
        waiting, self._waiting = self._waiting, collections.deque()
        while waiting:
            item, first = waiting.popleft()
            is_due = self._learner.rows >= (self._learner.plan.next_search or math.inf)
            yield from self.learn(item, first) if is_due else self.take(item, first)

    def _close_window(self) -> None:
        learner, window = self._learner, self._window
        assert window is not None
        if self._relearns and not any(len(held.labels.codes) for held in window.held):
            self._waiting.clear()
        elif self._relearns:
            self._choose_afresh(provisional=False)
        elif window.rows >= min(FEWEST_ROWS, self._first_row):
            start = learner if learner.rows == self._first_row else self._before
            learner.adopt(revised_plan(learner.plan, self._first_row, start, window, self.known))
        self._window, self._relearns, self._before = None, False, None

    def _keep_the_start(self) -> None:
        """The search needs the model from before the window. Without room, it starts from none."""
        learner = self._learner
        is_next = not self._relearns and learner.rows == self._first_row and not self._before
        if is_next and 2 * learner.spent < learner.policy.budget:
            self._before = learner.copy()

    def _has_odd_label(self) -> bool:
        """Whether a label in the latest batches changes what the labels mean."""
        plan, window = self._learner.plan, self._window
        if plan.is_blank or not window or not plan.target.classes:
            return plan.is_blank
        latest = window.held[-max(len(self._waiting), 1) :]
        names = {name for held in latest for name in held.labels.names}
        if plan.loss.task == "multiclass" or all(_is_known(plan, name) for name in names):
            return False
        with contextlib.suppress(DataError):
            return target_for(plan.given, window, self.known) != plan.target
        return False

    def _choose_afresh(self, provisional: bool, unlearned: int = 0) -> None:
        """And learn the window again, but for the batches that are waiting and `unlearned` more."""
        learner, old, window = self._learner, self._learner.plan, self._window
        assert window is not None
        plan = first_plan(old.given, window, self.known._replace(provisional=provisional))
        self._next_choice = SEARCH_GROWTH * window.rows
        if not old.is_blank and not plan.settings.opening and _reading(plan) == _reading(old):
            return
        if not old.is_blank and UNSEEN not in old.target.classes:
            _announce_new_meaning(old, plan)
        with learner.lock, Interrupts():
            rows = learner.rows
            learner.start(plan)
            for held in window.held[: len(window.held) - len(self._waiting) - unlearned]:
                collections.deque(self.learn(held, 0, skipped=Skipped(True, quiet=True)), 0)
            if learner.rows < rows:
                log.warning("left out %s earlier rows that no longer fit", rows - learner.rows)

    def learn(
        self,
        item: Item | Batch,
        first: int,
        until: int | None = None,
        fresh: bool = True,
        skipped: Skipped | None = None,
    ) -> Generator[Step, None, int | None]:
        """A batch from this row on, now. Returns the row at which the model had learned `until`
        rows, if that came first. Rows that are not `fresh` teach the schema nothing more."""
        learner, skipped = self._learner, skipped or self._skipped
        batch = item if isinstance(item, Batch) else item.batch
        examples = item if isinstance(item, Examples) else None
        while until is None or learner.rows < until:
            stop = None if until is None else first + until - learner.rows
            while True:
                if not examples or not learner.is_current(examples):
                    teaching, schema = slice(first, stop) if fresh else None, learner.plan.schema
                    examples = encode(
                        batch, schema, True, Detail.NAMES, teaching, not skipped.goes_on
                    )
                usable = skipped.usable(examples, first)
                row, grown = learner.plan.new_class(examples, first) or (None, learner.plan)
                if row == first:
                    learner.adopt(grown)
                elif row is not None and row <= usable and (stop is None or row < stop):
                    stop = row
                else:
                    break
            stop = usable if stop is None else min(stop, usable)
            yield from learner.learn(examples, first, stop, fresh)
            if stop == usable and row != stop:
                if fresh:
                    skipped.note(examples)
                return None
            first, examples = (
                stop,
                examples if isinstance(item, Examples) and examples is item else None,
            )
        return first

    def learn_one(self, row: Row, label: Any, weight: float | None) -> None:
        """The caller holds the learner's lock."""
        learner, plan = self._learner, self._learner.plan
        if self._window is None and plan.next_search and learner.rows >= plan.next_search:
            self._window = self._open_window()
            self._keep_the_start()
        if weight is None:
            weight = 1.0 if plan.given.weight is None else math.nan
        is_plain = learner.states and weight == weight and not plan.given.trials
        if not (is_plain and self._single.learn(learner, row, label, weight)):
            self._learn_with_care({**row, plan.given.label: label}, weight)
        if (window := self._window) is None:
            return
        self._singles.append(({**row, plan.given.label: label}, weight))
        rows = window.labelled + len(self._singles)
        if rows >= min(self._next_choice, window.limit) or len(self._singles) >= BATCH_ROWS:
            self._seal()
            if window.is_full or (rows >= self._next_choice and not self._relearns):
                self._close_window()
            elif rows >= self._next_choice:
                self._choose_afresh(provisional=True)

    def _learn_with_care(self, row: Row, weight: float) -> None:
        batch, plan = dict_batch([row], [weight]), self._learner.plan
        if self._relearns and self._window and not _is_known(plan, row[plan.given.label]):
            self._seal()
            self._window.add(as_held(batch, plan))
            try:
                if self._has_odd_label():
                    self._choose_afresh(provisional=True, unlearned=1)
            finally:
                self._window.pop()
        collections.deque(self.learn(batch, 0), 0)

    def _seal(self) -> None:
        if self._singles and self._window:
            rows, weights = zip(*self._singles, strict=True)
            plan = self._learner.plan
            self._window.add(as_held(dict_batch(rows, weights, plan.schema.kind == "sparse"), plan))
            self._singles = []


def _is_known(plan: Plan, label: Any) -> bool:
    if plan.is_blank:
        return False
    target, text = plan.target, cell_text(label)
    if target.rates:
        return bool(plan.given.trials) or target.takes(text)
    return not target.classes or canonical(text) in target.codes


def _reading(plan: Plan) -> object:
    """What a plan makes of labels and cells, apart from the scales of numbers."""
    columns = plan.schema.columns.values()
    return plan.target, {
        c.name: (c.role, c.format, c.role == "timestamp" and c.variant) for c in columns
    }


def _announce_new_meaning(old: Plan, new: Plan) -> None:
    if new.loss is not old.loss:
        log.warning("with more labels seen, the loss is now %s", new.loss.name)
    elif new.loss.task == "binary" and new.target.codes != old.target.codes:
        log.warning(
            "with more labels seen, the positive class is now %r. --positive would fix it",
            new.target.classes[1],
        )
