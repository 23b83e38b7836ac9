"""An iterable of dicts, or of frames, as chunked readers give."""

import itertools
from collections.abc import Iterator

from leanline.read.batches import Job, Mark
from leanline.read.dicts import DictSource, dict_jobs
from leanline.read.frames import frame_jobs, is_frame
from leanline.read.options import Request


class IterableSource(DictSource):
    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        items = iter(self.items)
        for first in itertools.islice(items, 1):
            every = itertools.chain([first], items)
            yield from (
                frame_jobs(self, every, request) if is_frame(first) else dict_jobs(self, every)
            )
