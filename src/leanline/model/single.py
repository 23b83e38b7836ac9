"""Learn and score one dict at a time: the same kernels as for batches, with every buffer kept."""

from typing import Any

import numpy as np

from leanline.features.labels import BadLabelError
from leanline.features.rows import Rows
from leanline.features.skipped import Skipped
from leanline.features.sparse.dicts import SingleWords
from leanline.features.table.single import SingleEncoder
from leanline.jit import F64
from leanline.learn.arrays import SlotRows
from leanline.learn.weights import Weights
from leanline.model.chunks import Chunk
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.model.scorer import Predictor, score
from leanline.read.dicts import Row, dict_batch
from leanline.read.spelling import cell_text
from leanline.vocabulary.vocabulary import empty_lookup


class SingleRows:
    """For one thread at a time. A row that needs more than the common case is a batch of one."""

    def __init__(self) -> None:
        self._encoder: SingleEncoder | SingleWords | None = None
        self._plan: Plan | None = None
        self._rows: Rows | None = None
        self._weights: Weights | None = None
        self._label, self._weight = np.zeros(1), np.ones(1)

    def _encode(self, predictor: Predictor, row: Row, learning: bool) -> Chunk | None:
        plan, weights = predictor.plan, predictor.weights
        if plan is not self._plan:
            self._follow(plan)
        if not self._encoder or (rows := self._encoder.encode(row, learning)) is None:
            return None
        if rows is not self._rows or weights is not self._weights:
            lookup, self._rows, self._weights = empty_lookup(len(rows.keys)), rows, weights
            labelled = SlotRows(
                rows.indptr, lookup.slots, rows.values, self._label, self._weight, np.zeros(1)
            )
            self._chunk = Chunk(0, rows, labelled, lookup)
            self._unlabelled = labelled._replace(labels=np.full(1, np.nan))
            self._room = -1
            self._outcomes = [np.empty((1, weights.width))]
            self._outcome = self._outcomes[0][0]
        if (size := rows.indptr.item(1)) > self._room:
            self._room, self._work = 2 * size, weights.workspace(2 * size)
        return self._chunk

    def _follow(self, plan: Plan) -> None:
        self._plan, self._codes = plan, dict[Any, float]()
        if self._encoder and self._encoder.schema.kind == plan.schema.kind:
            self._encoder.follow(plan.schema)
        elif plan.schema.kind:
            kind = SingleEncoder if plan.schema.kind == "table" else SingleWords
            self._encoder = kind(plan.schema)

    def outcome(self, predictor: Predictor, row: Row) -> F64:
        """It lasts until the next call. The caller holds the predictor's lock."""
        if chunk := self._encode(predictor, row, learning=False):
            predictor.vocabulary.look_up(chunk.rows.keys, chunk.rows.indptr.item(1), chunk.lookup)
            if predictor.weights.score(self._unlabelled, 0, 1, self._work, self._outcomes[0]):
                return self._outcome  # type: ignore[no-any-return]
        skipped = Skipped(False)
        examples, _, outcomes = next(score(predictor, dict_batch([row]), skipped))
        skipped.note(examples)
        return outcomes[0]  # type: ignore[no-any-return]

    def _code(self, plan: Plan, label: Any) -> float | None:
        try:
            return self._codes[label]
        except (KeyError, TypeError):
            target = plan.target
        try:
            code = target.code(cell_text(label))
        except BadLabelError:
            return None
        if target.classes and type(label) in (str, int, bool) and len(self._codes) < 1 << 16:
            self._codes[label] = code
        return code

    def learn(self, learner: Learner, row: Row, label: Any, weight: float) -> bool:
        """False, with nothing changed, if the row must go as a batch."""
        chunk, plan = self._encode(learner, row, learning=True), learner.plan
        if not chunk or (code := self._code(plan, label)) is None:
            return False
        self._label[0] = code
        self._weight[0] = weight / plan.given.negative_rate if code == 0 else weight
        reached = diverged = 0
        while not (reached or diverged):  # an eviction may have to come first
            reached, diverged = learner.step(chunk, 0, 1, self._work, self._outcomes, True)
        return not diverged
