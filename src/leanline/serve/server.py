"""The routes: POST /predict, GET /health and GET /metrics."""

import logging
import socket
import threading
import time
from pathlib import Path

import prometheus_client as prometheus
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from leanline.errors import DataError, UsageError
from leanline.serve.follower import Follower

log = logging.getLogger("leanline")

LARGEST_BODY = 16 << 20
LARGEST_INLINE = 128 << 10
"""A larger body is scored on a thread, so that it does not hold up the small ones."""

_BUCKETS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class _Meters:
    def __init__(self, follower: Follower) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        requests = prometheus.Counter(
            "leanline_requests", "Requests to /predict", ["status"], registry=registry
        )
        self.requests = {status: requests.labels(status) for status in (200, 400, 413)}
        self.rows = prometheus.Counter("leanline_rows", "Rows scored", registry=registry)
        self.unknown = prometheus.Counter(
            "leanline_unknown_fields", "Unknown fields, once a request", registry=registry
        )
        self.seconds = prometheus.Histogram(
            "leanline_request_seconds",
            "Time to score a request",
            buckets=_BUCKETS,
            registry=registry,
        )
        for name, about, read in (
            ("rows", "Rows that the model has learned", lambda: follower.answerer.facts["rows"]),
            ("nonzeros", "Its non-zero weights", lambda: follower.answerer.facts["nonzeros"]),
            ("loaded_timestamp_seconds", "When it was loaded", lambda: follower.loaded_at),
            ("reloads", "Models swapped in", lambda: follower.reloads),
            ("reload_failures", "Model files refused", lambda: follower.failures),
        ):
            prometheus.Gauge(f"leanline_model_{name}", about, registry=registry).set_function(read)


async def _read_body(request: Request) -> bytes | None:
    """None as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        return None
    parts, size = [], 0
    async for part in request.stream():
        parts.append(part)
        if (size := size + len(part)) > LARGEST_BODY:
            return None
    return b"".join(parts)


def make_app(follower: Follower) -> Starlette:
    meters = _Meters(follower)

    def refusal(status: int, message: str) -> Response:
        meters.requests[status].inc()
        return JSONResponse({"error": message.encode(errors="replace").decode()}, status)

    async def predict(request: Request) -> Response:
        try:
            body = await _read_body(request)
            if body is None:
                return refusal(413, "the body is over the limit of 16 MiB")
            began, answer = time.perf_counter(), follower.answerer.answer
            predictions, unknown = (
                answer(body)
                if len(body) <= LARGEST_INLINE
                else await run_in_threadpool(answer, body)
            )
        except (DataError, ClientDisconnect) as error:
            return refusal(400, str(error))
        meters.seconds.observe(time.perf_counter() - began)
        meters.requests[200].inc()
        meters.rows.inc(len(predictions))
        if not unknown:
            return JSONResponse({"predictions": predictions})
        meters.unknown.inc(len(unknown))
        names = [name.encode(errors="replace").decode() for name in unknown]
        return JSONResponse({"predictions": predictions, "unknown_fields": names})

    async def health(request: Request) -> Response:
        model = {
            **follower.answerer.facts,
            "loaded_at": follower.loaded_at,
            "reloads": follower.reloads,
        }
        status = (
            {"status": "stale", "error": follower.error} if follower.error else {"status": "ok"}
        )
        return JSONResponse({**status, "model": model})

    async def metrics(request: Request) -> Response:
        return Response(
            prometheus.generate_latest(meters.registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    return Starlette(
        routes=[
            Route("/predict", predict, methods=["POST"]),
            Route("/health", health),
            Route("/metrics", metrics),
        ]
    )


def run_server(model: Path, host: str, port: int) -> None:
    """Listens only once the model is loaded and warm."""
    follower, stopped = Follower(model), threading.Event()
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        make_app(follower),
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=10,
    )
    threading.Thread(target=follower.follow, args=[stopped], daemon=True).start()
    log.info(
        "serving %s on http://%s:%d",
        model,
        f"[{host}]" if ":" in host else host,
        listener.getsockname()[1],
    )
    try:
        uvicorn.Server(config).run([listener])
    finally:
        stopped.set()
