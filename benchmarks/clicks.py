"""The headline: whole processes beside Vowpal Wabbit and datatable, at equal settings."""

import re
import sys

import numpy as np

from benchmarks import shapes
from benchmarks.clicklog import click_log
from benchmarks.timing import FLAGS, LEANLINE, VW, VW_FLAGS, Process, best_processes, run, show

# It hashes whole columns as they were read, so ids that it took for integers stay categories.
DATATABLE = """
import pickle, sys
import datatable as dt
from datatable.models import Ftrl
frame = dt.fread(sys.argv[1])
model = Ftrl(alpha=0.05, beta=1, lambda1=1, lambda2=0, nbins=2**24, nepochs=1)
model.fit(frame[:, 1:], frame[:, 0])
pickle.dump(model, open(sys.argv[2], "wb"))
"""
DATATABLE_LOSS = """
import pickle, sys
import datatable as dt, numpy as np
frame = dt.fread(sys.argv[1])
p = pickle.load(open(sys.argv[2], "rb")).predict(frame[:, 1:])[:, -1].to_numpy().astype(float)
print(-np.log(np.where(frame[:, 0].to_numpy(), p, 1 - p)).mean())
"""


def progressive(process: Process) -> float:
    found = re.search(r"average loss = (\S+)", process.err)
    return float(found[1]) if found else process.json["loss"]


def table(title: str, found: dict[str, Process], losses: dict[str, float], kind: str) -> None:
    peer = next(iter(found.values())).seconds
    rows = [
        [name, f"{p.seconds:.2f}", f"{peer / p.seconds:.1f}×", f"{p.peak_mb:,.0f}", losses[name]]
        for name, p in found.items()
    ]
    show(title, ["", "seconds", "speed", "peak MB", f"{kind} log loss"], rows)


def beside_vw(title, options, data, ours=(), theirs=(), self_tuned=False) -> None:
    train = [*LEANLINE, "train", data, "--json", *ours]
    commands = {
        "Vowpal Wabbit": [
            *VW,
            "-d",
            data,
            "-f",
            str(options.work / "vw.model"),
            *VW_FLAGS,
            *theirs,
        ],
        "leanline": [*train, "-o", str(options.work / "ours.model"), *FLAGS],
    }
    if self_tuned:
        commands["leanline, no flags"] = [*train, "-o", str(options.work / "tuned.model")]
    found = best_processes(commands, options.repeats)
    table(
        title, found, {name: progressive(process) for name, process in found.items()}, "progressive"
    )


def vw_text(options) -> None:
    data, work = click_log(options.work, options.rows, "vw"), options.work
    beside_vw("Train from VW text, one namespace", options, data, self_tuned=True)
    commands = {
        "Vowpal Wabbit": [
            *VW,
            "-d",
            data,
            "-t",
            "-i",
            work / "vw.model",
            "--link",
            "logistic",
            "-p",
            str(work / "vw.txt"),
            "--quiet",
        ],
        "leanline": [*LEANLINE, "predict", work / "ours.model", data, "-o", str(work / "ours.csv")],
    }
    found = best_processes(commands, options.repeats)
    with data.open("rb") as lines:
        positive = np.array([line[0] != ord("-") for line in lines])
    written = np.loadtxt(work / "vw.txt"), np.loadtxt(work / "ours.csv", skiprows=1)
    losses = [float(-np.log(np.where(positive, p, 1 - p)).mean()) for p in written]
    table(
        "Predict from VW text to a file", found, dict(zip(found, losses, strict=True)), "training"
    )


def namespaces(options) -> None:
    beside_vw(
        "Train from VW text, a namespace a field",
        options,
        click_log(options.work, options.rows, "ns.vw"),
    )


def floats(options) -> None:
    beside_vw(
        "Train from float-valued VW text", options, shapes.tf_idf(options.work, options.rows, "vw")
    )


def csv(options) -> None:
    data = click_log(options.work, options.rows, "csv")
    test = click_log(options.work, 500_000, "csv", seed=2)
    inputs = {
        "leanline": [data, "--category", "*", *FLAGS],
        "leanline, Parquet": [
            click_log(options.work, options.rows, "parquet"),
            "--category",
            "*",
            *FLAGS,
        ],
        "leanline, no flags": [data],
    }
    models = {
        name: str(options.work / f"{at}.model") for at, name in enumerate(["datatable", *inputs])
    }
    commands = {"datatable": [sys.executable, "-c", DATATABLE, data, models["datatable"]]}
    commands |= {
        name: [*LEANLINE, "train", *given, "-o", models[name]] for name, given in inputs.items()
    }
    found = best_processes(commands, options.repeats)
    losses = {
        name: run([*LEANLINE, "evaluate", models[name], test, "--json"]).json["loss"]
        for name in inputs
    }
    losses["datatable"] = float(
        run([sys.executable, "-c", DATATABLE_LOSS, test, models["datatable"]]).out
    )
    table("Train from CSV", found, losses, "test")


def evaluation(options) -> None:
    data, small = (
        click_log(options.work, n, "csv", s) for n, s in ((options.rows, 1), (500_000, 2))
    )
    ours, other = options.work / "ours.model", options.work / "other.model"
    for model, rows in (ours, data), (other, small):
        run([*LEANLINE, "train", rows, "--category", "*", *FLAGS, "-o", str(model)])
    plain = [*LEANLINE, "evaluate", ours, data, "--json"]
    commands = {"plain": plain, "--by, --against": [*plain, "--by", "f14", "--against", other]}
    found = best_processes(commands, options.repeats)
    table("Evaluate from CSV", found, {n: p.json["loss"] for n, p in found.items()}, "training")


def pairs(options) -> None:
    data = click_log(options.work, min(options.rows, 200_000), "ns.vw")
    beside_vw("All pairs of 39 fields", options, data, ["--cross", "*,*"], ["-q", "::"])


def main(options) -> None:
    for part in vw_text, namespaces, floats, csv, evaluation, pairs:
        if options.only in part.__name__:
            part(options)
