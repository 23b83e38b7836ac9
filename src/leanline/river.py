"""leanline models with River's interface. Needs the `river` extra.

>>> from river import datasets, evaluate, metrics
>>> score = evaluate.progressive_val_score(datasets.Phishing(), Classifier(), metrics.Accuracy())
>>> score.get() > 0.88
True
"""

from collections.abc import Sequence
from typing import Any

from leanline.errors import DataError, require_extra

require_extra("river", "river")

from river import base

from leanline.api import Model

_LABEL = "(label)"


class Classifier(base.Classifier):
    """Takes the settings of `leanline.train`. Labels other than booleans or 0 and 1 need `classes`,
    since the first row cannot show them all. The underlying `leanline.Model` is `model`."""

    def __init__(self, classes: Sequence[Any] = (False, True), **settings: Any) -> None:
        self.classes, self.settings = classes, settings
        self._codes = {label: code for code, label in enumerate(classes)}
        if len(classes) == 2:
            self._codes = {-1: 0} | self._codes if list(classes) == [0, 1] else self._codes
            settings = (
                {"positive": 1, **settings} if settings.get("loss") != "softmax" else settings
            )
        self.model = Model(label=_LABEL, classes=range(len(classes)), **settings)

    @property
    def _multiclass(self) -> bool:
        return len(self.classes) > 2

    def learn_one(self, x: dict[Any, Any], y: Any, w: float | None = None) -> None:
        if y not in self._codes:
            raise DataError(
                f"the label {y!r} is not one of {list(self.classes)}. Name them all in `classes`"
            )
        self.model.learn_one(x, self._codes[y], w)

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        if not self.model.rows:
            return dict.fromkeys(self.classes, 1 / len(self.classes))
        if self.model.stored.plan.loss.task == "multiclass":
            return dict(zip(self.classes, self.model.predict_proba_one(x).values(), strict=True))
        score = self.model.predict_one(x)
        if not self.model.stored.plan.loss.predicts_mean:  # a margin says only which side
            score = float(score > 0)
        return {self.classes[0]: 1 - score, self.classes[1]: score}


class Regressor(base.Regressor):
    """Takes the settings of `leanline.train`. The underlying `leanline.Model` is `model`."""

    def __init__(self, loss: str = "squared", **settings: Any) -> None:
        self.loss, self.settings = loss, settings
        self.model = Model(label=_LABEL, loss=loss, **settings)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float | None = None) -> None:
        self.model.learn_one(x, y, w)

    def predict_one(self, x: dict[Any, Any]) -> float:
        return float(self.model.predict_one(x))
