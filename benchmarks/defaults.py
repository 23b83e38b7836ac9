"""The command that people type: from CSV with no flags, beside Vowpal Wabbit's defaults on text
prepared for it. Both are whole processes that save a model, which then scores test rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import shapes
from benchmarks.clicklog import click_log
from benchmarks.matrix import written
from benchmarks.timing import LEANLINE, VW, best_processes, run, show

TEST_ROWS = 10_000
LOGISTIC = ["--loss_function", "logistic"]


def as_vw(table: pa.Table, path):
    if path.exists():
        return path
    if "text" in table.column_names:
        number = pc.utf8_slice_codeunits(table["label"], len("class")).cast("int64")
        parts = [pc.add(number, 1).cast("string"), " | ", table["text"]]
    else:
        parts = [pc.if_else(pc.equal(table["label"], 1), "1", "-1"), " |"]
        for name in table.column_names[1:]:
            parts += [f" {name}:", table[name].cast("string")]
    path.write_text("".join(pc.binary_join_element_wise(*parts, "\n", "").to_pylist()))
    return path


def generated(options, name, make, rows):
    """The training and the test rows, each as CSV and as Vowpal Wabbit text."""
    paths = [options.work / f"{name}-{p}.{s}" for p in ("train", "test") for s in ("csv", "vw")]
    if not all(path.exists() for path in paths):
        table = make(rows + TEST_ROWS)
        for part, (csv, vw) in (table[:rows], paths[:2]), (table[rows:], paths[2:]):
            written(part, csv), as_vw(part, vw)
    return paths


def clicks(options):
    sizes = (options.rows, 1), (500_000, 2)
    return [
        click_log(options.work, n, suffix, seed) for n, seed in sizes for suffix in ("csv", "vw")
    ]


def texts(classes, rows):
    def make(count):
        return shapes.documents(count, 30, classes)

    return lambda options: generated(options, f"{classes}-classes", make, rows)


def floats(options):
    return generated(options, "200-floats", lambda rows: shapes.wide(rows, 200), 150_000)


WORK = {
    "30 classes, 300k texts of 30 words": (texts(30, 300_000), ["--oaa", "30"]),
    "300 classes, 60k texts": (texts(300, 60_000), ["--oaa", "300"]),
    "200 float columns, 150k rows": (floats, LOGISTIC),
    "the click log": (clicks, LOGISTIC),
}


def their_score(model, test, scratch, is_binary) -> float:
    run([*VW, "-d", test, "-t", "-i", model, "-p", str(scratch), "--quiet"])
    with test.open() as lines:
        labels = np.array([float(line.partition(" ")[0]) for line in lines])
    found = np.loadtxt(scratch)
    return float(np.logaddexp(0, -labels * found).mean() if is_binary else (labels != found).mean())


def main(options) -> None:
    rows, ours, theirs = [], options.work / "tuned.model", options.work / "vw.model"
    for title, (files, flags) in WORK.items():
        if options.only not in title:
            continue
        csv, vw, test_csv, test_vw = files(options)
        run([*LEANLINE, "train", test_csv])  # in case it has to compile
        commands = {
            "vw": [*VW, "-d", vw, "-f", str(theirs), *flags],
            "ours": [*LEANLINE, "train", csv, "-o", str(ours)],
        }
        peer, found = best_processes(commands, options.repeats).values()
        scores, is_binary = (
            run([*LEANLINE, "evaluate", ours, test_csv, "--json"]).json,
            flags is LOGISTIC,
        )
        rows.append(
            [
                title,
                f"{peer.seconds:.2f}",
                f"{found.seconds:.2f}",
                f"{peer.seconds / found.seconds:.1f}×",
                f"{found.peak_mb:,.0f}",
                "log loss" if is_binary else "error rate",
                their_score(theirs, test_vw, options.work / "vw.txt", is_binary),
                scores["loss"] if is_binary else 1 - scores["accuracy"],
            ]
        )
    headings = ["", "VW seconds", "seconds", "speed", "peak MB", "test", "VW's", "leanline's"]
    show("With no flags", headings, rows)
