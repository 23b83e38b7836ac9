"""Read weights from the state, caught up with the rows that their features missed."""

import functools
from collections.abc import Callable

from leanline.jit import F64, I64, kernel
from leanline.jit.lanes import records
from leanline.jit.vectors import WIDTH, counting, store, where
from leanline.learn.loop import FIRST_SLOT, Board, setting_of, unpenalised
from leanline.learn.methods.rule import Method, Now

Reader = Callable[[Board, int, int, int, int, float, I64, F64], None]


@functools.cache
def weight_reader(method: Method) -> Reader:
    """The kernel `(board, candidate, candidates, start, stop, pull, scratch, out)`, which fills
    `out` with the weights of slots `start:stop`, and junk for up to a vector more.

    With a `pull` below 1, the last field is a mean, and each non-zero weight is that mean moved so
    far towards it. Without `out` they become the new means, of so many candidates. Otherwise the
    state stays as it is.
    """
    weight, fields = method.weight, len(method.fields)
    gather, scatter, _, _ = records(fields)

    def read(
        board: Board,
        candidate: int,
        candidates: int,
        start: int,
        stop: int,
        pull: float,
        places: I64,
        out: F64,
    ) -> None:
        store(places, 0, counting(0) * fields)
        first, last = start * board.outputs, stop * board.outputs
        border = min(max(first, FIRST_SLOT * board.outputs), last)
        for k in range(candidate, candidate + candidates):
            now, state, own = (
                Now(board.rows[0], board.clocks[k]),
                board.state[k],
                setting_of(board, k),
            )
            for setting, begin, end in (unpenalised(own), first, border), (own, border, last):
                for at in range(begin, end, WIDTH):
                    old = gather(state, at * fields, places, 0)
                    w = weight(setting, now, old)
                    if pull < 1:
                        w = where(w != 0.0, old[-1] + pull * (w - old[-1]), 0.0)
                    if len(out):
                        store(out, at - first, w)
                    else:
                        mean = where(counting(at) < end, w, old[-1])
                        scatter(state, at * fields, places, 0, old[:-1] + (mean,))  # noqa: RUF005

    return kernel(read, f"{method.name} {method.fields}")
