"""The routes: POST /predict, GET /health and GET /metrics."""

import asyncio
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
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from leanline.errors import DataError, UsageError
from leanline.serve.follower import Follower
from leanline.serve.meters import Meters

log = logging.getLogger("leanline")

LARGEST_BODY = 16 << 20
LARGEST_INLINE = 128 << 10
"""A larger body is scored on a thread, so that it does not hold up the small ones."""

PATIENCE = 20.0
"""The seconds in which a connection must bring a whole request."""


class _Impatient(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """Uvicorn's own waits for ever for a request that has begun, or for the first."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._since = self.loop.time()
        self._watch()

    def on_response_complete(self) -> None:
        self._since = self.loop.time()
        super().on_response_complete()

    def _watch(self) -> None:
        cycle, left = self.cycle, self._since + PATIENCE - self.loop.time()
        if left > 0 or (cycle and not cycle.more_body and not cycle.response_started):
            self._timer = self.loop.call_later(max(left, 1), self._watch)
        else:
            self.transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(error)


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
    meters = Meters(follower)

    def refusal(status: int, message: str) -> Response:
        meters.requests[status].inc()
        return JSONResponse({"error": message.encode(errors="replace").decode()}, status)

    async def predict(request: Request) -> Response:
        try:
            body = await _read_body(request)
            if body is None:
                return refusal(413, "the body is over the limit of 16 MiB")
            began, answerer = time.perf_counter(), follower.answerer
            if len(body) <= LARGEST_INLINE:
                answer = answerer.answer(body)
            else:
                answer = await run_in_threadpool(answerer.answer, body)
        except (DataError, ClientDisconnect) as error:
            return refusal(400, str(error))
        meters.note(answer, len(body), time.perf_counter() - began)
        reply = {"predictions": answer.predictions, "checksum": answerer.scorer.checksum}
        if answer.unknown:
            reply["unknown_fields"] = [n.encode(errors="replace").decode() for n in answer.unknown]
        return JSONResponse(reply)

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
        http=_Impatient,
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
