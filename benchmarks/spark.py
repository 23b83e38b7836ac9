"""leanline on Spark beside one machine, and beside Spark ML's logistic regression."""

import os
import sys

import pyarrow.parquet as pq
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import FeatureHasher
from pyspark.ml.functions import vector_to_array
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import leanline
from benchmarks.clicklog import FIELDS, click_log
from benchmarks.timing import SETTINGS, best_calls, show
from leanline import spark

LOOPBACK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def partitioned(data, count: int):
    """The log as `count` files, in order."""
    folder = data.with_name(f"{data.stem}-in-{count}")
    if not folder.exists():
        table = pq.read_table(data)
        folder.mkdir()
        for at in range(count):
            pq.write_table(
                table[len(table) * at // count : len(table) * (at + 1) // count],
                folder / f"{at:02}.parquet",
            )
    return str(folder)


def main(options) -> None:
    data = click_log(options.work, options.rows, "parquet")
    test = click_log(options.work, 500_000, "parquet", seed=2)
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    sizes = {
        "spark.driver.memory": "8g",
        "spark.sql.files.openCostInBytes": str(1 << 30),
        "spark.sql.files.maxPartitionBytes": str(1 << 30),
    }
    session = SparkSession.builder.master("local[2]").config(map=LOOPBACK | sizes).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    frames = {count: session.read.parquet(partitioned(data, count)) for count in (8, 32)}
    hasher = FeatureHasher(numFeatures=1 << 20, inputCols=FIELDS, outputCol="features")
    # A normal prior of variance 0.1 on each weight, which is close to that of the planted model.
    regression = LogisticRegression(regParam=10 / options.rows, standardization=False)
    calls = {
        "Spark ML, 8 partitions": lambda: regression.fit(hasher.transform(frames[8])),
        "one machine": lambda: leanline.train(data, category="*", **SETTINGS),
        **{
            f"leanline, {n} partitions": lambda df=df: spark.train(df, category="*", **SETTINGS)
            for n, df in frames.items()
        },
    }

    def scores(model):
        if isinstance(model, leanline.Model):
            return model.evaluate(test).loss, f"{model.nonzeros:,}"
        scored = model.transform(hasher.transform(session.read.parquet(str(test))))
        loss = scored.select(
            sql.avg(-sql.log(vector_to_array("probability")[sql.col("label").cast("int")]))
        ).first()[0]
        return loss, f"{model.coefficients.numNonzeros():,}"

    found = best_calls(
        {
            name: call
            for name, call in calls.items()
            if options.only in name or name == "one machine"
        },
        1,
    )
    show(
        f"{options.rows:,} rows of Parquet",
        ["", "seconds", "test log loss", "non-zeros"],
        [[name, f"{s:.1f}", *scores(m)] for name, (s, m) in found.items()],
    )
    session.stop()
