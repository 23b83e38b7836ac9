import gzip
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import leanline
from leanline.learn.methods import METHODS
from tests.helpers import (
    FIXED,
    FLAGS,
    ROOT,
    clicks,
    column,
    csv_text,
    floats,
    vw_text,
    weights,
    write,
)


@pytest.fixture
def trained(cli):
    cli("train", write("a.csv", clicks()), "-o", "m", *FLAGS)
    return leanline.load("m")


def test_the_readme_s_example(cli):
    result = cli("train", ROOT / "examples/adult.csv.gz", "--label", "income", "-o", "m", "--json")
    assert result.json["rows"] == 32_561
    assert result.json["loss"] < 0.31
    assert {"skipped", "features", "nonzeros", "auc", "settings"} <= result.json.keys()
    assert "positive class '>50K'" in result.err
    assert "number     age, fnlwgt" in result.err
    assert "tuned: --learning-rate" in result.err


def test_options_may_come_before_the_data(cli):
    cli(
        "train",
        "--category",
        "ad",
        "--cross",
        "site,ad",
        "--no-intercept",
        write("a.csv", clicks()),
        "-o",
        "m",
        "--quiet",
    )
    assert leanline.load("m").columns["ad"] == "category"


def test_predict_round_trips_every_digit(cli, trained):
    expected = trained.predict("a.csv").tolist()
    out = cli("predict", "m", "a.csv", "--keep", "site").out
    assert (floats(out).tolist(), column(out, "site")) == (
        expected,
        [row["site"] for row in clicks()],
    )
    cli("predict", "m", "a.csv", "-o", "p.parquet")
    assert pq.read_table("p.parquet").to_pydict() == {"prediction": expected}


def test_softmax_predictions_have_a_column_for_each_class(cli):
    cli("train", write("a.csv", clicks()), "--label", "site", "-o", "m")
    out = cli("predict", "m", "a.csv").out
    assert out.startswith("prediction,s0,s1,s2,s3,s4\n")
    assert column(out) == leanline.load("m").predict("a.csv").tolist()
    assert cli("evaluate", "m", "a.csv", "--json").json["accuracy"] > 0.25


def test_evaluate_agrees_with_scikit_learn(cli, trained):
    rows = clicks(seed=1)
    scores = cli("evaluate", "m", write("t.csv", rows), "--json").json
    labels, predictions = [row["label"] for row in rows], trained.predict(rows)
    assert scores["rows"] == 400
    assert scores["loss"] == pytest.approx(metrics.log_loss(labels, predictions))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(labels, predictions))


def test_inspect(cli, trained):
    found = cli("inspect", "m", "--json").json
    assert (found["rows"], found["features"], found["nonzeros"]) == (
        400,
        trained.features,
        trained.nonzeros,
    )
    assert found["columns"] == {
        "site": "category",
        "ad": "number",
        "price": "number",
        "note": "text",
    }
    assert next(iter(found["importance"])) == "site"
    assert "site=s4" in cli("inspect", "m").out


def test_users_text_stays_text(cli):
    names = ["<script>alert(1)</script>", "[bold]x[/nothing]", "a\x1b[31mb"]
    write("a.csv", [{"label": 1, "<i>": name} for name in names] * 5)
    cli("train", "a.csv", "-o", "m", "--report", "train.html", *FLAGS)
    cli("evaluate", "m", "a.csv", "--report", "evaluate.html")
    for page in (Path(name).read_text() for name in ("train.html", "evaluate.html")):
        assert "&lt;i&gt;=&lt;script&gt;" in page
        assert "<script" not in page
        assert "http" not in page.replace("http-equiv", "")
        assert page.count("<img") >= 2
    shown = cli("inspect", "m").out
    assert "[bold]x[/nothing]" in shown
    assert "\x1b[31m" not in shown


