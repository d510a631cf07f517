"""Confidence intervals: Wilson's, the bootstrap percentile, and simultaneous ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from selpred.stats.cells import Floats

# Replicates whose range is within this share of their size differ only by rounding.
_ROUNDING_NOISE = 1e-11
# From here on, a series gives Student's quantiles to 1e-8, and spares importing scipy.
_MANY_DEGREES = 500


class Interval(NamedTuple):
    low: float
    high: float


def normal_quantile(level: float) -> float:
    """The z of a two-sided interval.

    >>> round(normal_quantile(0.95), 6)
    1.959964
    """
    _check_level(level)
    return -NormalDist().inv_cdf((1 - level) / 2)


def widening(z: float, effective_groups: float) -> float:
    """How much further than z standard deviations of the replicates an end must lie.

    Exponential weights understate a variance by (G - 1)/(G + 1), and Student's t replaces z.

    >>> round(widening(1.959964, 10), 4)
    1.276
    """
    degrees = max(effective_groups - 1, 1.0)
    if degrees < _MANY_DEGREES:
        from scipy.special import ndtr, stdtrit

        z = max(z, 1e-4)
        ratio = -float(stdtrit(degrees, ndtr(-z))) / z
    else:
        # Abramowitz and Stegun, 26.7.5.
        s = z * z
        terms = (s + 1) / 4, ((5 * s + 16) * s + 3) / 96, (((3 * s + 19) * s + 17) * s - 15) / 384
        ratio = 1 + sum(term / degrees**power for power, term in enumerate(terms, start=1))
    return math.sqrt((degrees + 2) / degrees) * ratio


def narrowed(t: float, effective_groups: float) -> float:
    """The z whose end, once widened, lies t standard deviations out."""
    from scipy.special import ndtri, stdtr

    degrees = max(effective_groups - 1, 1.0)
    return -float(ndtri(stdtr(degrees, -t * math.sqrt(degrees / (degrees + 2)))))


def wilson(successes: float, trials: float, level: float = 0.95) -> Interval:
    """Score interval for a proportion of independent trials (Wilson, 1927).

    >>> round(wilson(12, 12).low, 4)
    0.7575
    """
    if not 0 <= successes <= trials or trials <= 0:
        raise ValueError("a proportion needs some trials, and 0 <= successes <= trials")
    z = normal_quantile(level)
    centre = successes + z * z / 2
    margin = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    low = 0.0 if successes == 0 else (centre - margin) / (trials + z * z)
    high = 1.0 if successes == trials else (centre + margin) / (trials + z * z)
    return Interval(max(low, 0.0), min(high, 1.0))


def is_constant(replicates: Floats, scale: float = 0.0) -> bool:
    """Whether replicates differ by rounding at most.

    A difference carries the noise of the numbers that were subtracted: `scale` is their size.
    """
    low, high = float(replicates.min()), float(replicates.max())
    return high - low <= _ROUNDING_NOISE * max(abs(low), abs(high), scale)


def percentile_interval(replicates: Floats, level: float, scale: float = 0.0) -> Interval | None:
    """The central `level` of the defined replicates, interpolated linearly.

    None if there are none, or if they are constant (see `is_constant` for `scale`). Where they
    vary so seldom that both ends coincide, the interval is their range: never [x, x].

    >>> percentile_interval(np.array([0.0, 1.0, 2.0, np.nan, 3.0, 4.0]), 0.5)
    Interval(low=1.0, high=3.0)
    """
    _check_level(level)
    ordered = np.sort(replicates[np.isfinite(replicates)])
    if not len(ordered) or is_constant(ordered, scale):
        return None
    tail = (1 - level) / 2
    ends = np.array([quantile(ordered, tail), quantile(ordered, 1 - tail)])
    if is_constant(ends, scale):
        ends = ordered[[0, -1]]
    return Interval(*ends.tolist())


def simultaneous(
    estimates: Floats,
    replicates: Floats,
    level: float,
    scale: float = 0.0,
    effective_groups: Sequence[float] | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Intervals that hold together at `level`, and p-values adjusted to match: (low, high, p).

    Each is estimate ± q·se, where q is the level's quantile of the largest |t| in a resample.
    An interval excludes 0 exactly when its p is at most 1 - level. With too few resamples for
    any p to be that small, the ends are NaN. Constant or undefined columns are all NaN.
    With each column's `effective_groups`, q is widened for them.
    """
    _check_level(level)
    errors = np.full(len(estimates), np.nan)
    for index, column in enumerate(replicates.T):
        defined = column[np.isfinite(column)]
        if np.isfinite(estimates[index]) and len(defined) and not is_constant(defined, scale):
            errors[index] = defined.std(ddof=1)
    largest = np.fmax.reduce(np.abs(replicates - estimates) / errors, axis=1, initial=np.nan)
    largest = np.sort(largest[~np.isnan(largest)])
    # p_values[i] belongs to a |t| that exceeds exactly i of the resampled maxima.
    p_values = np.arange(len(largest) + 1, 0, -1) / (len(largest) + 1)
    kept = int(np.count_nonzero(p_values > 1 - level))
    reach = float(np.append(largest, np.nan)[kept - 1])
    margin, seen = reach * errors, np.abs(estimates) / errors
    if effective_groups is not None:
        margin *= [widening(reach, groups) for groups in effective_groups]
        seen = np.array(list(map(narrowed, seen, effective_groups)))
    exceeded = np.searchsorted(largest, seen)
    adjusted = np.where(np.isnan(errors), np.nan, p_values[exceeded])
    return estimates - margin, estimates + margin, adjusted


def quantile(ordered: Floats, share: float) -> float:
    # np.quantile gives the same, at many times the cost of a call.
    position = share * (len(ordered) - 1)
    below, above = float(ordered[math.floor(position)]), float(ordered[math.ceil(position)])
    return below + (position - math.floor(position)) * (above - below)


def _check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError("a level lies strictly between 0 and 1")
