"""A model of the click log, cut to 10,000 weights, as it scores outside leanline."""

import os
import runpy
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import duckdb
import numpy as np
import onnxruntime
import pyarrow.csv

import leanline
from benchmarks.clicklog import click_log
from benchmarks.timing import SETTINGS, best_calls, best_processes, show

FIRST_SCORE = "import runpy, sys; runpy.run_path(sys.argv[1])['predict']({row!r})"
SINGLE_ROWS = 30_000


def measured(options, model, table) -> list[str]:
    paths = {kind: options.work / f"scorer.{kind}" for kind in ("py", "sql", "onnx", "parquet")}
    for path in paths.values():
        model.export(path, max_weights=10_000)
    rows, cut = table[:SINGLE_ROWS].to_pylist(), leanline.load(paths["parquet"])
    command = [sys.executable, "-Ic", FIRST_SCORE.format(row=rows[0]), paths["py"]]
    first = best_processes({"py": command}, 3 * options.repeats)["py"].seconds
    predict, database = runpy.run_path(str(paths["py"]))["predict"], duckdb.connect()
    database.register("rows", table)
    database.execute(f"CREATE TABLE input AS FROM rows; {paths['sql'].read_text()}")
    session = onnxruntime.InferenceSession(paths["onnx"])
    inputs = {
        name: table[name].cast("float64").to_numpy()
        if role == "number"
        else table[name].cast("string").fill_null("").to_numpy()
        for name, role in model.columns.items()
    }
    calls = {
        "leanline": lambda: cut.predict(table),
        "py": lambda: list(map(predict, rows)),
        "duckdb": lambda: database.sql("SELECT prediction FROM predictions").fetchnumpy()[
            "prediction"
        ],
        "onnx": lambda: session.run(None, inputs)[0],
    }
    found = best_calls(calls, options.repeats)
    expected = found["leanline"][1]
    gap = max(np.abs(np.sort(s) - np.sort(expected[: len(s)])).max() for _, s in found.values())
    rates = (f"{len(table) / found[name][0]:,.0f}" for name in ("duckdb", "onnx", "leanline"))
    return [f"{first * 1e3:.0f}", f"{found['py'][0] / len(rows) * 1e6:.1f}", *rates, f"{gap:.0e}"]


def main(options) -> None:
    data = click_log(options.work, 500_000, "csv", seed=2)
    table = pyarrow.csv.read_csv(data).drop_columns("label")
    models = {
        "39 categories": leanline.train(data, category="*", **SETTINGS),
        "13 numbers, 26 categories": leanline.train(data, **SETTINGS),
    }
    headings = [
        "",
        ".py, first score, ms",
        ".py, µs a row",
        "DuckDB",
        "onnxruntime",
        "leanline",
        "gap",
    ]
    rows = [[name, *measured(options, model, table)] for name, model in models.items()]
    show("Rows a second, unless it says otherwise, and the largest gap to predict", headings, rows)
