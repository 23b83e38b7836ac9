"""Real Spark, with separate executor processes, on loopback."""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import leanline
from leanline import spark
from tests.export.targets import awkward_table
from tests.helpers import weights
from tests.interfaces.test_merge import SETTINGS, log
from tests.tune.test_crosses import table

pytestmark = pytest.mark.spark

DATA, TEST = log(80_000, "logistic", 0), log(30_000, "logistic", 1)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    from pyspark.sql import SparkSession

    scratch = str(tmp_path_factory.mktemp("spark"))
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, SPARK_WORKER_DIR=scratch
    )
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": scratch,
    }
    with (
        SparkSession.builder.master("local-cluster[2,1,1024]")
        .config(map=options)
        .getOrCreate() as session
    ):
        yield session


@pytest.fixture(scope="module")
def frame(session, tmp_path_factory):
    """Uneven partitions, one of them empty."""
    folder, cuts = tmp_path_factory.mktemp("parts"), [0, 0, 10, 10_000, 40_000, 80_000]
    frames = []
    for at, (first, last) in enumerate(itertools.pairwise(cuts)):
        pq.write_table(DATA[first:last], folder / f"{at}.parquet")
        frames.append(session.read.parquet(str(folder / f"{at}.parquet")))
    return frames[0].union(frames[1]).union(frames[2]).union(frames[3]).union(frames[4])


def test_training_ends_near_one_machine_and_can_go_on_there(frame):
    model = spark.train(frame, label="label", category="*")
    assert model.rows == len(DATA)
    assert (
        model.evaluate(TEST).loss < 1.005 * leanline.train(DATA, category="*").evaluate(TEST).loss
    )
    assert model.learn(TEST).rows == len(DATA) + len(TEST)


def test_a_task_that_fails_once_changes_nothing(frame, tmp_path):
    marker, start = str(tmp_path / "failed"), leanline.train(TEST, **SETTINGS)

    def flaky(batches):
        from pathlib import Path

        from pyspark import TaskContext

        task = TaskContext.get()
        for at, batch in enumerate(batches):
            # Stages are numbered in order, and the first two here only count and sample.
            stages = Path(f"{marker}-{task.stageId()}")
            stages.touch()
            if (
                at == 2
                and len(list(stages.parent.glob("failed-*"))) > 2
                and not Path(marker).exists()
            ):
                Path(marker).touch()
                raise RuntimeError("this task fails once")
            yield batch

    retried = spark.train(frame.mapInArrow(flaky, frame.schema), resume=start, rounds=2)
    assert (tmp_path / "failed").exists()
    assert weights(retried) == weights(spark.train(frame, resume=start, rounds=2))
    assert (start.rows, retried.rows) == (len(TEST), len(TEST) + len(DATA))


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_predictions_equal_the_model_s(frame, loss):
    model = leanline.train(log(2000, loss, 2), loss=loss, **SETTINGS)
    scored = spark.predict(model, frame).toArrow()
    assert scored.column_names == [*DATA.column_names, "prediction"]
    np.testing.assert_array_equal(scored["prediction"], model.predict(scored))


def test_refusals(session, frame):
    with pytest.raises(leanline.UsageError, match="fobos"):
        spark.train(frame, method="fobos")
    with pytest.raises(leanline.DataError, match="grouped by label"):
        spark.train(frame.orderBy("label"), **SETTINGS)
    bad = session.createDataFrame(
        pa.table({"label": ["maybe"], **DATA[:1].drop_columns("label").to_pydict()})
    )
    with pytest.raises(leanline.DataError, match="the label 'maybe'"):
        spark.train(bad, resume=leanline.train(TEST, **SETTINGS), rounds=1)


def test_a_frame_from_a_shuffle_gives_all_its_rows(session, frame):
    from pyspark.sql.functions import rand

    sizes = {"advisoryPartitionSizeInBytes": "1m", "coalescePartitions.minPartitionSize": "1m"}
    for name, size in sizes.items():
        session.conf.set(f"spark.sql.adaptive.{name}", size)
    assert spark.train(frame.orderBy(rand(0)), rounds=2, **SETTINGS).rows == len(DATA)


def test_a_frame_that_changes_between_readings_is_refused(frame):
    def thinned(batches):
        from pyspark import TaskContext

        return (batch[TaskContext.get().stageId() :] for batch in batches)

    with pytest.raises(leanline.DataError, match="other rows at another reading"):
        spark.train(frame.mapInArrow(thinned, frame.schema), rounds=1, **SETTINGS)


def test_crosses_are_found_and_columns_can_come_and_go(session):
    rows = table().assign(id=range(8000))
    first = session.createDataFrame(pa.table(rows.drop(columns="f")))
    model = spark.train(first, ignore=["id"], rounds=2)
    assert model.settings["cross"] == ("a,b",)
    model = spark.train(session.createDataFrame(pa.table(rows)), resume=model, rounds=1)
    assert set(model.columns) == set("abcdef")


def test_the_sql_export_scores_as_the_model_does(session):
    table, test = awkward_table(600, 0), awkward_table(100, 1)
    crosses = [table.column_names[1:3], ["select", "Price"]]
    model = leanline.train(table, cross=crosses, learning_rate=0.3, beta=1, l1=0)
    model.export("scorer.sql", dialect="spark")
    instants = test["at"].cast(pa.timestamp("us", "UTC"))
    numbered = test.set_column(5, "at", instants).append_column("n", [np.arange(len(test))])
    pq.write_table(numbered, path := Path("input.parquet").absolute())
    session.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    session.read.parquet(str(path)).createOrReplaceTempView("input")
    session.sql(Path("scorer.sql").read_text())
    found = [
        row[0] for row in session.sql("SELECT prediction FROM predictions ORDER BY n").collect()
    ]
    session.conf.unset("spark.sql.session.timeZone")
    assert found == pytest.approx(model.predict(test).tolist(), abs=1e-9)
