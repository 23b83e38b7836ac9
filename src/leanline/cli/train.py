"""`leanline train`: the run, with its progress and its summary on the terminal."""

import logging
import time
from collections.abc import Sequence

from leanline.cli import display
from leanline.cli.first_run import compiling_ahead
from leanline.read.options import ReadOptions
from leanline.score import insight
from leanline.settings import Settings
from leanline.training.options import RunOptions
from leanline.training.train import train

log = logging.getLogger("leanline")


def run_training(
    data: Sequence[str], options: RunOptions, settings: Settings, reading: ReadOptions, json: bool
) -> None:
    began = time.monotonic()
    with compiling_ahead(settings), display.Progress() as progress:
        run = train(data, settings, reading, options, watch=progress.follow)
    summary = run.summary() | insight.overview(run.learner)
    log.info("%s", display.summary_text(run, summary, time.monotonic() - began))
    log.info(
        "%s", f"saved {options.output}" if options.output else "not saved: pass -o MODEL for that"
    )
    if json:
        print(display.as_json(summary))
