"""A seeded click log in the shape of Criteo's, with a planted sparse model.

Each of 39 fields draws its value from a Zipf law over 3 to 10 million ids. The first 13 are
written as small integers and the rest as 8 hex digits, and some are often empty. One value in ten
carries a true weight, and the label is drawn from the logistic model of those weights.
"""

import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

FIELDS = [f"f{i:02d}" for i in range(1, 40)]
CARDINALITIES = np.geomspace(3, 10_000_000, len(FIELDS)).round()
INTEGER_FIELDS = 13
ZIPF = 1.1
CHUNK = 250_000
HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def scramble(ids: np.ndarray, salt: int) -> np.ndarray:
    """A fixed pseudo-random 64-bit word for each id."""
    x = (ids.astype(np.uint64) + np.uint64(salt << 32)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return x ^ (x >> np.uint64(29))


def zipf(rng: np.random.Generator, cardinality: float, size: int) -> np.ndarray:
    """Ranks from 1 to `cardinality`, by the inverse of the continuous law."""
    top = (cardinality + 1) ** (1 - ZIPF)
    return ((1 + rng.random(size) * (top - 1)) ** (1 / (1 - ZIPF))).astype(np.int64)


def planted(ids: np.ndarray, salt: int) -> np.ndarray:
    """The true weight of each id: uniform in ±1 for a tenth of them, else 0."""
    word = scramble(ids, salt + 1000)
    return np.where(word % np.uint64(10) == 0, (word >> np.uint64(40)) / 2**23 - 1, 0.0)


def hex_ids(ids: np.ndarray, salt: int) -> pa.Array:
    nibbles = (scramble(ids, salt)[:, None] >> np.arange(0, 32, 4, dtype=np.uint64)) & np.uint64(15)
    return pa.array(HEX[nibbles].view("S8").ravel()).cast(pa.string())


def chunks(rows: int, seed: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng(seed)
    for done in range(0, rows, CHUNK):
        size = min(CHUNK, rows - done)
        margin = np.full(size, -1.4)
        columns = {}
        for field, (name, cardinality) in enumerate(zip(FIELDS, CARDINALITIES, strict=True)):
            ids = zipf(rng, cardinality, size)
            present = rng.random(size) >= (0.2 if field % 8 == 3 else 0)
            margin += planted(ids, field) * present
            text = (
                pa.array(ids).cast(pa.string()) if field < INTEGER_FIELDS else hex_ids(ids, field)
            )
            columns[name] = pc.if_else(present, text, None)
        label = rng.random(size) < 1 / (1 + np.exp(-margin))
        yield pa.table({"label": label.astype(np.int8), **columns})


def vw_lines(table: pa.Table, namespaces: bool) -> pa.Buffer:
    """One namespace of `field=value` tokens, or a namespace for each field, as crosses need."""
    heads = [f" |{c} " for c in string.ascii_letters] if namespaces else [f" {f}=" for f in FIELDS]
    parts = [pc.if_else(pc.equal(table["label"], 1), "1", "-1"), "" if namespaces else " |"]
    for head, name in zip(heads, FIELDS, strict=False):
        parts.append(pc.binary_join_element_wise(head, table[name], "").fill_null(""))
    lines = pc.binary_join_element_wise(*parts, "\n", "").combine_chunks()
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def click_log(folder: Path, rows: int, suffix: str, seed: int = 1) -> Path:
    """The log as `csv`, `parquet`, `vw` or `ns.vw`. It is written once and then reused."""
    path = folder / f"clicks-{rows}-{seed}.{suffix}"
    if path.exists():
        return path
    partial = path.with_name(path.name + ".tmp")
    schema = next(chunks(1, seed)).schema
    with partial.open("wb") as file:
        if suffix.endswith("vw"):
            for table in chunks(rows, seed):
                file.write(vw_lines(table, namespaces=suffix == "ns.vw"))
        else:
            plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
            with (
                pyarrow.csv.CSVWriter(file, schema, write_options=plain)
                if suffix == "csv"
                else pq.ParquetWriter(file, schema)
            ) as writer:
                for table in chunks(rows, seed):
                    writer.write_table(table)
    return partial.rename(path)
