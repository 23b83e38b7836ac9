"""Files and pipes: which format they hold, and how to know one again."""

import contextlib
import functools
import io
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from leanline.errors import DataError
from leanline.read.batches import Batch, Job, Mark, Source, cell_text
from leanline.read.blocks import Block, Blocks, digest
from leanline.read.lines import Lines
from leanline.read.options import Format, ReadOptions, Request
from leanline.read.streams import Pipe, decoded, reading

log = logging.getLogger("leanline")

HEAD_SIZE, HEAD_ROWS = 1 << 16, 64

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


class Head(NamedTuple):
    """What a file is known by."""

    opening: bytes
    """The first bytes of the text, or both ends of a Parquet file."""
    rows: list[bytes]
    grows: bool
    size: float
    """As a `Mark` counts it, or infinite if that is not known."""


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
    def _open(
        self, options: ReadOptions, summed: bool = False, growing: bool = False
    ) -> Iterator[tuple[Any, Blocks | None]]:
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
                text, is_file = decoded(file, head, options.encoding), self.path is not None
                yield (
                    file,
                    Blocks(self, text, summed and is_file, growing and is_file and text is file),
                )

    def _named_format(self, options: ReadOptions) -> Format | None:
        return options.format or (format_by_name(self._path) if self._path else None)

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        with self._open(request.options, request.recorded, request.growing) as (file, blocks):
            if blocks is not None:
                yield from self._text_jobs(blocks, request, start)
                return
            from leanline.read.frames import parquet_jobs

            # Parquet is read from its end, so a pipe has to be taken whole.
            file = file if self.path else pa.BufferReader(file.readall())
            yield from parquet_jobs(self, file, request, start.offset if start else 0)

    def _text_jobs(self, blocks: Blocks, request: Request, start: Mark | None) -> Iterator[Job]:
        while (first := blocks.read()) and not (text := bytes(first.view).lstrip()):
            pass
        if first is None:
            return
        blocks.give_back(first, 0)
        head = text[:HEAD_SIZE].strip()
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
        blocks.skip_to(Mark(start.offset - 1))
        around = blocks.take(2)
        blocks.skip_to(start)
        if len(around) == 2 and not set(around) & set(b"\r\n") and (block := blocks.peek()):
            log.info("%s was learned before it was complete; left out its end", block.place(0))
            blocks.skip_to(block.mark(1))

    def head(self, options: ReadOptions) -> Head:
        with self._open(options) as (file, blocks):
            if blocks is not None:
                text = blocks.take(HEAD_SIZE)
                return Head(text, text.splitlines()[:-1][:HEAD_ROWS], True, blocks.known_size)
            import pyarrow.parquet as pq

            ends = (file.read_at(HEAD_SIZE, at) for at in (0, max(0, file.size() - HEAD_SIZE)))
            with reading(self.name):
                parquet = pq.ParquetFile(file, buffer_size=1 << 18, pre_buffer=False)
                first = next(parquet.iter_batches(HEAD_ROWS), None)
            return Head(b"".join(ends), _as_lines(first), False, parquet.metadata.num_rows)

    def holds(self, options: ReadOptions, mark: Mark) -> bool:
        """Whether the text before `mark` is what it was. Without a checksum, only its end tells."""
        with self._open(options, summed=True) as (_, blocks):
            if blocks is None or not mark.tail_size:
                return True
            if mark.checksum is None:
                blocks.skip_to(Mark(mark.offset - mark.tail_size))
                return digest(blocks.take(mark.tail_size)) == mark.tail
            while block := blocks.read():
                if block.offset + block.size >= mark.offset:
                    return block.checksum(mark.offset - block.offset) == mark.checksum
            return False


def _as_lines(rows: pa.RecordBatch | None) -> list[bytes]:
    """Of the columns that are plain numbers or text."""
    plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, _is_text)
    columns = (c for c in (rows.columns if rows else ()) if any(test(c.type) for test in plain))
    cells = (map(cell_text, column.to_pylist()) for column in columns)
    return [",".join(row).encode() for row in zip(*cells, strict=True)]


def _is_text(kind: pa.DataType) -> bool:
    return "string" in str(kind).partition("<")[0] or pa.types.is_dictionary(kind)
