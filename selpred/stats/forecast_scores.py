"""Scores of Gaussian and ensemble forecasts, record by record. What can't be had is NaN.

CRPS follows Gneiting and Raftery (2007), and its fair form Ferro (2014). Ensembles come as one flat
array of draws, with the number of draws of each record.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats, Integers

# Of the interval that is stored with each forecast.
STORED_LEVEL = 0.9

# Draws scored at once: few enough to stay in the processor's cache through every pass.
_BLOCK_DRAWS = 1 << 15


class Scores(NamedTuple):
    mean: Floats
    sd: Floats
    crps: Floats
    crps_fair: Floats
    nll: Floats
    pit: Floats
    low: Floats
    high: Floats


class EnsembleScores(NamedTuple):
    scores: Scores
    # How many draws are below the outcome, and equal to it.
    n_below: Integers
    n_equal: Integers
    # Each record's draws in ascending order.
    draws: Floats


def gaussian_scores(mean: Floats, sd: Floats, outcome: Floats) -> Scores:
    """With sd 0 the forecast is a point: its CRPS is the absolute error, and it has no NLL.

    >>> gaussian_scores(np.zeros(2), np.array([1.0, 0.0]), np.array([0.0, 2.0])).crps.round(4)
    array([0.2337, 2.    ])
    """
    from scipy.special import erf, ndtr

    with np.errstate(all="ignore"):
        error = outcome - mean
        u = np.where(sd == 0, np.where(error == 0, np.inf, error * np.inf), error / sd)
        spread = math.sqrt(2 / math.pi) * np.exp(-u * u / 2) - 1 / math.sqrt(math.pi)
        crps = error * erf(u / math.sqrt(2)) + sd * spread
        interval = gaussian_central_interval(mean, sd, STORED_LEVEL)
        return Scores(mean, sd, crps, crps, _nll(error, sd), ndtr(u), *interval)


def gaussian_central_interval(mean: Floats, sd: Floats, level: float) -> tuple[Floats, Floats]:
    """The ends of the interval that holds `level` of each forecast, with equal tails."""
    from scipy.special import ndtri

    half = ndtri(_tails(level)[1]) * sd
    return mean - half, mean + half


def ensemble_scores(draws: Floats, sizes: Integers, outcome: Floats) -> EnsembleScores:
    """Score finite draws in any order. NLL is that of a Gaussian with their mean and sd.

    >>> found = ensemble_scores(np.array([6.0, 2.0]), np.array([2]), np.array([7.0])).scores
    >>> found.crps, found.crps_fair
    (array([2.]), array([1.]))
    """
    ordered = np.empty(len(draws))
    mean, squares, distance, spread = np.full((4, len(sizes)), np.nan)
    below, at_most = np.zeros((2, len(sizes)), np.int64)
    with np.errstate(all="ignore"):
        for rows, cells, size in _blocks(sizes):
            block = np.sort(draws[cells].reshape(-1, size))
            ordered[cells] = block.reshape(-1)
            # Sums are of differences, so that a large common offset costs no precision.
            middle = block[:, size // 2]
            work = block - middle[:, None]
            shift = np.einsum("ij->i", work) / size
            mean[rows] = middle + shift
            squares[rows] = np.einsum("ij,ij->i", work, work) - size * shift * shift
            spread[rows] = np.einsum("ij,j->i", work, np.arange(1.0 - size, size, 2))
            np.subtract(block, outcome[rows, None], out=work)
            below[rows], at_most[rows] = _leading(work < 0), _leading(work <= 0)
            distance[rows] = np.einsum("ij->i", np.abs(work, out=work)) / size
        sd = np.sqrt(squares / (sizes - 1))
        scores = Scores(
            mean,
            sd,
            distance - spread / sizes / sizes,
            np.maximum(distance - spread / sizes / (sizes - 1), 0),
            _nll(outcome - mean, sd),
            np.where(np.isnan(distance), np.nan, at_most / sizes),
            *ensemble_central_interval(ordered, sizes, STORED_LEVEL),
        )
    return EnsembleScores(scores, below, at_most - below, ordered)


def ensemble_central_interval(
    ordered: Floats, sizes: Integers, level: float
) -> tuple[Floats, Floats]:
    """The same for draws that ascend within each record: quantiles, linear between draws.

    >>> ensemble_central_interval(np.arange(11.0), np.array([11]), 0.9)
    (array([0.5]), array([9.5]))
    """
    ends = np.full((2, len(sizes)), np.nan)
    held = sizes > 0
    starts, last = (np.cumsum(sizes) - sizes)[held], sizes[held] - 1
    for end, share in zip(ends, _tails(level), strict=True):
        # Rounding puts an end that falls on a draw exactly there, where an outcome may be too.
        position = np.round(share * last, 12)
        index = position.astype(np.int64)
        lower, upper = ordered[starts + index], ordered[starts + np.minimum(index + 1, last)]
        end[held] = lower + (position - index) * (upper - lower)
    return ends[0], ends[1]


def _tails(level: float) -> tuple[float, float]:
    return round((1 - level) / 2, 15), round((1 + level) / 2, 15)


def _nll(error: Floats, sd: Floats) -> Floats:
    return np.where(sd > 0, np.log(sd) + (math.log(2 * math.pi) + (error / sd) ** 2) / 2, np.nan)


def _leading(marks: NDArray[np.bool_]) -> Integers:
    """How many of each row are marked, given that the marks come first."""
    return np.where(marks[:, -1], marks.shape[1], marks.argmin(axis=1))


def _blocks(sizes: Integers) -> Iterator[tuple[Any, Any, int]]:
    """Records of one size at a time: their rows, the positions of their draws, and that size."""
    starts = np.cumsum(sizes) - sizes
    order = np.argsort(sizes, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        if not len(alike) or not (size := int(sizes[alike[0]])):
            continue
        step = max(_BLOCK_DRAWS // size, 1)
        for rows in (alike[first : first + step] for first in range(0, len(alike), step)):
            first, last = rows[0], rows[-1]
            if last - first + 1 == len(rows):
                yield slice(first, last + 1), slice(starts[first], starts[last] + size), size
            else:
                yield rows, (starts[rows, None] + np.arange(size)).reshape(-1), size
