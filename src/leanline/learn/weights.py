"""Read weights from the state, caught up with the rows that their features missed."""

import functools
from collections.abc import Callable

from leanline.jit import F64, I64, kernel
from leanline.jit.lanes import records
from leanline.jit.vectors import WIDTH, counting, store, where
from leanline.learn.loop import Board, setting_of, unpenalised
from leanline.learn.methods.rule import Method, Now

Reader = Callable[[Board, int, int, int, bool, float, I64, F64], None]


@functools.cache
def weight_reader(method: Method) -> Reader:
    """The kernel `(board, candidate, first, count, penalised, pull, scratch, out)`.

    With a `pull` below 1, the last field is a mean, and each non-zero weight is that mean moved so
    far towards it. Without `out` they become the new means. Otherwise the state stays as it is.
    """
    weight, fields = method.weight, len(method.fields)
    gather, scatter, _, _ = records(fields)

    def read(
        board: Board,
        k: int,
        first: int,
        count: int,
        penalised: bool,
        pull: float,
        places: I64,
        out: F64,
    ) -> None:
        setting = setting_of(board, k) if penalised else unpenalised(setting_of(board, k))
        now, state = Now(board.rows[0], board.clocks[k]), board.state[k]
        store(places, 0, counting(0) * fields)
        for at in range(0, count, WIDTH):
            old = gather(state, (first + at) * fields, places, 0)
            w = weight(setting, now, old)
            if pull < 1:
                w = where(w != 0.0, old[-1] + pull * (w - old[-1]), 0.0)
            if len(out):
                store(out, at, w)
            else:
                scatter(state, (first + at) * fields, places, 0, old[:-1] + (w,))  # noqa: RUF005

    return kernel(read, f"{method.name} {method.fields}")
