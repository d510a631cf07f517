"""Means of weighted rows in independent groups, with closed-form variances and intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats, Integers
from selpred.stats.intervals import Interval, normal_quantile, wilson

# A standard error below this, of values near 1, is rounding.
LEAST_ERROR = 1e-12
_FEW_WITNESSES = 4


@dataclass(frozen=True, eq=False)
class Design:
    """How some rows were sampled: each one's group (in ascending order) and weight."""

    groups: Integers
    weights: Floats

    @classmethod
    def plain(cls, n: int) -> Design:
        return cls(np.arange(n), np.ones(n))

    def among(self, rows: NDArray[np.bool_]) -> Design:
        return Design(self.groups[rows], self.weights[rows])

    @property
    def n(self) -> int:
        return len(self.groups)

    @property
    def n_groups(self) -> int:
        return len(self._starts)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the rows are independent and weigh the same."""
        return self.n_groups == self.n and bool((self.weights == self.weights[:1]).all())

    @cached_property
    def shares(self) -> Floats:
        return self.weights / float(self.weights.sum())

    @property
    def effective_groups(self) -> float:
        """How many independent rows these are worth if all of a group's rows are alike (Kish)."""
        return 1 / float((self.by_group(self.shares) ** 2).sum())

    def by_group(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts)

    def mean(self, values: Floats) -> float:
        return float((self.weights * values).sum() / self.weights.sum())

    def variance(self, values: Floats, *, plain: bool = False) -> float:
        """The variance of the mean. `plain` leaves out the factor G/(G - 1).

        >>> Design(np.array([0, 0, 1, 1]), np.ones(4)).variance(np.array([0.0, 0.0, 1.0, 1.0]))
        0.25
        """
        if self.n_groups < 2:
            return math.nan
        squares = float((self.by_group(self.shares * (values - self.mean(values))) ** 2).sum())
        return squares if plain else squares * self.n_groups / (self.n_groups - 1)

    @cached_property
    def _starts(self) -> Integers:
        return np.flatnonzero(np.diff(self.groups, prepend=-1))


@dataclass(frozen=True)
class Rate:
    """An estimate, which is NaN if there is none, and its interval, if it has one."""

    value: float
    interval: Interval | None = None


def critical_value(level: float, *designs: Design) -> float:
    """z where every design is plain; else t, on the fewest groups less one."""
    if all(design.is_plain for design in designs):
        return normal_quantile(level)
    from scipy.special import stdtrit

    return float(stdtrit(min(design.n_groups for design in designs) - 1, (1 + level) / 2))


def proportion(passed: Floats, design: Design, level: float) -> Rate:
    """A weighted proportion, with Wilson's interval on the effective sample size.

    >>> round(proportion(np.ones(12), Design.plain(12), 0.95).interval.low, 4)
    0.7575
    """
    share = design.mean(passed)
    if design.n_groups < 2:
        return Rate(share)
    if design.is_plain:
        return Rate(share, wilson(share * design.n, design.n, level))
    # Groups are never taken to be better than independent rows of the same weights.
    independent = float(((design.shares * (passed - share)) ** 2).sum())
    witnesses = int(np.count_nonzero(design.by_group(passed if share < 0.5 else 1 - passed)))
    variance = max(design.variance(passed), independent)
    groups = design.n_groups, design.effective_groups
    return Rate(share, clustered_wilson(share, variance, witnesses, *groups, level))


def clustered_wilson(
    share: float,
    variance: float,
    witnesses: int,
    n_groups: int,
    effective_groups: float,
    level: float,
) -> Interval:
    """Wilson's interval on the effective sample size (Korn and Graubard), with t in place of z.

    That size is the number of independent rows that would give `share` this `variance`.
    `witnesses` is the number of groups that show the rarer outcome. With few of them the data
    can't tell how it clusters, so the size leans toward the worst case, `effective_groups`.
    """
    from scipy.special import stdtrit

    size = effective_groups
    if witnesses and 0 < share < 1:
        seen = variance / (share * (1 - share))
        doubt = 1 / (1 + (witnesses / _FEW_WITNESSES) ** 2)
        size = 1 / (seen + doubt * max(1 / effective_groups - seen, 0))
    size *= (normal_quantile(level) / float(stdtrit(n_groups - 1, (1 + level) / 2))) ** 2
    return wilson(share * size, size, level)


def kappa_with_error(first: Integers, second: Integers, design: Design) -> tuple[float, float]:
    """Cohen's kappa of two raters' category numbers, and its standard error by the delta method."""
    size = int(max(first.max(), second.max())) + 1
    if (first == first[0]).all() and (second == first[0]).all():
        return math.nan, math.nan
    of_first, of_second = (np.bincount(codes, design.shares, size) for codes in (first, second))
    agrees = (first == second).astype(float)
    chance = float((of_first * of_second).sum())
    value = (design.mean(agrees) - chance) / (1 - chance)
    influence = (agrees - (1 - value) * (of_second[first] + of_first[second])) / (1 - chance)
    return value, math.sqrt(design.variance(influence, plain=design.is_plain))


def kappa(first: Integers, second: Integers, design: Design, level: float) -> Rate:
    """Cohen's kappa. Its interval is drawn on Fisher's z scale, so it stays within (-1, 1)."""
    value, error = kappa_with_error(first, second, design)
    if not (error > LEAST_ERROR and abs(value) < 1):
        return Rate(value)
    margin = critical_value(level, design) * error / (1 - value**2)
    centre = math.atanh(value)
    return Rate(value, Interval(math.tanh(centre - margin), math.tanh(centre + margin)))
