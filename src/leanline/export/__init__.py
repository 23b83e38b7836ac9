"""Write a scorer for use without its training state, or without leanline."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from leanline.errors import UsageError, require_extra
from leanline.export.python import as_python
from leanline.export.sql import as_sql
from leanline.model.scorer import Scorer
from leanline.read.batches import Source
from leanline.read.options import ReadOptions
from leanline.score.description import describe
from leanline.score.evaluation import Evaluation
from leanline.score.weights import named_weights
from leanline.settings import Settings
from leanline.store import file, seal
from leanline.store.atomic import check_output, replacing
from leanline.store.csv_text import csv_header, csv_rows

Dialect: TypeAlias = Literal["duckdb", "postgresql", "spark"]
KINDS = (".parquet", ".py", ".sql", ".onnx", ".csv", ".json")


def export(
    model: file.Stored,
    path: Path,
    max_weights: int | None,
    dialect: Dialect | None,
    sources: Sequence[Source],
    reading: ReadOptions,
) -> dict[str, Any]:
    """Returns how many weights it kept and, given sources, how it scores beside the whole model."""
    kind, most = path.suffix.lower(), Settings(max_weights=max_weights).max_weights
    if kind not in KINDS:
        raise UsageError(f"cannot export to {path}: the name must end in one of {' '.join(KINDS)}")
    if dialect and (kind != ".sql" or dialect not in ("duckdb", "postgresql", "spark")):
        raise UsageError("--dialect is for a .sql file, and is duckdb, postgresql or spark")
    check_output(path, is_model=kind == ".parquet")
    if seal.of(path) and file.has_training_state(path):
        raise UsageError(f"{path} is a model that can go on learning. Name another file")
    scorer = model.scorer(most)
    found = {"nonzeros": scorer.nonzeros(), "all_nonzeros": model.nonzeros()}
    if sources:
        whole = model.scorer(max(found["all_nonzeros"], 1))
        found |= Evaluation(scorer, against=whole).run(sources, reading)
    if kind == ".parquet":
        file.save(scorer.exported(most), path)
    else:
        content = _content(scorer, kind, dialect)
        with replacing(path) as out:
            out.writelines(content)
    return found


def _content(scorer: Scorer, kind: str, dialect: Dialect | None) -> Iterable[Any]:
    if kind == ".py":
        return [as_python(describe(scorer), scorer.plan.schema).encode()]
    if kind == ".sql":
        return [as_sql(describe(scorer), for_spark=dialect == "spark").encode()]
    if kind == ".onnx":
        require_extra("onnx", "onnx")
        from leanline.export.onnx import as_onnx

        return [as_onnx(describe(scorer))]
    table, _ = named_weights(scorer)
    if kind == ".json":
        return [json.dumps(table.to_pylist(), ensure_ascii=False).encode(), b"\n"]
    batches = table.to_batches(1 << 16)
    return [csv_header(table.column_names), *(csv_rows(batch.columns) for batch in batches)]
