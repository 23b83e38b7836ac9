"""`leanline train`: where to start, what to tell the user, and what to save if the run stops."""

import logging
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from leanline.cli import display
from leanline.cli.first_run import compiling_ahead
from leanline.errors import DataError
from leanline.interrupts import Interrupts
from leanline.model import file, insight
from leanline.model.atomic import check_output
from leanline.model.core import Core
from leanline.model.resuming import adjust
from leanline.model.training import Run, checkpoints_for, starting_point
from leanline.read.options import ReadOptions
from leanline.read.sources import sources_of
from leanline.settings import Settings

if TYPE_CHECKING:
    from leanline.cli.commands import Files

log = logging.getLogger("leanline")

WORTH_SAVING = 1000
"""Fewer rows of a file are quicker to learn again than to resume from."""


def run_training(
    data: Sequence[str], files: "Files", settings: Settings, options: ReadOptions, json: bool
) -> None:
    began, sources = time.monotonic(), sources_of(data)
    if files.report:
        from leanline.report import write_report
    used = [source.path for source in sources]
    for path in filter(None, (files.output, files.predictions, files.report)):
        check_output(path, used)
        used += [path, files.resume]
    checkpoints = checkpoints_for(files.output, files.checkpoint_every)

    if start := starting_point(files.resume, files.output, checkpoints, files.overwrite):
        core = file.load(start)
        adjust(core, settings)
        log.info("resuming %s, which has learned %s rows", start, f"{core.rows:,}")
    else:
        core = Core(settings)

    with compiling_ahead(core.settings), display.Progress() as progress:
        run = Run(core, sources, options, files.predictions, checkpoints, progress.follow)
        try:
            run.execute()
        except (DataError, KeyboardInterrupt, BrokenPipeError) as error:
            _save_progress(run, files.output, stopped=not isinstance(error, DataError))
            raise

    with Interrupts():
        if files.output:
            file.save(core, files.output)
    summary = run.summary() | insight.overview(core)
    if files.report:
        write_report(files.report, insight.describe(core, 30))
    log.info("%s", display.summary_text(run, summary, time.monotonic() - began))
    log.info("%s", f"saved {files.output}" if files.output else "not saved: pass -o MODEL for that")
    if json:
        print(display.as_json(summary))


def _save_progress(run: Run, output: Path | None, stopped: bool) -> None:
    core = run.core
    learned, from_files = core.rows - run.first_row, all(s.rereadable for s in run.sources)
    if not output or not learned or (learned < WORTH_SAVING and from_files and not stopped):
        return
    path = output if run.checkpoints else output.with_name(output.name + ".partial")
    with Interrupts():
        file.save(core, path)
    advice = "run the same command again" + f" with --resume {shlex.quote(str(path))}" * (
        path != output
    )
    log.warning(
        "stopped after %s rows, which are saved in %s. To go on, %s", f"{core.rows:,}", path, advice
    )
