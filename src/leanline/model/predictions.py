"""Write predictions, one for each row of the input, as CSV or Parquet."""

import contextlib
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from leanline.errors import DataError, UsageError
from leanline.features.examples import Examples
from leanline.jit import F64_2
from leanline.learn.loop import MARGINS
from leanline.model.atomic import replacing
from leanline.model.blanks import HeldBlanks, body_and_blanks
from leanline.model.core import Core
from leanline.model.tables import csv_header, csv_rows
from leanline.read.batches import Source, Table
from leanline.read.columns import from_numpy, string_array

log = logging.getLogger("leanline")

_OTHER_FORMATS = (".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".gz", ".zst", ".bz2", ".zip")


class Piece(NamedTuple):
    source: Source
    names: tuple[str, ...]
    body: Any
    """None if there are no such rows."""
    blanks: Any
    """Rows of empty cells at the batch's end, which count only if other rows follow."""


def predictions_of(outcomes: F64_2) -> F64_2:
    return outcomes[:, MARGINS + (outcomes.shape[1] - MARGINS) // 2 :]


def blank_bad_rows(examples: Examples, outcomes: F64_2) -> F64_2:
    outcomes[[row for row in examples.problems if row < len(outcomes)]] = np.nan
    return outcomes


class PredictionWriter:
    """`prepare` may run on any thread. `write` takes its results in the order of the input."""

    def __init__(
        self, core: Core, file: BinaryIO, parquet: bool, keep: Sequence[str], live: bool
    ) -> None:
        self._core = core
        self._file = file
        self._is_parquet = parquet
        self.keep = keep
        self._live = live
        self._parquet: Any = None
        self._names: tuple[str, ...] | None = None
        self._blanks = HeldBlanks[Any]()
        self._warned = False
        self.tagged: bool | None = None
        """Whether there is a column of tags. The first batch decides."""

    def _columns(self, outcomes: F64_2) -> dict[str, pa.Array]:
        predictions, classes = predictions_of(outcomes), self._core.target.classes
        if self._core.loss.task != "multiclass":
            return {"prediction": from_numpy(predictions[:, 0])}
        best = np.where(np.isnan(predictions[:, 0]), len(classes), predictions.argmax(axis=1))
        columns = {"prediction": string_array([*classes, "nan"]).take(from_numpy(best))}
        for name, column in zip(classes, predictions.T, strict=True):
            columns[name + "_" * (name == "prediction")] = from_numpy(column)
        return columns

    def prepare(self, examples: Examples, outcomes: F64_2) -> Piece:
        batch, size = examples.batch, len(outcomes)
        columns = self._columns(blank_bad_rows(examples, outcomes))
        for name in self.keep:
            if not isinstance(batch, Table):
                raise UsageError(f"--keep names a column, but {batch.source.name} has none")
            if (column := batch.column(name)) is None:
                raise DataError(f"{batch.source.name} has no column {name!r} to keep")
            columns[name + "_" * (name in columns)] = column.slice(0, size)
        if (tags := examples.tags()) and self.tagged is False and not self._warned:
            self._warned = True
            log.warning("%s: left out the tags, since the first rows had none", batch.source.name)
        if self.tagged or (tags and self.tagged is None):
            columns["tag"] = string_array(tags[:size] if tags else [""] * size)

        def rendered(rows: np.ndarray | None) -> Any:
            arrays = [c if rows is None else c.take(from_numpy(rows)) for c in columns.values()]
            return (
                pa.Table.from_arrays(arrays, list(columns))
                if self._is_parquet
                else csv_rows(arrays)
            )

        return Piece(batch.source, tuple(columns), *body_and_blanks(batch, size, rendered))

    def fits(self, piece: Piece) -> bool:
        """False if the piece was prepared before it was known whether there are tags."""
        return self._names in (None, piece.names)

    def write(self, piece: Piece) -> None:
        if self._names is None:
            self._begin(piece.names)
        for rendered in self._blanks.release(piece.source, piece.body, piece.blanks):
            self._emit(rendered)
        if self._live:
            self._file.flush()

    def _begin(self, names: tuple[str, ...]) -> None:
        self._names, self.tagged = names, "tag" in names[1:] and self._core.schema.kind == "sparse"
        if not self._is_parquet:
            self._file.write(csv_header(names))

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
        empty = self._columns(np.empty((0, self._core.learner.team.width)))
        empty |= {name: string_array([]) for name in self.keep}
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
    core: Core, path: Path | None, keep: Sequence[str], sources: Sequence[Source]
) -> Iterator[PredictionWriter]:
    """To standard output without a path. A file appears when it is complete, unless the input is
    live, when it grows as the rows arrive."""
    if path and path.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(f"cannot write {path}: predictions are plain .csv, or .parquet")
    live = any(source.live for source in sources)
    with contextlib.ExitStack() as stack:
        file: BinaryIO = sys.stdout.buffer
        if path is not None:
            file = stack.enter_context(path.open("wb") if live else replacing(path, durable=False))
        parquet = path is not None and path.suffix.lower() in (".parquet", ".pq")
        writer = stack.enter_context(
            contextlib.closing(PredictionWriter(core, file, parquet, keep, live))
        )
        yield writer
        writer.finish()
