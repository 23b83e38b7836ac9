"""The batches of a run, read and prepared ahead of the learner."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

from leanline.errors import DataError
from leanline.features.encoder import kept_parsed, read_labels
from leanline.features.examples import Examples
from leanline.interrupts import Interrupts
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.parallel import in_parallel
from leanline.read.ahead import read_ahead
from leanline.read.batches import Batch, Job, Mark, Source
from leanline.read.options import ReadOptions
from leanline.tune.opening import Held

T = TypeVar("T")

Item: TypeAlias = Held | Examples
"""A batch, with its labels while the model has no plan, and prepared for learning after that."""

LONGEST_WAIT = 0.4
"""Seconds that a pipe may keep the learner waiting before it counts as slow."""


def as_held(item: Item | Batch, plan: Plan, first: int = 0) -> Held:
    """For an opening, from this row on."""
    if isinstance(item, Held):
        return item._replace(first=first)
    grouped = plan.needs_search or bool(plan.schema.crosses)
    batch = kept_parsed(item if isinstance(item, Batch) else item.batch, plan.schema, grouped)
    return Held(batch, read_labels(batch, plan.schema), first)


class Feed:
    def __init__(
        self,
        learner: Learner,
        starts: Mapping[Source, Mark | None],
        options: ReadOptions,
        interrupts: Interrupts,
        growing: bool = False,
        keep: Sequence[str] = (),
    ) -> None:
        """If files may be `growing`, a last line without its end is left for another run."""
        self._growing, self._keep = growing, keep
        self._learner, self._starts, self._options = learner, starts, options
        self._interrupts = interrupts
        self.sources = list(starts)
        self.rereadable = all(source.rereadable for source in starts)
        self.live = any(source.live for source in starts)
        self.ended = False
        self.error: DataError | None = None
        """Why the input ended early. The rows before that are still to be learned."""
        self._items = self.read(self._prepare)

    @property
    def is_slow(self) -> bool:
        return self.live and max(source.waited() for source in self.sources) > LONGEST_WAIT

    @property
    def is_cut_short(self) -> bool:
        return bool(self.error or self._interrupts.pending)

    def check_interrupts(self) -> None:
        self._interrupts.check()

    def check_end(self) -> None:
        """Raises whatever ended the input early."""
        if self.error:
            raise self.error
        self._interrupts.check()

    def close(self) -> None:
        self._items.close()

    def rewind(self) -> None:
        self._items, self.ended = self.read(self._prepare), False

    def __iter__(self) -> Generator[Item | None]:
        """Goes on from where it was left. None while a slow input keeps the learner waiting."""
        try:
            for item in self._items:  # noqa: UP028, for `yield from` would close them with itself
                yield item
        except DataError as error:
            self.error = error
        self.ended = True

    def _prepare(self, batch: Batch) -> Item:
        plan = self._learner.plan
        return as_held(batch, plan) if plan.is_blank else self._learner.prepare(batch)

    def prepared(self, items: list[Item]) -> Generator[Item | None]:
        """Items that were read before there was a plan. They leave the list as they go."""
        first_to_last = (items.pop(0) for _ in range(len(items)))
        return in_parallel((functools.partial(self._again, i) for i in first_to_last), threads=True)

    def _again(self, item: Item) -> Item:
        is_raw = isinstance(item, Held) and not self._learner.plan.is_blank
        return self._learner.prepare(item.batch) if is_raw else item

    def read(self, finish: Callable[[Batch], T]) -> Generator[T | None]:
        """What `finish` makes of each batch, from the start."""
        with contextlib.closing(read_ahead(self.sources, self._jobs(), finish)) as items:
            for item in items:
                if self._interrupts.pending and (item is None or not self.live):
                    return
                yield item

    def _jobs(self) -> Iterator[Job]:
        request = self._learner.plan.schema.request(self._options, needs_label=True)
        request = dataclasses.replace(request, recorded=True, growing=self._growing)
        request = request.keeping(self._keep)
        jobs = (job for source, at in self._starts.items() for job in source.jobs(request, at))
        # After a signal nothing more is taken from a pipe, and what was taken is still learned.
        while self._interrupts.pending is None and (job := next(jobs, None)):
            yield job
