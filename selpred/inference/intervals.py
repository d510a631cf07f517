"""When an estimate gets an interval, of which kind, and what must be said about it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from selpred.inference import doubts
from selpred.inference.builder import joined, known
from selpred.inference.estimates import Estimate
from selpred.inference.resampling import PERCENTILE, Resampling
from selpred.metrics.formula import Solution
from selpred.metrics.metric import Metric
from selpred.stats.cells import Floats
from selpred.stats.intervals import Interval, percentile_interval, wilson
from selpred.stats.resampling import influence
from selpred.stats.resampling.corrected import Spread

BOOTSTRAP = "group bootstrap"
INFLUENCE = "influence function"
WILSON = "wilson"
ONE_GROUP = "no interval from fewer than 2 groups"
NOT_RESAMPLED = "no interval: resampling would bias this diagnostic"
NO_VARIANCE = "no interval: the standard error is 0"
NO_FORMULA = "no interval: this metric needs resamples"

FEW_GROUPS = doubts.FEW_GROUPS
RUNS_NARROW = f"fewer than {FEW_GROUPS} groups: the interval runs narrow"

_NOTABLE_DROPS = 0.05
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Uncertainty:
    interval: Interval | None = None
    method: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> dict[str, float | str | None]:
        low, high = self.interval or (None, None)
        return {"ci_low": low, "ci_high": high, "method": self.method}


def row_of(estimate: Estimate, resampling: Resampling, **labels: str | None) -> dict[str, Any]:
    """The estimate as a row of `ESTIMATES`. `labels` name its run and cohort."""
    spread, ranker = of_estimate(estimate, resampling), estimate.rows.ranker
    return {
        "signal": ranker and ranker.name,
        "metric": estimate.metric.name,
        "cohort_key": None,
        "cohort_value": None,
        **labels,
        "estimate": known(estimate.value),
        **spread.columns,
        "n": estimate.n,
        "n_groups": estimate.n_groups,
        "note": joined([*estimate.notes, *spread.notes]),
        doubts.KEY: doubts.of_estimate(estimate),
    }


def of_estimate(estimate: Estimate, resampling: Resampling) -> Uncertainty:
    found, most = _of_estimate(estimate, resampling), estimate.metric.most
    if found.interval is None or found.interval.high <= most:
        return found
    return replace(found, interval=Interval(min(found.interval.low, most), most))


def _of_estimate(estimate: Estimate, resampling: Resampling) -> Uncertainty:
    level = resampling.level
    if not resampling.has_intervals or np.isnan(estimate.value):
        return Uncertainty()
    if estimate.solution is not None:
        return of_solution(estimate.solution, level)
    if estimate.n_groups < 2 or estimate.why_no_interval:
        return Uncertainty(notes=[estimate.why_no_interval or ONE_GROUP])
    if (direct := estimate.metric.direct) is not None:
        if direct.interval is None:
            return Uncertainty(notes=[NOT_RESAMPLED])
        return Uncertainty(direct.interval(estimate.rows, estimate.value, level), direct.method)
    if (bounds := estimate.absolute_sum) is not None:
        if is_noise(bounds.error(estimate.n_groups), estimate.value):
            return Uncertainty(notes=[NO_VARIANCE])
        low, high = bounds.interval(estimate.value, estimate.n_groups, level)
        return Uncertainty(Interval(max(low, 0.0), min(high, 1.0)), INFLUENCE)
    if estimate.influence is not None:
        error = influence.standard_error(estimate.influence, estimate.n_groups)
        if not is_noise(error, estimate.value):
            interval = influence.normal_interval(estimate.value, error, level, estimate.limits)
            return Uncertainty(interval, INFLUENCE)
        if estimate.trials is None:
            return Uncertainty(notes=[NO_VARIANCE])
    if estimate.trials is not None:
        return Uncertainty(wilson(estimate.trials.sum(), estimate.n, level), WILSON)
    if (replicates := estimate.replicates) is None:
        return Uncertainty(notes=[NO_FORMULA])
    if resampling.ci == PERCENTILE:
        found = of_percentiles(replicates, estimate.n_groups, level)
        return replace(found, notes=[*biased(estimate.metric), *found.notes])
    spread = Spread.of(estimate.value, replicates, estimate.effective_groups, estimate.envelope)
    return of_resamples(
        spread.interval(level, estimate.limits) if spread else None, replicates, level
    )


def of_solution(solution: Solution, level: float) -> Uncertainty:
    """Its own notes say why it may have no interval."""
    interval = solution.interval(level)
    return Uncertainty(interval, interval and solution.method)


def is_noise(error: float, scale: float) -> bool:
    """Whether a standard error is rounding, for numbers of the size `scale`."""
    return not error > _ROUNDING * abs(scale)


def biased(metric: Metric) -> list[str]:
    """What must be said of the metric's percentile interval."""
    return [] if metric.parts is None else ["so is its percentile interval"]


def of_percentiles(
    replicates: Floats, n_groups: int, level: float, scale: float = 0
) -> Uncertainty:
    """The percentile interval. For a difference, `scale` is the size of what was subtracted."""
    interval = percentile_interval(replicates, level, scale)
    return of_resamples(interval, replicates, level, runs_narrow=n_groups < FEW_GROUPS)


def of_resamples(
    interval: Interval | None, replicates: Floats, level: float, *, runs_narrow: bool = False
) -> Uncertainty:
    """A bootstrap interval, or the lack of one, with what must be said of its replicates."""
    dropped = int(np.isnan(replicates).sum())
    notes = []
    if dropped > _NOTABLE_DROPS * len(replicates):
        notes.append(
            f"undefined in {dropped / len(replicates):.0%} of resamples, which are dropped"
        )
    if interval is None:
        if dropped < len(replicates):
            notes.append("no interval: every resample gives the same value")
        return Uncertainty(notes=notes)
    if runs_narrow:
        notes.append(RUNS_NARROW)
    if len(replicates) * (1 - level) < 10:
        notes.append("few resamples for this level: the interval is rough")
    return Uncertainty(interval, BOOTSTRAP, notes)
