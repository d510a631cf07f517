"""Certified thresholds, by learn then test or conformal risk control. Losses lie in [0, 1]."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats

BINOMIAL = "exact binomial"
HOEFFDING_BENTKUS = "Hoeffding-Bentkus"
BETTING = "group betting"
T_TEST = "group t (approximate)"
CONFORMAL = "conformal risk control"

LEAST_GROUPS_FOR_T = 30

_GRID_POINTS = 100
_BETS = np.array([0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95])
_POWER = 0.8
# How many times as many groups the planning considers.
_GROWTHS = 1.05 ** np.arange(240)


@dataclass(frozen=True)
class ScoredRows:
    """The answered and abstained outcomes of some groups."""

    groups: NDArray[np.integer[Any]]
    # Minus infinity where no threshold can accept: an abstention, or a null ranked last.
    signal: Floats
    loss: Floats

    @property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    def joined(self, other: ScoredRows) -> ScoredRows:
        """With another part, whose groups have other numbers."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return ScoredRows(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Claim:
    """That the risk is at most `alpha`, to be shown by `test` at level `delta`.

    With `per_question`, the risk is the accepted loss over all rows, accepted or not, and a loss
    may be as low as -1, as a difference of two losses is. Only the betting test takes that.
    """

    alpha: float
    delta: float
    test: str
    largest_group: int = 1
    per_question: bool = False


@dataclass(frozen=True)
class Certificate:
    threshold: float | None
    # At the threshold; or, without one, at the test that failed.
    p_value: float | None = None


@dataclass(frozen=True)
class ThresholdTotals:
    """What some groups show at each threshold. Z is a group's (L - alpha K) / M."""

    n_groups: float
    accepted: Floats
    loss: Floats
    z_sum: Floats
    z_squares: Floats
    # Of each group's K / M.
    k_squares: Floats
    # A row per bet.
    log_wealth: Floats

    @classmethod
    def of(cls, part: ScoredRows, grid: Floats, claim: Claim) -> ThresholdTotals:
        step = np.searchsorted(-grid, -part.signal)
        kept = step < len(grid)
        step, loss = step[kept], part.loss[kept]

        def running(steps: NDArray[Any], values: Floats | None) -> Floats:
            return np.bincount(steps, values, len(grid)).cumsum(dtype=np.float64)

        totals = (part.n_groups, running(step, None), running(step, loss))
        if claim.test not in (BETTING, T_TEST):
            return cls(*totals, *np.zeros((4, 0)))
        # A group's Z changes only at the steps where it has rows, so only those are visited.
        keys = part.groups[kept].astype(np.int64) * len(grid) + step
        cells, cell_of = np.unique(keys, return_inverse=True)
        group, step = np.divmod(cells, len(grid))
        first = np.searchsorted(group, group)

        def around(values: Floats | None) -> tuple[Floats, Floats]:
            """A group's total over M, before and after each of its steps."""
            change = np.bincount(cell_of, values, len(cells)) / claim.largest_group
            before = change.cumsum() - change
            before -= before[first]
            return before, before + change

        # Each group's Z where nothing is accepted.
        idle = -claim.alpha * claim.per_question * np.bincount(part.groups) / claim.largest_group
        charged = loss if claim.per_question else loss - claim.alpha
        before, after = (z + idle[group] for z in around(charged))
        k_before, k_after = around(None)

        def total(term: Callable[[Floats], Floats]) -> Floats:
            return running(step, term(after) - term(before)) + float(term(idle).sum())

        stakes = _BETS / (1 - claim.alpha)
        wealth = np.array([total(partial(_log_growth, stake)) for stake in stakes])
        k_squares = running(step, k_after**2 - k_before**2)
        return cls(*totals, total(np.positive), total(np.square), k_squares, wealth)

    def scaled(self, factor: float) -> ThresholdTotals:
        """What `factor` times as many such groups would be expected to show."""
        return ThresholdTotals(*(value * factor for value in vars(self).values()))

    def smoothed(self) -> ThresholdTotals:
        """With half an error added, since a few error-free rows do not promise more of them."""
        return replace(self, loss=self.accepted * (self.loss + 0.5) / (self.accepted + 1))


def _log_growth(stake: float, z: Floats) -> Floats:
    return np.log1p(-stake * z)


def quantile_grid(signal: Floats) -> Floats:
    """Values of the signal at evenly spaced ranks, strictest first."""
    ordered = np.sort(signal[np.isfinite(signal)])[::-1]
    ranks = np.ceil(np.linspace(0, len(ordered), _GRID_POINTS + 1)[1:]).astype(np.intp) - 1
    return np.unique(ordered[ranks])[::-1] if len(ordered) else ordered


def binomial_cdf(errors: Floats, trials: Floats, alpha: float) -> Floats:
    """P(at most `errors`), continued smoothly between whole numbers."""
    from scipy.special import betaincc

    rest = trials - errors
    return np.where(rest > 0, betaincc(errors + 1, np.where(rest > 0, rest, 1), alpha), 1.0)


def _exponent(loss: Floats, trials: Floats, alpha: float) -> Floats:
    """k KL(min(r, alpha), alpha)."""
    from scipy.special import rel_entr

    risk = np.minimum(loss / np.where(trials > 0, trials, 1), alpha)
    return np.asarray(trials * (rel_entr(risk, alpha) + rel_entr(1 - risk, 1 - alpha)))


