"""How closely two raters' numbers agree, with each row's influence on that."""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from selpred.stats.cells import Floats
from selpred.stats.clustered import LEAST_ERROR, Design, Rate
from selpred.stats.intervals import Interval, normal_quantile

_FEW_GROUPS = 60


class Coefficient(NamedTuple):
    # NaN where it is undefined.
    value: float
    # Of each row.
    influence: Floats
    # The least and the most that one more row could make it, where a rare row can move it far.
    reach: tuple[float, float] | None = None


def weighted_kappa(first: Floats, second: Floats, shares: Floats) -> Coefficient:
    """Cohen's kappa with quadratic weights, which on any numbers is Lin's concordance.

    >>> weighted_kappa(np.array([1.0, 3]), np.array([2.0, 4]), np.array([0.5, 0.5])).value
    0.6666666666666666
    """
    means = float(shares @ first), float(shares @ second)
    products = (first - means[0]) * (second - means[1])
    gaps = (first - second) ** 2
    covariance, observed = float(shares @ products), float(shares @ gaps)
    expected = observed + 2 * covariance
    ends = min(first.min(), second.min()), max(first.max(), second.max())
    if ends[0] == ends[1]:
        return Coefficient(math.nan, np.zeros(len(first)))
    value = 2 * covariance / expected
    change = 2 * (1 - value) * (products - covariance) - value * (gaps - observed)
    # A judge that seldom uses one end of the scale shows few of the rows that matter most.
    added = 1 / (1 + 1 / float(shares @ shares))
    moved = []
    for x, y in product(ends, ends):
        # Both moments share the factor 1 - added.
        twice = 2 * (covariance + added * (x - means[0]) * (y - means[1]))
        moved.append(float(twice / (twice + observed + added / (1 - added) * (x - y) ** 2)))
    return Coefficient(value, shares * change / expected, (min(moved), max(moved)))


def spearman(first: Floats, second: Floats, shares: Floats) -> Coefficient:
    """The correlation of mid-ranks. The influence allows for the ranks being estimates too."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return Coefficient(math.nan, np.zeros(len(first)))
    u, v = (_below(values, shares) - 0.5 for values in (first, second))
    of_u, of_v = float(shares @ u**2), float(shares @ v**2)
    scale = math.sqrt(of_u * of_v)
    value = float(shares @ (u * v)) / scale
    change = u * v / scale - value * (u**2 / of_u + v**2 / of_v) / 2
    # A row raises the rank of every row above it.
    change += _below(-first, shares * (v / scale - value * u / of_u))
    change += _below(-second, shares * (u / scale - value * v / of_v))
    return Coefficient(value, shares * (change - shares @ change))


def _below(values: Floats, amounts: Floats) -> Floats:
    """For each row, the sum of `amounts` over smaller values, and half that over equal ones."""
    _, codes = np.unique(values, return_inverse=True)
    totals = np.bincount(codes, amounts)
    return np.asarray((totals.cumsum() - totals / 2)[codes])


def with_interval(coefficient: Coefficient, design: Design, level: float) -> Rate:
    """On Fisher's z scale, with G - 3 in place of the G groups as in his variance."""
    from scipy.special import stdtrit

    value, influence, reach = coefficient
    spare = design.effective_groups - 3
    error = math.sqrt(float((design.by_group(influence) ** 2).sum()))
    if not (spare >= 1 and error > LEAST_ERROR and abs(value) < 1):
        return Rate(value)
    error *= math.sqrt((spare + 3) / spare)
    margin = float(stdtrit(spare, (1 + level) / 2)) * error / (1 - value**2)
    centre = math.atanh(value)
    low, high = math.tanh(centre - margin), math.tanh(centre + margin)
    if reach is not None:
        # The unseen row is a further error. A small sample is also shifted by its lack.
        z, shift = normal_quantile(level), 1 / (1 + (design.effective_groups / _FEW_GROUPS) ** 2)
        down, up = max(value - reach[0], 0), max(reach[1] - value, 0)
        low = max(value - shift * down - math.hypot(value - low, z * down), -1.0)
        high = min(value + shift * up + math.hypot(high - value, z * up), 1.0)
    return Rate(value, Interval(low, high))
