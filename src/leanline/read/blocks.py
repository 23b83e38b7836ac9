"""Cut a stream of text into blocks of whole lines."""

import codecs
import functools
import hashlib
import logging
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leanline.errors import DataError
from leanline.jit import U8, inline, kernel, scratch
from leanline.jit.memory import PADDING, below_bits, count_bits, equal_bits, first_bits
from leanline.read import checksum
from leanline.read.batches import Mark, Source
from leanline.read.streams import reading

log = logging.getLogger("leanline")

BLOCK_SIZE, BLOCK_LINES = 4 << 20, 1 << 15
"""A block is about the smaller of these, going by the lines of the one before."""

LONGEST_LINE = 64 << 20
TAIL_SIZE = 4096

LF, CR, QUOTE = b'\n\r"'


@inline
def ends_line(data: U8, at: int) -> bool:
    """Whether `data[at]` is the last byte of a LF, a CRLF or a lone CR."""
    return bool(data[at] == LF or (data[at] == CR and data[at + 1] != LF))


@kernel
def _survey(data: U8, size: int) -> tuple[int, bool, bool]:
    """The number of line ends, and whether there is any byte beyond ASCII, and any quote."""
    lines, foreign, quotes = 0, np.uint64(0), np.uint64(0)
    for at in range(0, size, 64):
        inside = first_bits(size - at)
        lone_returns = equal_bits(data, at, CR) & ~equal_bits(data, at + 1, LF)
        lines += count_bits((equal_bits(data, at, LF) | lone_returns) & inside)
        foreign |= ~below_bits(data, at, 0x80) & inside
        quotes |= equal_bits(data, at, QUOTE) & inside
    return lines, foreign != 0, quotes != 0


@kernel
def _line_start(data: U8, size: int, line: int) -> int:
    """Where line number `line` (from 0) starts or, if negative, where the last whole line ends."""
    if line < 0:
        at = size - 1 - (data[size - 1] == CR)  # its LF may be yet to come
        while at >= 0 and not ends_line(data, at):
            at -= 1
        return int(at + 1)
    at = 0
    while line > 0 and at < size:
        line -= ends_line(data, at)
        at += 1
    return at


