"""Whether forecasts are calibrated: diagnostics of their PITs and of their intervals' coverage."""

from __future__ import annotations

import math

import numpy as np

from selpred.stats.cells import Floats
from selpred.stats.clustered import Design
from selpred.stats.intervals import Interval

_ADAPTIVE_BINS = 10


def seeded_pit(below: Floats, equal: Floats, draws: Floats, uniform: Floats) -> Floats:
    """An outcome's rank among the draws, spread so as to be uniform for a perfect ensemble."""
    return (below + uniform * (equal + 1)) / (draws + 1)


def adaptive_ece(pits: Floats) -> float:
    """How far the sorted PITs stray from the diagonal, in bins of equal size, less their noise."""
    ordered, n = np.sort(pits), len(pits)
    n_bins = min(_ADAPTIVE_BINS, n)
    edges = np.arange(n_bins + 1) * n // n_bins
    sizes = np.diff(edges)
    means = np.add.reduceat(ordered, edges[:-1]) / sizes
    gaps = np.abs(means - (edges[:-1] + edges[1:]) / (2 * n))
    noise = np.sqrt(means * (1 - means) / sizes)
    return float((sizes / n * np.maximum(0, gaps - noise)).sum())


def ks_distance(pits: Floats) -> float:
    """The largest gap between the PITs' distribution function and the uniform one.

    >>> ks_distance(np.array([0.25, 0.75]))
    0.25
    """
    steps = np.arange(len(pits) + 1) / len(pits)
    ordered = np.sort(pits)
    return float(max((steps[1:] - ordered).max(), (ordered - steps[:-1]).max()))


def ks_interval(distance: float, size: float, level: float) -> Interval:
    """Where the true distance lies, by the Dvoretzky-Kiefer-Wolfowitz inequality.

    It leaves out 0 just when a (slightly cautious) Kolmogorov-Smirnov test rejects uniformity.
    """
    margin = math.sqrt(math.log(2 / (1 - level)) / (2 * size))
    return Interval(max(distance - margin, 0.0), min(distance + margin, 1.0))


def attainable_coverage(draws: Floats, level: float) -> Floats:
    """What a perfect forecast's central interval covers. `draws` is NaN for a Gaussian.

    For an ensemble it is exact if the outcomes are uniform, and a little low for a bell curve.

    >>> attainable_coverage(np.array([np.nan, 19.0]), 0.9).round(2).tolist()
    [0.9, 0.81]
    """
    return np.where(np.isnan(draws), level, level * (draws - 1) / (draws + 1))


def shortfall_p_value(covered: Floats, expected: Floats, design: Design) -> float:
    """The one-sided p-value of covering so few outcomes. NaN from one group of several rows."""
    from scipy.special import bdtr, stdtr

    rate = design.mean(expected)
    independent = float(bdtr(int(covered.sum()), design.n, rate))
    if design.is_plain:
        return independent
    if design.n_groups < 2:
        return math.nan
    gap, error = design.mean(covered - expected), math.sqrt(design.variance(covered - expected))
    grouped = float(stdtr(design.n_groups - 1, gap / error)) if error else float(gap >= 0)
    # A few groups can look alike by luck, so claim no more than if each had missed outright.
    return max(independent, grouped, float((1 - rate) ** design.effective_groups))
