"""Small seeded data sets, and ways to write and compare them."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np

FIXED = {"learning_rate": 0.1, "beta": 1, "l1": 0.1}
FLAGS = ["--learning-rate", "0.1", "--beta", "1", "--l1", "0.1"]
ROLES = {"category": ["site", "ad"], "number": ["price"], "text": ["note"]}
ROLE_FLAGS = ["--category", "site", "--category", "ad", "--number", "price", "--text", "note"]
COMMAND = [sys.executable, "-m", "leanline"]
ROOT = Path(__file__).parents[1]
WORDS = ["good", "bad", "fine", "dull", "cheap", "café", "slow", "fast", "new", "old"]


def clicks(count=400, seed=0):
    """Rows with a category, an id, a number and a text, each of which bears on the label."""
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        site = int(rng.integers(5))
        ad = int(rng.zipf(1.5) % 500)
        price = round(rng.lognormal(2, 1), 2)
        words = rng.choice(WORDS, 5).tolist()
        margin = site - 2 + (ad == 1) - price / 15 + words.count("good") - words.count("bad")
        label = int(rng.random() < 1 / (1 + np.exp(-margin)))
        price = None if rng.random() < 0.05 else price
        rows.append(
            {"label": label, "site": f"s{site}", "ad": ad, "price": price, "note": " ".join(words)}
        )
    return rows


def csv_text(rows, header=True, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **{"lineterminator": "\n", **dialect})
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write(name, content):
    """Text or bytes as they are, or rows in the format that the name suggests."""
    if isinstance(content, list):
        is_json = name.endswith(".jsonl")
        content = (
            "".join(json.dumps(row) + "\n" for row in content) if is_json else csv_text(content)
        )
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def vw_text(count, seed=0, ids=1000):
    rng = np.random.default_rng(seed)
    users, ads = rng.zipf(1.3, count) % ids, rng.integers(20, size=count)
    labels = rng.random(count) < 1 / (1 + np.exp(1 - 2 * (ads % 3 == 0) - (users == 1)))
    return "".join(
        f"{2 * y - 1} |user u{u} |ad a{a} x:0.5\n"
        for y, u, a in zip(labels, users, ads, strict=True)
    )


def weights(model):
    table = model.weights().to_pylist()
    return {
        (row["feature"], row["class"]) if "class" in row else row["feature"]: row["weight"]
        for row in table
    }


def values(data, **settings):
    """The features of one row, by name. One step of SGD at rate 1 makes each weight its value."""
    import leanline

    plain = {"method": "sgd", "schedule": "constant", "learning_rate": 1, "loss": "squared"}
    return weights(leanline.train(data, intercept=False, **plain, **settings))


def column(text, name="prediction"):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def floats(text, name="prediction"):
    return np.array(column(text, name), float)
