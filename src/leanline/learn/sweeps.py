"""Kernels that go through the state slot by slot, caught up with the rows that each has missed."""

import functools
from collections.abc import Callable

from leanline.jit import F64, I64, kernel
from leanline.jit.lanes import records
from leanline.jit.vectors import WIDTH, counting, store, where
from leanline.learn.arrays import CLOCK, FIRST_SLOT, Arrays
from leanline.learn.methods.rule import Method, Now, Parameters, unpenalised


@functools.cache
def weight_reader(method: Method) -> Callable[[Arrays, int, int, float, I64, F64], None]:
    """The kernel `(model, start, stop, pull, scratch, out)`, which fills `out` with the weights of
    slots `start:stop`, and junk for up to a vector more.

    With a `pull` below 1, the last field is a mean, and each non-zero weight is that mean moved so
    far towards it. Without `out` they become the new means. Otherwise the state stays as it is.
    """
    weight, fields = method.weight, len(method.fields)
    gather, scatter, _, _ = records(fields)

    def read(model: Arrays, start: int, stop: int, pull: float, places: I64, out: F64) -> None:
        store(places, 0, counting(0) * fields)
        now, own, outputs = (
            Now(model.rows[0], model.carried[CLOCK]),
            model.parameters,
            len(model.baselines),
        )
        first, last = start * outputs, stop * outputs
        border = min(max(first, FIRST_SLOT * outputs), last)
        for parameters, begin, end in (unpenalised(own), first, border), (own, border, last):
            for at in range(begin, end, WIDTH):
                old = gather(model.records, at * fields, places, 0)
                w = weight(parameters, now, old)
                if pull < 1:
                    w = where(w != 0.0, old[-1] + pull * (w - old[-1]), 0.0)
                if len(out):
                    store(out, at - first, w)
                else:
                    mean = where(counting(at) < end, w, old[-1])
                    scatter(model.records, at * fields, places, 0, old[:-1] + (mean,))  # noqa: RUF005

    return kernel(read, f"{method.name} {method.fields}")


@functools.cache
def reseater(method: Method) -> Callable[[Arrays, Parameters, int, I64], None]:
    """The kernel `(model, parameters, slots, scratch)`, which rewrites the state so that the new
    parameters give the weights that the model's own do."""
    weight, seat, fields = method.weight, method.seat, len(method.fields)
    gather, scatter, _, _ = records(fields)

    def reseat(model: Arrays, parameters: Parameters, slots: int, places: I64) -> None:
        now, outputs = Now(model.rows[0], model.carried[CLOCK]), len(model.baselines)
        own, border = model.parameters, FIRST_SLOT * outputs
        for old, new, begin, end in (
            (unpenalised(own), unpenalised(parameters), outputs, border),
            (own, parameters, border, slots * outputs),
        ):
            for at in range(begin, end, WIDTH):
                # Lanes past the end take the first record of slot 0, which stays without weight.
                store(places, 0, where(counting(at) < end, counting(at) * fields, 0))
                state = gather(model.records, 0, places, 0)
                seated = seat(new, now, state, weight(old, now, state), state[1])
                scatter(model.records, 0, places, 0, seated)

    return kernel(reseat, f"{method.name} {method.fields}")
