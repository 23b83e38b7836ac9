"""Write a file so that its name always holds either the old content or all of the new."""

import contextlib
import glob
import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from leanline.errors import UsageError

ABANDONED_SECONDS = 3600
CACHED_BYTES = 16 << 20


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse at the start what would fail, or destroy an input, at the end."""
    folder = path.resolve().parent
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name a file")
    if not folder.is_dir():
        raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not _is_special(path) and not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write {path}: the folder {path.parent} is read-only")
    for other in filter(None, inputs):
        if other.resolve() == path.resolve() or (
            path.exists() and other.exists() and other.samefile(path)
        ):
            raise UsageError(f"writing {path} would overwrite {other}, which this run also uses")


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """With `durable`, the new content also survives a power cut."""
    if _is_special(path):  # /dev/null or a pipe
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    _sweep(target)
    temporary = target.with_name(f".{target.name}.{os.getpid()}-{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
    if durable and os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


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
