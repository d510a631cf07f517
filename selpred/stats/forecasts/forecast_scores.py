"""Scores of Gaussian and ensemble forecasts, record by record. What can't be had is NaN.

CRPS follows Gneiting and Raftery (2007), and its fair form Ferro (2014). Ensembles come as one flat
array of draws, with the number of draws of each record.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from selpred.stats.cells import Floats, Integers

# Of the interval that is stored with each forecast.
STORED_LEVEL = 0.9

# Draws scored at once: few enough to stay in the processor's cache through every pass.
_BLOCK_DRAWS = 1 << 17
_DRAWS_PER_THREAD = 1 << 20

# Records of one size: their rows, the positions of their draws, and that size.
_Block = tuple[Any, Any, int]


class ForecastScores(NamedTuple):
    mean: Floats
    sd: Floats
    crps: Floats
    crps_fair: Floats
    nll: Floats
    pit: Floats
    low: Floats
    high: Floats


class EnsembleScores(NamedTuple):
    scores: ForecastScores
    # How many draws are below the outcome, and equal to it.
    n_below: Integers
    n_equal: Integers
    # Each record's draws in ascending order.
    draws: Floats


def gaussian_scores(mean: Floats, sd: Floats, outcome: Floats) -> ForecastScores:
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
        return ForecastScores(mean, sd, crps, crps, _nll(error, sd), ndtr(u), *interval)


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
    centre, total, squares, spread, distance, low, high = np.full((7, len(sizes)), np.nan)
    below, at_most = np.zeros((2, len(sizes)), np.int64)

    @np.errstate(all="ignore")
    def score(blocks: list[_Block]) -> None:
        scratch = np.empty(max(_BLOCK_DRAWS, sizes.max(initial=0)))
        for rows, cells, size in blocks:
            if isinstance(cells, slice):
                ordered[cells] = draws[cells]
                (block := ordered[cells].reshape(-1, size)).sort()
            else:
                ordered[cells] = block = np.sort(draws[cells])
            work, ones = scratch[: block.size].reshape(block.shape), np.ones(size)
            low[rows], high[rows] = _interval(block, STORED_LEVEL)
            # Sums are of differences from the outcome, held within the draws' range, so that no
            # offset costs precision.
            centre[rows] = np.fmin(np.fmax(outcome[rows], block[:, 0]), block[:, -1])
            np.subtract(block, centre[rows, None], out=work)
            # Unlike a matrix product, vecdot gives a record the same bits wherever it stands.
            total[rows], squares[rows] = np.vecdot(work, ones), np.vecdot(work, work)
            spread[rows] = np.vecdot(work, np.arange(1.0 - size, size, 2))
            below[rows], at_most[rows] = _ranks(work, outcome[rows] - centre[rows])
            distance[rows] = np.vecdot(np.abs(work, out=work), ones) / size

    _in_threads(score, _blocks(sizes), len(draws))
    with np.errstate(all="ignore"):
        distance += np.abs(outcome - centre)
        mean = centre + total / sizes
        sd = np.sqrt((squares - total * total / sizes) / (sizes - 1))
        crps = distance - spread / sizes / sizes
        fair = np.maximum(distance - spread / sizes / (sizes - 1), 0)
        pit = np.where(np.isnan(outcome), np.nan, at_most / sizes)
        scores = ForecastScores(mean, sd, crps, fair, _nll(outcome - mean, sd), pit, low, high)
    return EnsembleScores(scores, below, at_most - below, ordered)


def ensemble_central_interval(
    ordered: Floats, sizes: Integers, level: float
) -> tuple[Floats, Floats]:
    """The same for draws that ascend within each record: quantiles, linear between draws.

    >>> ensemble_central_interval(np.arange(11.0), np.array([11]), 0.9)
    (array([0.5]), array([9.5]))
    """
    low, high = np.full((2, len(sizes)), np.nan)
    for rows, cells, size in _blocks(sizes):
        low[rows], high[rows] = _interval(ordered[cells].reshape(-1, size), level)
    return low, high


def _interval(block: Floats, level: float) -> Iterator[Floats]:
    last = block.shape[1] - 1
    for share in _tails(level):
        # Rounding puts an end that falls on a draw exactly there, where an outcome may be too.
        index, fraction = divmod(round(share * last, 12), 1)
        lower, upper = block[:, int(index)], block[:, min(int(index) + 1, last)]
        yield lower + fraction * (upper - lower)


def _tails(level: float) -> tuple[float, float]:
    return round((1 - level) / 2, 15), round((1 + level) / 2, 15)


def _nll(error: Floats, sd: Floats) -> Floats:
    return np.where(sd > 0, np.log(sd) + (math.log(2 * math.pi) + (error / sd) ** 2) / 2, np.nan)


def _ranks(errors: Floats, beyond: Floats) -> tuple[Integers, Integers]:
    """How many of each ascending row are below the outcome, and how many at or below it.

    The outcome is at 0, unless it is `beyond` the row's ends.
    """
    size, inside = errors.shape[1], beyond == 0
    below = np.where(inside, (errors < 0).argmin(axis=1), size * (beyond > 0))
    at_most = below.copy()
    tied = inside & (errors[np.arange(len(errors)), np.minimum(below, size - 1)] == 0)
    at_most[tied] = (errors[tied] <= 0).sum(axis=1)
    return below, at_most


def _in_threads(work: Callable[[list[_Block]], None], blocks: Iterator[_Block], draws: int) -> None:
    """numpy lets go of the interpreter within each pass. No result depends on the division."""
    threads = min(os.cpu_count() or 1, 4, draws // _DRAWS_PER_THREAD + 1)
    with ThreadPoolExecutor(threads) as pool:
        while turn := list(islice(blocks, 64 * threads)):
            step = -(-len(turn) // threads)
            list(pool.map(work, (turn[i : i + step] for i in range(0, len(turn), step))))


def _blocks(sizes: Integers) -> Iterator[_Block]:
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
                yield rows, starts[rows, None] + np.arange(size), size
