"""Whether numeric answers are right or wrong, or nearer and farther."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats

Mask = NDArray[np.bool_]

# What `kind_of` finds. WHOLE_ESTIMATES are whole numbers that follow the truth but seldom equal it.
EXACT, ESTIMATES, WHOLE_ESTIMATES = "exact", "estimates", "whole estimates"

_FAIR_SHARE = 0.2
_MOST_LEVELS = 21


def are_equal(first: Floats, second: Floats) -> Mask:
    """Equal but for the noise of floating point, in double or single precision.

    >>> are_equal(np.array([0.1 + 0.2, 1e12 + 1, 3.001]), np.array([0.3, 1e12, 3])).tolist()
    [True, False, False]
    """
    with np.errstate(over="ignore", invalid="ignore"):
        size, gap = np.maximum(np.abs(first), np.abs(second)), np.abs(first - second)
        allowed = np.minimum(1e-9 * size, np.maximum(1e-6, 1e-15 * size))
        near_zero = ((first == 0) | (second == 0)) & (gap < 1e-14)
        single = (first.astype(np.float32) == second) | (second.astype(np.float32) == first)
    found: Mask = ((gap <= allowed) | near_zero | (single & (size < 1e4))) & (gap < 1)
    return found


def kind_of(prediction: Floats, truth: Floats) -> str:
    """What kind of answers these are. Both arrays are finite, and not empty.

    >>> truth = np.array([18.0, 3, 70000, 540, 20])
    >>> kind_of(np.array([18, 3, 65000, 540, 6.67]), truth), kind_of(truth * 1.01, truth)
    ('exact', 'estimates')
    """
    whole = [float(are_equal(values, np.rint(values)).mean()) for values in (prediction, truth)]
    same = are_equal(prediction, truth)
    if min(whole) < 1 and not same.any():
        return ESTIMATES
    levels, counts = np.unique(truth, return_counts=True)
    # Dry days that are forecast as dry say nothing of the amounts on the others.
    usual = truth == levels[counts.argmax()]
    share = same[~usual].mean() if 0.3 < usual.mean() < 1 and len(truth) >= 10 else same.mean()
    if min(whole) == 1:
        is_estimate = len(levels) > _MOST_LEVELS and (
            _follows(prediction, truth, share) or _scatter(prediction - truth)
        )
        return WHOLE_ESTIMATES if is_estimate else EXACT
    if _is_scale(prediction, levels):
        return ESTIMATES
    if min(whole) >= 0.8:
        return ESTIMATES if not share or _follows(prediction, truth, share) else EXACT
    if share < _FAIR_SHARE:
        return ESTIMATES
    # Rounded estimates match now and then, and otherwise miss by a last digit or so.
    misses = np.abs(prediction - truth)[~same]
    is_rounded = len(misses) >= 10 and np.quantile(misses, 0.8) <= 5.01 * _step(levels)
    return ESTIMATES if is_rounded else EXACT


def _step(levels: Floats) -> float:
    return float(np.diff(levels).min()) if len(levels) > 1 else 0.0


def _follows(prediction: Floats, truth: Floats, share: float) -> bool:
    """Whether answers that seldom match still rise and fall with their truths."""
    if share >= _FAIR_SHARE / 2 or len(truth) < 20:
        return False
    above = [values > np.median(values) for values in (prediction, truth)]
    return bool((above[0] == above[1]).mean() > 0.7)


def _scatter(errors: Floats) -> bool:
    """Whether they miss by 1 either way about as often as they hit, as no sums or classes do."""
    hits, over, under = (int(np.count_nonzero(errors == gap)) for gap in (0, 1, -1))
    return min(over, under) >= max(hits / 3, 5)


def _is_scale(prediction: Floats, levels: Floats) -> bool:
    """Whether the truths are ratings, or means of ratings, and the answers keep to their scale."""
    low, high = min(levels[0], prediction.min()), max(levels[-1], prediction.max())
    recur = len(prediction) >= 2 * len(levels)
    if low >= -5 and high <= (10 if recur else 5):
        return True
    step = _step(levels)
    is_grid = levels[-1] - levels[0] <= step * min(1.5 * len(levels), _MOST_LEVELS)
    return bool(recur and is_grid and levels[0] - step <= low and high <= levels[-1] + step)
