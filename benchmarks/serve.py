"""`leanline serve` under wrk, beside a Starlette route that only parses the same JSON."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import time

import leanline
from benchmarks.clicklog import FIELDS, chunks, click_log
from benchmarks.timing import LEANLINE, SETTINGS, show

SHARED_FIELDS = 30
"""Of 39: those of the user and the page, where the rest describe a candidate."""

BARE = """
import sys, uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

async def predict(request):
    return JSONResponse({"predictions": [0.5] * len((await request.json())["rows"])})

app = Starlette(routes=[Route("/predict", predict, methods=["POST"])])
lean = {"log_level": "warning", "access_log": False, "proxy_headers": False}
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), **lean)
"""


@contextlib.contextmanager
def serving(command):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()


def load(port: int, script) -> tuple[float, str, str]:
    command = [
        "wrk",
        "-t1",
        "-c8",
        "-d4s",
        "--latency",
        "-s",
        script,
        f"http://127.0.0.1:{port}/predict",
    ]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in out or "Socket errors" in out:
        sys.exit(out)
    rate, median, tail = (
        re.search(rf"{name}\s+(\S+)", out)[1] for name in ("Requests/sec:", " 50%", " 99%")
    )
    return float(rate), median, tail


def request(count: int, shared: int) -> dict:
    table = next(chunks(count, 3)).drop_columns("label")
    rows = {"rows": table.drop_columns(FIELDS[:shared]).to_pylist()}
    return rows | {"shared": table.select(FIELDS[:shared]).to_pylist()[0]} if shared else rows


def main(options) -> None:
    model, script, results = options.work / "served.model", options.work / "post.lua", []
    leanline.train(
        click_log(options.work, 500_000, "csv", seed=2), category="*", output=model, **SETTINGS
    )
    with (
        serving([sys.executable, "-c", BARE]) as bare,
        serving([*LEANLINE, "serve", model, "--port"]) as ours,
    ):
        for count, shared in (1, 0), (100, 0), (500, 0), (500, SHARED_FIELDS):
            body = json.dumps(request(count, shared))
            script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{body}]==]\n')
            rounds = [(load(bare, script), load(ours, script)) for _ in range(options.repeats)]
            best = [max(found) for found in zip(*rounds, strict=True)]
            for name, (rate, median, tail) in zip(("only parsing", "leanline"), best, strict=True):
                results.append(
                    [
                        name,
                        f"{count}, sharing {shared} fields" if shared else count,
                        f"{rate:,.0f}",
                        f"{rate / best[0][0]:.0%}",
                        f"{rate * count:,.0f}",
                        median,
                        tail,
                    ]
                )
    show(
        "Serving, with 8 connections",
        ["", "rows a request", "requests a second", "share", "rows a second", "p50", "p99"],
        results,
    )
