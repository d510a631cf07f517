"""The fits behind calibrators. Targets lie in [0, 1]."""

from __future__ import annotations

import numpy as np

from selpred.stats.cells import Floats

_TEMPERATURES = (0.05, 10.0)
_NEWTON_STEPS = 100


def _with_intercept(design: Floats) -> tuple[Floats, Floats]:
    """The design with a first column of ones, and the penalty on each column."""
    penalty = np.ones(design.shape[1] + 1)
    penalty[0] = 0
    return np.column_stack([np.ones(len(design)), design]), penalty


def ridge(design: Floats, target: Floats) -> Floats:
    """The intercept, then the weights w, that minimize the squared residuals plus |w|^2."""
    design, penalty = _with_intercept(design)
    moments = np.einsum("ij,i->j", design, target)
    return np.asarray(np.linalg.solve(design.T @ design + np.diag(penalty), moments), np.float64)


def logistic(design: Floats, target: Floats) -> Floats:
    """The intercept, then the weights w, that minimize the summed log-loss plus |w|^2 / 2."""
    from scipy.special import expit

    design, penalty = _with_intercept(design)

    def assessed(weights: Floats) -> tuple[Floats, float]:
        # einsum adds in one order, however many threads BLAS has.
        logits = np.einsum("ij,j->i", design, weights)
        loss = (np.logaddexp(0, logits) - target * logits).sum()
        return logits, float(loss + (penalty * weights**2).sum() / 2)

    weights = np.zeros(len(penalty))
    logits, cost = assessed(weights)
    for _ in range(_NEWTON_STEPS):
        chance = expit(logits)
        gradient = np.einsum("ij,i->j", design, chance - target) + penalty * weights
        # The constant keeps it solvable in a fold whose answers are all right.
        curvature = (design.T * (chance * (1 - chance))) @ design + np.diag(penalty + 1e-9)
        step = np.linalg.solve(curvature, gradient)
        if np.abs(step).max() < 1e-10:
            break
        while (trial := assessed(weights - step))[1] > cost + 1e-12 * (1 + cost):
            step /= 2
        weights, (logits, cost) = weights - step, trial
    return weights


def isotonic(values: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The knots of the increasing least-squares fit, with ties pooled."""
    from scipy.optimize import isotonic_regression

    x, plateau, counts = np.unique(values, return_inverse=True, return_counts=True)
    y = isotonic_regression(np.bincount(plateau, target) / counts, weights=counts).x
    is_knot = np.ones(len(x), dtype=bool)
    is_knot[1:-1] = (y[1:-1] != y[:-2]) | (y[1:-1] != y[2:])
    return x[is_knot], y[is_knot].clip(0, 1)


def temperature(logits: Floats, target: Floats) -> float:
    """The T within [0.05, 10] that minimizes the log-loss of sigmoid(logits / T)."""
    from scipy.optimize import brentq
    from scipy.special import expit

    def slope(temperature: float) -> float:
        """Of the loss against 1 / T, in which it is convex."""
        return float(((expit(logits / temperature) - target) * logits).sum())

    coldest, hottest = _TEMPERATURES
    if not np.abs(logits).max() > 1e-12:
        return 1.0
    if slope(coldest) <= 0:
        return coldest
    return hottest if slope(hottest) >= 0 else float(brentq(slope, coldest, hottest, xtol=1e-12))
