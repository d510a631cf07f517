"""Intervals for the selective risk at fixed thresholds of a curve."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from selpred.inference.estimation import draw
from selpred.inference.intervals import is_noise
from selpred.inference.pseudo import Draws, Scores
from selpred.inference.resampling import ANALYTIC, PERCENTILE, Resampling
from selpred.progress import progress_bar
from selpred.samples.rows import Rows
from selpred.stats.cells import Floats, Integers, effective_groups
from selpred.stats.intervals import Interval, percentile_interval
from selpred.stats.resampling import influence
from selpred.stats.resampling.corrected import Spread
from selpred.stats.resampling.tasks import Sums

# With this many groups behind a risk, the corrections hardly show, and are not worked out anew.
_MANY_GROUPS = 2000


def risks_at(
    rows: Rows, thresholds: Floats, n_groups: int, resampling: Resampling
) -> list[Interval | None]:
    """At each of the descending thresholds, from totals over the stretches between them."""
    scores, is_corrected = Scores.of_loss(rows), resampling.ci != PERCENTILE
    stretch = np.searchsorted(-thresholds, -rows.of_answered(rows.signal))
    if resampling.ci == ANALYTIC:
        return list(_analytic(scores, stretch, len(thresholds), resampling.level))
    columns = [scores.values, np.ones(len(stretch))]
    task = Sums.of(scores.groups, columns, stretch, len(thresholds), exponential=is_corrected)
    with progress_bar("curve", resampling.resamples) as advance:
        (totals,) = draw([task], n_groups, resampling, advance)
    losses, counts = (totals[:, first::2].cumsum(axis=1).T for first in (0, 1))
    if not is_corrected:
        with np.errstate(invalid="ignore"):
            return [percentile_interval(risks, resampling.level) for risks in losses / counts]

    draws = Draws(int(resampling.seed), int(resampling.resamples))
    pseudo_loss = np.where(draws.is_wrong(False), scores.extremes.high, scores.extremes.low)
    risks = np.bincount(stretch, scores.values).cumsum() / np.bincount(stretch).cumsum()
    found: list[Interval | None] = []
    worth, size = 0.0, 1
    for point, risk in enumerate(risks):
        if worth < _MANY_GROUPS:
            kept = stretch <= point
            accepted = Scores(scores.values[kept], scores.groups[kept], scores.is_credit)
            worth, size = effective_groups(accepted.groups), accepted.size
        weight = size * draws.weights
        replicates = (losses[point] + weight * pseudo_loss) / (counts[point] + weight)
        spread = Spread.of(float(risk), replicates, worth)
        found.append(spread.interval(resampling.level, scores.limits) if spread else None)
    return found


def _analytic(
    scores: Scores, stretch: Integers, n_points: int, level: float
) -> Iterator[Interval | None]:
    """From each group's loss and answers so far."""
    losses, counts = np.zeros((2, int(scores.groups[-1]) + 1))
    order = np.argsort(stretch, kind="stable")
    for added in np.split(order, np.searchsorted(stretch[order], np.arange(1, n_points))):
        np.add.at(losses, scores.groups[added], scores.values[added])
        np.add.at(counts, scores.groups[added], 1.0)
        total, n_groups, error = counts.sum(), int(np.count_nonzero(counts)), 0.0
        risk = float(losses.sum() / total)
        if n_groups > 1:
            error = influence.standard_error((losses - risk * counts) / total, n_groups)
        is_certain = is_noise(error, risk)
        yield None if is_certain else influence.normal_interval(risk, error, level, scores.limits)
