"""A real server on loopback."""

import contextlib
import gc
import http.client
import json
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import leanline
from leanline.serve.follower import Follower
from tests.cli.test_processes import wait_for
from tests.helpers import COMMAND, FIXED, clicks, floats, write

ROWS = clicks()


class Client:
    def __init__(self, port):
        self.port = port

    def ask(self, path, body=None, headers=None):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        ) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, text if path == "/metrics" else json.loads(text)

    def predict(self, rows):
        return self.ask("/predict", json.dumps({"rows": rows}))

    def health(self):
        return self.ask("/health")[1]


@pytest.fixture
def server():
    leanline.train(ROWS, output="m", **FIXED)
    with subprocess.Popen(
        [*COMMAND, "serve", "m", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            ready = next(line for line in process.stderr if line.startswith("serving"))
            assert "http://127.0.0.1:" in ready
            yield Client(int(ready.rpartition(":")[2]))
        finally:
            process.terminate()


def test_scores_are_those_of_predict(server, cli):
    expected = floats(cli("predict", "m", write("a.csv", ROWS)).out).tolist()
    assert server.predict(ROWS * 5) == (200, {"predictions": expected * 5})
    assert server.predict(ROWS[:2]) == (200, {"predictions": expected[:2]})
    assert server.predict([]) == (200, {"predictions": []})
    assert server.predict([{**ROWS[0], "sight": 1}])[1] == {
        "predictions": expected[:1],
        "unknown_fields": ["sight"],
    }
    assert "leanline_unknown_fields_total 1.0" in server.ask("/metrics")[1]


def test_bad_requests(server):
    for body, message in [
        ("{", "bad JSON"),
        (b"\xff", "bad JSON"),
        ("[]", "the body must be"),
        ('{"rows": [{"site": "s1"}, 7]}', "row 1: a row must be an object"),
        ('{"rows": [{"site": "s1"}, {"price": "abc"}]}', "row 1: column 'price': 'abc'"),
        ('{"rows": [{"sight": "s1"}]}', "row 0: the model knows none of its fields ('sight')"),
        ('{"rows": [{"site": ' + "[" * 100_000 + "]" * 100_000 + "}]}", "nested too deeply"),
    ]:
        status, reply = server.ask("/predict", body)
        assert status == 400
        assert message in reply["error"]
    assert server.ask("/predict", b"", {"Content-Length": str(17 << 20)})[0] == 413
    assert server.ask("/predict", iter([b" " * (1 << 20)] * 16 + [b" "]))[0] == 413


def test_every_request_is_answered_across_20_swaps(server):
    model, done = leanline.load("m"), threading.Event()
    scores = {model.predict_one(ROWS[0])}

    def load():
        replies = []
        while not done.is_set():
            replies.append(server.predict(ROWS[:1]))
        return replies

    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(load) for _ in range(3)]
        try:
            for seed in range(20):
                scores.add(model.learn(clicks(20, seed), output="m").predict_one(ROWS[0]))
                wait_for(lambda: server.health()["model"]["rows"] == model.rows)
        finally:
            done.set()
    replies = [reply for client in clients for reply in client.result()]
    assert {status for status, _ in replies} == {200}
    answered = {reply["predictions"][0] for _, reply in replies}
    assert len(answered) > 1
    assert answered <= scores


def test_a_damaged_model_is_kept_out_and_health_says_so(server):
    before = server.predict(ROWS[:1])
    write("m", "damaged")
    wait_for(lambda: server.health()["status"] == "stale")
    assert "damaged" in server.health()["error"]
    assert server.predict(ROWS[:1]) == before
    leanline.train(ROWS[:50], output="m", **FIXED)
    wait_for(lambda: server.health()["status"] == "ok")


def test_a_model_that_is_swapped_out_is_freed_without_the_collector(request):
    leanline.train(ROWS, output="m", **FIXED)
    follower = Follower(Path("m"))
    request.addfinalizer(gc.enable)
    gc.disable()
    old = weakref.ref(follower.answerer.model.stored.vocabulary)
    leanline.train(ROWS[:50], output="m", **FIXED)
    follower.refresh()
    assert (follower.reloads, old()) == (1, None)


def test_a_file_that_could_not_be_loaded_is_tried_again(monkeypatch):
    leanline.train(ROWS, output="m", **FIXED)
    follower = Follower(Path("m"))
    leanline.train(ROWS[:50], output="m", **FIXED)
    with monkeypatch.context() as patch:
        patch.setattr("leanline.store.file.load_scorer", lambda *_, **__: {}["a passing fault"])
        follower.refresh()
    assert "a passing fault" in follower.error
    wait_for(lambda: follower.refresh() or not follower.error)
    assert follower.answerer.model.rows == 50


def test_the_keys_of_requests_are_not_kept():
    leanline.train(ROWS, output="m", **FIXED)
    answerer, held = Follower(Path("m")).answerer, []
    for turn in range(40):
        row = {"site": "s1", **{f"k{turn}_{key}": 1 for key in range(20_000)}}
        answerer.answer(json.dumps({"rows": [row]}).encode())
        held.append(sys.getallocatedblocks())
    assert max(held[20:]) < max(held[:20]) + 50_000
