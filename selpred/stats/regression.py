"""The mean that people would give a pool of answers, from a judge's scores and a few labels.

This is the regression estimator of survey sampling: fit the labels to the scores, and average
the fit over the pool. It is consistent however biased the judge is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selpred.stats.cells import Floats, Integers
from selpred.stats.intervals import Interval

_MOST_LEVERAGE = 0.9
# A feature whose variance among the labelled rows is below this share of the pool's is constant.
_FLAT = 1e-10
# The pseudo-group weighs nothing once the sample shows this many errors as large as its own.
_ENOUGH_ERRORS = 8
_FEW_WITNESSES = 3


class Tail(NamedTuple):
    """One end of an interval is `shift` + t * `error` away from the estimate."""

    shift: float
    error: float


@dataclass(frozen=True, eq=False)
class Fit:
    value: float
    # Of each row of the pool. They add up to 0.
    influence: Floats
    degrees: float
    below: Tail
    above: Tail
    # How many labels alone would be as precise as one label is beside the judge.
    worth: float
    # The part of the variance that is due to the size of the pool, which no labels remove.
    pool_variance: float

    @property
    def has_interval(self) -> bool:
        return self.degrees >= 1 and self.below.error > 0

    def interval(self, level: float) -> Interval:
        from scipy.special import stdtrit

        t = float(stdtrit(self.degrees, (1 + level) / 2))
        down, up = (tail.shift + t * tail.error for tail in (self.below, self.above))
        return Interval(self.value - down, self.value + up)


def features_of(scores: Floats) -> Floats:
    """A judge's score, and an indicator for the rows where it is NaN."""
    unknown = np.isnan(scores)
    usual = 0.0 if unknown.all() else scores[~unknown].mean()
    return np.column_stack([np.where(unknown, usual, scores), unknown])


def corrected_mean(
    labels: Floats,
    features: Floats,
    weights: Floats,
    groups: Integers,
    *,
    step: float,
    span: float,
) -> Fit:
    """`labels` is NaN on all but the labelled rows, which `weights` (1/probability) applies to.

    `groups` is in ascending order. An error of the judge that the labels happen not to show is
    taken to be at least `step`, and at most `span`.

    >>> labels, judge = np.array([1, 0, 0, np.nan, np.nan]), np.array([1.0, 1, 0, 1, 1])
    >>> fit = corrected_mean(labels, features_of(judge), np.ones(5), np.arange(5), step=1, span=1)
    >>> round(fit.value, 9)
    0.4
    """
    rows = np.flatnonzero(~np.isnan(labels))
    y = labels[rows]
    # Where every row has a label, the chances of getting one no longer matter.
    shares = np.ones(len(y)) if len(y) == len(labels) else weights[rows]
    shares = shares / shares.sum()
    basis = _standardised(features, rows, shares)
    x = basis[rows]
    fitted = shares @ y + basis @ (x.T @ (shares * y))
    value = float(y.mean() if len(y) == len(labels) else fitted.mean())
    residuals = y - fitted[rows]
    leverage = np.minimum(shares * (1 + (x**2).sum(axis=1)), _MOST_LEVERAGE)
    errors = shares * (1 + x @ basis.mean(axis=0)) * residuals / np.sqrt(1 - leverage)
    influence = (fitted - value) / len(labels)
    influence[rows] += errors

    starts, labelled_starts = (
        np.flatnonzero(np.diff(g, prepend=-1)) for g in (groups, groups[rows])
    )
    n_groups, n_labelled = len(starts), len(labelled_starts)
    variance = float((np.add.reduceat(influence, starts) ** 2).sum())
    variance *= n_groups / max(n_groups - 1, 1)
    # Unequal weights count for less (Kish).
    effective_rows = 1 / float(shares @ shares)
    effective_groups = n_labelled * effective_rows / len(y)
    of_groups = np.add.reduceat(errors, labelled_starts)
    size = _unseen_error(of_groups, step * float(shares.max()), span / effective_groups)
    # Without the judge, on the same labels.
    plain = np.add.reduceat(shares * (y - shares @ y), labelled_starts)
    alone = float(plain @ plain) * n_labelled / max(n_labelled - 1, 1)
    of_labels = min(float(of_groups @ of_groups) * (1 - len(y) / len(labels)), variance)
    return Fit(
        value,
        influence - influence.mean(),
        round(effective_groups, 9) - 1 - basis.shape[1],
        _tail(-of_groups, size, variance, effective_groups),
        _tail(of_groups, size, variance, effective_groups),
        alone / variance if variance > 0 and alone > 0 and basis.shape[1] else 1.0,
        variance - of_labels,
    )


def _standardised(features: Floats, rows: Integers, shares: Floats) -> Floats:
    """The features, made orthonormal over the labelled rows, less those that are constant there."""
    spread = features.std(axis=0)
    scaled = features[:, spread > 0] / spread[spread > 0]
    scaled -= shares @ scaled[rows]
    variances, axes = np.linalg.eigh(scaled[rows].T @ (shares[:, None] * scaled[rows]))
    kept = variances > _FLAT
    return np.asarray(scaled @ (axes[:, kept] / np.sqrt(variances[kept])))


def _unseen_error(of_groups: Floats, least: float, most: float) -> float:
    """How far one more group could move the estimate. Few errors say little of their size."""
    largest = float(np.abs(of_groups).max())
    if largest <= _FLAT * most:
        return max(least, most)
    squares = (of_groups / largest) ** 2
    witnesses = float(squares.sum() ** 2 / (squares @ squares))
    return max(least, min(largest, most), most / (1 + (witnesses / _FEW_WITNESSES) ** 2))


def _tail(of_groups: Floats, size: float, variance: float, n_groups: float) -> Tail:
    """With a pseudo-group for the errors in this direction that the labels may have missed."""
    if not size > 0:
        return Tail(0.0, math.sqrt(variance))
    seen = float((np.maximum(of_groups, 0) ** 2).sum()) / size**2
    # Where the large errors all point one way, a sample that is short of them also looks precise.
    cubes = (of_groups / size) ** 3
    skew = float(cubes.sum() / max(np.abs(cubes).sum(), _FLAT))
    weight = max(max(1 - seen / _ENOUGH_ERRORS, 0) ** 2, 2 * skew - 1)
    kept = n_groups / (n_groups + weight)
    return Tail(kept * weight * size, kept * math.sqrt(variance + weight * size**2))


def error_span(labels: Floats, scores: Floats) -> float:
    """How far a rating may be from its fit. Few labels may show only a part of the scale."""
    of_labels, of_scores = (
        float(np.ptp(known)) if len(known) else 0.0
        for known in (values[~np.isnan(values)] for values in (labels, scores))
    )
    # The judge may use another scale, such as 0 to 100.
    return max(of_labels, min(of_scores, 4 * of_labels or of_scores))
