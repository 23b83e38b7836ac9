"""What a smaller model or a smaller budget costs on the click log, with self-tuned settings."""

import subprocess
import sys

from benchmarks.clicklog import click_log
from benchmarks.timing import FLAGS, LEANLINE, run, show

NEW_IDS = """
import sys
for first in range(0, int(sys.argv[1]), 100_000):
    ids = range(first, first + 100_000)
    sys.stdout.write("".join([f"{i * 7919 % 3 // 2} | user{i} ad{i % 997}\\n" for i in ids]))
"""


def main(options) -> None:
    data = click_log(options.work, options.rows, "vw")
    test = click_log(options.work, 500_000, "vw", seed=2)
    model, export = options.work / "ours.model", options.work / "ours.parquet"

    def loss(path):
        return run([*LEANLINE, "evaluate", path, test, "--json"]).json["loss"]

    def trained(title, *flags):
        process = run([*LEANLINE, "train", data, "-o", str(model), "--json", *flags])
        summary = process.json
        return [
            title,
            summary["features"],
            summary["nonzeros"],
            f"{process.peak_mb:,.0f}",
            loss(model),
        ]

    results = [trained("no flags")]
    seen = results[0][1]
    run([*LEANLINE, "export", model, "-o", str(export), "--max-weights", seen // 100])
    results.append([f"--max-weights {seen // 100}", seen // 100, seen // 100, "", loss(export)])
    results += [
        trained(" ".join(flags), *flags)
        for flags in (["--l1", "0"], ["--memory", "64MB"], ["--min-count", "3"])
    ]
    rows = [
        [title, f"{features:,}", f"{nonzeros:,}", peak, found, f"{found / results[0][4] - 1:+.3%}"]
        for title, features, nonzeros, peak, found in results
    ]
    show("Model size", ["", "features", "non-zeros", "peak MB", "test log loss", "change"], rows)
    print(f"the export takes {export.stat().st_size / (seen // 100):.1f} bytes a weight")
    peak = run([*LEANLINE, "train", data, "-o", str(model), *FLAGS]).peak_mb
    print(f"peak memory above 400 MB: {(peak - 400) * 2**20 / seen:.0f} bytes a feature\n")

    rows = []
    for count in options.rows, 10 * options.rows:
        with subprocess.Popen(
            [sys.executable, "-c", NEW_IDS, str(count)], stdout=subprocess.PIPE
        ) as ids:
            process = run([*LEANLINE, "train", "-", "--memory", "64MB", "--json"], stdin=ids.stdout)
        rows.append([f"{count:,}", f"{process.json['evicted']:,}", f"{process.peak_mb:,.0f}"])
    show("A new id on every row, with --memory 64MB", ["rows", "evicted", "peak MB"], rows)
