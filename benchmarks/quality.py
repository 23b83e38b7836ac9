"""Test loss on real data with no settings, and McMahan's 2011 table.

`--data` is a folder that holds, for each task, `TASK/train.*` and `TASK/test.*` with the label in
`label`; `peers.json`, with other tools' test log loss by task; and `sentiment/books.svm.gz` and
`sentiment/kitchen.svm.gz`. docs/performance.md names the tasks and their owners.
"""

import gzip
import json
import sys
import warnings

import numpy as np
import pandas as pd
from sklearn import linear_model, metrics
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import leanline
from benchmarks.timing import show
from leanline.read.lines import MatrixSource

PAPER = {
    "books": {"ftrl": (0.874, 0.081), "rda": (0.878, 0.079), "fobos": (0.877, 0.382)},
    "kitchen": {"ftrl": (0.931, 0.129), "rda": (0.934, 0.130), "fobos": (0.933, 0.414)},
}


def files(options, task):
    return [next((options.data / task).glob(f"{part}.*")) for part in ("train", "test")]


def two_classes(options) -> None:
    rows = []
    for task, peers in json.loads((options.data / "peers.json").read_text()).items():
        train, test = files(options, task)
        loss = leanline.train(train).evaluate(test).loss
        rows.append(
            [
                task,
                loss,
                peers["vw_default"],
                peers["vw_tuned"],
                peers["batch_tuned"],
                round(loss / peers["vw_tuned"], 3),
            ]
        )
    rows.append(
        [
            "geometric mean",
            "",
            "",
            "",
            "",
            round(float(np.exp(np.log([r[-1] for r in rows]).mean())), 3),
        ]
    )
    show(
        "Test log loss",
        ["task", "leanline", "VW", "VW, tuned", "batch, tuned", "leanline ÷ VW, tuned"],
        rows,
    )


def other_losses(options) -> None:
    warnings.simplefilter("ignore", FutureWarning)
    train, test = files(options, "abalone")
    (X, y), (T, truth) = load_svmlight_file(train), load_svmlight_file(test)
    ours = leanline.train(train).predict(test)
    ridge = linear_model.RidgeCV(np.logspace(-3, 3, 13)).fit(X.toarray(), y).predict(T.toarray())
    rows = [
        ["abalone", "squared error", *(metrics.mean_squared_error(truth, p) for p in (ours, ridge))]
    ]

    lines = gzip.decompress(train.read_bytes()).decode().splitlines()
    changed = options.work / "abalone.svm"
    changed.write_text(
        "\n".join(f"{float(line.split()[0]) * 1e4} {line.partition(' ')[2]}" for line in lines)
    )
    ratios = leanline.train(changed).predict(test) / 1e4 / ours
    print(f"abalone, labels × 10,000: predictions differ by {np.abs(ratios - 1).max():.1e}")
    costs, rng = [], np.random.default_rng(0)
    for _ in range(20):
        words = lines[row := rng.integers(len(lines))].split()
        words[at] = words[at := rng.integers(1, len(words))].split(":")[0] + ":1e9"
        changed.write_text("\n".join([*lines[:row], " ".join(words), *lines[row + 1 :]]))
        costs.append(
            metrics.mean_squared_error(truth, leanline.train(changed).predict(test)) / rows[0][2]
            - 1
        )
    print(
        f"abalone, one cell of 1e9, in 20 places: median {np.median(costs):+.1%}, worst "
        f"{max(costs):+.1%}\n"
    )

    train, test = map(pd.read_csv, files(options, "randhie"))
    search = GridSearchCV(linear_model.PoissonRegressor(), {"alpha": np.logspace(-4, 0, 5)})
    batch = make_pipeline(StandardScaler(), search).fit(train.drop(columns="label"), train.label)
    found = (
        leanline.train(train, loss="poisson").predict(test),
        batch.predict(test.drop(columns="label")),
    )
    rows.append(
        [
            "randhie",
            "poisson deviance",
            *(metrics.mean_poisson_deviance(test.label, p) for p in found),
        ]
    )

    train, test = map(pd.read_csv, files(options, "reuters8"))
    search = GridSearchCV(
        linear_model.LogisticRegression(max_iter=1000),
        {"C": [10, 100, 1000]},
        scoring="neg_log_loss",
        cv=3,
    )
    batch = make_pipeline(TfidfVectorizer(), search).fit(train.text, train.label)
    found = leanline.train(train).predict_proba(test), batch.predict_proba(test.text)
    rows.append(["reuters8", "log loss", *(metrics.log_loss(test.label, p) for p in found)])
    show(
        "Beside scikit-learn's tuned batch solvers",
        ["task", "test metric", "leanline", "batch", "ratio"],
        [[*r, round(r[2] / r[3], 3)] for r in rows],
    )


def mcmahan(options) -> None:
    rows = []
    for task, published in PAPER.items():
        X, y = load_svmlight_file(options.data / "sentiment" / f"{task}.svm.gz")
        X = normalize(X)

        def online(method, rate, seed, X=X, y=y):
            growth = {"l1_growth": "linear"} if method == "ftrl" else {}
            rule = {
                "learning_rate": rate,
                "beta": 0,
                "l1": 0.05 / len(y),
                "intercept": False,
                **growth,
            }
            model = leanline.train(
                MatrixSource(X, y), method=method, shuffle=True, seed=seed, **rule
            )
            return model.last_run.auc, model.nonzeros / model.features

        for method, (auc, density) in published.items():
            rate = max(
                np.linspace(0.3, 1.9, 12), key=lambda rate, method=method: online(method, rate, 0)
            )
            found = np.mean([online(method, rate, seed) for seed in range(1, 6)], axis=0)
            rows.append(
                [task, method, f"{found[0]:.3f}", f"{auc:.3f}", f"{found[1]:.3f}", f"{density:.3f}"]
            )
    show(
        "McMahan 2011, table 2",
        ["reviews", "method", "AUC", "the paper's", "density", "the paper's"],
        rows,
    )


def main(options) -> None:
    if not options.data:
        sys.exit(__doc__)
    for part in two_classes, other_losses, mcmahan:
        if options.only in part.__name__:
            part(options)
