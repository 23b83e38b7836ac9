"""Write predictions, one for each row of the input, as CSV or Parquet."""

import contextlib
import csv
import logging
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from leanline.errors import DataError, UsageError
from leanline.jit import F64_2
from leanline.learn.arrays import predictions_of
from leanline.model.scorer import Predictor, Scored, Scorer
from leanline.read.batches import Source, Table
from leanline.read.columns import from_numpy, string_array
from leanline.read.formats import format_by_name
from leanline.score.blanks import HeldBlanks, body_and_blanks
from leanline.score.explanations import reason_columns
from leanline.store.atomic import is_special, replacing
from leanline.store.csv_text import csv_header, csv_rows

log = logging.getLogger("leanline")

MOST_REASONS = 1000
_LONGEST_LINE = 1 << 20
_OTHER_FORMATS = ".tsv .json .jsonl .ndjson .xlsx .gz .zst .bz2 .zip .lz4 .orc .arrow .feather"


class Rendered(NamedTuple):
    names: tuple[str, ...]
    body: Any
    """None if there are no such rows."""
    blanks: Any
    """Rows of empty cells at the batch's end, which count only if other rows follow."""


def blank_bad_rows(part: Scored) -> F64_2:
    examples, first, outcomes = part
    bad = [row - first for row in examples.problems if 0 <= row - first < len(outcomes)]
    outcomes[bad] = np.nan
    return outcomes


def _unused(name: str, columns: Collection[str]) -> str:
    return f"{name}_" if name in columns else name


class PredictionWriter:
    """`render` may run on any thread. `write` takes rows in the order of the input."""

    def __init__(
        self,
        model: Predictor,
        file: BinaryIO,
        parquet: bool,
        keep: Sequence[str] = (),
        live: bool = False,
        reasons: int = 0,
    ) -> None:
        """Only a scorer gives `reasons`."""
        if not 0 <= reasons <= MOST_REASONS:
            raise UsageError(f"--explain must be a whole number from 0 to {MOST_REASONS}")
        self._model, self._reasons = model, reasons
        self._file = file
        self._is_parquet = parquet
        self.keep = keep
        self._live = live
        self._parquet: Any = None
        self._names: tuple[str, ...] | None = None
        self._blanks = HeldBlanks[Any]()
        self._warned = False
        self._tagged: bool | None = None
        """Whether there is a column of tags. The first batch decides."""
        self._count: int | None = None
        """Of the classes that have a column, which the first batch decides too."""

    def _columns(self, outcomes: F64_2) -> dict[str, pa.Array]:
        plan, predictions = self._model.plan, predictions_of(outcomes)
        if plan.is_blank or plan.loss.task != "multiclass":
            return {"prediction": from_numpy(predictions[:, 0])}
        classes = plan.target.classes
        best = np.where(np.isnan(predictions[:, 0]), len(classes), predictions.argmax(axis=1))
        columns = {"prediction": string_array([*classes, "nan"]).take(from_numpy(best))}
        by_class = dict(zip(classes, predictions.T, strict=False))
        for name in classes[: self._count]:
            column = by_class.get(name, np.zeros(len(best)))
            columns[_unused(name, columns)] = from_numpy(column)
        return columns

    def _explained(self, part: Scored | None) -> dict[str, pa.Array]:
        if not self._reasons:
            return {}
        assert isinstance(self._model, Scorer)
        return reason_columns(self._model, part, self._reasons)

    def render(self, part: Scored) -> Rendered:
        examples, first, outcomes = part
        batch, size = examples.batch, len(outcomes)
        reasons = self._explained(part)
        columns = self._columns(blank_bad_rows(part))
        columns |= {_unused(name, columns): column for name, column in reasons.items()}
        for name in self.keep:
            if not isinstance(batch, Table):
                raise UsageError(f"--keep names a column, but {batch.source.name} has none")
            if (column := batch.column(name)) is None:
                raise DataError(f"{batch.source.name} has no column {name!r} to keep")
            columns[_unused(name, columns)] = column.slice(first, size)
        if (tags := examples.tags()) and self._tagged is False and not self._warned:
            self._warned = True
            log.warning("%s: left out the tags, since the first rows had none", batch.source.name)
        if self._tagged or (tags and self._tagged is None):
            columns["tag"] = string_array(tags[first : first + size] if tags else [""] * size)

        def rendered(rows: np.ndarray | None) -> Any:
            arrays = [c if rows is None else c.take(from_numpy(rows)) for c in columns.values()]
            return (
                pa.Table.from_arrays(arrays, list(columns))
                if self._is_parquet
                else csv_rows(arrays)
            )

        return Rendered(tuple(columns), *body_and_blanks(batch, first, size, rendered))

    def write(self, part: Scored, rendered: Rendered | None = None) -> None:
        """What was `rendered` before it was known whether there are tags is rendered again."""
        if not rendered or self._names not in (None, rendered.names):
            rendered = self.render(part)
        if self._names is None:
            self._begin(rendered.names)
        source = part.examples.batch.source
        for rows in self._blanks.release(source, rendered.body, rendered.blanks):
            self._emit(rows)
        if self._live:
            self._file.flush()

    def _begin(self, names: tuple[str, ...]) -> None:
        self.go_on(names)
        if not self._is_parquet:
            self._file.write(csv_header(names))

    def go_on(self, names: tuple[str, ...]) -> None:
        """After rows that are in the file already, under this header."""
        plan = self._model.plan
        self._names, self._tagged = names, names[-1] == "tag" and plan.schema.kind == "sparse"
        self._count = len(names) - 1 - self._tagged - len(self.keep) - 2 * self._reasons

    def flush(self) -> None:
        self._file.flush()

    def _emit(self, rendered: Any) -> None:
        if not self._is_parquet:
            self._file.write(rendered)
            return
        import pyarrow.parquet as pq

        self._parquet = self._parquet or pq.ParquetWriter(
            self._file, rendered.schema, use_dictionary=False
        )
        self._parquet.write_table(rendered.cast(self._parquet.schema))

    def finish(self) -> None:
        empty = self._columns(np.empty((0, self._model.weights.width)))
        empty |= self._explained(None) | {name: string_array([]) for name in self.keep}
        if self._names is None:
            self._begin(tuple(empty))
        if self._is_parquet and not self._parquet:
            self._emit(pa.Table.from_arrays(list(empty.values()), list(empty)))

    def close(self) -> None:
        if self._parquet:
            self._parquet.close()
        self._file.flush()


