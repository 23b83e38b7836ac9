"""Run jobs ahead of their consumer, on other threads, and deliver the results in order."""

import collections
import itertools
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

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
            try:
                result.set_result(job())
            except BaseException as error:
                result.set_exception(error)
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


def run_all(jobs: Iterable[Callable[[], T]], threads: bool = True) -> list[T]:
    return [result for result in in_parallel(iter(jobs), threads) if result is not None]


def _ending_in_errors(jobs: Iterator[Callable[[], T]]) -> Iterator[Callable[[], T]]:
    try:
        yield from jobs
    except Exception as error:
        failure: Future[T] = Future()
        failure.set_exception(error)
        yield failure.result