def p_values(evidence: ThresholdTotals, claim: Claim) -> Floats:
    """At each threshold, against the hypothesis that its selective risk exceeds alpha."""
    from scipy import special

    alpha, accepted, loss = claim.alpha, evidence.accepted, evidence.loss
    if claim.test == BINOMIAL:
        return binomial_cdf(loss, accepted, alpha)
    if claim.test == HOEFFDING_BENTKUS:
        # Rounding in the sum must not add a whole error.
        bentkus = math.e * binomial_cdf(np.ceil(loss * (1 - 1e-12)), accepted, alpha)
        return np.minimum(np.exp(-_exponent(loss, accepted, alpha)), bentkus)
    if claim.test == BETTING:
        log_e = special.logsumexp(evidence.log_wealth, axis=0) - math.log(len(_BETS))
        return np.asarray(np.exp(-np.maximum(log_e, 0)))
    # Errors cluster, and a sample that lacks the rare bad group has both a low mean and a low
    # variance. So one is added: all wrong, and as large as the group of an average accepted row.
    unseen = (1 - alpha) * evidence.k_squares * claim.largest_group / np.maximum(accepted, 1e-300)
    groups, z_sum = max(evidence.n_groups, 1) + 1, evidence.z_sum + unseen
    variance = (evidence.z_squares + unseen**2 - z_sum**2 / groups) / (groups - 1)
    t = z_sum / np.sqrt(groups * np.maximum(variance, 1e-300))
    # No valid test can beat the chance of that many independent rows being error-free.
    return np.asarray(np.maximum(special.stdtr(groups - 1, t), (1 - alpha) ** accepted))


def learn_then_test(fit: ScoredRows, certify: ScoredRows, claim: Claim) -> Certificate:
    """The loosest threshold of a fixed sequence of tests, which `fit` alone lays out."""
    grid = quantile_grid(fit.signal)
    if not len(grid) or not len(certify.groups):
        return Certificate(None)
    grid = grid[_start(ThresholdTotals.of(fit, grid, claim), certify.n_groups, claim) :]
    found = p_values(ThresholdTotals.of(certify, grid, claim), claim)
    passed = int(np.logical_and.accumulate(found <= claim.delta).sum())
    if not passed:
        return Certificate(None, float(found[0]))
    return Certificate(float(grid[passed - 1]), float(found[passed - 1]))


def _start(fitted: ThresholdTotals, n_groups: int, claim: Claim) -> int:
    """The grid point whose p-value is expected to be smallest."""
    if claim.per_question:
        return int(fitted.log_wealth.max(axis=0).argmax())
    expected = fitted.smoothed().scaled(n_groups / fitted.n_groups)
    forecast = p_values(expected, claim if claim.test == BETTING else replace(claim, test=BINOMIAL))
    # With much data, many p-values round to 0.
    strength = _exponent(expected.loss, expected.accepted, claim.alpha)
    return int(np.lexsort((-strength, forecast))[0])


def conformal(certify: ScoredRows, alpha: float, margin: float) -> Certificate:
    """The smallest threshold with loss + margin (1 - alpha) <= alpha N.

    The margin is the size of the largest group.
    """
    usable = np.isfinite(certify.signal)
    values, plateau = np.unique(-certify.signal[usable], return_inverse=True)
    loss = np.bincount(plateau, certify.loss[usable], len(values)).cumsum()
    allowed = alpha * len(certify.groups) * (1 + 1e-12)
    passed = int(np.count_nonzero(loss + margin * (1 - alpha) <= allowed))
    return Certificate(float(-values[passed - 1]) if passed else None)


def groups_needed(seen: ScoredRows, n_groups: int, claim: Claim) -> int | None:
    """About how many certifying groups like `seen` would pass, where `n_groups` did not.

    None if no threshold looks as though its risk were below alpha.
    """
    grid = quantile_grid(seen.signal)
    if not len(grid):
        return None
    evidence = ThresholdTotals.of(seen, grid, claim)
    if claim.test == CONFORMAL:
        spare = (claim.alpha * len(seen.groups) - evidence.loss[0]) / evidence.n_groups
        needed = claim.largest_group * (1 - claim.alpha) / spare if spare > 0 else None
        return None if needed is None else max(math.ceil(needed), n_groups + 1)
    evidence = evidence.smoothed()
    # Expecting a p-value of delta itself would pass only half the time.
    normal = NormalDist()
    aim = normal.cdf(normal.inv_cdf(claim.delta) - normal.inv_cdf(_POWER))
    hopeful = evidence.loss < claim.alpha * evidence.accepted
    # It has just failed with n_groups, so a handful more is no honest answer.
    for groups in np.unique(np.ceil(max(1.25 * n_groups, 1) * _GROWTHS)) if hopeful.any() else ():
        expected = p_values(evidence.scaled(groups / evidence.n_groups), claim)
        if (expected[hopeful] <= aim).any():
            return int(groups)
    return None


def fewest_groups(claim: Claim) -> int:
    """How many groups the claim takes if all their answers are accepted and free of error.

    >>> fewest_groups(Claim(0.05, 0.05, BINOMIAL))
    59
    """
    if claim.test == CONFORMAL:
        return math.ceil((1 - claim.alpha) / claim.alpha - 1e-9)
    claim = replace(claim, largest_group=1)
    perfect = ScoredRows(np.zeros(1, np.intp), np.ones(1), np.zeros(1))
    one = ThresholdTotals.of(perfect, perfect.signal, claim)
    return bisect_left(
        range(2**60), True, lo=1, key=lambda n: p_values(one.scaled(n), claim)[0] <= claim.delta
    )