@dataclass
class Block:
    """Whole lines, `data[:size]`. A line end and `PADDING` follow, whatever the stream held."""

    source: Source
    data: U8
    size: int
    offset: int
    first_line: int
    before: int | None = None
    """The checksum of the stream so far, if one is kept."""

    def __post_init__(self) -> None:
        self.data[self.size] = CR
        self.data[self.size + 1] = 0
        self.line_ends, self.foreign, self.has_quotes = _survey(self.data, self.size)

    @property
    def view(self) -> memoryview:
        return self.data[: self.size].data

    @functools.cached_property
    def text(self) -> str:
        try:
            return str(self.view, "utf-8")
        except UnicodeDecodeError as error:
            line = _survey(self.data, error.start)[0]
            raise DataError(
                f"{self.place(line)}: this is not UTF-8 text. "
                "Name its encoding with --encoding (such as cp1252, utf-16 or gb18030)"
            ) from None

    def check_encoding(self) -> None:
        if self.foreign:
            _ = self.text

    def line_start(self, line: int) -> int:
        return _line_start(self.data, self.size, line)

    def place(self, line: int) -> str:
        return f"{self.source.name}, line {self.first_line + line}"

    def mark(self, line: int | None = None) -> Mark:
        """The place before a line of the block, or after the whole block."""
        end = self.size if line is None else self.line_start(line)
        tail = self.data[max(0, end - TAIL_SIZE) : end]
        lines = self.line_ends if line is None else line
        place = self.offset + end, self.first_line + lines
        return Mark(*place, len(tail), digest(tail.data), self.checksum(end))

    def checksum(self, end: int) -> int | None:
        if self.before is None:
            return None
        return int(checksum.extended(np.uint64(self.before), self.data, end, self.offset))


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class Blocks:
    """The blocks of one stream."""

    def __init__(self, source: Source, stream: Any, summed: bool, growing: bool) -> None:
        """If the stream is `growing`, a last line without its end is left for another time."""
        self.source, self._growing, self._sum = source, growing, 0 if summed else None
        self.ended = False
        self._stream = stream
        self._carry = np.empty(0, np.uint8)
        self._offset, self._line, self._step = 0, 1, 1 << 20

    def read(self, more: bool = False) -> Block | None:
        """The next block. With `more`, it reaches past what was last given back."""
        given_back = len(self._carry) if more else 0
        if not more and (end := self._whole_lines(self._carry, len(self._carry))):
            return self._cut(self._with_room(0), len(self._carry), end)
        while True:
            size = len(self._carry)
            data = self._with_room(max(min(BLOCK_SIZE, self._step), size))
            if not self.ended:
                with reading(self.source.name):
                    count = self._stream.readinto(data[size : -2 * PADDING].data)
                self.ended = count == 0
                size += count
            end = size if self.ended and not self._growing else self._whole_lines(data, size)
            if size > LONGEST_LINE and _line_start(data, size, 1) > LONGEST_LINE:
                raise DataError(
                    f"{self.source.name}, line {self._line}: a line is over the limit of 64 MiB"
                )
            if self.ended or end > given_back:
                if size and not end:
                    log.warning("%s, line %s: waiting for its end", self.source.name, self._line)
                return self._cut(data, size, end) if end else None
            self._carry = data[:size]

    @property
    def known_size(self) -> float:
        return float(self._stream.size()) if self._stream.seekable() else math.inf

    def peek(self, more: bool = False) -> Block | None:
        if block := self.read(more):
            self.give_back(block, 0)
        return block

    def give_back(self, block: Block, keep: int) -> Block:
        """Return all but the first `keep` bytes of the latest block, which is cut to those."""
        self._carry = np.concatenate([block.data[keep : block.size], self._carry])
        kept, self._sum = replace(block, data=block.data.copy(), size=keep), block.checksum(keep)
        self._offset, self._line = block.offset + keep, block.first_line + kept.line_ends
        return kept

    def skip_to(self, mark: Mark) -> None:
        """Move forward, by seeking where the stream can."""
        offset = mark.offset
        gap = offset - self._offset - len(self._carry)
        self._carry = self._carry[offset - self._offset :]
        self._offset, self._line, self._sum = offset, mark.line, mark.checksum
        with reading(self.source.name):
            if gap > 0 and self._stream.seekable():
                self._stream.seek(offset)
                return
            while gap > 0 and (count := len(self._stream.read(min(gap, BLOCK_SIZE)))):
                gap -= count

    def take(self, size: int) -> bytes:
        """Up to `size` raw bytes from the current place, which does not move."""
        with reading(self.source.name):
            while (lack := size - len(self._carry)) > 0 and (more := self._stream.read(lack)):
                self._carry = np.concatenate([self._carry, np.frombuffer(more, np.uint8)])
        return self._carry[:size].tobytes()

    def _with_room(self, room: int) -> U8:
        data = scratch(len(self._carry) + room + 2 * PADDING, np.uint8)
        data[: len(self._carry)] = self._carry
        return data

    @staticmethod
    def _whole_lines(data: U8, size: int) -> int:
        return _line_start(data, size, -1) if size else 0

    def _cut(self, data: U8, size: int, end: int) -> Block:
        self._carry = data[end:size].copy()
        if self._offset == 0 and data[: min(end, 3)].tobytes() == codecs.BOM_UTF8:
            data, end, self._offset = data[3:], end - 3, 3
        block = Block(self.source, data, end, self._offset, self._line, self._sum)
        self._sum = block.checksum(end)
        self._offset += end
        self._line += block.line_ends
        self._step = BLOCK_LINES * (end // (block.line_ends + 1) + 1)
        return block
