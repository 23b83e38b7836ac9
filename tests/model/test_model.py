"""The Python interface as an object: threads, Ctrl-C, and how it shows itself."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import leanline
from tests.helpers import FIXED, ROLES, clicks, weights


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
