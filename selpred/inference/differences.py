"""Paired differences of metrics: the part that `compare` and `ablate` share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from selpred.inference import doubts, intervals, macro
from selpred.inference.builder import ESTIMATES, joined, known
from selpred.inference.estimates import Estimate
from selpred.inference.intervals import Uncertainty
from selpred.inference.resampling import PERCENTILE, Resampling
from selpred.metrics import formula
from selpred.metrics.metric import NEITHER, Metric, Total, needs_signal
from selpred.stats.cells import Floats, group_starts
from selpred.stats.intervals import Interval
from selpred.stats.paired import bootstrap_p_value, mcnemar
from selpred.stats.resampling import corrected, influence
from selpred.stats.resampling.corrected import Spread
from selpred.stats.resampling.corrected import is_significant as is_significant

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
_MCNEMAR = "exact mcnemar"


@dataclass(frozen=True)
class Difference:
    """A candidate's estimate minus its baseline's, on the same rows and resamples."""

    baseline: Estimate
    candidate: Estimate
    # Whether the arms are of one run, and differ at most in their signals.
    same_answers: bool = False

    @property
    def metric(self) -> Metric:
        return self.candidate.metric

    @property
    def scale(self) -> float:
        return max(abs(self.baseline.value), abs(self.candidate.value))

    @cached_property
    def solution(self) -> formula.Solution | None:
        """For a metric with a formula. Fitted on pairs, it need not be one value less the other."""
        before, after, own = self.baseline, self.candidate, self.metric.formula
        if own is None or before.solution is None or after.solution is None:
            return None
        if own.of_pair is not None:
            paired = macro.solved(own.of_pair, before.rows, after.rows)
            # Where the arms rest mostly on different rows, pairs would waste those.
            if 2 * paired.n >= min(before.n, after.n):
                return paired
        return formula.difference(before.solution, after.solution)

    @property
    def value(self) -> float:
        if self.solution is not None:
            return self.solution.value
        difference = self.candidate.value - self.baseline.value
        return 0.0 if abs(difference) <= _ROUNDING * self.scale else difference

    @property
    def n_groups(self) -> int:
        if self.solution is not None:
            return self.solution.n_groups
        return min(self.baseline.n_groups, self.candidate.n_groups)

    @property
    def effective_groups(self) -> float:
        return min(self.baseline.effective_groups, self.candidate.effective_groups)

    def replicates(self) -> Floats | None:
        before, after = self.baseline, self.candidate
        if before.replicates is None or after.replicates is None:
            return None
        differences = after.replicates - before.replicates
        if self.is_zero_by_design:
            return np.zeros(len(differences))
        if before.pull is None or after.pull is None:
            return differences
        pull = (after.pull - before.pull) / 2
        return np.asarray(differences * (1 - np.abs(pull)) + pull * self._widest_gap())

    @property
    def is_zero_by_design(self) -> bool:
        same_signal = self.baseline.rows.ranker == self.candidate.rows.ranker
        return self.same_answers and (same_signal or needs_signal not in self.metric.requires)

    @property
    def is_constant(self) -> bool:
        """Whether the arms have the same value on every row, so that there is nothing to test."""
        before, after, terms = self.baseline, self.candidate, self.metric.terms
        if self.is_zero_by_design or self.value or not self.metric.is_mean:
            return self.is_zero_by_design
        totals = (term for term in terms if isinstance(term, Total))
        return all(np.array_equal(t.values(before.rows), t.values(after.rows)) for t in totals)

    def _widest_gap(self) -> float:
        """The pseudo-row of scores without bounds differs as much as any pair of rows does."""
        return 0.0 if self._gaps is None else float(np.abs(self._gaps).max(initial=0.0))

    @cached_property
    def _gaps(self) -> Floats | None:
        """For a mean, each row's difference: 0 where an arm has no value."""
        before, after, total = self.baseline, self.candidate, next(iter(self.metric.terms), None)
        if not isinstance(total, Total) or len(before.among) != len(after.among):
            return None
        gaps = total.values(after.rows) - total.values(before.rows)
        return np.where(before.among & after.among, gaps, 0.0)

    @cached_property
    def differing_groups(self) -> int | None:
        """For a mean over the same rows in both arms, in how many groups it differs."""
        is_same = self.metric.is_mean and np.array_equal(self.baseline.among, self.candidate.among)
        if not is_same or self._gaps is None or not len(self._gaps):
            return None
        starts = group_starts(self.baseline.rows.groups)
        return int(np.count_nonzero(np.add.reduceat(self._gaps, starts)))

    def influence(self) -> Floats | None:
        if self.baseline.influence is None or self.candidate.influence is None:
            return None
        return self.candidate.influence - self.baseline.influence

    def standard_error(self) -> float:
        """From the influence or the replicates; NaN without either."""
        if self.solution is not None:
            return self.solution.standard_error
        if (values := self.influence()) is not None:
            return influence.standard_error(values, self.n_groups)
        replicates = self.replicates()
        defined = np.empty(0) if replicates is None else replicates[np.isfinite(replicates)]
        return float(defined.std(ddof=1)) if len(defined) > 1 else math.nan

    def clipped(self, interval: Interval) -> Interval:
        """Within what two values of the metric can differ by."""
        most = max(self.baseline.limits.high, self.candidate.limits.high)
        return Interval(max(interval.low, -most), min(interval.high, most))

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

    def test(self, resampling: Resampling) -> tuple[Uncertainty, float]:
        """The interval at `resampling.level` and the p-value, by the method of `resampling.ci`."""
        if self.solution is not None:
            own = intervals.of_solution(self.solution, resampling.level)
            own = own if resampling.has_intervals else Uncertainty(None, own.method)
            return replace(own, notes=list(self.solution.notes)), self.solution.p_value()
        level, scale, discordant = resampling.level, self.scale, self.discordant()
        exact = math.nan if discordant is None else mcnemar(*discordant)
        if self.baseline.is_analytic and self.candidate.is_analytic:
            before, after = self.baseline.absolute_sum, self.candidate.absolute_sum
            bounds = before and after and after.less(before)
            error = bounds.error(self.n_groups) if bounds else self.standard_error()
            if intervals.is_noise(error, scale):
                p_value = self.least_p() if self.value else 1.0
                return Uncertainty(None, intervals.INFLUENCE, [intervals.NO_VARIANCE]), p_value
            if bounds:
                interval = bounds.interval(self.value, self.n_groups, level)
                p_value = bounds.p_value(self.value, self.n_groups)
            else:
                interval = influence.normal_interval(self.value, error, level, corrected.ANY)
                p_value = influence.normal_p_value(self.value, error)
            found = Uncertainty(interval, intervals.INFLUENCE)
        elif (replicates := self.replicates()) is None:
            return Uncertainty(None, discordant and _MCNEMAR, self._why_none(resampling)), exact
        else:
            found, p_value = self._resampled(replicates, resampling)
            methods = [intervals.BOOTSTRAP, *([_MCNEMAR] if discordant else [])]
            found, p_value = (
                replace(found, method=", ".join(methods)),
                exact if discordant else p_value,
            )
        if found.interval is not None and resampling.ci != PERCENTILE:
            interval = corrected.agreeing(found.interval, self.value, p_value, level)
            found = replace(found, interval=self.clipped(interval))
        return found, p_value

    def _resampled(self, replicates: Floats, resampling: Resampling) -> tuple[Uncertainty, float]:
        level, scale = resampling.level, self.scale
        if resampling.ci == PERCENTILE:
            found = intervals.of_percentiles(replicates, self.n_groups, level, scale)
            found = replace(found, notes=[*intervals.biased(self.metric), *found.notes])
        else:
            before, after = self.baseline.envelope, self.candidate.envelope
            envelope = None if before is None or after is None else after - before[::-1]
            spread = Spread.of(self.value, replicates, self.effective_groups, envelope, scale)
            found = intervals.of_resamples(
                spread.interval(level) if spread else None, replicates, level
            )
            if spread is not None:
                p_value, differing = spread.p_value(), self.differing_groups
                if differing and 2 * differing <= self.n_groups:
                    # As in McNemar's test: those few groups may all point one way by luck.
                    p_value = max(p_value, math.ldexp(1.0, 1 - differing))
                return found, p_value
        return found, float(np.maximum(bootstrap_p_value(replicates, scale), self.least_p()))

    def _why_none(self, resampling: Resampling) -> list[str]:
        if not resampling.has_intervals or math.isnan(self.value):
            return []
        if reason := self.baseline.why_no_interval or self.candidate.why_no_interval:
            return [reason]
        if self.metric.direct:
            return [intervals.NOT_RESAMPLED]
        return [intervals.NO_FORMULA if self.n_groups > 1 else intervals.ONE_GROUP]

    def columns(self, resampling: Resampling) -> dict[str, Any]:
        """The row, before any correction for multiplicity. Its `note` is still a list."""
        spread, p_value = self.test(resampling)
        is_analytic = self.candidate.is_analytic
        either = self.baseline.among | self.candidate.among
        return {
            "metric": self.metric.name,
            "estimate": known(self.value),
            **spread.columns,
            "n": self.solution.n if self.solution else int(np.count_nonzero(either)),
            "n_groups": self.n_groups,
            "note": [*self.baseline.notes, *self.candidate.notes, *spread.notes],
            "baseline_estimate": known(self.baseline.value),
            "candidate_estimate": known(self.candidate.value),
            "p_value": known(p_value),
            "is_exact": not is_analytic and self.discordant() is not None,
            doubts.KEY: doubts.of_pair(
                self.baseline, self.candidate, self.differing_groups if is_analytic else None
            ),
        }


def verdict(metric: Metric, row: dict[str, Any], resampling: Resampling) -> str | None:
    """None where the metric has no better direction or no test, or the user asked for none."""
    untested = row["p_adjusted"] is None and not resampling.resamples
    if metric.better == NEITHER or metric.direct or untested or row.get("is_advisory"):
        return None
    if not is_significant(row["p_adjusted"], resampling.level):
        return INCONCLUSIVE
    gain = row["estimate"] * metric.better
    return BETTER if gain > 0 else WORSE if gain < 0 else INCONCLUSIVE


def as_frame(rows: Sequence[dict[str, Any]], *more: pl.Schema) -> pl.DataFrame:
    schema = {name: kind for part in (DIFFERENCES, *more) for name, kind in part.items()}
    return pl.DataFrame([row | {"note": joined(row["note"])} for row in rows], schema)
