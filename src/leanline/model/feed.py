"""The examples of one training run, in the order in which they are to be learned.

A feed reads the opening rows, settles from them whatever the model has yet to infer, and decides
whether to shuffle. Then it hands out lessons, pass after pass.
"""

import contextlib
import dataclasses
import itertools
import logging
import math
from collections.abc import Generator, Iterator, Mapping
from typing import NamedTuple

from leanline.errors import DataError, UsageError
from leanline.features import encoder
from leanline.features.encoder import SAMPLE_ROWS
from leanline.features.examples import Examples, RawLabels
from leanline.features.labels import Target, settle_target
from leanline.features.rows import Detail
from leanline.interrupts import Interrupts
from leanline.learn.losses import loss_named
from leanline.model.core import Core
from leanline.model.grouping import LabelRuns
from leanline.model.shuffling import ENTRY_BYTES, Deck, name_bytes
from leanline.read.ahead import read_ahead
from leanline.read.batches import Batch, Job, Mark, Source
from leanline.read.options import ReadOptions

log = logging.getLogger("leanline")

LONGEST_WAIT = 0.4
"""Seconds that a slow pipe may take over the opening rows."""

GROUPED = "the input is grouped by label"


class Lesson(NamedTuple):
    examples: Examples
    turn: int
    """The pass, from 0."""
    ahead: bool = False
    """Whether the schema has already seen later rows, so that a checkpoint would not be exact."""


