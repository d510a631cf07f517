"""Closed-form statistics of many cohorts or windows at once, allowing for groups.

A segment is a number from 0. Sums run in the order of the rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from selpred.stats.cells import Floats, Integers
from selpred.stats.intervals import normal_quantile, wilson


class Means(NamedTuple):
    """Per segment. What can't be estimated is NaN."""

    n: Integers
    n_groups: Integers
    mean: Floats
    # Of the mean, with groups as the independent unit.
    variance: Floats
    # How many independent rows the segment is worth if each group's rows are all alike.
    least_size: Floats


def means(values: Floats, groups: Integers, segments: Integers, n_segments: int) -> Means:
    width = int(groups.max(initial=0)) + 1
    keys, cells = np.unique(segments.astype(np.int64) * width + groups, return_inverse=True)
    owners = keys // width
    n, n_groups = (np.bincount(ids, minlength=n_segments) for ids in (segments, owners))
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.bincount(segments, values, n_segments) / n
        spread = np.bincount(owners, np.bincount(cells, values - mean[segments]) ** 2, n_segments)
        variance = np.where(n_groups > 1, spread * n_groups / (n_groups - 1) / n**2, np.nan)
        least_size = n**2 / np.bincount(owners, np.bincount(cells) ** 2.0, n_segments)
    return Means(n, n_groups, mean, variance, least_size)


def share_bounds(shares: Means, level: float) -> tuple[Floats, Floats]:
    """Wilson's interval for means of values within [0, 1].

    Where groups repeat it takes the effective sample size: that of independent rows with the same
    variance, shrunk by (z/t)² because the variance is itself estimated.
    """
    size = shares.n.astype(np.float64)
    repeated = shares.n > shares.n_groups
    if repeated.any():
        shrink = (normal_quantile(level) / _t_quantile(shares.n_groups, level)) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            matched = shrink * shares.mean * (1 - shares.mean) / shares.variance
        # All right or all wrong says nothing of the correlation, and fmax then assumes the worst.
        size = np.where(repeated, np.fmin(np.fmax(matched, shares.least_size), size), size)
    ends = [
        wilson(mean * trials, trials, level) if trials else (np.nan, np.nan)
        for mean, trials in zip(np.clip(shares.mean, 0, 1).tolist(), size.tolist(), strict=True)
    ]
    low, high = np.reshape(ends, (-1, 2)).T
    return low, high


def _t_quantile(n_groups: Integers, level: float) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(np.maximum(n_groups - 1, 1), (1 + level) / 2))


def auroc(signal: Floats, correct: Floats, segments: Integers, n_segments: int) -> Floats:
    """Of the signal for `correct`; ties count half. NaN without both right and wrong answers.

    >>> auroc(np.array([0.9, 0.5, 0.5]), np.array([1.0, 1.0, 0.0]), np.zeros(3, int), 1).tolist()
    [0.75]
    """
    order = np.lexsort((signal, segments))
    signal, correct, segments = signal[order], correct[order], segments[order]
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = (signal[1:] != signal[:-1]) | (segments[1:] != segments[:-1])
    plateaus = np.cumsum(is_first) - 1
    middles = np.flatnonzero(is_first) + np.bincount(plateaus) / 2
    n = np.bincount(segments, minlength=n_segments)
    below = middles[plateaus] - (np.cumsum(n) - n)[segments]
    right = np.bincount(segments, correct, n_segments)
    wins = np.bincount(segments, correct * below, n_segments) - right**2 / 2
    pairs = right * (n - right)
    return np.asarray(np.divide(wins, pairs, out=np.full(n_segments, np.nan), where=pairs > 0))
