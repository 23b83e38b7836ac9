"""Files as Spark, Hive, Vowpal Wabbit and xlearn write them."""

import io
import struct
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import leanline
from tests.helpers import FIXED, clicks, column, csv_text, values, weights, write

ROWS = clicks(300)
TEXT, TABLE = csv_text(ROWS).encode(), pa.Table.from_pylist(ROWS)


def test_hive_partitions_are_columns(cli):
    pq.write_to_dataset(TABLE, "logs", partition_cols=["site"])
    model = leanline.train("logs", output="m", shuffle=True, **FIXED)
    own = [model.predict_one(row) for row in ROWS if row["site"] == "s4"]
    assert weights(model)["site=s4"] > 0
    assert model.predict("logs/site=s4").tolist() == own
    assert set(column(cli("predict", "m", "logs", "--keep", "site").out, "site")) == {
        row["site"] for row in ROWS
    }


def test_spark_vectors_and_lists_of_floats_are_numbers_by_position():
    x = np.random.default_rng(0).normal(size=(400, 3)) * [1, 0, 1]
    vectors = [
        {"type": 0, "size": 3, "indices": [0, 2], "values": [a, c]}
        if a > 0
        else {"type": 1, "size": None, "indices": None, "values": [a, b, c]}
        for a, b, c in x.tolist()
    ]
    tables = [pa.table({"label": x[:, 2] > 0, "v": cells}) for cells in (vectors, x.tolist())]
    spark, lists = (leanline.train(table, **FIXED) for table in tables)
    assert weights(spark) == weights(lists)
    assert weights(spark)["v.2"] > 1


def test_spark_s_escaped_quotes():
    found = values(write("a.csv", 'label,t,e\n1,"said \\"hi\\", ok",x\n'), category="*")
    assert found == {'t=said "hi", ok': 1, "e=x": 1}


def test_a_delta_table_is_refused_and_a_linked_folder_is_read():
    for folder in "top", "far":
        Path(folder).mkdir()
        write(f"{folder}/a.csv", clicks(50, len(folder) + ord(folder[0])))
    Path("top/more").symlink_to("../far")
    Path("far/back").symlink_to("../top")
    assert leanline.train("top", **FIXED).rows == 100
    Path("top/_delta_log").mkdir()
    with pytest.raises(leanline.DataError, match="a Delta table"):
        leanline.train("top")


@pytest.mark.parametrize("gap", ["\x01", " "])
def test_hive_text(gap):
    lines = [gap.join(cells) for cells in (("1", "\\N", "3"), ("0", "web", "\\N"))] * 20
    model = leanline.train(write("000000_0", "\n".join(lines)), label="c1", category="*", **FIXED)
    assert weights(model).keys() - {"(intercept)"} == {"c2=web", "c3=3"}


def test_a_model_with_no_feature_is_an_error():
    with pytest.raises(leanline.DataError, match="no feature"):
        leanline.train(write("a.csv", "label\n1\n0\n"), **FIXED)


def test_rows_that_equal_a_header_of_numbers_are_rows():
    path = write("a.csv", "0,1,2\n" + "0,1,2\n1,0,2\n" * 10)
    assert leanline.train(path, label="0", header=True, **FIXED).rows == 20


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("a.vw", "17\t1 |f a", {"f^a": 1}),
        ("a.vw", "1 |f url:http://x.example/a", {"f^url=http://x.example/a": 1}),
        ("a.vw", "1 |f:2 city:Oslo a", {"f^city=Oslo": 1, "f^a": 2}),
        ("a.svm", "1:3 0:1 6:1", {"0": 3, "6": 3}),
        ("a.svm", "1 age:0.5 7:1", {"age": 0.5, "7": 1}),
        ("a.ffm", "1\t0:7:1\t1:12:0.5", {"0^7": 1, "1^12": 0.5}),
    ],
)
def test_sparse_lines_mean_what_their_writers_do(name, line, expected):
    assert values(write(name, f"{line}\n")) == expected


def test_a_name_with_a_caret_scores_from_a_dict():
    model = leanline.train(write("a.vw", "1 |s w^the\n-1 | a^b\n" * 9), **FIXED)
    found = [model.predict_one({name: 1}) for name in ("s^w^the", "a^b")]
    assert found == model.predict("a.vw")[:2].tolist()


def test_the_first_real_error_is_shown_when_every_row_is_bad():
    with pytest.raises(leanline.DataError, match=r"line 1: .*'3:x'"):
        leanline.train(write("a.svm", "1 3:x\n" * 5))


def in_tar():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.add(write("inner.csv", TEXT))
    return buffer.getvalue()


ZSTD = pa.compress(TEXT, "zstd", asbytes=True)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: pyarrow.feather.write_feather(TABLE, path),
        lambda path: pyarrow.orc.write_table(TABLE, path),
        lambda path: write(path, pa.compress(TEXT, "lz4", asbytes=True)),
        lambda path: write(path, struct.pack("<III", 0x184D2A50, 4, len(ZSTD)) + ZSTD),
    ],
    ids=["feather", "orc", "lz4", "pzstd"],
)
def test_what_arrow_can_read_is_read(save):
    save("data")
    assert weights(leanline.train("data", **FIXED)) == weights(leanline.train(ROWS, **FIXED))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (in_tar, "tar"),
        (lambda: b"Obj\x01" + bytes(99), "Avro"),
        (lambda: b"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", "--long|`long`"),
    ],
)
def test_what_it_cannot_is_named(content, name):
    with pytest.raises(leanline.DataError, match=name):
        leanline.train(write("data", content()))


def test_chunked_readers():
    expected, path = weights(leanline.train(ROWS, **FIXED)), write("a.csv", TEXT)
    pq.write_table(TABLE, "a.parquet")
    for chunks in pd.read_csv(path, chunksize=70), pq.ParquetFile("a.parquet").iter_batches(70):
        assert weights(leanline.train(chunks, **FIXED)) == expected


def test_a_weight_without_its_label_is_a_bad_row():
    with pytest.raises(leanline.DataError, match="line 1: the label ':2' is not a number"):
        leanline.train(write("a.svm", ":2 6:1\n" + "1:2 6:1\n0:2 7:1\n" * 9), **FIXED)


@pytest.mark.parametrize("text", ["at,label\n2027-03-01 09:30:00,{}\n", "label\tat\n{}\t09:30\n"])
def test_times_do_not_make_a_table_svmlight(text):
    header, row = text.splitlines(True)
    path = write("data", header + row.format(0) * 9 + row.format(1))
    assert list(leanline.train(path, **FIXED).columns) == ["at"]
