"""The weighted interval score of quantile forecasts (Bracher, Ray, Gneiting and Reich, 2021).

Forecasts come as flat arrays of levels and quantiles, ascending in level within each record, with
the number of levels of each record. What can't be had is NaN.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from selpred.stats.cells import Floats, Integers

# Levels are equal if they are so to this many decimals, which float32 keeps.
LEVEL_DECIMALS = 7


class QuantileScores(NamedTuple):
    wis: Floats
    wis_dispersion: Floats
    wis_overprediction: Floats
    wis_underprediction: Floats


def weighted_interval_score(
    levels: Floats, quantiles: Floats, sizes: Integers, outcome: Floats
) -> QuantileScores:
    """Twice the mean pinball loss over the levels, and its three parts.

    Dispersion is the least score that any outcome could give. The rest is overprediction if the
    outcome is below where that is reached, and else underprediction. For levels that are
    symmetric about 0.5 these are the published parts.

    >>> found = weighted_interval_score(
    ...     np.array([0.25, 0.5, 0.75]), np.array([0.0, 3.0, 6.0]), np.array([3]), np.array([9.0])
    ... )
    >>> [float(part[0]) for part in found]
    [5.0, 1.0, 0.0, 4.0]
    """
    owner = np.repeat(np.arange(len(sizes)), sizes)

    def score(at: Floats) -> Floats:
        error = at[owner] - quantiles
        pinball = np.maximum(levels * error, (levels - 1) * error)
        return np.asarray(2 * np.bincount(owner, pinball, len(sizes)) / sizes)

    # As the outcome rises, the sum's slope is the count of quantiles below it, less this.
    rank = np.ceil(np.bincount(owner, 1 - levels, len(sizes)).round(LEVEL_DECIMALS - 1))
    best = np.full(len(sizes), np.nan)
    position = np.cumsum(sizes) - sizes + np.maximum(rank, 1).astype(np.int64) - 1
    best[sizes > 0] = quantiles[position[sizes > 0]]
    with np.errstate(all="ignore"):
        wis = score(outcome)
        dispersion = np.minimum(score(best), wis)
        excess = wis - dispersion
        return QuantileScores(wis, dispersion, excess * (outcome < best), excess * (outcome > best))


def quantile_at(level: float, levels: Floats, quantiles: Floats, sizes: Integers) -> Floats:
    """Each record's quantile at a level, where it was supplied. None is interpolated."""
    found = np.full(len(sizes), np.nan)
    cells = np.flatnonzero(np.abs(levels - level) < 10.0**-LEVEL_DECIMALS)
    found[np.searchsorted(np.cumsum(sizes), cells, side="right")] = quantiles[cells]
    return found


def central_interval(
    level: float, levels: Floats, quantiles: Floats, sizes: Integers
) -> tuple[Floats, Floats]:
    """The ends of the central interval that holds `level`, where both were supplied."""
    low, high = (quantile_at((1 + side * level) / 2, levels, quantiles, sizes) for side in (-1, 1))
    return np.where(np.isnan(high), high, low), np.where(np.isnan(low), low, high)


def central_levels(levels: Floats) -> list[float]:
    """The central intervals that one forecast's levels give.

    >>> central_levels(np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.95]))
    [0.5, 0.9]
    """
    lower = levels[(levels > 0) & (levels < 0.5)]
    paired = np.isin((1 - lower).round(LEVEL_DECIMALS), levels.round(LEVEL_DECIMALS))
    return sorted((1 - 2 * lower[paired]).round(LEVEL_DECIMALS).tolist())
