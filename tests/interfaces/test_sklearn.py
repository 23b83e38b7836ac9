import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import dump_svmlight_file, make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import leanline
from leanline.learn.methods import METHODS
from leanline.read.lines import MatrixSource
from leanline.sklearn import Classifier, Regressor
from tests.helpers import FIXED, clicks, weights

X, Y = make_classification(
    600,
    12,
    n_informative=3,
    n_redundant=0,
    n_clusters_per_class=1,
    class_sep=2.5,
    shuffle=False,
    random_state=0,
)
REPEATS = "an online learner takes one step for a row of weight 2, and two for a repeated row"


@parametrize_with_checks(
    [Classifier(), Regressor(), Classifier(loss="hinge"), Regressor(loss="poisson")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": REPEATS for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_rows_sorted_by_class(method):
    assert Classifier(method, random_state=0).fit(X, Y).score(X, Y) > 0.9


def wide_indices(matrix):
    matrix = sparse.csr_array(matrix)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def with_duplicates(matrix):
    half = sparse.csr_array(matrix / 2)
    return sparse.csr_array(
        (half.data.repeat(2), half.indices.repeat(2), half.indptr * 2), matrix.shape
    )


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_matrix,
        wide_indices,
        with_duplicates,
        pd.DataFrame,
        np.asfortranarray,
    ],
)
def test_every_layout_gives_coefficients_that_line_up(form):
    model = Classifier(random_state=0, **FIXED).fit(form(X), Y)
    np.testing.assert_array_equal(model.coef_, Classifier(random_state=0, **FIXED).fit(X, Y).coef_)
    np.testing.assert_allclose(
        model.decision_function(form(X)), X @ model.coef_[0] + model.intercept_
    )


@pytest.mark.parametrize("settings", [{}, {"min_count": 3}, {"memory": "64KB"}])
def test_the_shortcut_for_known_columns_changes_nothing(settings, monkeypatch):
    monkeypatch.setattr("leanline.read.lines.MATRIX_ENTRIES", 999)
    matrix = sparse.random_array((15_000, 3000), density=0.002, format="csr", rng=0)
    matrix.data, labels = matrix.data.round(2), np.arange(15_000) % 3 == 0
    dump_svmlight_file(matrix, labels, "a.svm")
    model = Classifier(shuffle=False, **FIXED, **settings).fit(matrix, labels).model_
    assert weights(model) == weights(leanline.train("a.svm", **FIXED, **settings))


def test_a_column_is_the_feature_that_svmlight_calls_by_its_number():
    columns = [0, 9, *(10**k + d for k in range(1, 9) for d in (-1, 0, 7)), 12_345_678, 98_765_432]
    columns = sorted(set(columns))
    matrix = sparse.csr_array((np.ones(len(columns)), columns, [0, len(columns)]))
    model = Regressor(**FIXED).fit(matrix, [5.0]).model_
    assert list(weights(model))[1:] == list(map(str, columns))
    assert (
        model.predict_one(dict.fromkeys(columns, 1)) == model.predict(MatrixSource(matrix))[0] > 0.5
    )


def test_multiclass_and_regression_coefficients():
    model = Classifier().fit(X, np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)])
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_)
    line = Regressor(random_state=0).fit(X, 3 * X[:, 5] + 100)
    assert (line.coef_[5], line.intercept_[0]) == pytest.approx((3, 100), abs=0.1)


def test_partial_fit_keeps_the_order_and_equals_a_file():
    order = np.random.default_rng(0).permutation(len(X))
    rows, labels, model = X[order].round(3), Y[order], Classifier(**FIXED)
    for first in range(0, len(X), 70):
        model.partial_fit(rows[first : first + 70], labels[first : first + 70], classes=[0, 1])
    dump_svmlight_file(rows, labels, "a.svm")
    np.testing.assert_allclose(
        model.predict_proba(rows)[:, 1], leanline.train("a.svm", **FIXED).predict("a.svm")
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_raw_frames(frame):
    rows = clicks()
    table = frame([{k: v for k, v in row.items() if k != "label"} for row in rows])
    labels = [row["label"] for row in rows]
    model = Classifier(shuffle=False, **FIXED).fit(table, labels)
    assert (
        model.predict_proba(table)[:, 1].tolist()
        == leanline.train(rows, **FIXED).predict(rows).tolist()
    )
    assert model.feature_names_in_.tolist() == ["site", "ad", "price", "note"]
    assert model.coef_[0, model.coef_names_.tolist().index("note:good")] > 0


def test_class_weight_is_a_sample_weight():
    by_class = Classifier(class_weight={1: 3}, random_state=0).fit(X, Y)
    np.testing.assert_array_equal(
        by_class.coef_, Classifier(random_state=0).fit(X, Y, 1 + 2 * Y).coef_
    )


def test_meta_estimators():
    rows = clicks()
    pipeline = make_pipeline(CountVectorizer(), Classifier(random_state=0))
    search = GridSearchCV(
        pipeline, {"classifier__l1": [0.1, 1000]}, scoring="roc_auc", cv=2, n_jobs=2
    )
    assert search.fit([r["note"] for r in rows], [r["label"] for r in rows]).best_params_ == {
        "classifier__l1": 0.1
    }
    assert (
        SelectFromModel(Classifier(l1=20, passes=1, random_state=0))
        .fit(X, Y)
        .get_support(indices=True)
        .max()
        < 3
    )
    assert (
        CalibratedClassifierCV(Classifier(loss="hinge", random_state=0)).fit(X, Y).score(X, Y) > 0.9
    )


def test_a_polars_frame_with_text_is_shuffled():
    rows = [{"z": "ab"[i % 2], "tags": ["x"], "user": {"id": "u"}} for i in range(120)]
    frame, y = pl.DataFrame(rows), [0, 1] * 60
    assert Classifier().fit(frame, y).predict(frame).tolist() == y


@pytest.mark.parametrize(
    "load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer]
)
def test_small_unscaled_data_needs_no_settings(load):
    assert cross_val_score(Classifier(random_state=0), *load(return_X_y=True)).mean() >= 0.93


@pytest.mark.parametrize("settings", [{}, FIXED, {"fit_intercept": False}])
def test_a_frame_of_numbers_keeps_its_names_and_may_have_gaps(settings):
    frame = pd.DataFrame(X * 100 + 1000).add_prefix("x ").assign(same=5.0)
    model = Classifier(random_state=0, **settings).fit(frame.mask(frame < 850), Y)
    margins = model.decision_function(frame)
    np.testing.assert_allclose(margins, frame @ model.coef_[0] + model.intercept_, atol=1e-6)
    assert model.model_.margins(frame.to_dict("records")).tolist() == margins.tolist()


def test_numpy_booleans_an_index_and_the_weight_of_an_absent_class():
    frame = pd.DataFrame(X).add_prefix("x")
    given = {"fit_intercept": np.True_, "number": frame.columns, "class_weight": {0: 1, 1: 2, 2: 3}}
    Classifier(**given, **FIXED).fit(frame, Y).partial_fit(frame, Y).model_.save("m")
    assert leanline.load("m").rows == 2 * len(X)


@pytest.mark.parametrize(("rows", "wild"), [(4000, 40), (4000, 3), (60_000, 3)])
def test_a_few_huge_values_cost_only_their_column(rows, wild):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 10))
    y, test = X.sum(axis=1) + rng.normal(0, 0.3, rows), X.copy()
    X[np.arange(wild) * 6 + 1, 0] = 99_999
    assert Regressor(random_state=0).fit(X, y).score(test, y) > 0.85
    assert Classifier(random_state=0).fit(X, y > 0).score(test, y > 0) > 0.85