@contextlib.contextmanager
def open_predictions(
    model: Predictor,
    path: Path | None,
    keep: Sequence[str],
    sources: Sequence[Source],
    kept: int | None = None,
    reasons: int = 0,
) -> Iterator[PredictionWriter]:
    """To standard output without a path. A file appears when it is complete, unless the input is
    live or some bytes of it are to be `kept`, even 0. Then it grows as the rows arrive."""
    if path and path.suffix.lower() in _OTHER_FORMATS.split():
        raise UsageError(f"cannot write {path}: predictions are plain .csv, or .parquet")
    live, header = any(source.live for source in sources), None
    parquet = path is not None and is_parquet(path)
    with contextlib.ExitStack() as stack:
        file: BinaryIO = sys.stdout.buffer
        if path and (live or kept is not None) and not is_special(path):
            file = stack.enter_context(path.open("a+b"))
            header = _cut_back(file, kept or 0)
        elif path:
            file = stack.enter_context(replacing(path, durable=False))
        writer = PredictionWriter(model, file, parquet, keep, live, reasons)
        if header:
            writer.go_on(header)
        with contextlib.closing(writer):
            yield writer
            writer.finish()


def is_parquet(path: Path) -> bool:
    return format_by_name(path) == "parquet"


def _cut_back(file: BinaryIO, size: int) -> tuple[str, ...]:
    """To the last whole line within so many bytes. Returns the header, if that is left."""
    start = file.seek(max(0, size - _LONGEST_LINE))
    file.truncate(start + file.read(size - start).rfind(b"\n") + 1)
    file.seek(0)
    return tuple(next(csv.reader(line.decode(errors="replace") for line in file), ()))
