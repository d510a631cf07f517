"""Who beats whom among many arms on the same rows. All pairs share one set of resamples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from selpred.inference import intervals
from selpred.inference.differences import Difference, is_significant
from selpred.inference.estimation import Estimate, Job, estimate
from selpred.inference.resampling import ANALYTIC, PERCENTILE, Resampling
from selpred.metrics.metric import LOWER, Metric
from selpred.metrics.registry import AREAS, common_area
from selpred.model import DEFAULT_RESAMPLES
from selpred.samples.pairing import BASELINE, CANDIDATE
from selpred.samples.rows import Rows
from selpred.stats import ranks
from selpred.stats.cells import Floats
from selpred.stats.paired import holm

# Enough to measure how far the pseudo-row moves a difference.
_PILOT_RESAMPLES = 256


@dataclass(frozen=True)
class Standings:
    estimates: list[Estimate]
    # At [j, k]: whether arm j's estimate is the better, and whether it is clearly so.
    leads: NDArray[np.bool_]
    wins: NDArray[np.bool_]
    # Whether some pairs were compared at their common coverage.
    is_cut: bool


class _Pair(NamedTuple):
    # The baseline's and the candidate's place among the arms, and among the estimates.
    arms: tuple[int, int]
    estimates: tuple[int, int]


def standings(
    arms: Sequence[Rows], metric: Metric, n_groups: int, resampling: Resampling
) -> Standings:
    """The arms are sides of one frame. One whose metric is undefined neither wins nor loses."""
    jobs, pairs = _plan(arms, metric)

    def run(jobs: Sequence[Job], how: Resampling, proportions: bool = True) -> list[Estimate]:
        results = estimate(
            jobs, n_groups, how, description="Ranking", resample_proportions=proportions
        )
        return [one for (one,) in results]

    found = shown = run(jobs, resampling, proportions=False)
    pairs = [p for p in pairs if not any(math.isnan(found[i].value) for i in p.estimates)]
    tested = [p for p in pairs if all(found[i].n_groups > 1 for i in p.estimates)]
    tested = tested if resampling.has_intervals else []
    used = sorted({index for pair in tested for index in pair.estimates})
    extra = np.zeros(len(tested))
    if used and all(found[index].trials is not None for index in used):
        # Independent rights and wrongs need no resamples. Their pseudo-row has a weight of
        # mean square 2, and differs by 1.
        found = run(jobs, replace(resampling, ci=ANALYTIC))
        extra += [2 / math.prod(found[i].n + 1 for i in pair.estimates) for pair in tested]
    elif used and all(found[index].influence is None for index in used):
        if any(found[index].trials is not None for index in used):
            found = run(jobs, resampling)
        if resampling.ci != PERCENTILE and found[used[0]].replicates is not None:
            pilot = replace(resampling, resamples=_PILOT_RESAMPLES, cluster=None)
            sides = [
                replace(job, side=s) for s in (BASELINE, CANDIDATE) for job in jobs[: len(arms)]
            ]
            extra += _pseudo_variances(tested, run(sides, pilot))

    def difference(pair: _Pair) -> Difference:
        return Difference(found[pair.estimates[0]], found[pair.estimates[1]])

    leads, wins = np.zeros((2, len(arms), len(arms)), dtype=bool)
    gains = {pair: difference(pair).value * metric.better for pair in pairs}
    if errors := _errors({index: found[index] for index in used}, resampling):
        clear = _step_down(tested, list(map(difference, tested)), errors, extra, resampling.level)
    else:
        p_values = holm(np.array([difference(pair).test(resampling)[1] for pair in tested]))
        clear = [is_significant(p_value, resampling.level) for p_value in p_values]
    decided = {pair for pair, is_clear in zip(tested, clear, strict=True) if is_clear}
    for pair, gain in gains.items():
        if gain and not math.isnan(gain):
            loser, winner = pair.arms if gain > 0 else pair.arms[::-1]
            leads[winner, loser], wins[winner, loser] = True, pair in decided
    return Standings(shown[: len(arms)], leads, wins, is_cut=len(jobs) > len(arms))


def _plan(arms: Sequence[Rows], metric: Metric) -> tuple[list[Job], list[_Pair]]:
    """A job for each arm; then two for each pair whose areas must stop at a common coverage."""
    jobs, pairs = [Job(rows, [metric], side="") for rows in arms], []
    answered = [int(rows.answered.sum()) for rows in arms]
    for old, new in combinations(range(len(arms)), 2):
        if metric.name not in AREAS or answered[old] == answered[new]:
            pairs.append(_Pair((old, new), (old, new)))
            continue
        pairs.append(_Pair((old, new), (len(jobs), len(jobs) + 1)))
        jobs += [
            Job(replace(arms[own], rival=arms[other].side), [common_area(metric.name)], side)
            for own, other, side in ((old, new, BASELINE), (new, old, CANDIDATE))
        ]
    return jobs, pairs


def _pseudo_variances(pairs: Sequence[_Pair], pilot: Sequence[Estimate]) -> list[float]:
    """What each difference's variance lacks, since its pseudo-row is alike in both arms.

    That row should be wrong in one arm while it is right in the other, which can't hold for all
    pairs at once. `pilot` has every arm as a baseline, and then every arm as a candidate.
    """
    baselines, candidates = pilot[: len(pilot) // 2], pilot[len(pilot) // 2 :]
    variances = []
    for (old, new), estimates in pairs:
        opposed = Difference(baselines[old], candidates[new]).replicates()
        before, after = baselines[old].replicates, baselines[new].replicates
        if estimates != (old, new) or opposed is None or before is None or after is None:
            variances.append(0.0)
            continue
        moves = opposed - (after - before)
        variances.append(float(np.square(np.nan_to_num(moves)).mean()))
    return variances


class _Errors(NamedTuple):
    """In each resample: the estimate's error, and the most and the least that it is flattered."""

    plain: Floats
    most: Floats
    least: Floats


