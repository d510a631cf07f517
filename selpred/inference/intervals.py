"""When an estimate gets an interval, of which kind, and what must be said about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from selpred.inference.builder import joined, known
from selpred.inference.estimation import Estimate
from selpred.inference.resampling import Resampling
from selpred.stats.cells import Floats
from selpred.stats.intervals import Interval, percentile_interval, wilson

BOOTSTRAP = "group bootstrap"
WILSON = "wilson"
ONE_GROUP = "no interval from fewer than 2 groups"
NOT_RESAMPLED = "no interval: resampling would bias this diagnostic"

FEW_GROUPS = 20
RUNS_NARROW = f"fewer than {FEW_GROUPS} groups: the interval runs narrow"

_NOTABLE_DROPS = 0.05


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
    }


def of_estimate(estimate: Estimate, resampling: Resampling) -> Uncertainty:
    if not resampling.resamples or np.isnan(estimate.value):
        return Uncertainty()
    if estimate.n_groups < 2:
        return Uncertainty(notes=[ONE_GROUP])
    if (direct := estimate.metric.direct) is not None:
        if direct.interval is None:
            return Uncertainty(notes=[NOT_RESAMPLED])
        interval = direct.interval(estimate.rows, estimate.value, resampling.level)
        return Uncertainty(interval, direct.method)
    if estimate.trials is not None:
        return Uncertainty(wilson(estimate.trials.sum(), estimate.n, resampling.level), WILSON)
    assert estimate.replicates is not None
    return of_replicates(estimate.replicates, estimate.n_groups, resampling.level)


def of_replicates(replicates: Floats, n_groups: int, level: float, scale: float = 0) -> Uncertainty:
    """The percentile interval. For a difference, `scale` is the size of what was subtracted."""
    interval = percentile_interval(replicates, level, scale)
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
    if n_groups < FEW_GROUPS:
        notes.append(RUNS_NARROW)
    if len(replicates) * (1 - level) < 10:
        notes.append("few resamples for this level: the interval is rough")
    return Uncertainty(interval, BOOTSTRAP, notes)
