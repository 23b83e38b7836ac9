"""Work out a delimited file's separator, header and decimal marks from its opening rows."""

import collections
import csv
import io
import itertools
import logging
import re
from dataclasses import dataclass
from typing import NamedTuple

from leanline.errors import DataError, counted, quoted
from leanline.read.batches import COMMA, PLAIN, POINT
from leanline.read.options import DELIMITERS, Request, fold, tidy_name

log = logging.getLogger("leanline")

HEADER_ROWS = 20
SAMPLE_ROWS = 200

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_ESCAPED_QUOTE = re.compile(r'\\"\w')
_UNITS = "$£€% \xa0\u202f"
_SHOWS = {
    POINT: re.compile(r"[-+−]?([\d, ]*\.\d+|\d{1,3}(,\d{3}){2,})([eE][-+]?\d+)?"),
    COMMA: re.compile(r"[-+−]?([\d. \xa0\u202f]*,\d+|\d{1,3}(\.\d{3}){2,})([eE][-+]?\d+)?"),
}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    """An empty name is a column to leave out, such as the index that pandas writes."""
    forms: tuple[int, ...]
    skip_lines: int
    """The lines that titles and the header take."""
    can_repeat: bool
    """Whether a row that equals the header is the header again. `0,1,2` could be data."""


class _Row(NamedTuple):
    cells: list[str]
    end_line: int

    @property
    def width(self) -> int:
        """Without trailing empty cells."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)


class TooFewRowsError(DataError):
    """The header may be among rows that have not arrived yet."""


def find_layout(name: str, text: str, request: Request, likely: str) -> Layout:
    """`text` is the file's opening lines, and `likely` is the delimiter that its name suggests."""
    given = request.options.delimiter
    splits = {d: _split(text, d) for d in ([given] if given else [likely, *DELIMITERS])}
    headers = {d: _header_row(rows, request) for d, rows in splits.items()}
    fitness = {d: _fitness(splits[d], headers[d], request) for d in splits}
    # Spaces are everywhere, so they separate only where nothing else does.
    delimiter = max(fitness, key=lambda d: (d != " " and any(fitness[d][:3]), fitness[d]))
    rows, at = splits[delimiter], headers[delimiter]

    if request.options.header is False:
        at = None
    elif at is None and request.options.header:
        at = 0
    elif at is None:
        _require_headerless(name, rows, request)
    elif at > 0:
        _require_titles(name, rows, at, request)

    if at is None:
        names, skip_lines = _numbered(name, rows, request), 0
    else:
        names, skip_lines = tuple(rows[at].cells[: rows[at].width]), rows[at].end_line
        rows = rows[at + 1 :]
    forms = _decimal_marks(name, names, rows, delimiter, request)
    can_repeat = not all(map(_NUMBER.fullmatch, filter(None, names)))
    return Layout(delimiter, names, forms, skip_lines, can_repeat)


def _split(text: str, delimiter: str) -> list[_Row]:
    def rows(quoting: bool) -> list[_Row]:
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=delimiter,
            skipinitialspace=True,
            strict=delimiter in "\t\x01",
            escapechar="\\" if quoting and _ESCAPED_QUOTE.search(text) else None,
            quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        )
        found: list[_Row] = []
        try:
            for cells in itertools.islice(reader, SAMPLE_ROWS):
                found.append(_Row(list(map(tidy_name, cells)), reader.line_num))
        except csv.Error:  # a huge cell or a stray quote: the rows before it will do
            if quoting and len(found) < 2:
                return rows(quoting=False)
        return [row for row in found if row.width]

    return rows(quoting=True)


def _header_row(rows: list[_Row], request: Request) -> int | None:
    """The first opening row that holds the label's name, or else most of the model's columns."""
    label, known = fold(request.label), set(map(fold, [*request.header, *request.roles]))
    opening = [set(map(fold, row.cells)) for row in rows[:HEADER_ROWS]]
    scores = [len(cells & (known | {label}) - {""}) for cells in opening]
    holders = [at for at, cells in enumerate(opening) if label in cells]
    if _is_numbered(request) and not any(
        scores[at] > rows[at].width / 2 for at in range(len(scores))
    ):
        return None  # a cell such as "c1" may be a value
    if holders and (request.needs_label or not known):
        return holders[0]
    return scores.index(max(scores)) if any(scores) else None


def _fitness(
    rows: list[_Row], header: int | None, request: Request
) -> tuple[bool, bool, float, int]:
    """Orders delimiters: one that shows the header, then one that splits rows evenly."""
    widths = collections.Counter(len(row.cells) for row in rows[header or 0 :])
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    expected = len(request.header) - width in (0, 1) if request.header else width > 1
    return (
        header is not None,
        expected,
        round(count / max(widths.total(), 1), 1) * (width > 1),
        width,
    )


def _is_numbered(request: Request) -> bool:
    return re.fullmatch(r"c[1-9]\d*", fold(request.label)) is not None


