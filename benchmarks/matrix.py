"""Every entry point on every format and shape, small and large, with no settings."""

import gzip
import json
import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import leanline
from benchmarks import shapes
from benchmarks.clicklog import chunks, click_log
from benchmarks.timing import LEANLINE, best_calls, run, show

SHAPES = {
    "clicks": (lambda rows: pa.concat_tables(chunks(rows, 1)), 200_000),
    "5 columns": (shapes.narrow, 1_000_000),
    "500 floats": (shapes.wide, 10_000),
    "long URLs": (shapes.urls, 200_000),
    "long documents": (lambda rows: shapes.documents(rows, 2000), 4_000),
    "20 classes": (lambda rows: shapes.documents(rows, 40, 20), 30_000),
}
SMALL = 1000


def written(table: pa.Table, path):
    if path.exists():
        return path
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=len(table))
    elif path.suffix == ".jsonl":
        with path.open("w") as file:
            file.writelines(
                json.dumps(row) + "\n"
                for batch in table.to_batches(10_000)
                for row in batch.to_pylist()
            )
    else:
        with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def inputs(options):
    for shape, (make, large) in SHAPES.items():
        for rows in (SMALL, large) if options.only in shape else ():
            table, stem = make(rows), options.work / f"{shape.replace(' ', '-')}-{rows}"
            for suffix in "csv", "csv.gz", "parquet", "jsonl":
                yield shape, suffix, rows, written(table, stem.with_suffix(f".{suffix}"))
            yield shape, "pandas", rows, table.to_pandas()
    for rows in (SMALL, 200_000) if options.only in "sparse text" else ():
        yield "clicks", "vw", rows, click_log(options.work, rows, "vw")
        yield "tf-idf", "svm", rows, shapes.tf_idf(options.work, rows, "svm")


def in_python(data, model_file) -> list[float]:
    found = best_calls({"train": lambda: leanline.train(data)}, 1)
    model = found["train"][1]
    calls = {
        "predict": lambda: model.predict(data),
        "evaluate": lambda: model.evaluate(data),
        "save": lambda: model.save(model_file),
        "load": lambda: leanline.load(model_file),
        "export": lambda: model.export(model_file.with_suffix(".parquet")),
    }
    return [seconds for seconds, _ in (found | best_calls(calls, 1)).values()]


def as_commands(data, model_file) -> list[float]:
    commands = [
        ["train", data, "-o", str(model_file)],
        ["predict", model_file, data, "-o", str(model_file.with_suffix(".csv"))],
        ["evaluate", model_file, data],
        ["export", model_file, "-o", str(model_file.with_suffix(".csv"))],
        ["compare", data],
    ]
    return [run([*LEANLINE, *command]).seconds for command in commands]


def main(options) -> None:
    model_file, rows, compiled = options.work / "matrix.model", [], set()
    for shape, form, count, data in inputs(options):
        if (kind := (form in ("vw", "svm") and form, shape == "20 classes")) not in compiled:
            compiled.add(kind)
            in_python(data, model_file)
            as_commands(data, model_file)
        times = in_python(data, model_file)
        times += as_commands(data, model_file) if form != "pandas" else []
        rows.append([shape, form, f"{count:,}", *(f"{seconds:.2f}" for seconds in times)])
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)  # the whole takes minutes
    python = ["train()", "predict()", "evaluate()", "save()", "load()", "export()"]
    commands = ["train", "predict", "evaluate", "export", "compare"]
    show(
        "Seconds, in Python and as whole commands",
        ["shape", "format", "rows", *python, *commands],
        rows,
    )
