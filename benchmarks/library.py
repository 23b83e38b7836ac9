"""The Python interfaces beside scikit-learn, River and Vowpal Wabbit's own."""

import time

import numpy as np
import vowpalwabbit
from river import feature_extraction, linear_model, optim
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import leanline
import leanline.river
from benchmarks import shapes
from benchmarks.clicklog import CARDINALITIES, FIELDS, chunks, planted, vw_lines, zipf
from benchmarks.timing import SETTINGS, VW_FLAGS, best_calls, show
from leanline.sklearn import Classifier


def one_pass(**settings) -> SGDClassifier:
    return SGDClassifier(loss="log_loss", max_iter=1, tol=None, shuffle=False, **settings)


def click_matrix(rows: int, columns: int = 1 << 22) -> tuple[sparse.csr_array, np.ndarray]:
    """The click log with each field's values in a range of columns of its own."""
    rng, room = np.random.default_rng(0), columns // len(FIELDS)
    ids = np.stack([zipf(rng, size, rows) for size in CARDINALITIES], axis=1)
    labels = (
        sum(planted(field, at) for at, field in enumerate(ids.T)) - 1.4 + rng.logistic(size=rows)
        > 0
    )
    indices = (ids % room + np.arange(len(FIELDS)) * room).astype(np.int32).ravel()
    indptr = np.arange(rows + 1, dtype=np.int32) * len(FIELDS)
    return sparse.csr_array(
        (np.ones(len(indices)), indices, indptr), (rows, columns)
    ), labels.astype(int)


def fits(title, found, score) -> None:
    peer = next(iter(found.values()))[0]
    show(
        title,
        ["", "seconds", "speed", "test log loss"],
        [[name, f"{s:.2f}", f"{peer / s:.1f}×", score(name, m)] for name, (s, m) in found.items()],
    )


def matrix(options) -> None:
    X, y = click_matrix(1_100_000)
    train, test = (X[:1_000_000], y[:1_000_000]), (X[1_000_000:], y[1_000_000:])
    calls = {
        "SGDClassifier, l1, one pass": lambda: one_pass(penalty="l1").fit(*train),
        "leanline": lambda: Classifier(shuffle=False, **SETTINGS).fit(*train),
        "leanline, defaults": lambda: Classifier().fit(*train),
    }
    fits(
        "Fit 1M rows of a CSR matrix",
        best_calls(calls, options.repeats),
        lambda _, m: log_loss(test[1], m.predict_proba(test[0])),
    )


def text(options) -> None:
    table, hashing = shapes.documents(330_000, 40), HashingVectorizer()
    train, test = table[:300_000], table[300_000:]
    texts, labels = train["text"].to_pylist(), train["label"].to_numpy()
    calls = {
        "HashingVectorizer + SGDClassifier": lambda: one_pass(alpha=1e-6).fit(
            hashing.transform(texts), labels
        ),
        "leanline": lambda: leanline.train(train, learning_rate=0.5, beta=1, l1=0),
        "leanline, no settings": lambda: leanline.train(train),
    }

    def score(name, model):
        found = (
            model.predict(test)
            if "leanline" in name
            else model.predict_proba(hashing.transform(test["text"].to_pylist()))
        )
        return log_loss(test["label"], found)

    fits("Learn 300,000 raw texts of 40 words", best_calls(calls, options.repeats), score)


