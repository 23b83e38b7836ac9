"""Run jobs ahead of their consumer, on other threads, and deliver the results in order."""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import os
import queue
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE = 0.1
"""Seconds after which a waiting consumer gets None, so that it can mind clocks and signals."""

SPARE_RESULTS = 4
"""The results that may wait for the consumer while every worker is busy."""


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 6)


def in_parallel(
    jobs: Iterator[Callable[[], T]], threads: bool, live: bool = False
) -> Generator[T | None]:
    """The jobs' results. An error is raised in its turn, after the results before it. With `live`,
    the next job may be long in coming."""
    jobs = _ending_in_errors(jobs)
    if not live:
        first = collections.deque(itertools.islice(jobs, 2 * threads))
        alone = len(first) < 2
        jobs = itertools.chain((first.popleft() for _ in range(len(first))), jobs)
        if alone:
            yield from (job() for job in jobs)
            return

    results: queue.SimpleQueue[Future[T] | None] = queue.SimpleQueue()
    turn, stopped = threading.Lock(), threading.Event()
    room = threading.Semaphore(worker_count() + SPARE_RESULTS)

    def work() -> None:
        # The thread that reads a block also parses it, while the block is in its cache.
        while room.acquire():
            with turn:
                if stopped.is_set() or (job := next(jobs, None)) is None:
                    results.put(None)
                    return
                results.put(result := Future[T]())
            _settle(job, result)
            del job, result

    # Daemons, because one may wait on a silent pipe for ever.
    workers = [threading.Thread(target=work, daemon=True) for _ in range(worker_count())]
    for thread in workers:
        thread.start()
    try:
        while True:
            try:
                if (result := results.get(timeout=PATIENCE)) is None:
                    return
            except queue.Empty:
                yield None
            else:
                yield result.result()
                room.release()
    finally:
        stopped.set()
        room.release(len(workers))
        for thread in () if live else workers:
            thread.join()


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    """They last, since a short job may be over before the system gives a new thread a core."""
    return ThreadPoolExecutor(worker_count(), "leanline")


_LOCKS: weakref.WeakSet[Any] = weakref.WeakSet()
_HELD: list[Any] = []
COMPILER_LOCK = threading.RLock()
"""Taken last, since a kernel may be compiled under any other."""


def fork_safe_lock() -> "threading.RLock":
    """A fork waits for it, so that the child gets whole what it guards, and finds it free."""
    with COMPILER_LOCK:
        _LOCKS.add(lock := threading.RLock())
    return lock


def _hold_locks() -> None:
    with COMPILER_LOCK:
        locks = [*sorted(_LOCKS, key=id), COMPILER_LOCK]
    for lock in locks:
        lock.acquire()
    _HELD[:] = locks


def _release_locks() -> None:
    locks, _HELD[:] = _HELD.copy(), []
    for lock in locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(
        before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )


def run_all(jobs: Iterable[Callable[[], T]], threads: bool = True) -> list[T]:
    """The jobs' results. This thread takes jobs too, so it never waits for a busy helper. An error,
    even Ctrl-C, is raised when all have ended."""
    tasks = [(job, Future[T]()) for job in jobs]
    waiting = collections.deque(tasks)

    def work() -> None:
        with contextlib.suppress(IndexError):  # none is left
            while True:
                _settle(*waiting.popleft())

    with contextlib.suppress(RuntimeError):  # there are no helpers once the program is ending
        for _ in range(min(worker_count(), len(tasks)) - 1 if threads else 0):
            _helpers().submit(work)
    work()
    concurrent.futures.wait([result for _, result in tasks])
    return [result.result() for _, result in tasks]


def _settle(job: Callable[[], T], result: Future[T]) -> None:
    try:
        result.set_result(job())
    except BaseException as error:
        result.set_exception(error)


def _ending_in_errors(jobs: Iterator[Callable[[], T]]) -> Iterator[Callable[[], T]]:
    try:
        yield from jobs
    except Exception as error:
        failure: Future[T] = Future()
        failure.set_exception(error)
        yield failure.result
