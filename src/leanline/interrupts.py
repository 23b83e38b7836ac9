"""Hold Ctrl-C back until the model is between two batches."""

import signal
import threading
from types import FrameType
from typing import Any, Self

STOPS = tuple(getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n))


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def raise_interrupted(number: int, frame: FrameType | None) -> None:
    """A signal handler that `Interrupts` knows how to defer."""
    raise Interrupted(number)


class Interrupts:
    """Defers the signals whose handlers would raise, and raises on the way out. A second signal
    acts at once. Handlers that a program has set for itself are left alone."""

    def __init__(self) -> None:
        self.pending: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOPS:
                if signal.getsignal(number) in (signal.default_int_handler, raise_interrupted):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if kind is None:
            self.check()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.pending is not None and number in STOPS[:2]:  # a closed terminal says so twice
            raise KeyboardInterrupt
        self.pending = number

    def check(self) -> None:
        if self.pending is not None:
            raise Interrupted(self.pending)
