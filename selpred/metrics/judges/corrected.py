"""The figures that use every answer but train's: corrected means, and agreement on ratings."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from selpred.metrics.formula import Solution
from selpred.metrics.judges import columns
from selpred.metrics.judges.columns import (
    DELTA,
    LABEL_PASSED,
    LABEL_RATING,
    PASSED,
    RATING,
    WEIGHT,
    design_of,
    is_in,
    is_known,
)
from selpred.samples.rows import Mask, Rows, count_groups
from selpred.stats import concordance, regression
from selpred.stats.cells import Floats, Integers
from selpred.stats.clustered import Design
from selpred.stats.intervals import Interval
from selpred.stats.regression import Fit

Agreement = Callable[[Floats, Floats, Floats], concordance.Coefficient]

_FEW_LABELS = "no interval: too few labelled groups"
_CONSTANT = "no interval: the ratings do not vary"
_NO_RATINGS = "no answer has both a rating and a label"
_UNSEEN = "no answer without a verdict has a label: they are taken to be like the rest"


def outside_train(rows: Rows) -> Mask:
    """Train's labels tuned the judge, so neither they nor its verdicts there are a fair sample."""
    return ~is_in(rows, "split", "train")


@dataclass(frozen=True, eq=False)
class Pool:
    """The answers of one arm, or the differences between two arms' answers to the same items."""

    # NaN where people, or the judge, gave none.
    labels: Floats
    scores: Floats
    weights: Floats
    groups: Integers
    is_rate: bool
    # The least value that a rate can have.
    least: float = 0.0

    @property
    def labelled(self) -> Mask:
        return ~np.isnan(self.labels)

    def fit(self) -> Fit:
        step, span = (
            (1, 1) if self.is_rate else (0, regression.error_span(self.labels, self.scores))
        )
        features = regression.features_of(self.scores)
        return regression.corrected_mean(
            self.labels, features, self.weights, self.groups, step=step, span=span
        )

    def solution(self, lacking: str, method: str = "regression") -> Solution:
        if not (labelled := self.labelled).any():
            return Solution.lacking(lacking)
        fit, unknown = self.fit(), np.isnan(self.scores)
        low, high = (self.least, 1.0) if self.is_rate else (-math.inf, math.inf)

        def interval(level: float) -> Interval | None:
            if not fit.has_interval:
                return None
            return Interval(*(min(max(end, low), high) for end in fit.interval(level)))

        notes = [] if fit.has_interval else [_FEW_LABELS if fit.degrees < 1 else _CONSTANT]
        if unknown.any() and not (unknown & labelled).any():
            notes.append(_UNSEEN)
        return Solution(
            min(max(fit.value, low), high),
            interval,
            method,
            int(labelled.sum()),
            self.groups,
            fit.influence,
            count_groups(self.groups[labelled]),
            tuple(notes),
        )


@dataclass(frozen=True)
class JudgeScores:
    """Passes or ratings: the columns of the judge's and of people's."""

    judge: str
    people: str
    flag: str

    def pool(self, rows: Rows, baseline: Rows | None = None) -> Pool:
        kept = outside_train(rows)
        labels, scores, weights = (rows.column(name) for name in (self.people, self.judge, WEIGHT))
        if baseline is not None:
            labels = labels - baseline.column(self.people)
            scores = scores - baseline.column(self.judge)
            # Both answers have a label as often as the one that is labelled less often.
            weights = np.maximum(weights, baseline.column(WEIGHT))
        rest = slice(None) if kept.all() else kept
        is_rate, least = self.judge == PASSED, 0.0 if baseline is None else -1.0
        return Pool(labels[rest], scores[rest], weights[rest], rows.groups[rest], is_rate, least)

    def mean(self, rows: Rows) -> Solution:
        if not rows.has(self.judge):
            return Solution.lacking(f"needs {self.flag}")
        lacking = "no answer has a label" if outside_train(rows).all() else "no label outside train"
        return self.pool(rows).solution(lacking)

    def difference(self, before: Rows, after: Rows) -> Solution:
        if not after.has(self.judge):
            return Solution.lacking(f"needs {self.flag}")
        return self.pool(after, before).solution("no item has labels for both runs")


PASSES = JudgeScores(PASSED, LABEL_PASSED, "--pass")
RATINGS = JudgeScores(RATING, LABEL_RATING, "--ratings")


def _plain_mean(values: Floats, rows: Rows) -> Solution:
    """A pool whose every row has a label, and whose judge says nothing, gives their mean."""
    kept = outside_train(rows) & ~np.isnan(values)
    ones = np.ones(int(kept.sum()))
    return Pool(values[kept], ones, ones, rows.groups[kept], False).solution("no ratings", "t")


def judge_mean(rows: Rows) -> Solution:
    return _plain_mean(rows.column(RATING), rows)


def judge_difference(before: Rows, after: Rows) -> Solution:
    return _plain_mean(after.column(RATING) - before.column(RATING), after)


def coefficient(of: Agreement, rows: Rows) -> Solution:
    if not rows.has(RATING):
        return Solution.lacking(f"needs {RATINGS.flag}")
    kept = outside_train(rows) & is_known(rows, RATING) & is_known(rows, LABEL_RATING)
    if not kept.any():
        return Solution.lacking(_NO_RATINGS)
    judge, people = rows.column(RATING)[kept], rows.column(LABEL_RATING)[kept]
    return agreement(of, judge, people, design_of(rows, kept, weighted=True))


def agreement(of: Agreement, judge: Floats, people: Floats, design: Design) -> Solution:
    value, influence, _ = found = of(judge, people, design.shares)
    if math.isnan(value):
        return Solution(n=design.n, n_groups=design.n_groups, notes=("the ratings do not vary",))
    rate_at = partial(concordance.with_interval, found, design)
    solved = columns.solution(rate_at, [design], DELTA, influence=influence, runs_narrow=True)
    return replace(solved, notes=(_FEW_LABELS,)) if design.effective_groups < 4 else solved
