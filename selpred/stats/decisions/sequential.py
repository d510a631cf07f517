"""Anytime-valid tests of calibration, for a whole stream at once and for one step at a time.

Each test bets that a bounded excess X has a positive mean. A new bet starts at every step t with
the weight 1/(t(t + 1)), so a late change is not held back by a long calibrated past. Where X has
no positive mean, the e-value ever reaches 1/a with a chance of at most a (Ville's inequality).

A step's X is the sum of its claims' excesses over a cap on its size. Their mean would be biased
where the size depends on the outcomes: an episode that ends at its first error is short when it
goes badly, so its errors would weigh more than others' successes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats, Integers

OVERCONFIDENCE, UNDERCONFIDENCE, LOST_CORRELATION = TESTS = (
    "overconfidence",
    "underconfidence",
    "lost_correlation",
)
# Shares of the largest stake that can't go bankrupt.
STAKES = (0.05, 0.1, 0.2, 0.4, 0.8)
# In mean sizes of a group.
_AMPLE = 4


def alarm_level(classes: int, delta: float) -> float:
    """The log e-value at which a test fires: all tests of all classes share `delta`."""
    return math.log(len(TESTS) * classes / delta)


def _bounds(tolerance: float) -> tuple[float, float, float]:
    """How far below 0 each test's excess can fall."""
    return 1 + tolerance, 1 + tolerance, 1 + tolerance**2


def steps_of(groups: Integers, times: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """When each step and all before it had ended, and each claim's step. Times are in order.

    Groups go in the order in which they began: those that end first may be those that went badly.

    >>> [part.tolist() for part in steps_of(np.array([7, 3, 7, 5]), np.array([1, 2, 3, 4]))]
    [[3, 3, 4], [0, 1, 0, 2]]
    """
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    ends, steps = np.unique(times[first][members], return_inverse=True)
    np.maximum.at(ends, steps, times)
    return np.maximum.accumulate(ends), steps


def step_caps(
    groups: Integers, gaps: Floats, steps: Integers, largest_earlier: int = 1
) -> Integers:
    """What to divide each step's sum by, going by the groups up to and including it.

    The arrays are by claim, and a gap is confidence less correctness.

    >>> groups = np.array([0, 0, 1, 1, 1, 1, 2, 3, 4])
    >>> step_caps(groups, np.zeros(9), np.array([0, 0, 1, 1, 1, 1, 2, 3, 3]), 3).tolist()
    [3, 4, 4, 4]
    """
    sizes = np.bincount(steps)
    largest_step = np.maximum.accumulate(np.maximum(sizes, largest_earlier))
    if _are_related(sizes, np.bincount(steps, gaps) / sizes):
        # Even where no group says so: claims that share a time may be an episode.
        return largest_step
    _, first, group_sizes = np.unique(groups, return_index=True, return_counts=True)
    largest_group = np.full(len(sizes), largest_earlier)
    np.maximum.at(largest_group, steps[first], group_sizes)
    counts = np.bincount(steps[first])
    # Sizes seem to say nothing of outcomes, so a rare giant need not slow all later steps.
    ample = _AMPLE * sizes.cumsum() // counts.cumsum()
    room = counts * np.minimum(np.maximum.accumulate(largest_group), ample)
    return np.asarray(np.clip(room, sizes, largest_step))


def _are_related(sizes: Integers, gaps: Floats) -> bool:
    """Whether the covariance of log sizes and gaps is over three standard errors from 0."""
    logs = np.log(sizes)
    products = (logs - logs.mean()) * (gaps - gaps.mean())
    return bool(products.sum() ** 2 > 9 * (products**2).sum())


def log_e_values(
    confidence: Floats,
    correct: Floats,
    steps: Integers,
    tolerance: float,
    caps: Integers | int | None = None,
) -> Floats:
    """Each test's log e-value after each step, with shape (tests, steps).

    `steps` numbers each claim's step from 0, without gaps. `caps` default to the steps' sizes.
    """
    sizes = np.bincount(steps)
    successes, gaps = np.bincount(steps, correct), np.bincount(steps, confidence - correct)
    seen = _earlier(sizes) + 2
    base, bias = (1 + _earlier(successes)) / seen, _earlier(gaps) / seen
    unbiased = np.clip(confidence - bias[steps], 0, 1)
    regret = np.bincount(steps, (unbiased - correct) ** 2 - (base[steps] - correct) ** 2)
    excesses = (gaps / sizes - tolerance, -gaps / sizes - tolerance, regret / sizes - tolerance**2)
    fill = 1.0 if caps is None else sizes / caps
    t = np.arange(1.0, len(sizes) + 1)
    log_weights = -np.log(t * (t + 1))
    evidence = np.empty((len(TESTS), len(sizes)))
    for test, (excess, bound) in enumerate(zip(excesses, _bounds(tolerance), strict=True)):
        # The recurrence unrolled: each bet's weight, times all the growth since it started.
        growth = np.log1p(np.outer(STAKES, fill * excess / bound)).cumsum(axis=1)
        entries = np.tile(log_weights, (len(STAKES), 1))
        entries[:, 1:] -= growth[:, :-1]
        wealth = growth + np.logaddexp.accumulate(entries, axis=1)
        unspent = -np.log(t + 1)
        top = np.maximum(wealth.max(axis=0), unspent)
        evidence[test] = top + np.log(np.exp(wealth - top).mean(axis=0) + np.exp(unspent - top))
    return evidence


def _earlier(values: Floats | Integers) -> Floats:
    return np.concatenate([[0.0], np.cumsum(values, dtype=np.float64)])[:-1]


def regret(confidence: float, correct: float, claims: int, successes: float, gaps: float) -> float:
    """How much worse than the base rate a claim scores, given the totals of earlier steps."""
    unbiased = min(max(confidence - gaps / (claims + 2), 0.0), 1.0)
    return (unbiased - correct) ** 2 - ((1 + successes) / (claims + 2) - correct) ** 2


def advanced(
    wealth: Sequence[Sequence[float]],
    t: int,
    gap: float,
    regret: float,
    tolerance: float,
    fill: float,
) -> list[list[float]]:
    """The log wealth per test and stake after step `t`, from 1, with that mean gap and regret.

    `fill` is the step's size over its cap.
    """
    weight = -math.log(t * (t + 1))
    excesses = (gap - tolerance, -gap - tolerance, regret - tolerance**2)
    return [
        [
            (_log_sum(wealth[test][index], weight) if t > 1 else weight)
            + math.log1p(stake * fill * excess / bound)
            for index, stake in enumerate(STAKES)
        ]
        for test, (excess, bound) in enumerate(zip(excesses, _bounds(tolerance), strict=True))
    ]


def log_e_value(wealth: Sequence[float], t: int) -> float:
    """One test's log e-value after step `t`, from its log wealth per stake."""
    top = max(wealth)
    mean = top + math.log(sum(math.exp(value - top) for value in wealth) / len(wealth))
    return _log_sum(mean, -math.log(t + 1))


def _log_sum(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))