def single_rows(options) -> None:
    table = next(chunks(30_000, 1))
    lines = vw_lines(table, namespaces=False).to_pybytes().decode().splitlines()
    rows, labels = table.drop_columns("label").to_pylist(), table["label"].to_pylist()
    one_hot = [{f"{k}={v}": 1 for k, v in row.items() if v is not None} for row in rows]
    ours = leanline.Model(category="*", **SETTINGS)
    names = list(rows[0])
    crossed = leanline.Model(category="*", cross=[names[13:15], names[15:17]], **SETTINGS)
    vw = vowpalwabbit.Workspace(arg_list=[*VW_FLAGS, "--quiet"])
    river = linear_model.LogisticRegression(optim.FTRLProximal(alpha=0.05, beta=1, l1=1, l2=0))
    calls = {
        "River learn_one, given one-hot dicts": lambda: list(map(river.learn_one, one_hot, labels)),
        "Vowpal Wabbit learn, given a line": lambda: list(map(vw.learn, lines)),
        "leanline learn_one": lambda: list(map(ours.learn_one, rows, labels)),
        "leanline learn_one, two crosses": lambda: list(map(crossed.learn_one, rows, labels)),
        "Vowpal Wabbit predict, given a line": lambda: list(map(vw.predict, lines)),
        "leanline predict_one": lambda: list(map(ours.predict_one, rows)),
        "leanline predict_one, two crosses": lambda: list(map(crossed.predict_one, rows)),
    }
    found = best_calls(calls, options.repeats + 2)
    show(
        "One row of 39 fields",
        ["", "µs"],
        [[name, f"{s / len(rows) * 1e6:.1f}"] for name, (s, _) in found.items()],
    )


def partial_fit(options) -> None:
    rng, rows, models = np.random.default_rng(0), [], {}
    for features in 1000, 10_000_000:
        seen = np.arange(features + -features % 40, dtype=np.int32) % features
        X = sparse.csr_array(
            (np.ones(len(seen)), seen, np.arange(0, len(seen) + 1, 40)),
            (len(seen) // 40, 10_000_000),
        )
        models[features] = (
            Classifier(**SETTINGS).partial_fit(X, rng.integers(2, size=X.shape[0]), [0, 1]),
            X,
        )
    times = {features: [] for features in models}
    for _ in range(300):
        for features, (model, X) in models.items():
            batch, labels = X[rng.integers(X.shape[0], size=100)], rng.integers(2, size=100)
            began = time.perf_counter()
            model.partial_fit(batch, labels)
            times[features].append(time.perf_counter() - began)
    rows = [
        [f"{models[n][0].model_.features:,}", f"{np.median(t) * 1e3:.2f}"] for n, t in times.items()
    ]
    show("partial_fit on 100 rows", ["features", "median ms"], rows)


def streamed_matrix(options) -> None:
    X, y = click_matrix(1_100_000)
    for size in 100_000, 10_000, 1000:
        batches = [(X[at : at + size], y[at : at + size]) for at in range(0, 1_000_000, size)]

        def streamed(model, batches=batches):
            for batch in batches:
                model.partial_fit(*batch, classes=[0, 1])
            return model

        calls = {
            "SGDClassifier, l1": lambda: streamed(one_pass(penalty="l1")),
            "leanline": lambda: streamed(Classifier(**SETTINGS)),
        }
        fits(
            f"partial_fit on 1M rows of a CSR matrix, {size:,} at a time",
            best_calls(calls, options.repeats),
            lambda _, m: log_loss(y[1_000_000:], m.predict_proba(X[1_000_000:])),
        )


def river_pipeline(options) -> None:
    table = shapes.documents(10_000, 16)
    stream = list(
        zip(table["text"].to_pylist(), map(bool, table["label"].to_pylist()), strict=True)
    )

    def predicted_then_learned(last):
        model, chances = feature_extraction.TFIDF() | last, []
        for text, label in stream:
            chances.append(model.predict_proba_one(text)[True])
            model.learn_one(text, label)
        return chances

    calls = {
        "River's LogisticRegression": lambda: predicted_then_learned(
            linear_model.LogisticRegression(optim.AdaGrad())
        ),
        "leanline": lambda: predicted_then_learned(leanline.river.Classifier()),
    }
    fits(
        "TFIDF() | Classifier() on 10,000 texts; the loss is progressive",
        best_calls(calls, options.repeats),
        lambda _, chances: log_loss(table["label"], chances),
    )


def main(options) -> None:
    for part in matrix, streamed_matrix, text, single_rows, river_pipeline, partial_fit:
        if options.only in part.__name__:
            part(options)
