"""Write a file so that its name always holds either the old content or all of the new."""

import contextlib
import glob
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from leanline.errors import UsageError
from leanline.read.formats import format_by_name
from leanline.store import seal

ABANDONED_SECONDS = 3600
CACHED_BYTES = 16 << 20

_STREAM = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
_TEXT = (".txt", ".log", ".gz", ".zst", ".bz2")


def check_output(
    path: Path, inputs: Iterable[Path | None] = (), is_model: bool = False, overwrite: bool = False
) -> None:
    """Refuse at the start what would fail, or destroy something, at the end. A model replaces no
    data, and nothing else replaces a model, as a slip such as `-o *.csv` would have it."""
    folder = path.resolve().parent
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name a file")
    if is_model and path.suffix in (".py", ".sql", ".onnx"):
        raise UsageError(f"a {path.suffix} file is an export. Save the model, and then export it")
    if not folder.is_dir():
        raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not is_special(path) and not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write {path}: the folder {path.parent} is read-only")
    for other in filter(None, inputs):
        if other.resolve() == path.resolve() or (
            path.exists() and other.exists() and other.samefile(path)
        ):
            raise UsageError(f"writing {path} would overwrite {other}, which this run also uses")
    if overwrite or is_special(path) or not path.exists() or not path.stat().st_size:
        return
    holds_model = seal.of(path) is not None
    if holds_model and not is_model:
        raise UsageError(f"{path} is a model. Remove it first, or name another file")
    if is_model and not holds_model and (format_by_name(path) or path.suffix in _TEXT):
        raise UsageError(f"{path} holds data, not a model. Remove it first, or name another file")


def is_special(path: Path) -> bool:
    """A device, a pipe, or a stream that the shell has opened: none can be replaced."""
    is_stream = _STREAM.fullmatch(str(path.absolute())) is not None
    return is_stream or (path.exists() and not path.is_file())


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """With `durable`, the new content also survives a power cut."""
    if is_special(path):
        with path.open("ab") as file:
            yield file
        return
    target = path.resolve()
    _sweep(target)
    temporary = target.with_name(f".{target.name}.{os.getpid()}-{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
                with contextlib.suppress(OSError, AttributeError):  # not ours to give, or Windows
                    os.chown(temporary, -1, target.stat().st_gid)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:  # not every folder can
            stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
            os.fsync(folder)


class Drain:
    """Call it with the size of each write. It starts a large file on its way to disk as that grows
    and frees the pages that have arrived, so that little is left for the final sync. Without it,
    training on a click log takes 9% longer, and all its pairs 45%."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._unsynced = file, 0
        self._able = hasattr(os, "posix_fadvise") and stat.S_ISREG(os.fstat(file.fileno()).st_mode)

    def __call__(self, size: int) -> None:
        self._unsynced += size
        if self._able and self._unsynced > CACHED_BYTES:
            self._unsynced = 0
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _sweep(target: Path) -> None:
    """Remove what killed writers left behind, or a crash loop would fill the disk."""
    for left in target.parent.glob(f".{glob.escape(target.name)}.[0-9]*-????????.tmp"):
        with contextlib.suppress(OSError):
            if time.time() - left.stat().st_mtime > ABANDONED_SECONDS:
                left.unlink()
