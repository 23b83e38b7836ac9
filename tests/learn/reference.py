"""The papers' rules, applied densely to every feature at every row."""

import math

import numpy as np


def shrink(v, amount):
    return np.sign(v) * np.maximum(np.abs(v) - amount, 0)


def link(loss, margins):
    if loss == "logistic":
        return 1 / (1 + np.exp(-margins))
    if loss == "softmax":
        powers = np.exp(margins - margins.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)
    return np.exp(margins) if loss == "poisson" else margins


def slope(loss, margins, y, seen):
    low, high = min(0, *seen), max(0, *seen)
    if loss == "hinge":
        return np.where((2 * y - 1) * margins < 1, 1 - 2 * y, 0.0)
    if loss == "quantile":
        return np.where(y > margins, -0.5, 0.5)
    far = 100 * {"squared": 3 * (high - low), "poisson": 1 + math.log1p(high)}.get(loss, math.inf)
    trust = 1 if np.abs(margins).max() <= far or far == 0 else (far / margins) ** 2
    if loss == "squared":
        margins = np.clip(margins, low - (high - low), high + (high - low))
    if loss == "poisson":
        margins = np.minimum(margins, 1 + math.log1p(high))
    return trust * (
        link(loss, margins) - (np.arange(len(margins)) == y if loss == "softmax" else y)
    )


def dense(
    X, labels, row_weights, *, method, loss, learning_rate, schedule="adaptive", beta=0, l1=0, l2=0,
    threshold=math.inf, every=1, rho=0, l1_growth="fixed", intercept=True, outputs=1,
):  # fmt: skip
    """Returns the weights, the intercept's last, and each row's prediction from before it."""
    X = np.column_stack([X, np.full(len(X), float(intercept))])
    penalised = (np.arange(X.shape[1]) < X.shape[1] - 1)[:, None]
    l1, l2, rho, alpha = l1 * penalised, l2 * penalised, rho * penalised, learning_rate
    w, n, u, z = np.zeros((4, X.shape[1], outputs))
    predictions = []
    for t, (x, y, weight) in enumerate(zip(X, labels, row_weights, strict=True), 1):
        predictions.append(link(loss, x @ w))
        g = weight * np.outer(x, slope(loss, x @ w, y, labels[:t]))
        before, n, u = n, n + g * g, u + g
        inverse = {"adaptive": beta + np.sqrt(n), "sqrt": math.sqrt(t), "constant": 1}[
            schedule
        ] / alpha + 0 * n
        moving = inverse > 0  # with β = 0, a weight is 0 while its n is
        inverse = np.where(moving, inverse, 1)
        eta = moving / inverse
        v = w - eta * g
        truncated = penalised & (t % every == 0) & (np.abs(v) <= threshold)
        if method == "sgd":
            w = v
        elif method == "subgradient":
            w = v - eta * l1 * np.sign(w)
            w[np.abs(w) <= 1e-6 * eta * l1] = 0
        elif method == "simple-truncation":
            w = np.where(truncated, 0, v)
        elif method == "truncated-gradient":
            w = np.where(truncated, shrink(v, eta * every * l1), v)
        elif method == "fobos":
            w = shrink(v, eta * l1) / (1 + eta * l2)
        elif method == "rda":
            w = -shrink(u, t * l1 + rho * math.sqrt(t) / alpha) / (inverse + t * l2)
        else:
            z = z + g - (np.sqrt(n) - np.sqrt(before)) / alpha * w
            w = -shrink(z, l1 * (t if l1_growth == "linear" else 1)) / (inverse + l2)
    return w, np.array(predictions)
