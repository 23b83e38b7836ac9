"""What `/metrics` shows. Whatever is costly is worked out when it is asked for."""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from leanline.errors import DataError
from leanline.model.coverage import coverage
from leanline.read.dicts import dict_batch
from leanline.serve.answers import Answer
from leanline.serve.follower import Follower
from leanline.serve.requests import Candidates

RECENT_ROWS, RECENT_BYTES, ROWS_A_REQUEST = 1024, 4 << 20, 256
MOST_COLUMNS, WAITING_SCORES = 1000, 4096
_SECONDS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
_SMALL = (1e-4, 3e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
_CHANCES = (*_SMALL, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.99, 1.0)
_SIZES = tuple(float(f"{lead}e{power}") for power in range(-2, 7) for lead in (1, 3))
_VALUES = (*(-size for size in reversed(_SIZES)), 0.0, *_SIZES)


class Meters(Collector):
    """For the server's own thread."""

    def __init__(self, follower: Follower) -> None:
        self._follower, self.registry = follower, prometheus.CollectorRegistry()
        own: dict[str, Any] = {"registry": self.registry}
        requests = prometheus.Counter(
            "leanline_requests", "Requests to /predict", ["status"], **own
        )
        self.requests = {status: requests.labels(status) for status in (200, 400, 413)}
        self._rows = prometheus.Counter("leanline_rows", "Rows scored", **own)
        self._unknown = prometheus.Counter(
            "leanline_unknown_fields", "Unknown fields, once a request", **own
        )
        self._seconds = prometheus.Histogram(
            "leanline_request_seconds", "Time to score a request", buckets=_SECONDS, **own
        )
        is_chance = follower.answerer.scorer.plan.loss.name in ("logistic", "softmax")
        self._edges = np.array(_CHANCES if is_chance else _VALUES)
        self._counts, self._total, self._waiting = (
            np.zeros(len(self._edges) + 1),
            0.0,
            list[float](),
        )
        self._recent: collections.deque[tuple[Candidates, int]] = collections.deque()
        self._recent_rows = self._recent_bytes = 0
        self.registry.register(self)

    def note(self, answer: Answer, size: int, seconds: float) -> None:
        self.requests[200].inc()
        self._seconds.observe(seconds)
        self._rows.inc(len(answer.scores))
        if answer.unknown:
            self._unknown.inc(len(answer.unknown))
        self._waiting += answer.scores
        if len(self._waiting) > WAITING_SCORES:
            self._count_scores()
        if answer.scores:
            self._remember(answer.request, size)

    def _count_scores(self) -> None:
        scores, self._waiting = np.array(self._waiting), []
        self._counts += np.bincount(self._edges.searchsorted(scores), minlength=len(self._counts))
        self._total += scores.sum()

    def _remember(self, request: Candidates, size: int) -> None:
        request.rows = request.rows[:: (len(request.rows) - 1) // ROWS_A_REQUEST + 1]
        size += len(str(request.shared)) * len(request.rows) if request.shared else 0
        self._recent.append((request, size))
        self._recent_rows += len(request.rows)
        self._recent_bytes += size
        while self._recent_rows > RECENT_ROWS or self._recent_bytes > RECENT_BYTES:
            request, size = self._recent.popleft()
            self._recent_rows -= len(request.rows)
            self._recent_bytes -= size

    def collect(self) -> Iterator[Any]:
        follower, scorer = self._follower, self._follower.answerer.scorer
        for family, name, about, value in (
            (GaugeMetricFamily, "rows", "Rows that the model has learned", scorer.rows),
            (GaugeMetricFamily, "nonzeros", "Its non-zero weights", scorer.nonzeros()),
            (GaugeMetricFamily, "loaded_timestamp_seconds", "When it came", follower.loaded_at),
            (CounterMetricFamily, "reloads", "Models swapped in", follower.reloads),
            (CounterMetricFamily, "reload_failures", "Model files refused", follower.failures),
        ):
            yield family(f"leanline_model_{name}", about, value=value)
        self._count_scores()
        ends = [*map(str, self._edges.tolist()), "+Inf"]
        buckets = list(zip(ends, self._counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily("leanline_score", "Predictions", buckets, self._total)
        yield from self._columns()

    def _columns(self) -> Iterator[GaugeMetricFamily]:
        missing, unseen = (
            GaugeMetricFamily(f"leanline_column_{name}_ratio", about, labels=["column"])
            for name, about in (
                ("missing", "The share of the latest rows that lack this column"),
                ("unseen", "The share of its latest values that have no weight"),
            )
        )
        rows = [row for request, _ in self._recent for row in request.whole(request.rows)]
        chosen, scorer = np.arange(len(rows), dtype=np.int32), self._follower.answerer.scorer
        with contextlib.suppress(DataError):  # they were sent for an earlier model
            found = coverage(scorer, dict_batch(rows), chosen) if rows else {}
            for name, shares in list(found.items())[:MOST_COLUMNS]:
                missing.add_metric([name], shares.missing)
                unseen.add_metric([name], shares.unseen)
        yield from (missing, unseen)