def _errors(estimates: dict[int, Estimate], resampling: Resampling) -> dict[int, _Errors]:
    """Empty unless all have replicates, or all have influences."""
    influences = [one.influence for one in estimates.values() if one.influence is not None]
    if estimates and len(influences) == len(estimates):
        count = resampling.resamples or DEFAULT_RESAMPLES
        draws = ranks.normal_draws(np.stack(influences), count, resampling.seed)
        return {index: _Errors(row, row, row) for index, row in zip(estimates, draws, strict=True)}
    found = {}
    for index, one in estimates.items():
        if one.replicates is None:
            return {}
        defined = np.isfinite(one.replicates)
        centre = one.replicates[defined].mean() if defined.any() else 0.0
        # An undefined resample counts as no error, so the others make up its share.
        scale = one.metric.better / math.sqrt(defined.mean() or 1.0)
        plain = most = least = np.where(defined, one.replicates - centre, 0.0) * scale
        if one.envelope is not None:
            ends = np.nan_to_num(one.value - one.envelope) * one.metric.better
            least, most = ends if one.metric.better == LOWER else ends[::-1]
        found[index] = _Errors(plain, most, least)
    return found


def _step_down(
    pairs: Sequence[_Pair],
    differences: Sequence[Difference],
    errors: dict[int, _Errors],
    extra: Floats,
    level: float,
) -> list[bool]:
    """Whether each pair is ordered. It has two tests, one for each arm's being the better."""
    statistics, inverses = np.zeros((len(pairs), 2)), np.zeros(len(pairs))
    for position, (pair, difference) in enumerate(zip(pairs, differences, strict=True)):
        old, new = pair.estimates
        if (influence := difference.influence()) is None:
            influence = (errors[new].plain - errors[old].plain) / math.sqrt(len(errors[new].plain))
        spread = math.sqrt(float(influence @ influence))
        if not intervals.is_noise(spread, difference.scale):
            inverses[position] = 1 / spread
        if not intervals.is_noise(
            total := math.sqrt(spread**2 + extra[position]), difference.scale
        ):
            gain = difference.value * difference.metric.better / total
            statistics[position] = gain, -gain

    def draws(test: int) -> Floats:
        position, is_reversed = divmod(test, 2)
        loser, winner = pairs[position].estimates[:: -1 if is_reversed else 1]
        return np.asarray((errors[winner].most - errors[loser].least) * inverses[position])

    groups = np.repeat([round(difference.effective_groups, 1) for difference in differences], 2)
    rejected = ranks.step_down(statistics.ravel(), draws, level, groups).reshape(-1, 2)
    return [bool(one or other) for one, other in rejected]
