"""Turn whatever the user passed as data into sources."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from leanline.errors import DataError
from leanline.read.batches import Source
from leanline.read.files import FileSource, format_by_name

log = logging.getLogger("leanline")


def sources_of(data: Any) -> list[Source]:
    """Paths, folders, globs and `-`; frames; iterables of dicts; or a list of paths or frames."""
    if isinstance(data, Source):
        return [data]
    if isinstance(data, str | os.PathLike):
        return [FileSource(path) for path in _paths(os.fspath(data))]
    if hasattr(data, "__arrow_c_stream__"):
        from leanline.read.frames import FrameSource

        return [FrameSource(data)]
    if isinstance(data, list | tuple) and data and all(map(_is_input, data)):
        return [source for item in data for source in sources_of(item)]
    if isinstance(data, Iterable) and not isinstance(data, Mapping) and not hasattr(data, "shape"):
        from leanline.read.dicts import DictSource

        return [DictSource(data)]
    raise DataError(
        f"cannot read a {type(data).__name__}. Pass paths, a data frame or an iterable of dicts; "
        "matrices go to leanline.sklearn"
    )


def _is_input(item: Any) -> bool:
    return isinstance(item, str | os.PathLike | Source) or hasattr(item, "__arrow_c_stream__")


def _paths(name: str) -> list[Path | None]:
    if name == "-":
        return [None]
    path = Path(name).expanduser()
    found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = [file for match in sorted(found, key=_naturally) for file in _files_in(match)]
    if not files:
        raise DataError(f"{name}: {'no files in this folder' if path.is_dir() else 'no such file'}")
    return list(dict.fromkeys(files))


def _files_in(path: Path) -> list[Path]:
    """A folder's files, without hidden ones, markers such as `_SUCCESS`, and notes."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"), key=_naturally)
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(path).parts)
    ]
    notes = [f for f in files if not format_by_name(f) and _NOTE.fullmatch(f.name.lower())]
    if notes:
        log.info("%s: left out %s", path, ", ".join(note.name for note in notes))
    return [file for file in files if file not in notes]


_NOTE = re.compile(r"(readme|licen[cs]e).*|.*\.(md|crc|model|(partial|rejected)\d*|html|png|svg)")


def _naturally(path: Path) -> list[Any]:
    """Sorts day_2 before day_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]
