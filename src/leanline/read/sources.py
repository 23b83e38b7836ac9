"""Turn whatever the user passed as data into sources."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from leanline.errors import DataError
from leanline.read.batches import Source
from leanline.read.files import FileSource
from leanline.read.formats import format_by_name
from leanline.read.partitions import partition_keys

log = logging.getLogger("leanline")


def sources_of(data: Any) -> list[Source]:
    """Paths, folders, globs and `-`; frames; iterables of dicts or frames; or a list of those."""
    sources = _sources(data)
    files = [(s, s.path.parent.parts) for s in sources if isinstance(s, FileSource) and s.path]
    shared = set.intersection(*(set(folders) for _, folders in files)) if files else set()
    for file, folders in files:
        file.partition_keys.update(partition_keys(set(folders) - shared))
    return sources


def _sources(data: Any) -> list[Source]:
    if isinstance(data, Source):
        return [data]
    if isinstance(data, str | os.PathLike):
        return _files(os.fspath(data))
    if hasattr(data, "__arrow_c_stream__"):
        from leanline.read.frames import FrameSource

        return [FrameSource(data)]
    if isinstance(data, list | tuple) and data and all(map(_is_input, data)):
        return [source for item in data for source in _sources(item)]
    if isinstance(data, Iterable) and not isinstance(data, Mapping) and not hasattr(data, "shape"):
        from leanline.read.iterables import IterableSource

        return [IterableSource(data)]
    raise DataError(
        f"cannot read a {type(data).__name__}. Pass paths, a data frame or an iterable of dicts; "
        "one dict goes to learn_one or predict_one, and a matrix to leanline.sklearn"
    )


def _is_input(item: Any) -> bool:
    return isinstance(item, str | os.PathLike | Source) or hasattr(item, "__arrow_c_stream__")


def _files(name: str) -> list[Source]:
    if name == "-":
        return [FileSource(None)]
    path = Path(name).expanduser()
    found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = [file for match in sorted(found, key=_naturally) for file in _files_in(match)]
    if not files:
        raise DataError(f"{name}: {'no files in this folder' if path.is_dir() else 'no such file'}")
    linked: dict[Path, Path] = {}
    for file in files:  # once, however many links lead to its folder
        linked.setdefault(file.parent.resolve() / file.name, file)
    return [
        FileSource(file, partition_keys(set(file.parent.parts) - set(path.parts)))
        for file in linked.values()
    ]


def _files_in(path: Path) -> list[Path]:
    """A folder's files, without hidden ones, markers such as `_SUCCESS`, and notes."""
    if not path.is_dir():
        return [path]
    files = sorted(_walk(path, ()), key=_naturally)
    notes = [f for f in files if not format_by_name(f) and _NOTE.fullmatch(f.name.lower())]
    if notes:
        log.info("%s: left out %s", path, ", ".join(note.name for note in notes))
    return [file for file in files if file not in notes]


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    for marker, kind in _MANAGED.items():
        if any(folder.glob(marker)):
            raise DataError(
                f"{folder} is {kind} table, whose files also hold rows that were deleted. Read "
                "it with its own library, and pass the result as a data frame or as Parquet"
            )
    above = (*above, folder.resolve())
    for path in (path for path in folder.iterdir() if path.name[0] not in "._"):
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from _walk(path, above)


_MANAGED = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_NOTE = re.compile(r"(readme|licen[cs]e).*|.*\.(md|crc|model|(partial|rejected)\d*|html|png|svg)")


def _naturally(path: Path) -> list[Any]:
    """Sorts day_2 before day_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]
