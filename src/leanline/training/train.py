"""What `leanline train` and `leanline.train` do: where to start, and what to save."""

import logging
import shlex
from collections.abc import Callable
from typing import Any

from leanline.errors import DataError
from leanline.interrupts import Interrupts
from leanline.model.learner import Learner
from leanline.model.plan import Plan
from leanline.read.options import ReadOptions
from leanline.read.sources import sources_of
from leanline.score import insight
from leanline.settings import Settings
from leanline.store import file
from leanline.store.atomic import check_output
from leanline.training.beginning import SortedError
from leanline.training.options import RunOptions
from leanline.training.resuming import adjust
from leanline.training.run import Run

log = logging.getLogger("leanline")

WORTH_SAVING = 1000
"""Fewer rows of a file are quicker to learn again than to resume from."""


def train(
    data: Any,
    given: Settings,
    reading: ReadOptions,
    options: RunOptions,
    learner: Learner | None = None,
    watch: Callable[[Run], None] = lambda run: None,
) -> Run:
    """Teach `learner`, or else the model that the options name, or else a new one."""
    sources = sources_of(data)
    if options.report:
        from leanline.report import write_report
    used = [source.path for source in sources]
    for path in options.output, options.predictions, options.report:
        if path:
            check_output(path, used)
        used += [path, options.resume]  # which only the first may replace
    learner = learner or _starting_point(given, options)
    adjust(learner, given)

    run, blank = Run(learner, sources, reading, options, watch), learner.plan
    try:
        try:
            run.execute()
        except SortedError:
            if not (blank.is_blank and learner.rows and all(s.rereadable for s in sources)):
                raise
            learner.forget(blank)
            run = Run(learner, sources, reading, options, watch)
            run.execute(is_sorted=True)
    except (DataError, KeyboardInterrupt, BrokenPipeError) as error:
        _save_progress(run, options, stopped=not isinstance(error, DataError))
        raise

    if options.output:
        with Interrupts():
            file.save(learner, options.output)
    if options.report:
        write_report(options.report, insight.describe(learner, 30))
    return run


def _starting_point(given: Settings, options: RunOptions) -> Learner:
    """A checkpoint comes first, so that the same command recovers from a crash, and weeks of
    learning are never replaced by a fresh start."""
    path = options.resume
    if options.checkpoint_every and options.output and not options.overwrite:
        path = options.output if options.output.exists() else path
    if path is None:
        return Learner(Plan.blank(given))
    learner = file.as_learner(file.load(path))
    log.info("resuming %s, which has learned %s rows", path, f"{learner.rows:,}")
    return learner


def _save_progress(run: Run, options: RunOptions, stopped: bool) -> None:
    learner, output = run.learner, options.output
    learned, from_files = learner.rows - run.first_row, all(s.rereadable for s in run.sources)
    if not output or not learned or (learned < WORTH_SAVING and from_files and not stopped):
        return
    path = output if run.checkpoints else output.with_name(output.name + ".partial")
    with Interrupts():
        file.save(learner, path)
    resume = "" if path == output else f" with --resume {shlex.quote(str(path))}"
    log.warning(
        "stopped after %s rows, which are saved in %s. To go on, run the same command again%s",
        f"{learner.rows:,}",
        path,
        resume,
    )
