"""Files and pipes as streams of UTF-8, whatever their compression and encoding."""

import codecs
import contextlib
import io
import math
import os
import re
import select
import sys
import time
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from leanline.errors import DataError

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "lz4": rb"\x04\x22\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17r)",
}
_PIPE_SIZE = 1 << 20
_LONGEST_READ = 0.1


class Pipe(io.RawIOBase):
    """A stream that can't seek. A read returns what has arrived, and waits only if nothing has."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self._waited, self._since = file, 0.0, math.inf
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        self.head = self._unread = file.read(io.DEFAULT_BUFFER_SIZE)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        size = min(len(view), len(self._unread))
        view[:size], self._unread = self._unread[:size], self._unread[size:]
        self._since = time.monotonic()
        # A writer that trickles must not hold rows back for long.
        while size == 0 or (size < len(view) and self._wait() < _LONGEST_READ and self._ready()):
            if not (count := self._file.readinto(view[size:])):
                break
            size += count
        self._waited, self._since = self.waited(), math.inf
        return size

    def waited(self) -> float:
        return self._waited + self._wait()

    def _wait(self) -> float:
        return max(0.0, time.monotonic() - self._since)

    def _ready(self) -> bool:
        return os.name == "posix" and bool(select.select([self._file], [], [], 0.002)[0])


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Report what goes wrong in a library's reading as bad data."""
    try:
        yield
    except UnicodeError as error:
        raise DataError(f"{name}: cannot decode the text ({error}); check --encoding") from None
    except (OSError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"{name}: {os.strerror(error.errno)}") from None
        if "too much memory for decoding" in str(error):
            raise DataError(
                f"{name} is zstd with a window over 128 MiB. Pipe it through: zstd -dc --long=31"
            ) from None
        if "format string" in str(error) or isinstance(error, pa.ArrowNotImplementedError):
            raise DataError(f"{name} has a column of a type that can't be read: {error}") from None
        raise DataError(f"{name} is cut short or corrupt: {error}") from None


def decoded(stream: Any, head: bytes, encoding: str | None) -> Any:
    """`stream`, whose first bytes are `head`, decompressed and as UTF-8."""
    for codec, magic in _COMPRESSIONS.items():
        if re.match(magic, head):
            stream = pa.CompressedInputStream(pa.input_stream(stream), codec)
    if encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
    return stream