def _require_headerless(name: str, rows: list[_Row], request: Request) -> None:
    if not _is_numbered(request) and _opens_with_the_model_s_numbers(rows, request):
        log.info("%s has no header, so its columns are taken in the model's order", name)
    elif not _is_numbered(request):
        sought = f"a column {request.label!r}" if request.needs_label else "the model's columns"
        first = ", ".join(quoted(cell, 20) for cell in rows[0].cells[:50]) if rows else "empty"
        remedy = "Name the label with --label; without a header the columns are c1, c2, …"
        if request.roles:
            remedy = "If the file has no header, pass --no-header" if request.header else "Add one"
            remedy += ", or name another label with --label" if request.needs_label else ""
        if "\0" in "".join(rows[0].cells if rows else ()):
            remedy = "It holds zero bytes; if it is text, name its encoding with --encoding"
        error = TooFewRowsError if len(rows) < HEADER_ROWS else DataError
        raise error(f"{name}: no header names {sought}. The first row is {first}. {remedy}")
    elif len(rows) > 2:
        numeric = [i for i in range(rows[0].width) if all(_is_number(row, i) for row in rows[1:20])]
        if numeric and not any(_is_number(rows[0], i) or not rows[0].cells[i] for i in numeric):
            raise DataError(
                f"{name}, line {rows[0].end_line}: this looks like a header, but the label "
                f"{request.label!r} is a position. Pass --header or --no-header"
            )


def _opens_with_the_model_s_numbers(rows: list[_Row], request: Request) -> bool:
    """Whether the first row has the model's width, and numbers wherever the model expects them."""
    for names in (request.header, _unlabelled(request)) if rows else ():
        if len(names) == len(cells := rows[0].cells):
            numeric = [i for i, name in enumerate(names) if request.roles.get(name) == "number"]
            filled = [i for i in numeric if cells[i]]
            return bool(filled) and all(_is_number(rows[0], i) for i in filled)
    return False


def _unlabelled(request: Request) -> tuple[str, ...]:
    return tuple(name for name in request.header if fold(name) != fold(request.label))


def _is_number(row: _Row, column: int) -> bool:
    return column < len(row.cells) and _NUMBER.fullmatch(row.cells[column]) is not None


def _require_titles(name: str, rows: list[_Row], header: int, request: Request) -> None:
    """Rows above the header are skipped, unless one of them could be data."""
    for row in rows[:header]:
        filled = [cell for cell in row.cells if cell]
        fits = row.width <= rows[header].width <= len(row.cells)
        like_data = len(filled) == rows[header].width > 1 or (
            len(filled) > rows[header].width / 2 and any(map(_NUMBER.fullmatch, filled))
        )
        if fits and like_data and not request.options.header:
            raise DataError(
                f"{name}, line {row.end_line}: this looks like data, but line "
                f"{rows[header].end_line} looks like the header. Pass --header to skip what is "
                "above it, or --no-header"
            )
    log.info("%s: skipped %s above the header", name, counted(header, "title row"))


def _numbered(name: str, rows: list[_Row], request: Request) -> tuple[str, ...]:
    """The names of a headerless file's columns: the model's, with or without its label."""
    widths = collections.Counter(len(row.cells) for row in rows)
    width = widths.most_common(1)[0][0] if rows else len(request.header)
    if not request.header:
        return tuple(f"c{i + 1}" for i in range(width))
    used = max((row.width for row in rows), default=0)
    for names in request.header, _unlabelled(request):
        if used <= len(names) <= width or len(names) == width:
            return names
    raise DataError(
        f"{name} has {width} columns and no header, but the model was trained on "
        f"{len(request.header)}, the label included"
    )


def _decimal_marks(
    name: str, names: tuple[str, ...], rows: list[_Row], delimiter: str, request: Request
) -> tuple[int, ...]:
    """Each column's decimal mark. `1,234` and `1.234` say nothing, so other cells must."""
    if request.options.decimal:
        return (ord(request.options.decimal),) * len(names)
    columns = [
        [r.cells[i].strip(_UNITS) for r in rows if i < len(r.cells)] for i in range(len(names))
    ]
    shown = [_shown_mark(cells) for cells in columns]
    marks = set(shown) - {PLAIN}
    usual = marks.pop() if len(marks) == 1 else POINT if delimiter == "," else PLAIN
    for column, cells, mark in zip(names, columns, shown, strict=True):
        if not mark and not usual and (doubtful := _doubtful(cells)):
            raise DataError(
                f"{name}, column {column!r}: {quoted(doubtful)} may have a decimal mark or a "
                "thousands separator. Say which with --decimal . or --decimal ,"
            )
    return tuple(mark or usual for mark in shown)


def _doubtful(cells: list[str]) -> str | None:
    """A cell that could be read both ways, in a column that shows no decimal mark."""
    either = [cell for cell in cells if _EITHER.fullmatch(cell)]
    whole = [cell for cell in cells if cell.isdigit()]
    if 2 * (len(either) + len(whole)) > sum(map(bool, cells)) and any("," in c for c in either):
        return next(cell for cell in either if "," in cell)
    # Thousands points leave small values bare; three decimals would be written on all.
    return next((cell for cell in either if "." in cell), None) if set(whole) - {"0"} else None


def _shown_mark(cells: list[str]) -> int:
    clear = [c for c in cells if ("." in c or "," in c) and not _EITHER.fullmatch(c)]
    votes = {mark: sum(1 for c in clear if form.fullmatch(c)) for mark, form in _SHOWS.items()}
    mark = max(votes, key=votes.__getitem__)
    # Addresses, versions and lists of ids sometimes look like numbers, but not throughout.
    return mark if votes[mark] > 0.8 * len(clear) else PLAIN
