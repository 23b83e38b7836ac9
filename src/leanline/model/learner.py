"""A vocabulary and the teams that learn on it, within a memory budget.

Everything that reshapes the state (a cut in a race, an eviction) happens between two rows that
are fixed by the stream alone, so it does not matter how the stream was cut into batches.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from leanline.jit import F64_2, F64_3
from leanline.jit.memory import map_ahead
from leanline.learn import averaging, evidence, race
from leanline.learn.loop import FIRST_SLOT, Workspace
from leanline.learn.methods import frozen
from leanline.learn.team import Team, learn_together
from leanline.model.pieces import Piece
from leanline.model.shortcut import ColumnSlots, Known
from leanline.read.batches import Batch
from leanline.read.lines import MatrixRows
from leanline.vocabulary.admission import new_sketch
from leanline.vocabulary.index import Policy
from leanline.vocabulary.vocabulary import SLOT_BYTES, Vocabulary

KEPT_SHARE = 0.75
"""Of the features, at an eviction."""

EVICTION_BYTES = 12
"""What choosing them takes for each slot."""

HISTORY_POINTS = 2
"""In each doubling of the rows."""

MANY_NEW, PIECES_AHEAD = 2_000, 8
"""A piece with more new features than this has memory mapped for this many like it."""

LONGEST_INDEX = 10
"""The digits in the name of a matrix column."""

MOST_SLOTS = 1 << 30
STEP_WORK, STEP_FLOATS = 1 << 23, 1 << 21
"""Limits on one call of the loop, so that signals are seen soon and outcomes stay small."""


class DivergedError(Exception):
    """No candidate could learn this row, or the model could not score it."""

    def __init__(self, row: int) -> None:
        self.row = row


def next_point(rows: int, per_doubling: int) -> int:
    """For 2 a doubling: 16, 24, 32, 48, 64, ..."""
    step = (1 << max(rows.bit_length() - 1, 4)) // per_doubling
    return max(16, rows - rows % step + step)


class Learner:
    def __init__(
        self, teams: Sequence[Team], vocabulary: Vocabulary, memory: int, min_count: int
    ) -> None:
        self.teams, self.vocabulary = list(teams), vocabulary
        self.evicted = self._mapped = 0
        self._column_slots: ColumnSlots | None = None
        self._full = self.is_untidy = False
        self._set_milestone()
        self.policy = Policy(0, 0, 1, np.zeros(0, np.uint8), np.zeros(1, np.int64))
        self.limit(memory, min_count)

    @property
    def team(self) -> Team:
        return self.teams[0]

    @property
    def racing(self) -> bool:
        return self.team.races and len(self.team) > 1

    @property
    def is_frozen(self) -> bool:
        return self.team.method is frozen.METHOD

    @property
    def features(self) -> int:
        return len(self.vocabulary) - FIRST_SLOT

    def _set_milestone(self) -> None:
        """The next row count at which to stop: for history, a cut in the race, or an average."""
        points = averaging.POINTS_A_DOUBLING if self.team.averages else HISTORY_POINTS
        self.milestone = next_point(self.team.rows, points)

    def limit(self, memory: int, min_count: int) -> None:
        self._memory, sketch = memory, self.policy.sketch
        if min_count > 1 and not len(sketch):
            sketch = new_sketch(memory)
        # A cut in a race copies the survivors' state.
        state = sum(team.slot_bytes for team in self.teams) * (1 + self.racing)
        cost = SLOT_BYTES + EVICTION_BYTES + state
        budget = min(memory, race.MEMORY if self.racing else MOST_SLOTS * cost) - len(sketch)
        budget = max(budget, 4 * FIRST_SLOT * cost)
        self.policy = Policy(budget, cost, min_count, sketch, self.policy.sightings)

    def workspace(self, longest_row: int) -> Workspace:
        return max(self.teams, key=lambda team: team.stride).workspace(longest_row)

    def _prepare(self, piece: Piece, candidates: int) -> tuple[Workspace, int]:
        """The loop's scratch, and the most rows for one call."""
        indptr, team = piece.slot_rows.indptr, self.team
        work = self.workspace(int((indptr[1:] - indptr[:-1]).max(initial=0)))
        per_row = (int(indptr[-1]) // len(indptr) + 8) * team.board.outputs
        return work, max(1, min(STEP_WORK // per_row, STEP_FLOATS // team.width) // candidates)

    def split(self, batch: Batch) -> tuple[Batch, Known | None]:
        """The shortcut for a matrix, where the budget has room for all its columns: an eviction
        would move the slots of batches that are on their way."""
        if not isinstance(batch, MatrixRows):
            return batch, None
        columns, slots = batch.source.matrix.shape[1], self._column_slots
        if self._spent() + columns * (self.policy.slot_cost + LONGEST_INDEX) > self.policy.budget:
            return batch, None
        if not slots or slots.era is not self.vocabulary.era or len(slots.by_column) != columns:
            slots = self._column_slots = ColumnSlots(self.vocabulary, columns)
        return slots.split(batch)

    def expect(self, features: int) -> None:
        """Get memory ready for this many new features. Any thread may call this."""
        used, coming = len(self.vocabulary), PIECES_AHEAD * features
        if features < MANY_NEW or used + coming <= self._mapped or len(self.team) > 1:
            return
        first, self._mapped = max(used, self._mapped), used + coming
        team, (keys, name_ends, names, _) = self.team, self.vocabulary.entries
        arrays: list[np.ndarray] = [keys, name_ends, team.board.state[0], names]
        for array, each in zip(arrays, (1, 1, team.stride, name_ends[used] / used), strict=True):
            map_ahead(array[int(first * each) : int((used + coming) * each)])

    def learn(self, piece: Piece) -> Iterator[tuple[int, list[F64_3]]]:
        """Yields (first row, each team's outcomes) as it goes, and always at a milestone."""
        work, most = self._prepare(piece, sum(map(len, self.teams)))
        start, end = 0, len(piece.slot_rows.labels)
        while start < end:
            stop = min(start + most, end, start + self.milestone - self.team.rows)
            outcomes = [np.empty((len(team), stop - start, team.width)) for team in self.teams]
            reached, diverged = self.step(piece, start, stop, work, outcomes)
            yield start, [planes[:, : reached - start] for planes in outcomes]
            if diverged:
                raise DivergedError(piece.first + reached)
            self.tidy()
            start = reached

    def step(
        self, piece: Piece, start: int, stop: int, work: Workspace, outcomes: Sequence[F64_3]
    ) -> tuple[int, bool]:
        """Learn from `start` towards `stop`. Returns the row reached, and whether it diverged.
        `tidy` must follow."""
        _, rows, slot_rows, found, known = piece
        vocabulary, policy, first = self.vocabulary, self.policy, self.teams[0]
        used, t = vocabulary.entries.used.item(), first.board.rows.item()
        stop = min(stop, start + self.milestone - t)
        stop, self._full = vocabulary.intern(rows, slot_rows.labels, start, stop, found, policy)
        if known:
            known.settle(found.slots, *rows.indptr[[start, stop]])
        slots = vocabulary.entries.used.item()
        for team in self.teams:
            if slots > team.room:
                team.reserve(used, slots, policy.budget // policy.slot_cost)
        if len(self.teams) == 1:
            reached = first.learn(slot_rows, start, stop, work, outcomes[0])
        else:
            reached = learn_together(self.teams, slot_rows, start, stop, work, outcomes)
        if first.races and len(first.candidates) > 1 and first.board.reached.min() < reached:
            self.narrow(np.flatnonzero(first.board.reached == reached).tolist())
        self.is_untidy = self._full or first.board.rows.item() == self.milestone
        return reached, reached < stop

    def tidy(self) -> None:
        team = self.team
        if team.rows == self.milestone:
            if team.averages:
                team.note_averages(len(self.vocabulary))
            self._set_milestone()
            if self.racing and race.is_cut(team.rows):
                self.narrow(race.survivors(team))
        if self._full:
            self._full = False
            # Forgetting features costs a race less than judging it on a handful of rows.
            if (
                self.racing
                and team.rows >= race.FIRST_CUT // 4
                and len(kept := race.survivors(team)) < len(team)
            ):
                self.narrow(kept)
            else:
                self._evict()

    def catch_up(self) -> None:
        """After rows and features were merged in from elsewhere."""
        self._set_milestone()
        while self._spent() > self.policy.budget:
            self._evict()

    def _spent(self) -> int:
        return len(self.vocabulary) * self.policy.slot_cost + self.vocabulary.name_bytes

    def narrow(self, candidates: Sequence[int]) -> None:
        self.team.keep_candidates(candidates, len(self.vocabulary))
        self.limit(self._memory, self.policy.min_count)

    def _evict(self) -> None:
        """Drop the features with least evidence."""
        slots = len(self.vocabulary)
        count = int(slots * KEPT_SHARE * min(1, self.policy.budget / self._spent()))
        kept = evidence.largest(evidence.of_features(self.team, slots), count)
        kept = self.vocabulary.with_parents(kept)
        if kept.all():  # a few crosses and their parents fill a tiny budget
            kept[FIRST_SLOT:] = False
        chosen = np.flatnonzero(kept)
        self.vocabulary.keep(chosen)
        for each in self.teams:
            each.keep_slots(chosen, slots)
        self.evicted += slots - len(chosen)

    def score(self, piece: Piece) -> Iterator[F64_2]:
        """Yields the leader's outcomes as it goes. Changes nothing."""
        (work, most), team, size = self._prepare(piece, 1), self.team, len(piece.slot_rows.labels)
        self.vocabulary.look_up(piece.rows.keys, piece.rows.indptr[-1], piece.found)
        for start in range(0, size, most):
            stop = min(start + most, size)
            outcomes = np.empty((1, stop - start, team.width))
            reached = team.loop(
                team.board, piece.slot_rows, start, stop, team.leader, work, outcomes
            )
            if reached < stop:
                raise DivergedError(piece.first + reached)
            yield outcomes[0]

    def frozen(self, max_weights: int | None, ranked: bool = False) -> "Learner":
        """A scoring model: the non-zero weights alone, and with `ranked` the best of them first."""
        weights = evidence.strongest_weights(self.team, len(self.vocabulary), max_weights)
        slots = np.flatnonzero(self.vocabulary.with_parents((weights != 0).any(axis=1)))
        if ranked:
            rest = slots[FIRST_SLOT:]
            strength = evidence.of_weights(self.team, weights)[rest].max(axis=1)
            rest[:] = rest[np.argsort(-strength, kind="stable")]
        board, rule = self.team.board, self.team.candidates[self.team.leader]
        team = Team(
            frozen.METHOD,
            self.team.loss,
            [rule],
            outputs=board.outputs,
            intercept=board.intercept,
            baseline=board.baseline,
        )
        team.reserve(0, len(slots), len(slots))
        team.state(len(slots))[0], team.board.rows[0] = weights[slots], self.team.rows
        return Learner([team], self.vocabulary.selection(slots), self._memory, 1)
