"""What the estimators share: their parameters, how X is read, and how weights become `coef_`."""

import copy
import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from leanline.api import Model
from leanline.errors import UsageError
from leanline.features.table.knots import centre_and_spread
from leanline.jit import F64
from leanline.read.columns import from_numpy, is_numeric
from leanline.read.frames import as_arrow, reordered
from leanline.read.lines import MatrixSource
from leanline.read.options import fold, tidy_name
from leanline.read.sources import sources_of
from leanline.settings import ROLES, Settings, names_of

_LABEL, _WEIGHT = "(label)", "(weight)"


_OWN_PARAMETERS = {"fit_intercept": True, "passes": None, "shuffle": True, "random_state": None}

FEW_ROWS = 10_000
"""A smaller `partial_fit` is too little to settle anything for good."""
REPEATED_ROWS, MOST_PASSES = 1 << 14, 32
"""A self-tuned `fit` repeats a small X until it has learned so many rows."""

F = TypeVar("F", bound=Callable[..., None])


def with_parameters(**defaults: Any) -> Callable[[F], F]:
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


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are the settings of `leanline.train`, under scikit-learn's names where it has
    its own: `fit_intercept` and `random_state`. Those left at None tune or infer themselves."""

    _numbers: Sequence[str] = ()
    """The columns of a dense X, if it is read as a table of numbers. The model then knows their
    names and scales."""

    @with_parameters()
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
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _features(self, X: Any, first: bool) -> Any:
        """A CSR matrix, or an Arrow table for the table encoder."""
        table = as_arrow(X) if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns") else None
        if first:
            named = any(_is_given(getattr(self, name)) for name in (*ROLES, "cross", "parts"))
            if named and table is None:
                raise UsageError("roles and crosses name columns, so they need a data frame")
            plain = table is None or all(
                is_numeric(t) or pa.types.is_boolean(t) for t in table.schema.types
            )
            self._reads_tables = named or not plain
            self._numbers = ()
        if not self._reads_tables:
            return self._matrix(X, first)
        if table is None:
            raise UsageError("this estimator was fitted on a data frame, and needs one")
        validate_data(self, X, reset=first, skip_check_array=True)
        return table

    def _matrix(self, X: Any, first: bool) -> Any:
        """Sparse values are checked as they are read."""
        finite, kinds = not sparse.issparse(X) and "allow-nan", [np.float64, np.float32]
        X = validate_data(
            self, X, reset=first, accept_sparse="csr", dtype=kinds, ensure_all_finite=finite
        )
        names = list(getattr(self, "feature_names_in_", ()))
        if first and not sparse.issparse(X) and (names or self.learning_rate is None):
            are_distinct = len(set(map(fold, names)) - {""}) == X.shape[1]
            self._numbers = names if are_distinct else _unnamed(X.shape[1])
        if self._numbers:
            columns = np.array(X.toarray() if sparse.issparse(X) else X, order="F").T
            return pa.Table.from_arrays(list(map(from_numpy, columns)), self._numbers)
        return X if sparse.issparse(X) else sparse.csr_array(np.nan_to_num(X))

    def _passes(self, rows: int) -> int:
        repeats = min(max(REPEATED_ROWS // rows, 1), MOST_PASSES)
        return int(self.passes or (repeats if self.learning_rate is None else 1))

    def _new_model(self, settings: dict[str, Any], is_table: bool) -> Model:
        if self._numbers:
            # Scaling centres a column too, which only an intercept can undo.
            part = "scaled" if self.learning_rate is None and self.fit_intercept else "raw"
            settings = settings | {"number": "*", "parts": f"*={part}", "cross": "none"}
        columns: dict[str, Any] = {"label": _LABEL, "weight": _WEIGHT} if is_table else {}
        return Model(**settings | columns, shuffle=False)

    def _learn(self, X: Any, y: F64, weights: F64, whole: bool, **task: Any) -> Self:
        """`whole` is true for `fit`, which may shuffle and repeat."""
        check_consistent_length(range(X.shape[0]), y)
        if whole and not weights.any():
            raise UsageError("the sample weights are all zero")
        passes, seed = self._passes(len(y)) if whole else 1, self.random_state
        if not isinstance(seed, numbers.Integral) and whole:
            seed = check_random_state(seed).randint(2**31)
        model = None if whole else getattr(self, "model_", None)
        own = {*_OWN_PARAMETERS, "class_weight", "loss"}
        settings = {name: value for name, value in self.get_params().items() if name not in own}
        settings |= {"intercept": self.fit_intercept, "loss": task.pop("loss")}
        before = getattr(self, "_given", settings)
        if model is None:
            model = self._new_model(settings | task, isinstance(X, pa.Table))
        elif changed := [n for n in settings if repr(settings[n]) != repr(before.get(n))]:
            usual = Settings().as_dict()
            new = {n: usual[n] if settings[n] is None else settings[n] for n in changed}
            model._adjust(Settings(**new))
        self._given = copy.deepcopy(settings)
        plan, is_few = model.stored.plan, not whole and len(y) < FEW_ROWS
        is_settled = not (whole or plan.is_blank or plan.needs_search or plan.given.opening)
        if isinstance(X, pa.Table):
            data = X.append_column(_LABEL, [y]).append_column(_WEIGHT, [weights])
            order = (
                np.random.default_rng(seed).permutation(len(y)) if whole and self.shuffle else None
            )
            data = data if order is None else reordered(data, order)
        else:
            X, y = (X.copy(), y.copy()) if is_few else (X, y)  # they may be kept
            data = MatrixSource(X, y, weights, seed if whole and self.shuffle else None)
        if is_few or is_settled:
            model._learn_some(*sources_of(data))
        else:
            model.learn(data, passes=passes, force=True)
        self.model_ = model
        return self

    def _input(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._features(X, first=False)
        return X if isinstance(X, pa.Table) else MatrixSource(X)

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
        is_scaled = self._numbers and "*=scaled" in plan.given.parts
        intercepts = values[:first].copy() if first else np.zeros(count)
        if self._numbers:
            places = {tidy_name(name): at for at, name in enumerate(self._numbers)}
            names, columns = None, [places[name] for name in table["feature"][first:].to_pylist()]
        elif self._reads_tables:
            coded = table["feature"].slice(first).combine_chunks().dictionary_encode()
            names, columns = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        else:
            names, columns = None, table["feature"].slice(first).cast(pa.int64()).to_numpy()
        weights = np.zeros((count, self.n_features_in_ if names is None else len(names)))
        weights[outputs[first:], columns] = values[first:]
        for name, column in plan.schema.columns.items() if is_scaled else ():
            centre, spread = centre_and_spread(plan.schema.columns.scale_of(column))
            weights[:, places[name]] /= spread
            intercepts -= centre * weights[:, places[name]]
        return weights, intercepts, names

    @property
    def intercept_(self) -> F64:
        return self._weights()[1]

    @property
    def coef_names_(self) -> np.ndarray:
        """What each column of `coef_` stands for. For a table, those are its weighted features."""
        names = self._weights()[2]
        if names is None:
            names = getattr(self, "feature_names_in_", _unnamed(self.n_features_in_))
        return np.asarray(names, object)


def _is_given(columns: Any) -> bool:
    return columns is not None and len(columns) > 0


def _unnamed(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]
