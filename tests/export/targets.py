"""Score rows through each kind of export."""

import runpy
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import pyarrow as pa


def in_python(model, rows):
    model.export("scorer.py")
    return list(map(runpy.run_path("scorer.py")["predict"], rows))


def in_duckdb(model, table):
    model.export("scorer.sql")
    with duckdb.connect() as database:
        database.register("input", table.append_column("(order)", [np.arange(len(table))]))
        database.execute(Path("scorer.sql").read_text())
        found = database.sql('SELECT * FROM predictions ORDER BY "(order)"').to_arrow_table()
    assert found.column_names == [*table.column_names, "(order)", "prediction"]
    return found["prediction"].to_pylist()


def in_onnx(model, table):
    model.export("scorer.onnx")
    onnx.checker.check_model("scorer.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    inputs = {
        name: table[name].cast(pa.float64()).to_numpy()
        if role == "number"
        else np.array(table[name].cast(pa.string()).fill_null("").to_pylist(), object)
        for name, role in model.columns.items()
    }
    return (
        onnxruntime.InferenceSession("scorer.onnx", options).run(["prediction"], inputs)[0].tolist()
    )


def awkward_table(count, seed):
    """Names and values that mean something to one target or another."""
    rng = np.random.default_rng(seed)
    values = [
        "it's",
        'a "b"',
        "back\\slash\\",
        "two\nlines",
        "'; DROP TABLE input; --",
        "${x}",
        '"""',
        "é",
        "%s",
    ]
    site, ad = rng.integers(len(values), size=count), rng.integers(5, size=count)
    price = np.where(rng.random(count) < 0.3, rng.integers(-2, 5, count), rng.lognormal(size=count))
    seconds = 1_700_000_000 + rng.integers(10**6, size=count)
    return pa.table(
        {
            "label": (rng.logistic(size=count) + site % 3 + (ad == 1) * price > 2) * 1,
            'o\'x "y"\\\n`z`': [values[at] for at in site],
            "select": ad,
            "Price": pa.array(price, mask=rng.random(count) < 0.1),
            "flag": site % 2 == 0,
            "at": seconds.astype("datetime64[s]"),
        }
    )
