"""The command line: `commands` declares it, and this turns its failures into exit statuses."""

import contextlib
import errno
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from leanline.errors import LeanlineError, MissingExtraError, UsageError, printable
from leanline.interrupts import STOPS, Interrupted, raise_interrupted

log = logging.getLogger("leanline")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # nobody is listening, which must not stop the work
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


class _ClosedOutput(io.TextIOBase):
    """Standard output, for a program that was started without one."""

    def write(self, text: object) -> int:
        raise OSError(errno.EBADF, "it is closed", "standard output")

    buffer = property(lambda self: self)


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status: 0 done, 1 bad data or model, 2 bad usage, 128 + n for signal n."""
    from cyclopts import CycloptsError

    from leanline.cli.commands import app

    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    LeanlineError.speaks_flags = True
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except (LeanlineError, MissingExtraError, CycloptsError) as error:
        log.error("leanline: %s", error)
        return 2 if isinstance(error, UsageError | MissingExtraError | CycloptsError) else 1
    except BrokenPipeError:
        return 0
    except OSError as error:
        log.error(
            "leanline: %s", f"{error.filename}: {error.strerror}" if error.filename else error
        )
        return 1
    except MemoryError:
        log.error("leanline: out of memory. Set --memory below what this machine has free")
        return 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    finally:
        LeanlineError.speaks_flags = False
    return 0


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin for nothing
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    sys.stdout = sys.stdout or _ClosedOutput()
    sys.stderr = sys.stderr or io.StringIO()
    for number in STOPS:
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # under nohup
            signal.signal(number, raise_interrupted)
    status = run(sys.argv[1:])
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # Files are closed by now. Unloading LLVM takes as long as a small job, and a reader may still
    # be waiting on a pipe.
    os._exit(status)
