"""Files and pipes: which format they hold, and how to know one again."""

import contextlib
import functools
import io
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from leanline.read import formats
from leanline.read.batches import Batch, Job, Mark, Source
from leanline.read.blocks import Block, Blocks, digest
from leanline.read.columns import is_numeric, is_text
from leanline.read.lines import Lines
from leanline.read.options import Format, ReadOptions, Request
from leanline.read.partitions import partition_of, partitioned
from leanline.read.spelling import cell_text
from leanline.read.streams import Pipe, decoded, reading

log = logging.getLogger("leanline")

HEAD_SIZE, HEAD_ROWS = 1 << 16, 64


class Head(NamedTuple):
    """What a file is known by."""

    opening: bytes
    """The first bytes of the text, or both ends of a columnar file."""
    rows: list[bytes]
    grows: bool
    size: float
    """As a `Mark` counts it, or infinite if that is not known."""


class FileSource(Source):
    """A file, a named pipe or, without a path, standard input."""

    def __init__(self, path: Path | None, partition_keys: Iterable[str] = ()) -> None:
        """Of the partitions in its path, it has these as columns, and any that the model has."""
        self.name = "standard input" if path is None else str(path)
        self._path, self.partition_keys = path, set(partition_keys)
        self.rereadable = path is not None and path.is_file()
        self.live = not self.rereadable
        self.path = path if self.rereadable else None
        self._pipe: Pipe | None = None

    def waited(self) -> float:
        return self._pipe.waited() if self._pipe else 0.0

    @contextlib.contextmanager
    def _open(
        self, options: ReadOptions, summed: bool = False, growing: bool = False
    ) -> Iterator[tuple[Any, Blocks | Format]]:
        """The raw file, and its blocks of text or else its columnar format."""
        file: Any
        with contextlib.ExitStack() as stack:
            with reading(self.name):
                if self.path:
                    file = stack.enter_context(pa.OSFile(str(self.path)))
                    head = file.read(formats.MAGIC_SIZE)
                    file.seek(0)
                else:
                    raw = io.FileIO(self._path or 0, closefd=self._path is not None)
                    file = self._pipe = Pipe(stack.enter_context(raw))
                    head = file.head
            formats.check_readable(self.name, head)
            kind = self._named_format(options) or formats.format_by_magic(head)
            if kind and kind in formats.COLUMNAR:
                yield file, kind
            else:
                text, is_file = decoded(file, head, options.encoding), self.path is not None
                growing = growing and is_file and text is file
                yield file, Blocks(self, text, summed and is_file, growing)

    def _named_format(self, options: ReadOptions) -> Format | None:
        return options.format or (formats.format_by_name(self._path) if self._path else None)

    def jobs(self, request: Request, start: Mark | None = None) -> Iterator[Job]:
        named = self.partition_keys.union(request.roles, request.named, [request.label])
        values = partition_of(self.path, named.__contains__) if self.path else {}
        for job in self._own_jobs(request, start):
            yield functools.partial(partitioned, job, values) if values else job

    def _own_jobs(self, request: Request, start: Mark | None) -> Iterator[Job]:
        with self._open(request.options, request.recorded, request.growing) as (file, content):
            if isinstance(content, Blocks):
                yield from self._text_jobs(content, request, start)
                return
            from leanline.read.columnar import columnar_jobs

            # These are read from their end, so a pipe has to be taken whole.
            file = file if self.path else pa.BufferReader(file.readall())
            yield from columnar_jobs(self, content, file, request, start.offset if start else 0)

    def _text_jobs(self, blocks: Blocks, request: Request, start: Mark | None) -> Iterator[Job]:
        while (first := blocks.read()) and not (text := bytes(first.view).lstrip()):
            pass
        if first is None:
            return
        blocks.give_back(first, 0)
        head = text[:HEAD_SIZE].strip()
        formats.check_readable(self.name, head)  # which may have been compressed
        kind = self._named_format(request.options) or formats.format_by_content(head)
        if kind in ("csv", "tsv"):
            from leanline.read.delimited import delimited_jobs, read_header

            layout = read_header(blocks, request, "\t" if kind == "tsv" else ",")
            self._resume(blocks, start)
            yield from delimited_jobs(blocks, layout)
            return
        self._resume(blocks, start)
        weighted = kind == "svmlight" and formats.has_weighted_labels(head, request.needs_label)
        parse: Callable[[Block], Batch] = functools.partial(Lines, dialect=kind, weighted=weighted)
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
        with self._open(options) as (file, content):
            if isinstance(content, Blocks):
                text = content.take(HEAD_SIZE)
                return Head(text, text.splitlines()[:-1][:HEAD_ROWS], True, content.known_size)
            from leanline.read.columnar import first_rows

            ends = (file.read_at(HEAD_SIZE, at) for at in (0, max(0, file.size() - HEAD_SIZE)))
            with reading(self.name):
                first, size = first_rows(content, file, HEAD_ROWS)
            return Head(b"".join(ends), _as_lines(first), False, size)

    def holds(self, options: ReadOptions, mark: Mark) -> bool:
        """Whether the text before `mark` is what it was. Without a checksum, only its end tells."""
        with self._open(options, summed=True) as (_, blocks):
            if not isinstance(blocks, Blocks) or not mark.tail_size:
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
    plain = (is_numeric, is_text, pa.types.is_boolean, pa.types.is_dictionary)
    columns = (c for c in (rows.columns if rows else ()) if any(test(c.type) for test in plain))
    cells = (map(cell_text, column.to_pylist()) for column in columns)
    return [",".join(row).encode() for row in zip(*cells, strict=True)]
