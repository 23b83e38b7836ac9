"""Seeded data in other shapes than the click log's."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.clicklog import hex_ids, planted, zipf

DISTINCT_ROWS = 500_000


def _labels(rng: np.random.Generator, margins: np.ndarray) -> np.ndarray:
    return (margins + rng.logistic(size=len(margins)) > 0).astype(np.int8)


def _joined(items: pa.Array, sizes: np.ndarray) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), items), " ")


def narrow(rows: int) -> pa.Table:
    rng = np.random.default_rng(0)
    user = zipf(rng, 1e6, rows)
    site = zipf(rng, 1e3, rows)
    price = rng.lognormal(size=rows).round(2)
    columns = {"user": hex_ids(user, 1), "site": hex_ids(site, 2), "price": price, "slot": site % 7}
    return pa.table({"label": _labels(rng, planted(site, 2) - price / 2), **columns})


def wide(rows: int, columns: int = 499) -> pa.Table:
    """Floats, of which nine matter."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(columns, rows)).round(4)
    return pa.table(
        {
            "label": _labels(rng, values[:9].sum(axis=0)),
            **{f"x{i}": v for i, v in enumerate(values)},
        }
    )


def urls(rows: int) -> pa.Table:
    rng = np.random.default_rng(0)
    pages = [zipf(rng, 1e6, rows) for _ in range(3)]
    stem = "https://shop.example/catalogue/" + "section/" * 12
    query = "?utm_source=newsletter&utm_medium=email"
    columns = {
        f"url{i}": pc.binary_join_element_wise(stem, hex_ids(p, i), query, "")
        for i, p in enumerate(pages)
    }
    return pa.table({"label": _labels(rng, planted(pages[0], 0)), **columns})


def documents(rows: int, words: int, classes: int = 2) -> pa.Table:
    rng = np.random.default_rng(0)
    sizes = rng.poisson(words, rows) + 1
    ids = zipf(rng, 2e5, sizes.sum())
    spelled = pa.array(
        ["".join(rng.choice(list("etaoinshrdlucmfw"), rng.integers(2, 10))) for _ in range(200_002)]
    )
    scores = np.stack(
        [np.add.reduceat(planted(ids, c), sizes.cumsum() - sizes) for c in range(classes)]
    )
    scores -= scores.mean(axis=1, keepdims=True)
    best = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
    return pa.table(
        {
            "label": best if classes == 2 else [f"class{c}" for c in best],
            "text": _joined(spelled.take(ids), sizes),
        }
    )


def tf_idf(folder: Path, rows: int, suffix: str) -> Path:
    """In the shape of RCV1, as `vw` or `svm`: about 75 of 47,000 features a row, of unit length.
    A longer file repeats one of `DISTINCT_ROWS`, since writing floats is slow."""
    path, rng = folder / f"tf-idf-{rows}.{suffix}", np.random.default_rng(0)
    if path.exists():
        return path
    if rows > DISTINCT_ROWS:
        text = tf_idf(folder, DISTINCT_ROWS, suffix).read_bytes()
        with path.with_suffix(".tmp").open("wb") as file:
            file.writelines([text] * (rows // DISTINCT_ROWS))
        return path.with_suffix(".tmp").rename(path)
    with path.with_suffix(".tmp").open("wb") as file:
        for done in range(0, rows, 50_000):
            count = min(50_000, rows - done)
            drawn = np.repeat(np.arange(count), rng.poisson(115, count) + 1)
            entries = np.sort(drawn * 50_000 + zipf(rng, 47_000, len(drawn)))
            owners, ids = np.divmod(entries[np.diff(entries, prepend=-1) > 0], 50_000)
            values = np.log1p(ids) * rng.uniform(1, 2, len(ids))
            values /= np.sqrt(np.bincount(owners, values**2))[owners]
            labels = _labels(rng, 20 * np.bincount(owners, values * planted(ids, 0)))
            pairs = pc.binary_join_element_wise(
                pa.array(ids).cast("string"), pa.array(values.round(7)).cast("string"), ":"
            )
            heads = pa.array(np.where(labels, "1", "-1"))
            lines = pc.binary_join_element_wise(
                heads,
                " |f " if suffix == "vw" else " ",
                _joined(pairs, np.bincount(owners)),
                "\n",
                "",
            )
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    return path.with_suffix(".tmp").rename(path)
