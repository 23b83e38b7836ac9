"""Learn and score one dict at a time: the same kernels as for batches, with every buffer kept."""

from typing import Any

import numpy as np

from leanline.features.labels import BadLabelError
from leanline.features.rows import Rows
from leanline.features.single import SingleEncoder
from leanline.interrupts import Interrupts
from leanline.jit import F64
from leanline.learn.loop import SlotRows
from leanline.model.core import Core
from leanline.model.pieces import Piece
from leanline.read.batches import cell_text
from leanline.read.dicts import Row
from leanline.vocabulary.vocabulary import nothing_found


class SingleRows:
    """Used under the core's lock. A row that needs more than the common case gets None or False,
    with nothing changed, and the caller sends it down the path for batches."""

    def __init__(self, core: Core) -> None:
        self._core, self._encoder = core, SingleEncoder(core.schema)
        self._learner, self._is_frozen = core.learner, core.learner.is_frozen
        self._rows: Rows | None = None
        self._labels, self._weights = np.zeros(1), np.ones(1)
        self._unlabelled = np.full(1, np.nan)
        self._outcomes = [np.empty((len(core.learner.team), 1, core.learner.team.width))]
        self._outcome = self._outcomes[0][0]
        self._codes: dict[Any, float] = {}

    @staticmethod
    def suits(core: Core) -> bool:
        return core.is_started and core.schema.kind == "table" and not core.settings.cross

    def _encode(self, row: Row, teach: bool) -> Rows | None:
        rows = self._encoder.encode(row, teach)
        if rows is not self._rows and rows is not None:  # the encoder has new buffers
            found = nothing_found(len(rows.keys))
            learning = SlotRows(
                rows.indptr, found.slots, rows.values, self._labels, self._weights, np.zeros(1)
            )
            self._piece = Piece(0, rows, learning, found)
            self._scoring = learning._replace(labels=self._unlabelled)
            self._rows, self._work = rows, self._core.learner.workspace(len(rows.keys))
        return rows

    def outcome(self, row: Row) -> F64 | None:
        if (rows := self._encode(row, False)) is None:
            return None
        scorer = self._core.scorer() if self._core.is_trimmed else self._learner
        team = scorer.teams[0]
        scorer.vocabulary.look_up(rows.keys, rows.indptr.item(1), self._piece.found)
        reached = team.loop(
            team.board, self._scoring, 0, 1, team.leader, self._work, self._outcomes[0]
        )
        return self._outcome[0] if reached else None

    def _code(self, label: Any) -> float | None:
        try:
            return self._codes[label]
        except (KeyError, TypeError):
            target = self._core.target
        try:
            code = target.code(cell_text(label))
        except BadLabelError:
            return None
        if target.classes and type(label) in (str, int, bool) and len(self._codes) < 1 << 16:
            self._codes[label] = code
        return code

    def learn(self, row: Row, label: Any, weight: float) -> bool:
        core = self._core
        if (
            self._is_frozen
            or (code := self._code(label)) is None
            or self._encode(row, True) is None
        ):
            return False
        self._labels[0] = code
        self._weights[0] = weight / core.settings.negative_rate if code == 0 else weight
        learner, reached = self._learner, 0
        if core.is_trimmed:
            core.untrim()
        while not reached:  # an eviction may have to come first
            reached, diverged = learner.step(self._piece, 0, 1, self._work, self._outcomes)
            if diverged:
                return False
            if reached:
                core.metrics.add(self._outcome, self._labels, self._weights)
            if learner.is_untidy:
                with Interrupts():
                    core.note_milestone()
                    learner.tidy()
        return True
