import numpy as np
import pytest
from sklearn import metrics as theirs

from leanline.learn.arrays import LOSS, MARGINS
from leanline.learn.losses import loss_named
from leanline.learn.metrics import Metrics


def tallied(margins, labels, weights, loss="logistic"):
    outcomes = np.zeros((len(margins), MARGINS + 2))
    outcomes[:, MARGINS], outcomes[:, MARGINS + 1] = margins, 1 / (1 + np.exp(-margins))
    outcomes[:, LOSS] = np.logaddexp(0, margins) - labels * margins
    metrics = Metrics(loss_named(loss))
    for first in range(0, len(margins), 7777):
        metrics.add(outcomes[first : first + 7777], labels, weights, first)
    return metrics


SCORES = {
    "ordinary": lambda signal: signal,
    "all tiny": lambda signal: signal / 2 - 14,
    "narrow": lambda signal: signal / 1000 - 9,
    "tied": np.round,
    "drifting": lambda signal: signal + np.linspace(-6, 6, len(signal)),
}


@pytest.mark.parametrize("rows", [60, 600_000])
@pytest.mark.parametrize("shape", SCORES)
def test_auc_is_within_1e_4_of_the_exact_one(shape, rows):
    rng = np.random.default_rng(0)
    labels = (rng.random(rows) < 0.2) * 1.0
    margins, weights = SCORES[shape](rng.normal(labels)), rng.choice([1, 0.5, 3], rows)
    metrics = tallied(margins, labels, weights)
    exact = theirs.roc_auc_score(labels, margins, sample_weight=weights)
    assert metrics.summary()["auc"] == pytest.approx(exact, abs=1e-4)
    restored = Metrics(metrics.loss)
    restored.unpack(metrics.packed())
    assert restored.summary()["auc"] == pytest.approx(exact, abs=1e-4)
    assert len(metrics.packed()) < 70_000


def test_loss_rates_and_calibration():
    rng = np.random.default_rng(0)
    margins = rng.normal(-1, 1, 200_000)
    chances = 1 / (1 + np.exp(-margins))
    labels = (rng.random(len(margins)) < chances) * 1.0
    metrics = tallied(margins, labels, np.ones(len(margins)))
    summary = metrics.summary()
    assert summary["loss"] == pytest.approx(theirs.log_loss(labels, chances))
    assert (summary["predicted"], summary["observed"]) == pytest.approx(
        (chances.mean(), labels.mean())
    )
    bins = metrics.calibration()
    assert len(bins) == 10
    assert [b["observed"] for b in bins] == pytest.approx([b["predicted"] for b in bins], abs=0.01)


def test_auc_needs_both_classes():
    assert tallied(np.zeros(5), np.ones(5), np.ones(5)).summary()["auc"] is None