class Feed:
    def __init__(
        self,
        core: Core,
        starts: Mapping[Source, Mark | None],
        options: ReadOptions,
        interrupts: Interrupts,
    ) -> None:
        self._core = core
        self._starts = starts
        self._options = options
        self._interrupts = interrupts
        self._sources = list(starts)
        self._rereadable = all(source.rereadable for source in starts)
        self.live = any(source.live for source in starts)
        self.shuffled = bool(core.settings.shuffle)
        self.replay = 0
        """Rows that the schema has met in an earlier attempt at this run."""
        self.deck: Deck | None = None
        self.size: int | None = None
        """The labelled rows, if the opening held them all."""
        self._runs = LabelRuns()
        self._opening: list[Batch | Examples] = []
        self._rest = self._read(encode=True)
        if core.settings.passes > 1 and not self._rereadable and not self.shuffled:
            raise UsageError(
                "--passes needs an input that can be read again, or --shuffle to hold it"
            )

    def close(self) -> None:
        self._rest.close()

    def _jobs(self) -> Iterator[Job]:
        request = self._core.request(self._options, needs_label=True)
        jobs = (
            job for source, start in self._starts.items() for job in source.jobs(request, start)
        )
        # After a signal nothing more is taken from a pipe, and what was taken is still learned.
        while self._interrupts.pending is None and (job := next(jobs, None)):
            yield job

    def _read(self, encode: bool) -> Generator[Batch | Examples | None]:
        schema = self._core.schema

        def finish(batch: Batch) -> Batch | Examples:
            if not encode or schema.kind is None or self.shuffled:
                return batch
            return self._core.anticipate(batch)

        with contextlib.closing(read_ahead(self._sources, self._jobs(), finish)) as items:
            for item in items:
                if self._interrupts.pending and (item is None or not self.live):
                    return
                yield item

    def open(self) -> bool:
        """Read the opening rows, and settle what they settle. False if there are none."""
        core, settings = self._core, self._core.settings
        if core.is_started and settings.shuffle is False:
            return True
        raws, ended = self._read_opening()
        seen = encoder.count_labels(raws, SAMPLE_ROWS)
        self.size = self._runs.counts.total() if ended else None
        if settings.shuffle is None and not self._runs.mixed:
            if not ended and self._rereadable:
                self._scan_labels()
                seen = self._runs.counts
            self._refuse_grouped_stream()
            self.shuffled = self._runs.grouped
            if self.shuffled:
                log.info("%s, so it is shuffled. --no-shuffle keeps its order", GROUPED)
        if self.shuffled:
            self._hold_all(raws)
            seen = encoder.count_labels(raws, 1 << 62)
        if not self.live:
            self._interrupts.check()
        if core.is_started or (not seen and not any(len(raw.codes) for raw in raws)):
            return core.is_started
        with core.lock:
            core.schema.target = core.schema.target or self._target(seen)
            if core.schema.kind is None:
                encoder.settle_columns(core.schema, list(map(_batch, self._opening)))
        return True

    def _target(self, seen: Mapping[str, int]) -> Target:
        settings = self._core.settings
        task = loss_named(settings.loss).task if settings.loss else None
        try:
            target = settle_target(seen, settings.loss, task, settings.positive, settings.classes)
        except DataError as error:
            key = f". In rows with keys it is {settings.label!r}, unless --label names another"
            raise DataError(f"{self._sources[0].name}: {error}{key * (not any(seen))}") from None
        return dataclasses.replace(
            target, lowest=max(target.lowest, loss_named(target.loss).lowest_label)
        )

    def _read_opening(self) -> tuple[list[RawLabels], bool]:
        """The labels of the opening batches, and whether those are the whole input."""
        raws: list[RawLabels] = []
        rows = held = 0
        for item in self._rest:
            if item is not None:
                self._opening.append(item)
                raws.append(encoder.read_labels(_batch(item), self._core.schema))
                self._runs.add(raws[-1])
                rows, held = self._runs.counts.total(), held + _batch(item).nbytes
            if rows >= SAMPLE_ROWS or held > self._core.settings.memory_bytes + (256 << 20):
                return raws, False
            if rows and max(source.waited() for source in self._sources) > LONGEST_WAIT:
                with contextlib.suppress(DataError):  # else the labels need more rows to be clear
                    _ = self._core.schema.target or self._target(self._runs.counts)
                    return raws, False
        return raws, True

    def _scan_labels(self) -> None:
        """Read the labels alone, until they are clearly mixed or there are no more."""
        self._runs = LabelRuns()
        with (
            contextlib.closing(self._read(encode=False)) as batches,
            contextlib.suppress(DataError),
        ):
            for batch in filter(None, batches):  # broken input will be reported in its turn
                self._runs.add(encoder.read_labels(_batch(batch), self._core.schema))
                if self._runs.mixed:
                    return

    def _refuse_grouped_stream(self) -> None:
        if self._runs.grouped and not self._rereadable:
            raise DataError(
                f"{GROUPED}, which would ruin an online model, and a stream can't be read again "
                "to shuffle it. Pass --shuffle to hold it in memory, or --no-shuffle to "
                "keep its order"
            )

    def _hold_all(self, raws: list[RawLabels]) -> None:
        for item in self._rest:
            if item is not None:
                self._opening.append(item)
                raws.append(encoder.read_labels(_batch(item), self._core.schema))
                self._check_fits(sum(_batch(item).nbytes for item in self._opening))

    def _check_fits(self, size: int) -> None:
        if size > self._core.settings.memory_bytes:
            cause = (
                "the input is too large"
                if self._core.settings.shuffle
                else f"{GROUPED}, and too large"
            )
            raise DataError(
                f"{cause} to shuffle within --memory {self._core.settings.memory}. Raise "
                "that, shuffle "
                "the file beforehand, or pass --no-shuffle"
            )

    def _in_turn(self, item: Batch | Examples, teach: bool) -> Examples:
        schema = self._core.schema
        if isinstance(item, Examples) and (item.version == schema.version or not teach):
            return item
        if teach:
            return encoder.encode_in_turn(
                _batch(item), schema, halts=not self._options.skip_bad_rows
            )
        return encoder.encode(_batch(item), schema, labelled=True, detail=Detail.NAMES)

    def sample(self) -> list[Examples]:
        """The opening rows as they will be learned. Call this once, before `lessons`."""
        if self.shuffled and self._opening:
            self.deck = self._build_deck()
            hands = self.deck.deal(self._core.settings.seed, 0)
            return list(itertools.islice(hands, math.ceil(SAMPLE_ROWS / self.deck.hand_rows)))
        sample = []
        for item in self._opening:
            sample.append(self._next_in_order(item))
            if sample[-1].problems and not self._options.skip_bad_rows:
                break
        self._opening = list(sample)
        return sample

    def _next_in_order(self, item: Batch | Examples) -> Examples:
        if self.replay > 0:
            examples = self._in_turn(item, teach=False)
            self.replay -= len(examples)
            if self.replay >= 0:
                return examples
        return self._in_turn(item, teach=True)

    def _build_deck(self) -> Deck:
        """The schema sees all the rows first, so that none is encoded on a scale that then
        moves."""
        schema, parts, size, spelled = self._core.schema, [], 0, 0
        for item in self._opening if schema.kind == "table" and not self.replay else ():
            self._interrupts.check()
            self._in_turn(item, teach=True)
        for item in self._opening:
            self._interrupts.check()
            parts.append(encoder.encode(_batch(item), schema, labelled=True, detail=Detail.ALL))
            for error in () if self._options.skip_bad_rows else parts[-1].errors():
                raise error
            size += _batch(item).nbytes + 2 * ENTRY_BYTES * int(parts[-1].rows.indptr[-1])
            spelled += name_bytes(parts[-1].rows)
            self._check_fits(size + 2 * spelled)  # twice, since the deck is a copy
        self._opening = []
        return Deck(parts, spelled)

    def lessons(self) -> Iterator[Lesson | None]:
        """None while a slow input keeps the learner waiting."""
        for turn in range(self._core.settings.passes):
            if self.deck:
                yield from (
                    Lesson(hand, turn) for hand in self.deck.deal(self._core.settings.seed, turn)
                )
            elif turn == 0:
                yield from self._first_pass()
            else:
                self._rest = self._read(encode=True)
                yield from (
                    None if i is None else Lesson(self._in_turn(i, False), turn) for i in self._rest
                )

    def _first_pass(self) -> Iterator[Lesson | None]:
        while self._opening:
            examples = self._opening.pop(0)
            assert isinstance(examples, Examples)
            yield Lesson(examples, 0, ahead=bool(self._opening))
        watching = self._core.settings.shuffle is None and not self._rereadable
        for item in self._rest:
            if item is not None and watching and not self._runs.mixed:
                self._runs.add(encoder.read_labels(_batch(item), self._core.schema))
            yield None if item is None else Lesson(self._next_in_order(item), 0)
        if watching and not self._interrupts.pending:
            self._refuse_grouped_stream()


def _batch(item: Batch | Examples) -> Batch:
    return item.batch if isinstance(item, Examples) else item
