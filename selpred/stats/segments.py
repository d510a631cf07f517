"""Closed-form statistics of many cohorts or windows at once, allowing for groups.

A segment is a number from 0. Sums run in the order of the rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from selpred.stats.cells import Floats, Integers
from selpred.stats.clustered import clustered_wilson
from selpred.stats.intervals import wilson


class Means(NamedTuple):
    """Per segment. What can't be estimated is NaN."""

    n: Integers
    n_groups: Integers
    mean: Floats
    # Of the mean, with groups as the independent unit.
    variance: Floats
    # How many independent rows the segment is worth if each group's rows are all alike (Kish).
    effective_groups: Floats
    # For values within [0, 1]: the number of groups that show the rarer outcome.
    witnesses: Integers


def means(values: Floats, groups: Integers, segments: Integers, n_segments: int) -> Means:
    width = int(groups.max(initial=0)) + 1
    keys, cells = np.unique(segments.astype(np.int64) * width + groups, return_inverse=True)
    owners = keys // width
    n, n_groups = (np.bincount(ids, minlength=n_segments) for ids in (segments, owners))
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.bincount(segments, values, n_segments) / n
        spread = np.bincount(owners, np.bincount(cells, values - mean[segments]) ** 2, n_segments)
        variance = np.where(n_groups > 1, spread * n_groups / (n_groups - 1) / n**2, np.nan)
        effective = n**2 / np.bincount(owners, np.bincount(cells) ** 2.0, n_segments)
    rarer = np.bincount(cells, np.where(mean[segments] < 0.5, values, 1 - values))
    witnesses = np.bincount(owners[rarer > 0], minlength=n_segments)
    return Means(n, n_groups, mean, variance, effective, witnesses)


def share_bounds(shares: Means, level: float) -> tuple[Floats, Floats]:
    """Wilson's interval for means of values within [0, 1]; see `clustered_wilson` for groups."""

    def bounds(
        n: int, n_groups: int, mean: float, variance: float, effective: float, witnesses: int
    ) -> tuple[float, float]:
        share = min(max(mean, 0), 1)
        if n_groups in (1, n):
            # A lone group counts as one row.
            return wilson(share * n_groups, n_groups, level) if n else (np.nan, np.nan)
        variance = max(variance, share * (1 - share) / n)
        return clustered_wilson(share, variance, witnesses, n_groups, effective, level)

    ends = [bounds(*row) for row in zip(*(column.tolist() for column in shares), strict=True)]
    low, high = np.reshape(ends, (-1, 2)).T
    return low, high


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
