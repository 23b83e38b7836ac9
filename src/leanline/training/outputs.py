"""The files of a run: which model it starts from, and how no output destroys another's work."""

import contextlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from leanline.errors import UsageError
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.read.batches import Source
from leanline.settings import Settings
from leanline.store import file, seal
from leanline.store.atomic import check_output, is_special
from leanline.training.options import RunOptions

log = logging.getLogger("leanline")


def check_outputs(options: RunOptions, sources: Sequence[Source]) -> None:
    used = [source.path for source in sources]
    for path in options.output, options.predictions, options.report:
        if path:
            check_output(path, used, path is options.output, options.overwrite)
        used += [path, options.resume]  # which only the first may replace


@contextlib.contextmanager
def holding(options: RunOptions) -> Iterator[None]:
    """Keep other trainers from the output, if this run builds on a model. Of two that did, one's
    rows would be lost."""
    if not options.output or is_special(options.output):
        yield
        return
    target = options.output.resolve()
    path = target.with_name(f".{target.name}.lock")
    with contextlib.ExitStack() as stack:
        if options.checkpoint_every or options.resume or path.exists():
            import filelock

            try:
                stack.enter_context(filelock.FileLock(path, blocking=False))
            except filelock.Timeout:
                raise UsageError(f"another trainer is writing {options.output}") from None
            stack.callback(_remove, path)
        yield


def _remove(lock: Path) -> None:
    with contextlib.suppress(OSError):  # Windows keeps a file that is open
        lock.unlink()


def starting_point(given: Settings, options: RunOptions) -> Learner:
    """A checkpoint comes first, so that the same command recovers from a crash, and weeks of
    learning are never replaced by a fresh start."""
    path, output = options.resume, options.output
    if options.checkpoint_every and output and output.exists() and not options.overwrite:
        path = output
    if path is None:
        return Learner(Plan.blank(given))
    learner = file.as_learner(file.load(path))
    if options.resume and options.checkpoint_every and (origin := seal.of(options.resume)):
        if path is output and origin not in (learner.ledger.origin, seal.of(path)):
            raise UsageError(
                f"{output} exists, and did not come from {options.resume}. Leave out --resume to "
                "go on from it, or pass --overwrite to replace it"
            )
        learner.ledger.origin = origin
    log.info("resuming %s, which has learned %s rows", path, f"{learner.rows:,}")
    return learner


def beside(options: RunOptions, suffix: str) -> Path:
    """A name next to the output that is free, or holds the model that this run went on from."""
    assert options.output is not None
    numbers = itertools.chain([""], itertools.count(2))
    paths = (options.output.with_name(f"{options.output.name}.{suffix}{n}") for n in numbers)
    resumed = options.resume and options.resume.resolve()
    return next(path for path in paths if not path.exists() or path.resolve() == resumed)
