"""scikit-learn estimators over `leanline.Model`. Needs the `sklearn` extra.

Matrices, arrays and all-numeric frames are used as given, and `coef_` lines up with their columns.
A frame with other columns, or with roles or crosses named, is read as a table is from a file.

>>> import numpy as np
>>> X, y = np.array([[1.0, 0], [0, 1]] * 20), ["ham", "spam"] * 20
>>> Classifier().fit(X, y).predict([[0, 1]]).tolist()
['spam']
"""

import copy
import inspect
import numbers
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from leanline.errors import UsageError, require_extra

require_extra("sklearn", "sklearn")

from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from leanline.api import Model
from leanline.jit import F64
from leanline.learn.losses import LOSSES, loss_named
from leanline.read.columns import is_numeric
from leanline.read.frames import as_arrow, reordered
from leanline.read.lines import MatrixSource
from leanline.read.sources import sources_of
from leanline.settings import ROLES, Settings, names_of

_LABEL, _WEIGHT = "(label)", "(weight)"


_OWN_PARAMETERS = {"fit_intercept": True, "passes": 1, "shuffle": True, "random_state": None}

FEW_ROWS = 10_000
"""A smaller `partial_fit` is too little to settle anything for good."""

F = TypeVar("F", bound=Callable[..., None])


def _with_parameters(**defaults: Any) -> Callable[[F], F]:
    """Spell out `**settings` in a signature, which is where scikit-learn looks for parameters."""
    left_out = {"method", "intercept", *names_of("labels")}
    settings = dict.fromkeys(name for name in Settings().as_dict() if name not in left_out)

    def decorate(init: F) -> F:
        keywords = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in (settings | _OWN_PARAMETERS | defaults).items()
        )
        *first, _ = inspect.signature(init).parameters.values()
        vars(init)["__signature__"] = inspect.Signature([*first, *keywords])
        return init

    return decorate


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are the settings of `leanline.train`, under scikit-learn's names where it has
    its own: `fit_intercept` and `random_state`. Those left at None tune or infer themselves."""

    @_with_parameters()
    def __init__(self, method: str = "ftrl", **settings: Any) -> None:
        bound = inspect.signature(type(self).__init__).bind(self, method, **settings)
        bound.apply_defaults()
        self.__dict__.update(list(bound.arguments.items())[1:])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One that was saved by an earlier release has the defaults of later parameters."""
        type(self).__init__(self)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _features(self, X: Any, first: bool) -> Any:
        """A CSR matrix, or an Arrow table for the table encoder."""
        table = as_arrow(X) if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns") else None
        if first:
            named = any(getattr(self, name) for name in (*ROLES, "cross"))
            if named and table is None:
                raise UsageError("roles and crosses name columns, so they need a data frame")
            plain = table is None or all(
                is_numeric(t) or pa.types.is_boolean(t) for t in table.schema.types
            )
            self._reads_tables = named or not plain
        if not self._reads_tables:
            # Values are checked as they are read, except where scikit-learn's own message is
            # expected.
            X = validate_data(
                self,
                X,
                reset=first,
                accept_sparse="csr",
                dtype=[np.float64, np.float32],
                ensure_all_finite=not sparse.issparse(X),
            )
            return X if sparse.issparse(X) else sparse.csr_array(X)
        if table is None:
            raise UsageError("this estimator was fitted on a data frame, and needs one")
        validate_data(self, X, reset=first, skip_check_array=True)
        return table

    def _learn(self, X: Any, y: F64, weights: F64, whole: bool, **task: Any) -> Self:
        """`whole` is true for `fit`, which may shuffle and repeat."""
        check_consistent_length(range(X.shape[0]), y)
        if whole and not weights.any():
            raise UsageError("the sample weights are all zero")
        passes, seed = self.passes if whole else 1, self.random_state
        if not isinstance(seed, numbers.Integral) and whole:
            seed = check_random_state(seed).randint(2**31)
        model = None if whole else getattr(self, "model_", None)
        own = {*_OWN_PARAMETERS, "class_weight", "loss"}
        settings = {name: value for name, value in self.get_params().items() if name not in own}
        settings |= {"intercept": self.fit_intercept, "loss": task.pop("loss")}
        before = getattr(self, "_given", settings)
        if model is None:
            columns = {"label": _LABEL, "weight": _WEIGHT} if self._reads_tables else {}
            model = Model(**settings, **columns, **task, shuffle=False)
        elif changed := [name for name, value in settings.items() if value != before[name]]:
            usual = Settings().as_dict()
            new = {n: usual[n] if settings[n] is None else settings[n] for n in changed}
            model._adjust(Settings(**new))
        self._given = copy.deepcopy(settings)
        is_few = not whole and len(y) < FEW_ROWS
        if self._reads_tables:
            data = X.append_column(_LABEL, [y]).append_column(_WEIGHT, [weights])
            order = (
                np.random.default_rng(seed).permutation(len(y)) if whole and self.shuffle else None
            )
            data = data if order is None else reordered(data, order)
        else:
            X, y = (X.copy(), y.copy()) if is_few else (X, y)  # they may be kept
            data = MatrixSource(X, y, weights, seed if whole and self.shuffle else None)
        if is_few:
            model._learn_some(*sources_of(data))
        else:
            model.learn(data, passes=passes, force=True)
        self.model_ = model
        return self

    def _input(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._features(X, first=False)
        return X if self._reads_tables else MatrixSource(X)

    def _weights(self) -> tuple[F64, F64, list[str] | None]:
        """The weights by output and feature, the intercepts, and a table's feature names."""
        check_is_fitted(self)
        table, plan = self.model_.weights(), self.model_.stored.plan
        count = len(plan.baselines)
        outputs = (
            table["class"].cast(pa.int64()).to_numpy() if count > 1 else np.zeros(len(table), int)
        )
        values = table["weight"].to_numpy()
        first = count if plan.given.intercept or any(plan.baselines) else 0
        if self._reads_tables:
            coded = table["feature"].slice(first).combine_chunks().dictionary_encode()
            names, columns = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        else:
            names, columns = None, table["feature"].slice(first).cast(pa.int64()).to_numpy()
        weights = np.zeros((count, self.n_features_in_ if names is None else len(names)))
        weights[outputs[first:], columns] = values[first:]
        return weights, values[:first].copy() if first else np.zeros(count), names

    @property
    def intercept_(self) -> F64:
        return self._weights()[1]

    @property
    def coef_names_(self) -> np.ndarray:
        """What each column of `coef_` stands for. For a table, those are its weighted features."""
        names = self._weights()[2]
        if names is None:
            names = getattr(
                self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)]
            )
        return np.asarray(names, object)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression by default, softmax for more than two classes, or `loss="hinge"`."""

    @_with_parameters(class_weight=None)
    def __init__(self, method: str = "ftrl", **settings: Any) -> None:
        super().__init__(method, **settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # One pass over a few dozen unscaled rows does not reach a batch solver's score.
        tags.classifier_tags.poor_score = True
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
            if unknown := set(self.class_weight) - set(self.classes_.tolist()):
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


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Least squares by default, or `loss="poisson"` for counts."""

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
        y, loss = _target(self, y, np.float64), self.loss or "squared"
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


def _target(estimator: _Estimator, y: Any, dtype: Any = None) -> np.ndarray:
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
