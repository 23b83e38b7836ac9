"""What `leanline train` and `leanline.train` do: where to start, and what to save."""

import logging
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leanline.errors import DataError
from leanline.interrupts import Interrupts
from leanline.model.learner import Learner
from leanline.read.options import ReadOptions
from leanline.read.sources import sources_of
from leanline.settings import Settings
from leanline.store import file
from leanline.training import outputs
from leanline.training.beginning import SortedError
from leanline.training.options import RunOptions
from leanline.training.resuming import adjust, inherited
from leanline.training.run import Run
from leanline.training.validation import Validation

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
        from leanline.report import write_training
    outputs.check_outputs(options, sources)
    with outputs.holding(options):
        learner = learner or outputs.starting_point(given, options)
        validation = None
        if options.validate is not None:
            validation = Validation(learner, options.validate, reading)
        if learner.rows and (flags := inherited(learner.plan, given)):
            log.info("inherited: %s", flags)
        adjust(learner, given)
        run = _completed(lambda: Run(learner, sources, reading, options, watch), options)
        if validation:
            _validate(learner, validation, options)
        if options.output:
            _save(learner, options.output)
    if options.report:
        name = str(options.output or "not saved")
        write_training(options.report, learner, name, run.metrics, sources, run.diagnosis)
    return run


def _completed(new_run: Callable[[], Run], options: RunOptions) -> Run:
    """However it is stopped, what it has learned is saved."""
    run = new_run()
    learner, blank = run.learner, run.learner.plan
    try:
        try:
            run.execute()
        except SortedError:
            if not (blank.is_blank and learner.rows and run.rereadable):
                raise
            learner.forget(blank)
            run = new_run()
            run.execute(is_sorted=True)
    except (DataError, KeyboardInterrupt, OSError) as error:
        _save_progress(run, options, stopped=not isinstance(error, DataError))
        if isinstance(error, BrokenPipeError):  # which is no failure for other commands
            raise DataError(f"{options.predictions} was closed by its reader") from None
        raise
    return run


def _save(learner: Learner, path: Path) -> None:
    with Interrupts():
        file.save(learner, path)


def _validate(learner: Learner, validation: Validation, options: RunOptions) -> None:
    try:
        log.info("%s", validation.check(learner))
    except (DataError, KeyboardInterrupt):
        if options.output:
            _save(learner, path := outputs.beside(options, "rejected"))
            log.warning("left %s as it was, and saved the new model in %s", options.output, path)
        raise


def _save_progress(run: Run, options: RunOptions, stopped: bool) -> None:
    learner, output = run.learner, options.output
    learned = learner.rows - run.first_row
    if not output or not learned or (learned < WORTH_SAVING and run.rereadable and not stopped):
        return
    _save(learner, path := output if run.checkpoints else outputs.beside(options, "partial"))
    resume = "" if path == output else f" with --resume {shlex.quote(str(path))}"
    log.warning(
        "stopped after %s rows, which are saved in %s. To go on, run the same command again%s",
        f"{learner.rows:,}",
        path,
        resume,
    )
