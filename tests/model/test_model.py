"""The Python interface as an object: threads, Ctrl-C, and how it shows itself."""

import cProfile
import inspect
import multiprocessing
import pickle
import pstats
import pydoc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import leanline
from tests.helpers import FIXED, ROLES, clicks, weights, write


def test_predicting_never_changes_a_model():
    model = leanline.train(clicks(50))
    before = pickle.dumps(model)
    for row in clicks(seed=1):
        model.predict_one({**row, "new": 1})
    model.evaluate(clicks(seed=2))
    assert pickle.dumps(model) == before


def test_many_threads_predict_while_one_learns():
    rows = clicks(3000)
    model = leanline.train(rows[:10], memory="64KB", **FIXED, **ROLES)

    def learn():
        for first in range(10, 3000, 10):
            model.learn(rows[first : first + 9])
            model.learn_one(rows[first + 9], rows[first + 9]["label"])

    def predict():
        return [
            p for row in rows[:300] for p in (model.predict_one(row), *model.predict([row] * 3))
        ]

    with ThreadPoolExecutor(4) as pool:
        learning, *predicting = [pool.submit(work) for work in (learn, predict, predict, predict)]
    learning.result()
    assert all(0 < p < 1 for future in predicting for p in future.result())
    assert weights(model) == weights(leanline.train(rows, memory="64KB", **FIXED, **ROLES))


def test_ctrl_c_leaves_the_model_usable_and_its_count_true(request):
    # A shell starts its background jobs with this signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    rows = clicks(20_000)

    def interrupted():
        for at, row in enumerate(rows):
            if at == 15_000:
                signal.raise_signal(signal.SIGINT)
            yield row

    model = leanline.Model(**FIXED, **ROLES)
    with pytest.raises(KeyboardInterrupt):
        model.learn(interrupted())
    assert 0 < model.rows < len(rows)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert weights(model.learn(rows[model.rows :])) == weights(
        leanline.train(rows, **FIXED, **ROLES)
    )


def test_a_bad_single_row_changes_nothing():
    model = leanline.train(clicks(50), **FIXED)
    before = pickle.dumps(model)
    for row, label in ({"price": "1,5"}, 1), ({"price": 3}, "maybe"), ([1, 2], 1):
        with pytest.raises(leanline.DataError):
            model.learn_one(row, label)
    assert pickle.dumps(model) == before


def test_a_new_model_predicts_one_half_and_says_so_for_the_rest():
    model = leanline.Model()
    assert model.predict_one({"a": 1}) == 0.5
    with pytest.raises(leanline.ModelError, match="not learned anything"):
        model.predict([{"a": 1}])


def test_repr():
    model = leanline.train([{"label": 1, "<script>": "a"}], **FIXED)
    assert "method=ftrl loss=logistic learning_rate=0.1 beta=1.0 l1=0.1 rows=1" in repr(model)
    assert "&lt;script&gt;" in model._repr_html_()


def test_a_misspelled_setting_is_named():
    with pytest.raises(TypeError, match="try 'learning_rate'"):
        leanline.Model(learningrate=1)


def test_what_belongs_to_one_run_ends_with_it():
    rows = clicks(100)
    model = leanline.train(rows, passes=3, output="m", **FIXED)
    assert model.learn(rows[:10]).rows == 310
    for output in "predictions", "report":
        with pytest.raises(leanline.UsageError, match="would overwrite"):
            leanline.train(rows, resume="m", **{output: "m"})


def test_saving_changes_no_prediction():
    model = leanline.Model(max_weights=1, **FIXED)
    for row in (rows := clicks(100)):
        model.learn_one(row, row["label"])
    before = model.predict_one(rows[1])
    model.save("m")
    assert model.predict_one(rows[1]) == before


def test_a_negative_rate_is_checked_wherever_it_is_given():
    with pytest.raises(leanline.UsageError, match="negative"):
        leanline.train(clicks(), **FIXED).evaluate(clicks(), negative_rate=-1)
    with pytest.raises(leanline.UsageError, match="no use with the squared"):
        leanline.train(clicks(), loss="squared", **FIXED).learn(clicks(), negative_rate=0.1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_during_learning_can_predict():
    rows, done = pa.Table.from_pylist(clicks(5000)), threading.Event()
    model = leanline.train(rows, **FIXED)
    model.predict_one({"site": "s1"})

    def teach():
        while not done.is_set():
            model.learn(rows)

    def predict():
        signal.alarm(60)
        model.predict_one({"site": "s1"})

    (teacher := threading.Thread(target=teach)).start()
    children = [multiprocessing.get_context("fork").Process(target=predict) for _ in range(10)]
    for child in children:
        child.start()
        child.join()
    done.set()
    teacher.join()
    assert [child.exitcode for child in children] == [0] * 10


def test_the_work_of_a_wide_table_grows_with_its_columns_and_no_faster():
    def calls(columns):
        rows = [{"label": r % 2, **{f"c{c}": f"v{r}" for c in range(columns)}} for r in range(9)]
        with cProfile.Profile() as profile:
            leanline.train(write("a.csv", rows), **FIXED)
        return pstats.Stats(profile).total_calls

    _, few, many = map(calls, [10, 300, 3000])
    assert many < 12 * few


@pytest.mark.parametrize("cross", [None, "site,ad"])
def test_scoring_in_parts_changes_nothing(cross, cli, monkeypatch):
    rows = [{**row, "label": row["note"].split()[0]} for row in clicks()]
    model = leanline.train(rows, cross=cross, output="m", **ROLES, **FIXED)
    data = write("a.csv", [*rows[:200], {**rows[0], "price": "x"}, *rows[200:]])

    def results():
        return (
            cli("predict", "m", data, "--keep", "ad", "--skip-bad-rows").out,
            model.evaluate(data, skip_bad_rows=True),
            model.predict(rows).tolist(),
        )

    whole = results()
    monkeypatch.setattr("leanline.model.scorer.MOST_FLOATS", 700)
    assert results() == whole


def test_the_package_shows_its_interface():
    assert {"train", "load", "Model", "__version__"} <= set(dir(leanline))
    for function in leanline.train, leanline.Model:
        assert inspect.signature(function).parameters["memory"].default == "4GB"
        assert "The budget for training state" in pydoc.render_doc(function)
