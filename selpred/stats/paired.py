"""Tests of paired differences, corrections for making many, and sample-size planning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from selpred.stats.cells import Floats, Integers
from selpred.stats.intervals import normal_quantile

_POWER = 0.8
# A difference within this share of the numbers subtracted is rounding, and counts as a tie.
_ROUNDING_NOISE = 1e-12
_MOST_PAIRS_IN_INTEGERS = 200


def bootstrap_p_value(differences: Floats, scale: float = 0.0) -> float:
    """The two-sided p-value of no difference, from its defined replicates.

    `scale` is the size of the numbers that were subtracted, so that rounding is not evidence.

    >>> bootstrap_p_value(np.ones(99))
    0.02
    """
    defined = differences[~np.isnan(differences)]
    if not len(defined):
        return math.nan
    noise = _ROUNDING_NOISE * scale
    rarer = min(np.count_nonzero(defined <= noise), np.count_nonzero(defined >= -noise))
    return min(1.0, 2 * (int(rarer) + 1) / (len(defined) + 1))


def mcnemar(lost: int, gained: int) -> float:
    """McNemar's exact two-sided p-value, from the counts of the two kinds of discordant pair.

    >>> mcnemar(0, 6)
    0.03125
    """
    fewer, more = sorted((int(lost), int(gained)))
    if fewer < 0:
        raise ValueError("counts of pairs cannot be negative")
    pairs = fewer + more
    if more - fewer <= 1:
        return 1.0
    if pairs <= _MOST_PAIRS_IN_INTEGERS or fewer == 0:
        return sum(math.comb(pairs, count) for count in range(fewer + 1)) / (1 << (pairs - 1))
    # The tail as multiples of its largest term. Terms 12 standard deviations on add nothing.
    counts = np.arange(fewer, max(0, fewer - 6 * math.isqrt(pairs) - 6), -1)
    tail = 1.0 + float(np.cumprod(counts / (pairs - counts + 1)).sum())
    return min(1.0, 2 * tail * math.exp(_log_fair_binomial(fewer, more)))


def holm(p_values: Sequence[float] | Floats) -> Floats:
    """Holm's adjustment, which bounds the chance of any false finding. NaN is not counted.

    >>> holm([0.01, float("nan"), 0.04]).tolist()
    [0.02, nan, 0.04]
    """
    adjusted = np.array(p_values, dtype=np.float64)
    order = _ascending(adjusted)
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return adjusted


def benjamini_hochberg(p_values: Sequence[float] | Floats) -> Floats:
    """The adjustment that bounds the expected share of false findings. NaN is not counted.

    >>> benjamini_hochberg([0.01, 0.04, 0.03, 0.5]).round(3).tolist()
    [0.04, 0.053, 0.053, 0.5]
    """
    adjusted = np.array(p_values, dtype=np.float64)
    order = _ascending(adjusted)[::-1]
    scaled = adjusted[order] * (len(order) / np.arange(len(order), 0, -1))
    adjusted[order] = np.minimum(np.minimum.accumulate(scaled), 1.0)
    return adjusted


def detectable_effect(standard_error: float, level: float = 0.95) -> float:
    """The true difference that a two-sided test finds with 80% power.

    >>> round(detectable_effect(0.01), 4)
    0.028
    """
    return (normal_quantile(level) + NormalDist().inv_cdf(_POWER)) * standard_error


def pairs_needed(discordant_share: float, effect: float, level: float = 0.95) -> int | None:
    """About how many independent pairs detect a stated `effect` with 80% power.

    None if the effect is 0, or larger than the discordant share allows.

    >>> pairs_needed(0.2, 0.05)
    621
    """
    if not 0 < abs(effect) <= discordant_share:
        return None
    z = detectable_effect(1.0, level)
    return max(1, math.ceil(z * z * (discordant_share - effect * effect) / (effect * effect)))


def _ascending(p_values: Floats) -> Integers:
    return np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]


def _log_fair_binomial(heads: int, tails: int) -> float:
    """The log of C(n, heads) / 2**n, arranged so that no large logarithms cancel."""
    tosses = heads + tails
    lean = (tails - heads) / tosses
    deviance = heads * math.log1p(-lean) + tails * math.log1p(lean)
    correction = _stirling_error(tosses) - _stirling_error(heads) - _stirling_error(tails)
    return correction - deviance + 0.5 * math.log(tosses / (math.tau * heads * tails))


def _stirling_error(n: int) -> float:
    """How far log(n!) exceeds Stirling's formula."""
    if n < 50:
        return math.lgamma(n + 1) - (n * math.log(n) - n + 0.5 * math.log(math.tau * n))
    return 1 / (12 * n) - 1 / (360 * n**3) + 1 / (1260 * n**5)
