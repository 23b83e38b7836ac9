"""Files and pipes: which format they hold, and how to know one again."""

import contextlib
import functools
import io
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from leanline.errors import DataError
from leanline.read.batches import Batch, Job, Mark, Source
from leanline.read.blocks import Block, Blocks, digest
from leanline.read.lines import Lines
from leanline.read.options import Format, ReadOptions, Request
from leanline.read.streams import Pipe, decoded, reading

log = logging.getLogger("leanline")

HEAD_SIZE = 1 << 16

SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".svm": "svmlight",
    ".svmlight": "svmlight",
    ".libsvm": "svmlight",
    ".vw": "vw",
}
_COMPRESSED = (".gz", ".zst", ".zstd", ".bz2")
_UNREADABLE = {b"PK\x03\x04": "a zip archive or a workbook", b"\xfd7zXZ\0": "compressed with xz"}

_SVMLIGHT = re.compile(rb"[-+.\w]+([ \t]+(qid|\d+):[^\s|]+)+\s*(#.*)?")
_VW = re.compile(
    rb"([-+.\d][-+.\deE]*( +[^\s,;|]+){0,3} *|'[^\s|]* *|[^\s,;|]*)\|[^\s|]*[ \t][^|].*"
)


def format_by_name(path: Path) -> Format | None:
    name = Path(path.name.lower())
    return SUFFIXES.get((Path(name.stem) if name.suffix in _COMPRESSED else name).suffix)


def _format_by_content(head: bytes) -> Format:
    lines = [s for line in head.splitlines()[:20] if (s := line.strip()) and s[:1] != b"#"]
    if lines and lines[0][:1] in b"{[":
        return "jsonl"
    if 2 * sum(1 for line in lines if _SVMLIGHT.fullmatch(line)) > len(lines):
        return "svmlight"
    # A table with bars between its cells touches its first bar, or has a header.
    if 2 * sum(1 for line in lines if _VW.fullmatch(line)) > len(lines) and (
        re.match(rb"[-+.\d][^|]*\s[^|]*\||['|]", lines[0]) or lines[0].count(b"|") == 1
    ):
        return "vw"
    return "tsv" if lines and all(b"\t" in line for line in lines) else "csv"


class FileSource(Source):
    """A file, a named pipe or, without a path, standard input."""

    def __init__(self, path: Path | None) -> None:
        self.name = "standard input" if path is None else str(path)
        self._path = path
        self.rereadable = path is not None and path.is_file()
        self.live = not self.rereadable
        self.path = path if self.rereadable else None
        self._pipe: Pipe | None = None

    def waited(self) -> float:
        return self._pipe.waited() if self._pipe else 0.0

    @contextlib.contextmanager
    def _open(self, options: ReadOptions) -> Iterator[tuple[Any, Blocks | None]]:
        """The raw file, and its blocks of text unless it is Parquet."""
        file: Any
        with contextlib.ExitStack() as stack:
            with reading(self.name):
                if self.path:
                    file = stack.enter_context(pa.OSFile(str(self.path)))
                    head = file.read(16)
                    file.seek(0)
                else:
                    raw = io.FileIO(self._path or 0, closefd=self._path is not None)
                    file = self._pipe = Pipe(stack.enter_context(raw))
                    head = file.head
            for magic, what in _UNREADABLE.items():
                if head.startswith(magic):
                    raise DataError(f"{self.name} is {what}. Unpack it, or save it as CSV")
            if (self._named_format(options) or (head[:4] == b"PAR1" and "parquet")) == "parquet":
                yield file, None
            else:
                yield file, Blocks(self, decoded(file, head, options.encoding))

    def _named_format(self, options: ReadOptions) -> Format | None:
        return options.format or (format_by_name(self._path) if self._path else None)

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        with self._open(request.options) as (file, blocks):
            if blocks is not None:
                yield from self._text_jobs(blocks, request, start)
                return
            from leanline.read.frames import parquet_jobs

            # Parquet is read from its end, so a pipe has to be taken whole.
            file = file if self.path else pa.BufferReader(file.readall())
            yield from parquet_jobs(self, file, request, start.offset if start else 0)

    def _text_jobs(self, blocks: Blocks, request: Request, start: Mark | None) -> Iterator[Job]:
        first = blocks.peek()
        while first and not blocks.ended and not bytes(first.view[:HEAD_SIZE]).strip():
            first = blocks.peek(more=True)
        if first is None or not (head := bytes(first.view[:HEAD_SIZE]).strip()):
            return
        kind = self._named_format(request.options) or _format_by_content(head)
        if kind in ("csv", "tsv"):
            from leanline.read.delimited import delimited_jobs, read_header

            layout = read_header(blocks, request, "\t" if kind == "tsv" else ",")
            self._resume(blocks, start)
            yield from delimited_jobs(blocks, layout)
            return
        self._resume(blocks, start)
        parse: Callable[[Block], Batch] = functools.partial(Lines, dialect=kind)
        if kind == "jsonl":
            from leanline.read.json_columns import KnownTypes
            from leanline.read.jsonl import JsonTable

            parse = functools.partial(JsonTable, types=KnownTypes(), sampled=request.sampled)
        while block := blocks.read():
            yield functools.partial(parse, block)

    def _resume(self, blocks: Blocks, start: Mark | None) -> None:
        if start is None:
            return
        blocks.skip_to(start.offset - 1, start.line)
        around = blocks.take(2)
        blocks.skip_to(start.offset, start.line)
        if len(around) == 2 and not set(around) & set(b"\r\n") and (block := blocks.peek()):
            log.info("%s was learned before it was complete; left out its end", block.place(0))
            blocks.skip_to(*block.mark(1)[:2])

    def opening(self, options: ReadOptions) -> tuple[bytes, bool]:
        """The first bytes of the text, or both ends of a Parquet file; and whether it can grow."""
        with self._open(options) as (file, blocks):
            if blocks is not None:
                return blocks.take(HEAD_SIZE), True
            end = max(0, file.size() - HEAD_SIZE)
            return file.read_at(HEAD_SIZE, 0) + file.read_at(HEAD_SIZE, end), False

    def holds(self, options: ReadOptions, mark: Mark) -> bool:
        """Whether the text before `mark` is what it was."""
        with self._open(options) as (_, blocks):
            if blocks is None or not mark.tail_size:
                return True
            blocks.skip_to(mark.offset - mark.tail_size, 1)
            return digest(blocks.take(mark.tail_size)) == mark.tail
