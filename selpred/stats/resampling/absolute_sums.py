"""Bounds without resampling on Σ|g|, where each g is a bin's total over a common count: ECE."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from selpred.stats.cells import Cells, Floats, Integers
from selpred.stats.intervals import Interval, normal_quantile
from selpred.stats.resampling.corrected import CLEAR
from selpred.stats.resampling.influence import normal_p_value, standard_error


@dataclass(frozen=True, eq=False)
class AbsoluteSum:
    """The error of such a sum, or of a difference of two.

    Parts of a clear sign add up to a smooth statistic. The others add at most the sum of their
    errors' sizes. That is convex in normal errors, so it exceeds its mean by z times `spread` no
    more often than a normal variable exceeds z.
    """

    # By group, of the clear parts.
    influence: Floats
    # The most that the other parts' standard error can be, whatever their signs.
    spread: float
    # The most by which they raise the estimate on average, and lower it.
    raised: float
    lowered: float = 0.0

    @classmethod
    def of(cls, cells: Cells, counts: Floats) -> AbsoluteSum:
        """From a total in each bin and group, and the count of each group by its number."""
        total, n_bins = float(counts.sum()), len(cells.ends)
        values, shares = cells.values[:, 0] / total, counts / total
        bins = np.arange(n_bins).repeat(np.diff(cells.ends, prepend=0))
        parts = _sums(bins, values, n_bins)
        # A group's influence on a part is its own value, less its share of that part.
        variances = _sums(bins, values * values, n_bins)
        variances -= 2 * parts * _sums(bins, values * shares[cells.groups], n_bins)
        errors = np.sqrt(np.maximum(variances + parts * parts * np.square(shares).sum(), 0.0))
        is_clear = np.abs(parts) > CLEAR * errors

        signs = np.sign(parts) * is_clear
        influence = _sums(cells.groups, signs[bins] * values, len(counts))
        influence -= shares * float((signs * parts).sum())
        sizes = _sums(cells.groups, np.abs(values) * ~is_clear[bins], len(counts))
        sizes += shares * float(np.abs(parts[~is_clear]).sum())
        raised = math.sqrt(2 / math.pi) * float(errors[~is_clear].sum())
        return cls(influence, math.sqrt(np.square(sizes).sum()), raised)

    def less(self, baseline: AbsoluteSum) -> AbsoluteSum:
        spread = self.spread + baseline.spread
        return AbsoluteSum(
            self.influence - baseline.influence, spread, self.raised, baseline.raised
        )

    def error(self, n_groups: int) -> float:
        return standard_error(self.influence, n_groups) + self.spread

    def interval(self, value: float, n_groups: int, level: float) -> Interval:
        margin = normal_quantile(level) * self.error(n_groups)
        return Interval(value - self.raised - margin, value + self.lowered + margin)

    def p_value(self, value: float, n_groups: int) -> float:
        excess = max(value - self.raised, -value - self.lowered)
        return normal_p_value(excess, self.error(n_groups)) if excess > 0 else 1.0


def _sums(places: Integers, values: Floats, count: int) -> Floats:
    return np.asarray(np.bincount(places, values, count), np.float64)
