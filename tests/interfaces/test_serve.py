"""A real server on loopback."""

import contextlib
import gc
import http.client
import json
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import leanline
from leanline.serve.follower import Follower
from leanline.store import seal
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


@contextlib.contextmanager
def serving(command):
    with subprocess.Popen(
        [*command, "serve", "m", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            ready = next(line for line in process.stderr if line.startswith("serving"))
            assert "http://127.0.0.1:" in ready
            yield Client(int(ready.rpartition(":")[2]))
        finally:
            process.terminate()


@pytest.fixture
def server():
    leanline.train(ROWS, output="m", **FIXED)
    with serving(COMMAND) as client:
        yield client


def test_scores_are_those_of_predict(server, cli):
    expected = floats(cli("predict", "m", write("a.csv", ROWS)).out).tolist()
    named = {"checksum": seal.of(Path("m"))[-8:]}
    assert server.health()["model"].items() >= named.items()
    assert server.predict(ROWS * 5) == (200, {"predictions": expected * 5, **named})
    assert server.predict(ROWS[:2]) == (200, {"predictions": expected[:2], **named})
    assert server.predict([]) == (200, {"predictions": [], **named})
    assert server.predict([{**ROWS[0], "sight": 1}])[1] == {
        "predictions": expected[:1],
        "unknown_fields": ["sight"],
        **named,
    }
    assert "leanline_unknown_fields_total 1.0" in server.ask("/metrics")[1]


def test_bad_requests(server):
    for body, message in [
        ("{", "bad JSON"),
        (b"\xff", "bad JSON"),
        ("[]", "the body must be"),
        ('{"rows": [{"site": "s1"}], "context": {"ad": 1}}', "unknown key 'context'"),
        ('{"rows": [{"site": "s1"}], "shared": [1]}', '"shared" must be an object'),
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


@pytest.mark.parametrize("count", [3, 300])
@pytest.mark.parametrize("own", [{}, {"site": "s0"}, {"other": {"a": "\0"}}])
def test_shared_fields_go_into_every_row(count, own):
    model = leanline.train(ROWS, output="m", cross="site,ad", **FIXED)
    shared = {"site": "s4", "note": "good cafe\u0301"}
    rows = [{}, *({"ad": row["ad"], "price": row["price"], **own} for row in ROWS[:count])]
    for some in rows, rows[1:]:
        body = json.dumps({"rows": some, "shared": shared}).encode()
        found = Follower(Path("m")).answerer.answer(body).predictions
        assert found == [model.predict_one(shared | row) for row in some]


def test_metrics_show_the_scores_and_what_each_column_lacks(server):
    rows = [{"site": "s4", "price": 3}, {"site": "new"}, {"site": "s4"}, {"site": "s4"}]
    scores = server.predict(rows)[1]["predictions"]
    families = list(text_string_to_metric_families(server.ask("/metrics")[1]))
    found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert found["leanline_column_missing_ratio", "price"] == 0.75
    assert found["leanline_column_unseen_ratio", "site"] == 0.25
    assert found["leanline_score_bucket", "0.6"] == sum(score <= 0.6 for score in scores) == 1
    assert found["leanline_score_sum",] == pytest.approx(sum(scores))
    assert found["leanline_model_reloads_total",] == 0


@pytest.mark.parametrize(
    "sent", [b"", b"POST /pre", b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"]
)
def test_a_stalled_connection_is_dropped(sent):
    leanline.train(ROWS, output="m", **FIXED)
    code = "import leanline.serve.server as s, leanline.cli; s.PATIENCE = 0.2; leanline.cli.main()"
    with serving([sys.executable, "-c", code]) as client:
        with socket.create_connection(("127.0.0.1", client.port), timeout=60) as stalled:
            stalled.sendall(sent)
            with contextlib.suppress(ConnectionResetError):
                assert stalled.recv(1) == b""
        assert client.health()["status"] == "ok"
