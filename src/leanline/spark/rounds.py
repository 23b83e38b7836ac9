"""Cut a data frame into rounds without moving it: round r takes the r-th part of each partition."""

import contextlib
import io
from collections.abc import Iterator

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from leanline.spark.tasks import PARTITION

_PLACE = "(place)"
_PLACE_BITS = 33
"""The low bits of `monotonically_increasing_id`, which count a partition's rows."""


@contextlib.contextmanager
def pinned(df: DataFrame) -> Iterator[None]:
    """Adaptive execution cuts what comes from a shuffle differently in each job, and rows from the
    driver have no partitions until they are sent. Those are kept on the executors meanwhile."""
    with contextlib.redirect_stdout(io.StringIO()) as plan:
        df.explain()
    with contextlib.ExitStack() as stack:
        steps = plan.getvalue().partition("InMemoryRelation")[0]
        if "Exchange " in steps or "LocalTableScan" in steps:
            stack.callback(df.persist(StorageLevel.DISK_ONLY).unpersist)
            df.count()
        yield


class Partitions:
    def __init__(self, df: DataFrame) -> None:
        places = sql.monotonically_increasing_id().bitwiseAND((1 << _PLACE_BITS) - 1)
        self._df = df.withColumns({PARTITION: sql.spark_partition_id(), _PLACE: places})
        self._sizes: dict[int, int] = dict(
            map(tuple, self._df.groupBy(PARTITION).count().collect())
        )
        self.rows, self.width = sum(self._sizes.values()), len(df.columns)

    def _by_partition(self, values: dict[int, int]) -> Column:
        listed = ",".join(
            f"{values.get(partition, 0)}L" for partition in range(max(self._sizes) + 1)
        )
        return sql.expr(f"array({listed})")[sql.col(PARTITION)]

    def sample(self, rows: int) -> pa.Table:
        """Evenly spaced rows from the whole frame, partition after partition."""
        step = -(-self.rows // rows)
        chosen = self._df.where((sql.col(_PLACE) + sql.col(PARTITION)) % step == 0)
        return chosen.drop(_PLACE, PARTITION).toArrow()

    def round(self, turn: int, rounds: int) -> tuple[DataFrame, dict[int, int]]:
        """The round's rows with their partition, and each partition's count of them."""
        starts, ends = (
            {p: size * at // rounds for p, size in self._sizes.items()} for at in (turn, turn + 1)
        )
        counts = {p: ends[p] - starts[p] for p in self._sizes if ends[p] > starts[p]}
        place = sql.col(_PLACE)
        rows = self._df.where(
            (place >= self._by_partition(starts)) & (place < self._by_partition(ends))
        )
        return rows.drop(_PLACE), counts
