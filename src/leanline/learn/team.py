"""Candidates of one method that learn side by side. An ordinary run is a team of one."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from leanline.jit import F64_2, F64_3, I64, grown, kernel
from leanline.jit.vectors import WIDTH
from leanline.learn import averaging
from leanline.learn.loop import (
    COST,
    FIRST_SLOT,
    MARGINS,
    Board,
    SlotRows,
    Workspace,
    learning_loop,
)
from leanline.learn.losses.rule import Loss
from leanline.learn.methods.rule import SCHEDULES, Method, Setting
from leanline.learn.weights import weight_reader
from leanline.parallel import run_all, worker_count

T = TypeVar("T")

Candidate: TypeAlias = Mapping[str, Any]
"""The settings of the learning rule, by their public names."""

WORTH_THREADS = 1 << 18
"""Updates of a weight. Fewer are done before a thread has started."""

_BY_CANDIDATE = ("settings", "clocks", "scores", "handicaps", "reached")


def _setting(candidate: Candidate) -> Setting:
    return Setting(
        alpha=candidate.get("learning_rate", 1.0),
        beta=candidate.get("beta", 0.0),
        l1=candidate.get("l1", 0.0),
        l2=candidate.get("l2", 0.0),
        rho=candidate.get("rho", 0.0),
        threshold=candidate.get("threshold", math.inf),
        every=candidate.get("every", 1),
        linear=candidate.get("l1_growth") == "linear",
        schedule=SCHEDULES.index(candidate.get("schedule", "adaptive")),
    )


def _places() -> I64:
    return np.empty(WIDTH, np.int64)


@kernel
def referee(board: Board, rows: SlotRows, start: int, stop: int, t: int, outcomes: F64_3) -> None:
    """Score the candidates row by row, and put the outcome of whichever led before each row in
    the first plane. Later rows count for more, since the end of learning is what matters."""
    for row in range(start, stop):
        leader, at = 0, row - start
        for k in range(len(board.scores)):
            if row >= board.reached[k]:
                board.scores[k] = math.inf
            if (
                board.scores[k] * board.handicaps[k]
                < board.scores[leader] * board.handicaps[leader]
            ):
                leader = k
        if not math.isnan(rows.labels[row]):
            t += 1
            for k in range(len(board.scores)):
                if row < board.reached[k]:
                    board.scores[k] += t * rows.weights[row] * outcomes[k, at, COST]
        for column in range(outcomes.shape[2]):
            outcomes[0, at, column] = outcomes[leader, at, column]


class Team:
    def __init__(
        self,
        method: Method,
        loss: Loss,
        candidates: Sequence[Candidate],
        handicaps: Sequence[float] | None = None,
        *,
        outputs: int = 1,
        intercept: bool = True,
        baseline: float = 0.0,
    ) -> None:
        """With `handicaps`, the candidates race. Without, each is followed for its own sake."""
        self.method, self.loss, self.candidates = method, loss, list(candidates)
        self.races = handicaps is not None
        self.stride = outputs * len(method.fields)
        """The floats that a candidate keeps for a slot."""
        self.width = MARGINS + 2 * outputs
        """The floats in a row's outcome."""
        size = len(candidates)
        self.board = Board(
            state=np.zeros((size, self._floats(FIRST_SLOT))),
            settings=np.array([_setting(candidate) for candidate in candidates], np.float64),
            clocks=np.zeros(size),
            scores=np.zeros(size),
            handicaps=np.array(handicaps or [1.0] * size, np.float64),
            reached=np.zeros(size, np.int64),
            rows=np.zeros(1, np.int64),
            label_range=np.zeros(2),
            outputs=outputs,
            intercept=intercept,
            baseline=baseline,
            copies=1.0,
        )
        self.room = FIRST_SLOT
        """The slots that the state has room for."""
        self.loop, self._reader = learning_loop(method, loss), weight_reader(method)

    def __len__(self) -> int:
        return len(self.candidates)

    @property
    def rows(self) -> int:
        return int(self.board.rows[0])

    @property
    def leader(self) -> int:
        board = self.board
        return int((board.scores * board.handicaps).argmin()) if len(self.candidates) > 1 else 0

    @property
    def slot_bytes(self) -> int:
        return 8 * self.stride * len(self)

    def _floats(self, slots: int) -> int:
        """With room to read a whole vector of records from the last one."""
        return slots * self.stride + WIDTH * len(self.method.fields)

    def reserve(self, used: int, slots: int, most: int) -> None:
        """Make room for `slots`, of which `used` may hold state."""
        state = grown(self.board.state, used * self.stride, self._floats(slots), self._floats(most))
        self.board = self.board._replace(state=state)
        self.room = (state.shape[1] - self._floats(0)) // self.stride

    def state(self, slots: int) -> F64_3:
        """A view by candidate, slot, and output and field."""
        return self.board.state[:, : slots * self.stride].reshape(len(self), slots, self.stride)

    def workspace(self, longest_row: int) -> Workspace:
        size = longest_row + 2 * WIDTH
        gathered = np.empty(size * (self.stride + self.board.outputs))
        return Workspace(np.empty(size, np.int64), np.empty(size), gathered, np.empty(2))

    def learn(self, rows: SlotRows, start: int, stop: int, work: Workspace, outcomes: F64_3) -> int:
        """Returns the row reached, which is short of `stop` if every candidate diverged there."""
        if len(self.candidates) == 1:
            return self.loop(self.board, rows, start, stop, -1, work, outcomes)
        t, entries = self.rows, rows.indptr.item(stop) - rows.indptr.item(start)
        if self._is_worth_threads(entries):
            reached = self._learn_apart(rows, start, stop, work, outcomes)
        else:
            reached = self.loop(self.board, rows, start, stop, -1, work, outcomes)
        if self.races:
            referee(self.board, rows, start, reached, t, outcomes)
        return reached

    def _is_worth_threads(self, features: int) -> bool:
        return features * self.board.outputs * len(self.candidates) >= WORTH_THREADS

    def _share_out(self, job: Callable[[slice], T], threads: bool = True) -> list[T]:
        """Run a job for each core's share of the candidates."""
        shares = min(worker_count(), len(self)) if threads else 1
        cuts = itertools.pairwise(len(self) * i // shares for i in range(shares + 1))
        return run_all(functools.partial(job, slice(*cut)) for cut in cuts)

    def _learn_apart(
        self, rows: SlotRows, start: int, stop: int, work: Workspace, outcomes: F64_3
    ) -> int:
        """The candidates share nothing that changes but the count of rows and the labels' range."""
        whole = self.board

        def learn(own: slice) -> tuple[int, Board]:
            part = {name: getattr(whole, name)[own] for name in ("state", *_BY_CANDIDATE)}
            board = whole._replace(
                **part, rows=whole.rows.copy(), label_range=whole.label_range.copy()
            )
            scratch = self.workspace(len(work.places))
            return self.loop(board, rows, start, stop, -1, scratch, outcomes[own]), board

        reached, furthest = max(self._share_out(learn), key=lambda result: result[0])
        whole.rows[:], whole.label_range[:] = furthest.rows, furthest.label_range
        return reached

    def keep_candidates(self, kept: Sequence[int], slots: int) -> None:
        board, chosen = self.board, sorted(kept)
        state = np.zeros((len(chosen), board.state.shape[1]))
        for to, k in enumerate(chosen):
            state[to, : slots * self.stride] = board.state[k, : slots * self.stride]
        narrowed = {name: getattr(board, name)[chosen] for name in _BY_CANDIDATE}
        self.board = board._replace(state=state, **narrowed)
        self.candidates = [self.candidates[k] for k in chosen]

    def keep_slots(self, kept: I64, slots: int) -> None:
        """Move the state of these rising slots to the front, a piece at a time to spare memory."""
        for state in self.state(slots):
            for first in range(0, len(kept), 1 << 16):
                piece = kept[first : first + (1 << 16)]
                state[first : first + len(piece)] = state.take(piece, axis=0)
            state[len(kept) :] = 0

    def weights(
        self, slots: int, candidate: int | None = None, first: int = 0, pull: float = 1.0
    ) -> F64_2:
        """The caught-up weights of slots `first:slots`, by slot and output. Changes nothing."""
        k = self.leader if candidate is None else candidate
        size = (slots - first) * self.board.outputs
        out = np.empty(size + WIDTH)
        self._reader(self.board, k, 1, first, slots, pull, _places(), out)
        return out[:size].reshape(-1, self.board.outputs)

    @property
    def averages(self) -> bool:
        return self.method.fields[-1] == averaging.FIELD and self.rows < averaging.LENGTH

    @property
    def _pull(self) -> float:
        return averaging.PULL if self.averages and self.rows > averaging.FIRST else 1.0

    def averaged_weights(self, slots: int) -> F64_2:
        """The weights, smoothed if the team averages. Zeros stay zeros."""
        return self.weights(slots, pull=self._pull)

    def note_averages(self, slots: int) -> None:
        def note(own: slice) -> None:
            count = own.stop - own.start
            self._reader(self.board, own.start, count, 0, slots, self._pull, _places(), np.empty(0))

        self._share_out(note, self._is_worth_threads(slots))

    def nonzeros(self, slots: int, candidate: int | None = None) -> int:
        """Without the intercept."""
        step = max(1, (1 << 16) // self.board.outputs)

        def count(first: int) -> int:
            return int(
                np.count_nonzero(self.weights(min(first + step, slots), candidate, first) != 0)
            )

        return sum(run_all(functools.partial(count, at) for at in range(FIRST_SLOT, slots, step)))

    def root_n(self, slots: int, candidate: int | None = None) -> F64_2:
        """How much gradient each weight has met. A scoring model keeps no such record."""
        state = self.state(slots)[self.leader if candidate is None else candidate]
        fields = len(self.method.fields)
        return np.asarray(state[:, 1 % fields :: fields])


def learn_together(
    teams: Sequence[Team],
    rows: SlotRows,
    start: int,
    stop: int,
    work: Workspace,
    outcomes: Sequence[F64_3],
) -> int:
    """`Team.learn` for teams that don't race, with whole teams shared out among the cores."""

    def learn(team: Team, planes: F64_3) -> int:
        return team.loop(
            team.board, rows, start, stop, -1, team.workspace(len(work.places)), planes
        )

    return min(run_all(functools.partial(learn, *job) for job in zip(teams, outcomes, strict=True)))
