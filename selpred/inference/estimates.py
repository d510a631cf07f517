"""What is known of one metric on one job's rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from selpred.inference.pseudo import Scores
from selpred.metrics.formula import Solution
from selpred.metrics.metric import Metric, Total, needs_probability
from selpred.samples.rows import Mask, Rows, count_groups
from selpred.stats.cells import Floats, Integers, effective_groups, group_starts, is_binary
from selpred.stats.intervals import Interval
from selpred.stats.resampling import corrected
from selpred.stats.resampling.absolute_sums import AbsoluteSum
from selpred.stats.resampling.tasks import Reading


@dataclass(frozen=True)
class Job:
    rows: Rows
    metrics: Sequence[Metric]
    # `pairing.BASELINE` or `CANDIDATE`, if its estimates go into differences and `rows.side` does
    # not say so. The pseudo-row is wrong on one side while it is right on the other.
    side: str | None = None
    # Its share of the pseudo-row: 1/K for each of K jobs whose replicates are to be averaged.
    pseudo_share: float = 1.0


class Scoring:
    """The per-row scores of some rows, each worked out once for all the metrics that share it."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @cached_property
    def loss(self) -> Scores:
        return self._paired(Scores.of_loss(self.rows), lambda arm: (arm.loss, arm.answered))

    @cached_property
    def errors(self) -> Scores:
        errors = Scores.of_errors(self.rows)
        is_loss = self.rows.has("loss") and np.array_equal(errors.values, self.loss.values)
        if is_loss:
            return self.loss
        return self._paired(errors, lambda arm: (-arm.correct, arm.answered))

    def _paired(self, scores: Scores, read: Callable[[Rows], tuple[Floats, Mask]]) -> Scores:
        """With their gaps to the other arm. `read` gives an arm's values, and which count."""
        if self.rows.rival is None or len(self.starts) == len(self.rows.groups):
            return scores
        (own, kept), (other, is_known) = read(self.rows), read(self._rival)
        with np.errstate(invalid="ignore"):
            return replace(scores, gaps=np.where(is_known, own - other, 0.0)[kept])

    @cached_property
    def _rival(self) -> Rows:
        return self.rows.both()[-1]

    @cached_property
    def starts(self) -> Integers:
        return group_starts(self.rows.groups)

    def by_group(self, values: Floats) -> Floats:
        """Sums over each of the rows' groups."""
        return values if len(self.starts) == len(values) else np.add.reduceat(values, self.starts)

    def of(self, metric: Metric, among: Mask) -> Scores | None:
        rows, first = self.rows, next(iter(metric.terms), None)
        if isinstance(first, Reading):
            return self.errors if first.kind == "auroc" else self.loss
        if metric.is_mean and isinstance(first, Total):
            kept = slice(None) if among.all() else among
            values = first.values(rows)[kept]
            if rows.has("loss") and np.array_equal(values, self.loss.values):
                return self.loss
            is_share = metric.share_of is not None and 0 <= values.min() <= values.max() <= 1
            scores = Scores(values, rows.groups[kept], bool(is_share) or is_binary(values))
            if any(unmet(self._rival) for unmet in metric.requires):
                return scores
            return self._paired(scores, lambda arm: (first.values(arm), metric.among(arm)))
        return self.errors if needs_probability in metric.requires else None


@dataclass
class Estimate:
    """One metric on one job's rows."""

    metric: Metric
    rows: Rows
    # The rows that it rests on.
    among: Mask
    n: int
    n_groups: int
    # NaN if it can't be estimated; the notes say why.
    value: float = math.nan
    replicates: Floats | None = None
    # The 0/1 values behind it, where it is a proportion of independent rows.
    trials: Floats | None = None
    notes: list[str] = field(default_factory=list)
    # With `--ci analytic`, in place of replicates: that of each distinct group of `rows`.
    influence: Floats | None = None
    # The same for a metric with `parts`.
    absolute_sum: AbsoluteSum | None = None
    # For a metric with `parts`, the replicates that give its low and its high end: (2, B).
    envelope: Floats | None = None
    # For a paired mean of scores without bounds, whose pseudo-row the difference supplies: that
    # row's share of each resample's weight, negative where it is right.
    pull: Floats | None = None
    # The per-row values behind it, if it has an interval to make.
    scores: Scores | None = None
    # Set where it has neither replicates nor influence for a reason of its own.
    why_no_interval: str | None = None
    # For a metric with a formula, in place of replicates and influence.
    solution: Solution | None = None

    @classmethod
    def solved(cls, metric: Metric, rows: Rows, found: Solution) -> Estimate:
        estimate = cls(metric, rows, metric.among(rows), found.n, found.n_groups, found.value)
        estimate.notes, estimate.solution = list(found.notes), found
        return estimate

    @classmethod
    def without_value(cls, metric: Metric, rows: Rows) -> Estimate:
        """It has a note if it can't get one."""
        reason = next(filter(None, (unmet(rows) for unmet in metric.requires)), None)
        among = rows.answered if reason else metric.among(rows)
        n = int(np.count_nonzero(among))
        groups = rows.groups if n == len(among) else rows.groups[among]
        estimate = cls(metric, rows, among, n, count_groups(groups))
        if reason:
            estimate.notes.append(reason)
        elif not n:
            estimate.notes.append(metric.undefined if rows.answered.any() else "no answered rows")
        elif metric.share_of is not None and estimate.n_groups == n:
            values = metric.share_of(rows)[among]
            if is_binary(values):
                estimate.trials = values
        return estimate

    @property
    def is_analytic(self) -> bool:
        return self.influence is not None or self.absolute_sum is not None

    @cached_property
    def effective_groups(self) -> float:
        """How many groups of equal size its groups are worth (Kish)."""
        if self.n_groups == self.n:
            return float(self.n)
        groups = self.rows.groups if self.n == len(self.among) else self.rows.groups[self.among]
        return effective_groups(groups)

    @property
    def limits(self) -> Interval:
        """The values that the metric can take."""
        terms = self.metric.terms
        if self.metric.parts is not None or (terms[:1] and _is_coverage(terms[0])):
            return corrected.UNIT
        if self.scores is None or not (self.metric.is_mean or len(terms) == 1):
            return corrected.ANY
        if self.metric.is_mean and needs_probability in self.metric.requires:
            # The pseudo-row's own score may lie beyond all that were seen.
            is_within = self.replicates is None or np.nanmax(self.replicates) <= 1
            return self.scores.limits if is_within else corrected.POSITIVE
        return self.scores.limits


def _is_coverage(term: object) -> bool:
    return isinstance(term, Reading) and term.kind == "coverage_at"