def test_compare_reports_what_train_would_give(cli):
    found = cli("compare", write("a.vw", vw_text(3000)), "--json", "--plot", "c.svg").json
    assert {result["method"] for result in found["results"]} == set(METHODS)
    for result in found["results"][3::7]:
        alone = leanline.train("a.vw", method=result["method"], **result["settings"])
        assert (alone.nonzeros, alone.last_run.loss) == (result["nonzeros"], result["loss"])
    assert found["smallest"]["nonzeros"] < found["features"] / 4
    assert "<svg" in Path("c.svg").read_text()
    assert "smallest within 1%" in cli("compare", "a.vw", "--method", "rda").out


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ragged.csv", csv_text(clicks()) + "1,2\n"),
        ("label.csv", csv_text(clicks()) + "x,s1,1,1,a\n"),
        ("cut.csv.gz", gzip.compress(csv_text(clicks()).encode())[:-99]),
    ],
    ids=range(3),
)
def test_bad_data_is_one_message_and_leaves_the_model_untouched(cli, trained, name, content):
    before = Path("m").read_bytes()
    said = cli("train", write(name, content), "-o", "m", "--quiet", status=1).err
    assert said.startswith(f"leanline: {name}")
    assert said.count("\n") == 1
    assert Path("m").read_bytes() == before
    assert {path.name for path in Path().iterdir()} == {"a.csv", "m", name}


def test_a_late_bad_row_saves_the_progress_and_says_how_to_go_on(cli):
    text = vw_text(3000)
    said = cli("train", write("a.vw", text + "oops | a\n" + text), "-o", "m", *FLAGS, status=1).err
    assert "--resume m.partial" in said
    assert not Path("m").exists()
    assert (
        cli("train", "a.vw", "-o", "m", "--resume", "m.partial", "--skip-bad-rows", "--json").json[
            "skipped"
        ]
        == 1
    )
    assert weights(leanline.load("m")) == weights(leanline.train(write("b.vw", text * 2), **FIXED))


def test_with_checkpoints_an_existing_model_is_resumed_unless_overwritten(cli, trained):
    command = [
        "train",
        write("b.csv", clicks(seed=1)),
        "-o",
        "m",
        "--checkpoint-every",
        "60s",
        "--json",
    ]
    assert cli(*command).json["total_rows"] == 800
    assert cli(*command, "--overwrite").json["total_rows"] == 400
    write("m", "damaged")
    cli(*command, status=1)
    assert Path("m").read_text() == "damaged"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train a.csv -o missing/m", 2, "does not exist"),
        ("train a.csv -o a.csv", 2, "would overwrite"),
        ("train a.csv -o n --predictions n", 2, "would overwrite"),
        ("predict m a.csv -o m", 2, "would overwrite"),
        ("train a.csv --method sgd --l1 1", 2, "no use"),
        ("train a.csv --resume m --method rda", 2, "contradicts"),
        ("train a.csv --checkpoint-every 5s", 2, "needs -o"),
        ("train a.csv -o n --checkpoint-every soon", 2, "not a time"),
        ("train a.csv --lerning-rate 1", 2, "lerning"),
        ("train", 2, "DATA requires an argument"),
        ("export m -o w.txt", 2, ".parquet .py .sql .onnx .csv .json"),
        ("predict m a.csv -o p.json", 2, "plain .csv, or .parquet"),
        ("train a.csv --predictions p.csv.gz", 2, "plain .csv, or .parquet"),
        ("train nowhere.csv", 1, "no such file"),
        ("predict a.csv a.csv", 1, "not a leanline model"),
        ("predict m a.csv --keep nothing", 1, "no column 'nothing'"),
        ("inspect nowhere", 1, "No such file"),
    ],
)
def test_refusals(cli, trained, arguments, status, message):
    assert message in cli(*arguments.split(), status=status).err


def test_a_read_only_folder_is_refused_before_training(cli, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # root may write anywhere
    assert "read-only" in cli("train", write("a.csv", "broken"), "-o", "m", status=2).err


def test_a_missing_extra_says_what_to_install(cli, trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install 'prometheus-client" in cli("serve", "m", status=2).err


def test_help_imports_neither_numba_nor_arrow():
    code = """import sys, leanline.cli
leanline.cli.run(["train", "--help"])
print(sorted({"numba", "pyarrow", "numpy"} & set(sys.modules)))"""
    out = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert "--learning-rate" in out
    assert out.endswith("[]\n")
