"""Paired differences of metrics: the part that `compare` and `ablate` share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from selpred.inference import intervals
from selpred.inference.builder import ESTIMATES, joined, known
from selpred.inference.estimation import Estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.metric import NEITHER, Metric
from selpred.stats.cells import Floats
from selpred.stats.paired import bootstrap_p_value, mcnemar

DIFFERENCES = ESTIMATES | pl.Schema(
    {
        **dict.fromkeys(("baseline", "baseline_signal"), pl.String),
        **dict.fromkeys(("baseline_estimate", "candidate_estimate"), pl.Float64),
        **dict.fromkeys(("p_value", "p_adjusted"), pl.Float64),
        "verdict": pl.String,
    }
)
BETTER, WORSE, INCONCLUSIVE = "better", "worse", "inconclusive"

# Equal metrics, summed in different orders, differ by about this share.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Difference:
    """A candidate's estimate minus its baseline's, on the same rows and resamples."""

    baseline: Estimate
    candidate: Estimate

    @property
    def metric(self) -> Metric:
        return self.candidate.metric

    @property
    def scale(self) -> float:
        return max(abs(self.baseline.value), abs(self.candidate.value))

    @property
    def value(self) -> float:
        difference = self.candidate.value - self.baseline.value
        return 0.0 if abs(difference) <= _ROUNDING * self.scale else difference

    @property
    def n_groups(self) -> int:
        return min(self.baseline.n_groups, self.candidate.n_groups)

    def replicates(self) -> Floats | None:
        if self.baseline.replicates is None or self.candidate.replicates is None:
            return None
        return self.candidate.replicates - self.baseline.replicates

    def discordant(self) -> tuple[int, int] | None:
        """The pairs that went from 1 to 0, and from 0 to 1, if they are independent and binary."""
        before, after = self.baseline.trials, self.candidate.trials
        if before is None or after is None:
            return None
        if not np.array_equal(self.baseline.among, self.candidate.among):
            return None
        return int((before > after).sum()), int((before < after).sum())

    def least_p(self) -> float:
        """The chance that all groups point one way by luck.

        With a handful of groups that all agree, no resample crosses 0, and the bootstrap alone
        would claim a certainty that so few groups can't give.
        """
        return math.ldexp(1.0, 1 - self.n_groups)

    def columns(self, resampling: Resampling) -> dict[str, Any]:
        """The row, before any correction for multiplicity. Its `note` is still a list."""
        replicates = self.replicates()
        spread, p_value = intervals.Uncertainty(), math.nan
        if replicates is not None:
            level, scale = resampling.level, self.scale
            spread = intervals.of_replicates(replicates, self.n_groups, level, scale)
            p_value = float(np.maximum(bootstrap_p_value(replicates, scale), self.least_p()))
        elif resampling.resamples and not math.isnan(self.value):
            why = intervals.NOT_RESAMPLED if self.metric.direct else intervals.ONE_GROUP
            spread = intervals.Uncertainty(notes=[why])
        methods = [intervals.BOOTSTRAP] if replicates is not None else []
        if (discordant := self.discordant()) is not None:
            p_value = mcnemar(*discordant)
            methods.append("exact mcnemar")
        return {
            "metric": self.metric.name,
            "estimate": known(self.value),
            **spread.columns,
            "method": ", ".join(methods) or None,
            "n": int(np.count_nonzero(self.baseline.among | self.candidate.among)),
            "n_groups": self.n_groups,
            "note": [*self.baseline.notes, *self.candidate.notes, *spread.notes],
            "baseline_estimate": known(self.baseline.value),
            "candidate_estimate": known(self.candidate.value),
            "p_value": known(p_value),
            "is_exact": discordant is not None,
        }


def is_significant(p_value: float | None, level: float) -> bool:
    # Rounded, because 1 - 0.95 is not 0.05 in floating point.
    return p_value is not None and p_value <= round(1 - level, 12)


def verdict(metric: Metric, row: dict[str, Any], resampling: Resampling) -> str | None:
    """None where the metric has no better direction or no test, or the user asked for none."""
    untested = row["p_adjusted"] is None and not resampling.resamples
    if metric.better == NEITHER or metric.direct or untested:
        return None
    if not is_significant(row["p_adjusted"], resampling.level):
        return INCONCLUSIVE
    gain = row["estimate"] * metric.better
    return BETTER if gain > 0 else WORSE if gain < 0 else INCONCLUSIVE


def as_frame(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame([row | {"note": joined(row["note"])} for row in rows], DIFFERENCES)
