"""scikit-learn estimators over `leanline.Model`. Needs the `sklearn` extra.

On matrices, arrays and frames of numbers, the model is linear and `coef_` lines up with X. A frame
with other columns, or with roles or crosses named, is read as a table is from a file.

>>> import numpy as np
>>> X, y = np.array([[1.0, 0], [0, 1]] * 20), ["ham", "spam"] * 20
>>> Classifier().fit(X, y).predict([[0, 1]]).tolist()
['spam']
"""

import numbers
from typing import Any, Self

import numpy as np

from leanline.errors import UsageError, require_extra

require_extra("sklearn", "sklearn")

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from leanline.jit import F64
from leanline.learn.losses import LOSSES, loss_named
from leanline.sklearn.base import Estimator, with_parameters

__all__ = ["Classifier", "Regressor"]


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Logistic regression by default, softmax for more than two classes, or `loss="hinge"`."""

    @with_parameters(class_weight=None)
    def __init__(self, method: str = "ftrl", **settings: Any) -> None:
        super().__init__(method, **settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss in (None, "softmax")
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._features(X, first=True), _target(self, y)
        self.classes_ = np.unique(y)
        check_classification_targets(self.classes_.repeat(3))  # as good as all of y, and quicker
        return self._learn_classes(X, y, sample_weight, whole=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows in order. The first call needs `classes`, unless `y` shows several."""
        first = not hasattr(self, "model_")
        X, y = self._features(X, first), _target(self, y)
        if self.class_weight == "balanced":
            raise UsageError(
                "class_weight='balanced' needs all the labels at once; pass the weights as a dict"
            )
        if first:
            check_classification_targets(y)
            self.classes_ = np.unique(y if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise UsageError(
                f"classes={classes!r} is not the same as on the first call: {self.classes_!r}"
            )
        return self._learn_classes(X, y, sample_weight, whole=False)

    def _learn_classes(self, X: Any, y: np.ndarray, sample_weight: Any, whole: bool) -> Self:
        count = len(self.classes_)
        loss = self.loss or ("logistic" if count == 2 else "softmax")
        if count < 2:
            raise UsageError(
                "the labels show only one class. For partial_fit, name them all in `classes`"
            )
        if loss not in ("softmax", "logistic", "hinge"):
            raise UsageError(f"the {loss} loss is not logistic, hinge or softmax, as classes need")
        if count > 2 and loss != "softmax":
            raise UsageError(
                f"Only binary classification is supported. The {loss} loss takes two classes"
            )
        codes = np.minimum(np.searchsorted(self.classes_, y), count - 1)
        if (foreign := self.classes_[codes] != y).any():
            raise UsageError(
                f"the label {y[foreign][0]!r} is not one of the classes {self.classes_!r}"
            )
        weights = _row_weights(sample_weight, len(y))
        if self.class_weight == "balanced":
            weights = weights * compute_sample_weight("balanced", y)
        elif self.class_weight is not None:
            known = set(self.classes_.tolist())
            # A fold may lack a class. But beside a class that has no weight, a name is misspelled.
            if (unknown := set(self.class_weight) - known) and known - set(self.class_weight):
                raise UsageError(f"class_weight names {unknown}, which the classes lack")
            weights = (
                weights * np.array([self.class_weight.get(c, 1.0) for c in self.classes_])[codes]
            )
        return self._learn(
            X, codes.astype(np.float64), weights, whole, loss=loss, classes=range(count)
        )

    def decision_function(self, X: Any) -> F64:
        data = self._input(X)
        margins = self.model_.margins(data)
        return margins[:, 1] - margins[:, 0] if margins.shape[1:] == (2,) else margins

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(int)]
        )

    @available_if(lambda self: self.loss != "hinge")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> F64:
        data = self._input(X)
        return self.model_.predict_proba(data)

    @property
    def coef_(self) -> F64:
        return self._weights()[0]


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Least squares by default, `loss="poisson"` for counts, or a `quantile`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn_values(self._features(X, first=True), y, sample_weight, whole=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows in order."""
        return self._learn_values(
            self._features(X, not hasattr(self, "model_")), y, sample_weight, whole=False
        )

    def _learn_values(self, X: Any, y: Any, sample_weight: Any, whole: bool) -> Self:
        y = _target(self, y, np.float64)
        loss = self.loss or ("quantile" if self.quantile else "squared")
        if loss not in LOSSES or loss_named(loss).task != "regression":
            raise UsageError(f"the {loss} loss is not for regression")
        weights = _row_weights(sample_weight, len(y))
        return self._learn(X, y, weights, whole, loss=loss)

    def predict(self, X: Any) -> F64:
        data = self._input(X)
        return self.model_.predict(data)

    @property
    def coef_(self) -> F64:
        return np.asarray(self._weights()[0][0])


def _target(estimator: Estimator, y: Any, dtype: Any = None) -> np.ndarray:
    if y is None:
        raise UsageError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    return np.asarray(
        column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
    )


def _row_weights(sample_weight: Any, rows: int) -> F64:
    if sample_weight is None or isinstance(sample_weight, numbers.Real):
        return np.full(rows, 1.0 if sample_weight is None else float(sample_weight))
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise UsageError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    return np.asarray(weights)
