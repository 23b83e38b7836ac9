"""Which format a file holds: by its name, its magic number, or its first lines."""

import itertools
import re
from pathlib import Path

from leanline.errors import DataError
from leanline.read.options import Format

COLUMNAR = ("parquet", "arrow", "orc")
MAGIC_SIZE = 512
_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "orc": (".orc",),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "svmlight": (".svm", ".svmlight", ".libsvm", ".ffm", ".libffm"),
    "vw": (".vw",),
}
_COMPRESSED = (".gz", ".zst", ".zstd", ".bz2", ".lz4")
_MAGIC: dict[Format, bytes] = {
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1|\xff{4}",
    "orc": rb"ORC(?![ -~]*[\t\r\n][ -~]{2})",
}
_UNREADABLE = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a zip archive or a workbook",
    rb"\xfd7zXZ\0": "compressed with xz",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"(?s).{257}ustar(\0|  \0)": "a tar archive",
    rb"Obj\x01": "an Avro file",
    rb"SQLite format 3\0": "a SQLite database",
}
_SVMLIGHT = re.compile(
    rb"[-+.\w]+(:[\d.]+)?([ \t]+((qid|\d+):[^\s|,;]+|[^\s|:,;]+:[-+.\deE]+))+\s*(#.*)?"
)
_VW = re.compile(
    rb"([^\t|]*\t)?([-+.\d][-+.\deE]*( +[^\s,;|]+){0,3} *|'[^\s|]* *|[^\s,;|]*)\|[^\s|]*[ \t][^|].*"
)
_PAIR = re.compile(rb"(?<!\S)([-+.\d]+):[^\s:]+(?!\S)")


def format_by_name(path: Path) -> Format | None:
    name = Path(path.name.lower())
    suffix = (Path(name.stem) if name.suffix in _COMPRESSED else name).suffix
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def format_by_magic(head: bytes) -> Format | None:
    return next((kind for kind, magic in _MAGIC.items() if re.match(magic, head)), None)


def check_readable(name: str, head: bytes) -> None:
    for magic, what in _UNREADABLE.items():
        if re.match(magic, head):
            raise DataError(f"{name} is {what}. Unpack it, or save it as CSV or Parquet")


def _lines(head: bytes, most: int) -> list[bytes]:
    return [s for line in head.splitlines()[:most] if (s := line.strip()) and s[:1] != b"#"]


def format_by_content(head: bytes) -> Format:
    lines = _lines(head, 20)
    if lines and lines[0][:1] in b"{[":
        return "jsonl"
    has_header = bool(lines) and b":" not in lines[0] and lines[0][:1] not in b"+-.0123456789"
    if 2 * sum(1 for line in lines if _SVMLIGHT.fullmatch(line)) > len(lines) and not has_header:
        return "svmlight"
    # A table with bars between its cells touches its first bar, or has a header.
    if 2 * sum(1 for line in lines if _VW.fullmatch(line)) > len(lines) and (
        re.match(rb"[-+.\d][^|]*\s[^|]*\||['|]", lines[0]) or lines[0].count(b"|") == 1
    ):
        return "vw"
    return "tsv" if lines and all(b"\t" in line for line in lines) else "csv"


def has_weighted_labels(head: bytes, labelled: bool) -> bool:
    """Whether svmlight lines open with XGBoost's `label:weight`, and not with the first feature of
    a row that has no label."""
    lines = _lines(head, 200)
    opened = [line for line in lines if _PAIR.match(line)]
    try:
        numbers = [list(map(float, _PAIR.findall(line))) for line in opened]
        bare = {float(line.split()[0]) for line in lines if b":" not in line.split()[0]}
    except ValueError:
        return False
    firsts = {row[0] for row in numbers}
    if firsts and firsts <= (bare | {-1, 0, 1}) and (bare or (labelled and len(firsts) > 1)):
        return True
    rising = all(a < b for row in numbers for a, b in itertools.pairwise(row[1:]))
    is_no_index = any(first < 0 or first % 1 for first in firsts)
    return is_no_index or (rising and any(len(row) > 2 and row[0] >= row[1] for row in numbers))
