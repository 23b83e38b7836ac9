"""Read and parse ahead of the consumer."""

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

from leanline.parallel import in_parallel
from leanline.read.batches import Batch, Job, Source

T = TypeVar("T")


def read_ahead(
    sources: Sequence[Source], jobs: Iterator[Job], finish: Callable[[Batch], T]
) -> Generator[T | None]:
    """`finish(job())` for each job of these sources."""
    return in_parallel(
        (functools.partial(_both, job, finish) for job in jobs),
        threads=all(source.threadsafe for source in sources),
        live=any(source.live for source in sources),
    )


def _both(job: Job, finish: Callable[[Batch], T]) -> T:
    return finish(job())
