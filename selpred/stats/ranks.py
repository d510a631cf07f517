"""Which of many differences are real, with one error rate for all of them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats
from selpred.stats.intervals import normal_quantile, widening


def step_down(
    statistics: Floats, draws: Callable[[int], Floats], level: float, effective_groups: Floats
) -> NDArray[np.bool_]:
    """Which one-sided tests reject, with no false rejection at `level` (Romano and Wolf, 2005).

    `draws(i)` is test i's error in each resample, in standard errors. The bar is the level's
    quantile of the largest error among the tests not yet rejected, widened for few groups.

    >>> errors = np.random.default_rng(0).normal(size=(3, 4000))
    >>> step_down(np.array([4.0, 2.05, 0.0]), errors.__getitem__, 0.95, np.full(3, 1e4)).tolist()
    [True, True, False]
    """
    rejected = np.zeros(len(statistics), dtype=bool)
    least = normal_quantile(level)
    sizes, size_of = np.unique(effective_groups, return_inverse=True)
    while (statistics[~rejected] > least).any():
        first, *others = np.flatnonzero(~rejected).tolist()
        largest = draws(first).copy()
        for test in others:
            np.maximum(largest, draws(test), out=largest)
        place = math.ceil(round((len(largest) + 1) * level, 9)) - 1
        if place >= len(largest):
            break
        reach = max(float(np.partition(largest, place)[place]), least)
        bars = np.array([reach * widening(reach, size) for size in sizes])[size_of]
        if not (new := ~rejected & (statistics > bars)).any():
            break
        rejected |= new
    return rejected


def normal_draws(influences: Floats, count: int, seed: int) -> Floats:
    """Normal errors with the covariance that these rows of influences give: (rows, count)."""
    scales, axes = np.linalg.eigh(influences @ influences.T)
    # Rounding would give equal rows different draws. The symmetric root is the same everywhere.
    scales[scales < 1e-12 * scales.max()] = 0.0
    root = (axes * np.sqrt(scales)) @ axes.T
    return np.asarray(root @ np.random.default_rng(seed).standard_normal((len(root), count)))
