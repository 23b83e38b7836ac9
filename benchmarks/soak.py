"""A drifting stream through a pipe, with checkpoints, a server beside it, and kills.

Every ad lives for a short while, a quarter of the users are new, and each site's effect wanders.
It exits 1 if memory grows, a request fails, or the model has fallen behind a fresh one.
"""

import contextlib
import http.client
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import LEANLINE, run, show

BLOCK, KILLS, SITES = 100_000, 20, 1000
TEMPLATE = np.frombuffer(b"0,s000,a00000000,u000000000\n", np.uint8)
HEADER = b"label,site,ad,user\n"
FLAGS = ["--memory", "256MB", "--checkpoint-every", "2000000", "--quiet"]
PHASES, PERIODS = np.random.default_rng(0).uniform([0, 200], [7, 2000], (SITES, 2)).T

TUNED = "learning_rate", "beta", "l1", "forget", "cross"

GROWTH = 1.15
"""Flat memory: the last quarter's peak is within this ratio of the second quarter's."""


def block(number: int) -> bytes:
    rng = np.random.default_rng(number)
    site, ad = rng.integers(SITES, size=BLOCK), 200 * number + rng.integers(5000, size=BLOCK)
    user = np.where(rng.random(BLOCK) < 0.25, 10**6 + number * BLOCK + np.arange(BLOCK), 0)
    user = user + (user == 0) * rng.integers(10**5, size=BLOCK)
    margin = np.sin(PHASES + 2 * np.pi * number / PERIODS)[site] + np.sin(ad) + np.sin(user) / 2
    rows = np.tile(TEMPLATE, (BLOCK, 1))
    rows[:, 0] += rng.random(BLOCK) < 1 / (1 + np.exp(2 - margin))
    for values, end, digits in (site, 5, 3), (ad, 15, 8), (user, 26, 9):
        values = values.astype(np.uint32)
        for at in range(end, end - digits, -1):
            values, digit = np.divmod(values, 10)
            rows[:, at] += digit.astype(np.uint8)
    return rows.tobytes()


def megabytes(process: subprocess.Popen) -> int:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) >> 8


def feed(model: Path, blocks: range, kill: bool, watch=lambda number, trainer: None) -> None:
    with subprocess.Popen(
        [*LEANLINE, "train", "-", "-o", model, *FLAGS], stdin=subprocess.PIPE
    ) as trainer:
        trainer.stdin.write(HEADER)
        for number in blocks:
            trainer.stdin.write(block(number))
            watch(number, trainer)
        if kill:
            trainer.kill()
    if not kill and trainer.returncode:
        sys.exit("the trainer failed")


class Caller(threading.Thread):
    def __init__(self, port: int) -> None:
        super().__init__()
        self.port, self.done, self.answered, self.failed = port, threading.Event(), 0, 0

    def run(self) -> None:
        body = json.dumps({"rows": [{"site": "s001", "user": "u000000007"}]})
        while not self.done.wait(0.02):
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
            self.failed += 1
            with contextlib.closing(connection), contextlib.suppress(OSError):
                connection.request("POST", "/predict", body)
                if (reply := connection.getresponse()).status == 200 and reply.read():
                    self.answered, self.failed = self.answered + 1, self.failed - 1


def frozen_loss(model: Path, blocks: range) -> float:
    with tempfile.NamedTemporaryFile(suffix=".csv") as test:
        test.writelines([HEADER, *map(block, blocks)])
        test.flush()
        return run([*LEANLINE, "evaluate", model, test.name, "--json"]).json["loss"]


def main(options) -> None:
    count, began = options.rows // BLOCK, time.monotonic()
    tenth, peaks = count // 10, np.zeros((4, 2), int)
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        live, old, fresh = (Path(folder) / name for name in ("live", "old", "fresh"))
        feed(live, range(1), kill=False)
        command = [*LEANLINE, "serve", live, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            ready = next(line for line in server.stderr if line.startswith("serving"))
            threading.Thread(target=server.stderr.read).start()
            (caller := Caller(int(ready.rpartition(":")[2]))).start()

            def watch(number, trainer):
                row = peaks[4 * number // count]
                row[:] = np.maximum(row, [megabytes(trainer), megabytes(server)])

            try:
                cuts = np.linspace(1, count - tenth, KILLS + 2).astype(int).tolist()
                for at in range(KILLS + 1):
                    feed(live, range(cuts[at], cuts[at + 1]), at < KILLS, watch)
                old.write_bytes(live.read_bytes())
                feed(live, range(count - tenth, count), False, watch)
            finally:
                caller.done.set()
                caller.join()
                server.terminate()
        seconds = time.monotonic() - began
        learned = run([*LEANLINE, "inspect", live, "--json"]).json
        feed(fresh, range(count - 2 * tenth, count - tenth), kill=False)
        losses = {"the last tenth, frozen": [], "the last tenth, learning": []}
        for model in old, fresh:
            losses["the last tenth, frozen"].append(frozen_loss(model, range(count - tenth, count)))
        feed(fresh, range(count - tenth, count), kill=False)
        for model in live, fresh:
            found = run([*LEANLINE, "inspect", model, "--json"]).json
            losses["the last tenth, learning"].append(found["last_run"]["loss"])
            print(model.name, {name: found["settings"].get(name) for name in TUNED})

    print(f"{learned['rows']:,} rows learned in {seconds:.0f} s, {learned['evicted']:,} evicted")
    print(f"{caller.answered:,} requests answered, {caller.failed} failed")
    show("Peak MB", ["quarter", "trainer", "server"], [[q + 1, *p] for q, p in enumerate(peaks)])
    show("Log loss", ["", "soaked", "fresh"], [[name, *pair] for name, pair in losses.items()])
    is_behind = any(soaked > new for soaked, new in losses.values())
    sys.exit(int(caller.failed or is_behind or (peaks[3] > GROWTH * peaks[1]).any()))
