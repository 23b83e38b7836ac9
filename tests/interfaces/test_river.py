import pickle

import pytest
from river import datasets, evaluate, feature_extraction, metrics, preprocessing

import leanline
from leanline.river import Classifier, Regressor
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
