import pickle

import numpy as np
import pytest
from river import datasets, evaluate, feature_extraction, metrics, preprocessing

import leanline
from leanline.river import Classifier, Regressor
from tests.export.targets import in_python
from tests.helpers import FIXED, clicks


def test_a_pipeline_under_progressive_validation():
    model = preprocessing.StandardScaler() | Classifier()
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.ROCAUC()).get() > 0.93


def test_regression_and_many_classes():
    assert (
        evaluate.progressive_val_score(datasets.TrumpApproval(), Regressor(), metrics.MAE()).get()
        < 0.6
    )
    data = datasets.ImageSegments()
    model = Classifier(classes=sorted({y for _, y in data}))
    assert evaluate.progressive_val_score(data, model, metrics.Accuracy()).get() > 0.85


def test_ever_new_keys():
    model = feature_extraction.BagOfWords() | Classifier(**FIXED)
    for row in clicks():
        model.learn_one(row["note"], row["label"])
    assert model.predict_proba_one("good")[True] > model.predict_proba_one("bad")[True]


def test_clones_are_fresh_and_pickles_are_not():
    model = Classifier(classes=["ham", "spam"], l1=0, learning_rate=0.5)
    model.learn_one({"word": "win"}, "spam")
    assert pickle.loads(pickle.dumps(model)).predict_one({"word": "win"}) == "spam"
    assert (model.clone().model.rows, model.clone().model.settings["learning_rate"]) == (0, 0.5)
    with pytest.raises(leanline.DataError, match="classes"):
        model.learn_one({"word": "hi"}, "eggs")


def bags(count):
    rng = np.random.default_rng(0)
    for label in rng.integers(2, size=count).tolist():
        words = [f"w{n}" for n in rng.zipf(1.1, 12) % 5000] + [("very", "good" * label)]
        yield dict.fromkeys(words, 0.3), label


def test_bags_of_words_are_features_and_not_columns():
    model = Classifier()
    for row, label in bags(300):
        model.learn_one(row, label)
    rows, labels = zip(*bags(400), strict=True)
    found = [model.predict_proba_one(row)[True] for row in rows]
    assert not model.model.columns
    assert found == model.model.predict(rows).tolist()
    assert np.mean(np.round(found) == labels) > 0.97
    assert model.model.settings["learning_rate"] < 50

    resumed = pickle.loads(pickle.dumps(model)).model
    resumed.learn([row | {"(label)": label} for row, label in bags(2000)])
    assert not resumed.columns
    assert resumed.predict_one(rows[0]) == pytest.approx(labels[0], abs=0.1)


def test_an_unscaled_number_among_words_keeps_them_columns():
    model = Classifier()
    for at, (row, label) in enumerate(bags(20)):
        model.learn_one(row | {"price": 1000.0 + at}, label)
    assert model.model.columns["price"] == "number"


def test_a_bag_keeps_like_names_apart_and_outlasts_a_huge_value():
    model = leanline.Model()
    for at, (words, label) in enumerate(bags(250)):
        row = dict.fromkeys(list(words)[:-1], 1) | {["New York", "New_York"][label]: 1}
        model.learn_one(row | ({"price": 1e5 + at} if at > 99 else {}), label)
    rows = [{"New York": 1, "price": 1e5}, {"New_York": 1, "price": 2e5}]
    assert model.predict(rows).round().tolist() == [0, 1]
    assert in_python(model, rows) == pytest.approx(model.predict(rows))
    assert not leanline.Model(**model.settings).learn([row | {"label": 1}]).columns
