"""The seal at the end of a model file: the format's version, and a CRC-32 of the whole file, taken
with the seal's own digits as zeros. It is checked before any of the file is parsed."""

import contextlib
import io
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from leanline.errors import ModelError
from leanline.parallel import run_all

FORMAT = 2

_BLANK = b"0" * 8
_SEAL = re.compile(rb"leanline model, format (\d+), crc32 ([0-9a-f]{8})")
_FOOTER_END = 1 << 14

UNSIGNED = f"leanline model, format {FORMAT}, crc32 {_BLANK.decode()}"
"""What a writer puts last in the footer, for `Sealer` to fill in."""


class Sealer(io.RawIOBase):
    """Checksums what it is given, and holds the file's end back until the seal can be filled in."""

    def __init__(self, file: BinaryIO, progress: Callable[[int], None]) -> None:
        self._file, self._progress, self._crc = file, progress, 0
        self._waiting: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._waiting.append(data)
        return len(data)

    def send(self, meanwhile: Callable[[], object]) -> None:
        """What has come so far is not the end. Writing it while the next is made saves a tenth of
        the time of training on all pairs of a click log."""
        parts, self._waiting = self._waiting, []

        def write() -> None:
            self._file.writelines(parts)
            self._progress(sum(map(len, parts)))

        def go_on() -> None:
            for part in parts:
                self._crc = zlib.crc32(part, self._crc)
            meanwhile()

        run_all([go_on, write], threads=bool(parts))

    def seal(self) -> None:
        end = b"".join(self._waiting)
        *_, match = _SEAL.finditer(end, max(0, len(end) - _FOOTER_END))
        self._file.write(
            end[: match.start(2)] + b"%08x" % zlib.crc32(end, self._crc) + end[match.end(2) :]
        )


def of(path: Path) -> str | None:
    """A model file's seal, which tells it from any other. None for other files."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - _FOOTER_END))
        if found := list(_SEAL.finditer(end := file.read())):
            return found[-1][0].decode() if end.endswith(b"PAR1") else None
    return None


def verify(file: Any, name: str) -> tuple[int, str]:
    """Returns the format and the checksum."""
    size = file.size()
    start = max(0, size - _FOOTER_END)
    end = file.read_at(size - start, start)
    if not (matches := list(_SEAL.finditer(end))):
        raise ModelError(f"{name} is not a leanline model, or it is cut short or damaged")
    seal = matches[-1]
    if int(seal[1]) > FORMAT:
        raise ModelError(
            f"{name} has format {int(seal[1])}, and this leanline reads up to format "
            f"{FORMAT}. Upgrade leanline"
        )
    crc, piece = 0, memoryview(bytearray(1 << 20))
    file.seek(0)
    for at in range(0, start, len(piece)):
        crc = zlib.crc32(piece[: file.readinto(piece[: start - at])], crc)
    if zlib.crc32(end[: seal.start(2)] + _BLANK + end[seal.end(2) :], crc) != int(seal[2], 16):
        raise ModelError(f"{name} is damaged: its checksum does not match")
    return int(seal[1]), seal[2].decode()
