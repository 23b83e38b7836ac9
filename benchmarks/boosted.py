"""With no flags, beside boosted trees and all of Vowpal Wabbit's pairs: loss, CPU time and size.

`--data` is as for `quality`, with `boosted.json`, which names the tables and the order of each.
The peers take as categories whatever columns leanline did, and reading is not in their time.
"""

import json
import string
import time
from pathlib import Path
from typing import NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import vowpalwabbit
from sklearn.metrics import log_loss

import leanline
from benchmarks.quality import files
from benchmarks.timing import show

PATIENCE = 30
"""Trees without a gain on the last tenth of the training rows, after which boosting stops."""


class Result(NamedTuple):
    loss: float
    seconds: float
    size: int


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    labels: pd.Series
    truth: pd.Series
    categories: list[str]

    @property
    def parts(self):
        cut = len(self.train) * 9 // 10
        return (self.train[:cut], self.labels[:cut]), (self.train[cut:], self.labels[cut:])


def split_of(paths, roles) -> Split:
    train, test = (pd.read_csv(path, low_memory=False) for path in paths)
    both = pd.concat([train, test])[list(roles)]
    categories = [name for name, role in roles.items() if role != "number"]
    for name in roles:
        if name in categories:
            both[name] = both[name].astype(str).fillna("").astype("category")
        else:
            both[name] = pd.to_numeric(both[name], errors="coerce")
    return Split(both[: len(train)], both[len(train) :], train.label, test.label, categories)


def timed(job):
    began = time.process_time()
    return job(), time.process_time() - began


def with_catboost(split: Split, path: Path) -> Result:
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(300, 0.15, cat_features=split.categories, **options)
    fit, check = split.parts
    _, seconds = timed(lambda: model.fit(*fit, eval_set=check, early_stopping_rounds=PATIENCE))
    model.save_model(path)
    loss = log_loss(split.truth, model.predict_proba(split.test))
    return Result(loss, seconds, path.stat().st_size)


def with_lightgbm(split: Split, path: Path) -> Result:
    fit, check = (lightgbm.Dataset(*part) for part in split.parts)
    options = {"objective": "binary", "num_threads": 1, "verbose": -1, "early_stopping": PATIENCE}
    model, seconds = timed(lambda: lightgbm.train(options, fit, 1000, [check]))
    model.save_model(path)
    return Result(log_loss(split.truth, model.predict(split.test)), seconds, path.stat().st_size)


def vw_lines(frame, labels, categories) -> list[str]:
    """A namespace for each column, with numbers in three bins an octave."""
    lines = np.where(labels, "1", "-1").astype(object)
    for letter, (name, column) in zip(string.ascii_letters, frame.items(), strict=False):
        bins = name not in categories and np.sign(column) * (3 * np.log2(1 + abs(column))).round()
        cells = column.cat.codes if name in categories else bins
        lines += f" |{letter} v" + cells.to_numpy().astype(str).astype(object)
    return lines.tolist()


def with_vw(split: Split, path: Path) -> Result:
    train = path.with_suffix(".vw")
    train.write_text("\n".join(vw_lines(split.train, split.labels, split.categories)))
    flags = "--loss_function logistic --link logistic -q :: -b 24 --quiet"
    _, seconds = timed(lambda: vowpalwabbit.Workspace(f"{flags} -d {train} -f {path}").finish())
    model = vowpalwabbit.Workspace(f"-i {path} -t --quiet")
    found = [model.predict(line) for line in vw_lines(split.test, split.truth, split.categories)]
    return Result(log_loss(split.truth, found), seconds, path.stat().st_size)


def main(options) -> None:
    peers = {"CatBoost": with_catboost, "LightGBM": with_lightgbm, "VW -q ::": with_vw}
    tables, scratch = json.loads((options.data / "boosted.json").read_text()), options.work
    cuts = []
    for order in "shuffled", "time":
        found = {}
        for name in (n for n in tables if tables[n]["order"] == order and options.only in n):
            train, test = files(options, name)
            leanline.train(train)  # in case it has to compile
            model, seconds = timed(lambda train=train: leanline.train(train))
            losses = []
            for share in 0.01, 0.1, 1:
                model.export(export := scratch / "ours.parquet", int(share * model.nonzeros) or 1)
                losses.append(leanline.load(export).evaluate(test).loss)
            split = split_of((train, test), model.columns)
            found[name] = [Result(losses[-1], seconds, export.stat().st_size)]
            found[name] += [peer(split, scratch / "peer.model") for peer in peers.values()]
            plain = leanline.train(train, cross="none").evaluate(test).loss
            cuts.append([name, plain, f"{model.nonzeros:,}", *losses[::-1]])
        rows = [[name, *(cell(*r) for r in results)] for name, results in found.items()]
        losses, seconds, sizes = np.array(list(found.values())).reshape(-1, 4, 3).T
        ratios = np.exp(np.log(losses / losses[1]).mean(axis=1))
        rows.append(["all", *map(cell, ratios, seconds.sum(axis=1), sizes.sum(axis=1))])
        title = f"Order: {order}. Test log loss (for all, ÷ CatBoost's), CPU seconds, size"
        show(title, ["", "leanline", *peers], rows)
    headings = ["", "--cross none", "weights", "all of them", "10%", "1%"]
    show("Test log loss with part of the weights", headings, cuts)


def cell(loss: float, seconds: float, size: float) -> str:
    return f"{loss:.4f}, {seconds:.1f} s, {size / 1e6:.2f} MB"
