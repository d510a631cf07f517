"""Intervals and p-values from exponential-weight replicates, widened for few groups."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from selpred.stats.cells import Floats
from selpred.stats.intervals import Interval, is_constant, normal_quantile, quantile, widening

ANY, POSITIVE, UNIT = Interval(-math.inf, math.inf), Interval(0.0, math.inf), Interval(0.0, 1.0)

# A bin's gap has a known sign if it is this many standard errors from 0.
CLEAR = 3.0
# They find a p-value to six digits.
_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class Spread:
    """An estimate's replicates, in order: those that give the low end, and the high end."""

    value: float
    centre: float
    lows: Floats
    highs: Floats
    effective_groups: float

    @classmethod
    def of(
        cls,
        value: float,
        replicates: Floats,
        effective_groups: float,
        envelope: Floats | None = None,
        scale: float = 0.0,
    ) -> Spread | None:
        """None if the defined replicates are constant, or there are none.

        `envelope` is as `absolute_sum_envelope` gives it, and `scale` as `is_constant` takes it.
        """
        ordered = _ordered(replicates)
        if not len(ordered) or is_constant(ordered, scale):
            return None
        if envelope is None:
            return cls(value, quantile(ordered, 0.5), ordered, ordered, effective_groups)
        return cls(value, value, _ordered(envelope[0]), _ordered(envelope[1]), effective_groups)

    def interval(self, level: float, limits: Interval = ANY) -> Interval:
        """The central quantiles, moved away from the centre. It always holds the estimate."""
        low, high = (self._end(level, is_high, limits) for is_high in (False, True))
        return Interval(min(low, self.value), max(high, self.value))

    def _end(self, level: float, is_high: bool, limits: Interval) -> float:
        factor = widening(normal_quantile(level), self.effective_groups)
        # Of B replicates, the r-th leaves a share r/(B + 1) of their law below it.
        count = len(self.lows)
        tail = max((count + 1) * (1 - level) / 2 - 1, 0.0) / max(count - 1, 1)
        end = quantile(self.highs, 1 - tail) if is_high else quantile(self.lows, tail)
        return _moved(self.centre, end, factor, limits)

    def p_value(self) -> float:
        """The least 1 - level whose interval excludes 0, and at least 2/(B + 1)."""

        def excludes_zero(alpha: float) -> bool:
            nearer = self._end(1 - alpha, self.value < 0, ANY)
            return nearer < 0 if self.value < 0 else min(nearer, self.value) > 0

        kept, rejected = 2 / (len(self.lows) + 1), 1.0
        if kept >= 1 or excludes_zero(kept):
            return min(kept, 1.0)
        for _ in range(_BISECTIONS if self.value else 0):
            middle = math.sqrt(kept * rejected)
            kept, rejected = (kept, middle) if excludes_zero(middle) else (middle, rejected)
        return rejected


def _ordered(replicates: Floats) -> Floats:
    return np.sort(replicates[np.isfinite(replicates)])


def _moved(centre: float, end: float, factor: float, limits: Interval) -> float:
    """`factor` times as far from the centre, on a scale where the spread is even."""
    if limits == ANY:
        return centre + factor * (end - centre)
    start, stop = (math.sqrt(min(max(x, 0.0), limits.high)) for x in (centre, end))
    if limits == POSITIVE:
        return max(start + factor * (stop - start), 0.0) ** 2
    start, stop = math.asin(start), math.asin(stop)
    return math.sin(min(max(start + factor * (stop - start), 0.0), math.pi / 2)) ** 2


def absolute_sum_envelope(parts: Floats, resampled: Floats) -> Floats:
    """In each resample, the least and the most that the true sum of |parts| would be: (2, B).

    Noise adds to the size of a part near 0, whichever way it falls. The sum's own replicates
    therefore lie above it, as it lies above the truth, and their quantiles never reach 0.
    """
    errors = resampled - parts
    signed = np.sign(parts) * errors
    is_clear = np.abs(parts) > CLEAR * errors.std(axis=0)
    excess = np.stack([np.where(is_clear, signed, np.abs(errors)), signed])
    return np.asarray(np.abs(parts).sum() - excess.cumsum(axis=-1)[..., -1])


def agreeing(interval: Interval, value: float, p_value: float, level: float) -> Interval:
    """The interval of a difference, made to exclude 0 exactly if a test at `level` rejects it.

    Where the two disagree, the end nearer to 0 becomes the test-based limit (Miettinen, 1976).

    >>> round(agreeing(Interval(0.001, 0.2), 0.1, 0.0625, 0.95).low, 4)
    -0.0052
    """
    rejects = is_significant(p_value, level)
    if rejects == (interval.low > 0 or interval.high < 0) or not value:
        return interval
    z, reached = normal_quantile(level), -NormalDist().inv_cdf(max(p_value / 2, 1e-300))
    share = 1 - z / max(reached, z / 2)
    end = value * (max(share, 1e-12) if rejects else min(share, 0.0))
    return Interval(end, interval.high) if value > 0 else Interval(interval.low, end)


def is_significant(p_value: float | None, level: float) -> bool:
    # Rounded, because 1 - 0.95 is not 0.05 in floating point.
    return p_value is not None and p_value <= round(1 - level, 12)
