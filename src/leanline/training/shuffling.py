"""Hold encoded rows in memory, and give them out in a seeded random order."""

import bisect
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from leanline.features.encoder import encode
from leanline.features.examples import Examples
from leanline.features.names import MOST_WRITTEN, write_out
from leanline.features.rows import ENTRY_BYTES, NO_TEXT, Detail, blank_names, copy_rows, empty_rows
from leanline.jit import I64
from leanline.model.plan import Plan
from leanline.parallel import in_parallel
from leanline.read.batches import Batch

BATCH_ENTRIES = 1 << 18


class TooLargeError(Exception):
    """The rows can't be shuffled within the budget."""


class ShuffledBatch(Batch):
    """Rows in a random order, which still know where they came from."""

    def __init__(self, held: "ShuffledRows", chosen: I64) -> None:
        self.source, self._held, self._chosen = held.parts[0].batch.source, held, chosen

    @property
    def nbytes(self) -> int:
        return self._chosen.nbytes

    def place(self, row: int) -> str:
        part = bisect.bisect_right(self._held.firsts, self._chosen[row]) - 1
        return self._held.parts[part].batch.place(self._chosen[row] - self._held.firsts[part])


def taught(plan: Plan, batches: Sequence[Batch]) -> Plan:
    """With the columns, scales and classes that these batches bring."""
    for batch in batches:
        while True:
            examples = encode(batch, plan.schema, True, Detail.NAMES, slice(None))
            if not (found := plan.new_class(examples, 0)):
                break
            plan = found[1]
        plan = plan.with_schema(examples.schema or plan.schema)
    return plan


class ShuffledRows:
    def __init__(self, plan: Plan, batches: Sequence[Batch], teaches: bool, budget: int) -> None:
        """With `teaches`, the plan sees all the rows first, so that none is encoded on a scale that
        then moves. `self.plan` is the result."""
        self.plan, self.parts = plan, list[Examples]()
        spelled = self._encode(batches, budget)
        stale = [p.batch for p in self.parts if p.schema is None or plan.new_class(p, 0)]
        if teaches and stale:
            self.plan = taught(plan, stale)
            spelled = self._encode(batches, budget)

        self.firsts: list[int] = np.cumsum([0, *map(len, self.parts)]).tolist()
        entries = [part.rows.indptr[-1] for part in self.parts]
        names, used, size = blank_names(spelled), 0, self.firsts[-1]
        self._rows = empty_rows(size, sum(entries), Detail.ALL, True, names)
        self._step = max(1, size * BATCH_ENTRIES // max(sum(entries), 4 * size, 1))
        for part, first, count in zip(self.parts, self.firsts, entries, strict=False):
            used = write_out(part.rows.names, part.rows.keys[:count], names.written, used)
            copy_rows(part.rows, np.arange(len(part)), self._rows, first)
            part.rows = empty_rows(0, 0, Detail.ALL, True, names)
        self._columns = [
            np.concatenate([getattr(part, name) for part in self.parts])
            for name in ("labels", "weights", "offsets")
        ]

    def _encode(self, batches: Sequence[Batch], budget: int) -> int:
        """Returns the bytes that the features' names take."""
        self.parts, size, spelled = [], 0, 0
        jobs = (functools.partial(encode, b, self.plan.schema, True, Detail.ALL) for b in batches)
        for part in (part for part in in_parallel(jobs, threads=True) if part is not None):
            self.parts.append(part)
            count = int(part.rows.indptr[-1])
            size += part.batch.nbytes + 2 * ENTRY_BYTES * count  # twice, since they are copied
            spelled += write_out(part.rows.names, part.rows.keys[:count], NO_TEXT, 0)
            if size + 2 * spelled > budget or spelled >= MOST_WRITTEN:
                raise TooLargeError
        return spelled

    def shuffled(self, seed: int, turn: int) -> Iterator[tuple[Examples, I64]]:
        """Batches, each with the places that its rows had in the input."""
        order = np.random.default_rng([seed, turn]).permutation(self.firsts[-1])
        indptr, names = self._rows.indptr, self._rows.names
        for first in range(0, len(order), self._step):
            chosen = order[first : first + self._step]
            entries = (indptr[chosen + 1] - indptr[chosen]).sum()
            rows = empty_rows(len(chosen), entries, Detail.ALL, True, names)
            copy_rows(self._rows, chosen, rows, 0)
            labels, weights, offsets = (column[chosen] for column in self._columns)
            yield Examples(ShuffledBatch(self, chosen), rows, labels, weights, offsets), chosen
