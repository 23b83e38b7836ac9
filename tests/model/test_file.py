import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import leanline
from tests.helpers import FIXED, ROLES, clicks, vw_text, weights, write

DATA = Path(__file__).parents[1] / "data"


def test_one_run_three_files_resumes_and_single_rows_agree_bit_for_bit():
    rows, settings = clicks(900), {**FIXED, **ROLES, "min_count": 2}
    whole = weights(leanline.train(write("all.csv", rows), **settings))
    parts = [
        write(f"{i}.csv", rows[a:b]) for i, (a, b) in enumerate([(0, 7), (7, 500), (500, 900)])
    ]
    assert weights(leanline.train(parts, **settings)) == whole

    leanline.train(parts[0], output="m", **settings)
    for part in parts[1:]:
        leanline.train(part, resume="m", output="m")
    assert weights(leanline.load("m")) == whole

    model = leanline.Model(**settings)
    for row in rows:
        model.learn_one(row, row["label"])
    assert weights(model) == whole


def test_damage_anywhere_is_noticed():
    leanline.train(write("a.vw", vw_text(8)), output="m", **FIXED)
    whole = Path("m").read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]:
            with pytest.raises(leanline.ModelError):
                leanline.load(write("damaged", damaged))


def test_a_newer_format_says_to_upgrade():
    leanline.train(clicks(), output="m", **FIXED)
    with pytest.raises(leanline.ModelError, match=r"format 3.*Upgrade"):
        leanline.load(
            write("m", Path("m").read_bytes().replace(b"model, format 2", b"model, format 3"))
        )


def test_a_model_with_other_keys_is_refused(monkeypatch):
    leanline.train(clicks(), output="m", **FIXED)
    monkeypatch.setattr("leanline.store.file.seed_and_group", lambda name: (1, 1))
    with pytest.raises(leanline.ModelError, match="other feature keys"):
        leanline.load("m")


def test_the_file_is_plain_parquet():
    leanline.train(clicks(), output="m", **FIXED)
    assert b"site=s1" in pq.read_table("m")["name"].to_pylist()


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_copies_are_whole_and_independent(duplicate):
    model = leanline.train(clicks())
    twin = duplicate(model)
    assert weights(twin.learn(clicks(seed=1))) != weights(model)
    assert weights(twin) == weights(model.learn(clicks(seed=1)))
    assert duplicate(leanline.Model(l1=2)).settings["l1"] == 2


@pytest.mark.parametrize(
    "change",
    [
        {"method": "rda"},
        {"label": "y"},
        {"number": "site"},
        {"schedule": "sqrt"},
        {"classes": "0,1,2"},
        {"loss": "hinge"},
        {"positive": 0},
        {"intercept": False},
    ],
)
def test_resuming_refuses_a_contradiction(change):
    leanline.train(clicks(), output="m", **FIXED)
    with pytest.raises(leanline.UsageError, match="contradicts the model"):
        leanline.train(clicks(), resume="m", **change)


def test_resuming_takes_what_agrees_and_what_may_change():
    leanline.train(clicks(), output="m", **FIXED)
    model = leanline.train(
        clicks(),
        resume="m",
        method="ftrl",
        loss="logistic",
        category="site",
        max_weights=3,
        **FIXED,
    )
    assert (model.rows, model.nonzeros) == (800, 3)


def test_a_model_of_format_1_opens_whole():
    """It was saved in the middle of a race, with every role, a cross and a sketch."""
    expected = json.loads((DATA / "format-1.json").read_text())
    model = leanline.load(DATA / "format-1.model")
    assert model.predict(expected["rows"]).tolist() == pytest.approx(expected["scores"], rel=1e-12)
    model.learn(expected["rows"])
    assert model.predict(expected["rows"]).tolist() == pytest.approx(expected["after"], rel=1e-9)
    sparse = leanline.load(DATA / "format-1.parquet")
    assert sparse.predict_one({"user^u1": 1, "ad^a3": 1}) == pytest.approx(expected["export"])


def test_a_model_of_format_2_opens_whole():
    """It has every role, other parts than the usual, a cross, forgetting, a mean and a sketch."""
    expected = json.loads((DATA / "format-2.json").read_text())
    model, rows = leanline.load(DATA / "format-2.model"), expected["rows"]
    assert model.predict(rows).tolist() == pytest.approx(expected["scores"], rel=1e-12)
    assert model.learn(rows).predict(rows).tolist() == pytest.approx(expected["after"], rel=1e-9)
    export = leanline.load(DATA / "format-2.parquet")
    assert export.predict(rows).tolist() == pytest.approx(expected["export"], rel=1e-12)


def test_a_model_can_be_saved_as_the_program_ends():
    program = "import atexit, leanline; atexit.register(leanline.train('a.vw').save, 'm')"
    write("a.vw", vw_text(50))
    subprocess.run([sys.executable, "-c", program], check=True)
    assert leanline.load("m").rows == 50
