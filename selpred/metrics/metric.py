"""What a metric is: arithmetic on weighted totals and on readings of the risk-coverage curve."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from selpred.errors import SelpredError, quoted
from selpred.metrics.formula import Formula
from selpred.samples.reader import Sample
from selpred.samples.rows import Mask, Rows, zero_outside
from selpred.stats.cells import Floats, Integers
from selpred.stats.intervals import Interval
from selpred.stats.resampling.tasks import Reading

HIGHER, LOWER, NEITHER = 1, -1, 0


@dataclass(frozen=True)
class Total:
    """The weighted sum of a per-row value; metrics that give it the same key share it."""

    key: Hashable
    values: Callable[[Rows], Floats] = field(compare=False)
    # With bins there is a total per bin, along the last axis.
    bins: Callable[[Rows], Integers] | None = field(default=None, compare=False)
    n_bins: int = 1


@dataclass(frozen=True)
class Direct:
    """A statistic that neither totals nor the curve give. It is computed once, never resampled."""

    value: Callable[[Rows], float]
    # From the rows, the value and the level; `method` names it.
    interval: Callable[[Rows, float, float], Interval] | None = None
    method: str | None = None


Term = Total | Reading
# Says why a metric does not apply to the rows, or None if it does.
Requirement = Callable[[Rows], str | None]


def every_row(rows: Rows) -> Mask:
    return np.ones(len(rows.groups), dtype=bool)


def answered_rows(rows: Rows) -> Mask:
    return rows.answered


def needs_signal(rows: Rows) -> str | None:
    return None if rows.ranker else "needs a signal"


def needs_correct(rows: Rows) -> str | None:
    return None if rows.knows_correct else "the run does not say which answers are correct"


def needs_verdicts(rows: Rows) -> str | None:
    return None if rows.has("judged") else "the run holds no judge's verdicts"


def needs_probability(rows: Rows) -> str | None:
    return None if rows.ranker and rows.ranker.is_probability else "the signal is not within [0, 1]"


@dataclass(frozen=True)
class Metric:
    name: str
    better: int
    terms: tuple[Term, ...]
    # From the terms' values, each with one entry per resample. NaN means undefined.
    combine: Callable[..., Floats] = lambda value: value
    # The rows that it rests on, which give its n.
    among: Callable[[Rows], Mask] = answered_rows
    requires: tuple[Requirement, ...] = ()
    # For a share of those rows, its per-row values: independent binary ones get exact methods.
    share_of: Callable[[Rows], Floats] | None = None
    # Why it can be undefined although there are answered rows.
    undefined: str = "undefined on these rows"
    caveat: Callable[[Rows], str | None] = lambda rows: None
    # In place of terms.
    direct: Direct | None = None
    # For a sum of absolute values: from the terms' values, its signed parts along the last axis.
    parts: Callable[..., Floats] | None = None
    # Its value, where the terms only come close. Their replicates are moved to it.
    exact: Callable[[Rows], float] | None = None
    # An upper limit that does not follow from its terms.
    most: float = math.inf
    # The view of a sample that it rests on, if not the sample itself: one of `samples.bases`.
    basis: Callable[[Sample], Sample] | None = None
    # Whether a run with none of the rows `among` is an error, and not just a missing value.
    needs_rows: bool = False
    # Its own estimate and interval. The estimator uses it where there are no terms.
    formula: Formula | None = None

    @property
    def is_solved(self) -> bool:
        return self.formula is not None and not self.terms

    @property
    def is_mean(self) -> bool:
        """Whether it is a total over its rows, divided by their count."""
        return self.combine is np.divide and all(isinstance(term, Total) for term in self.terms)


def count_of(among: Callable[[Rows], Mask]) -> Total:
    return Total(among, lambda rows: among(rows).astype(float))


def mean(
    name: str,
    better: int,
    values: Callable[[Rows], Floats],
    *,
    among: Callable[[Rows], Mask] = answered_rows,
    requires: tuple[Requirement, ...] = (),
    caveat: Callable[[Rows], str | None] = lambda rows: None,
    is_share: bool = False,
) -> Metric:
    """The metric that is the mean of `values` over the rows `among`."""
    total = Total(name, lambda rows: zero_outside(among(rows), values(rows)))
    terms = (total, count_of(among))
    share_of = values if is_share else None
    return Metric(name, better, terms, np.divide, among, requires, share_of, caveat=caveat)


def on_bases(
    metrics: Iterable[Metric], *samples: Sample
) -> list[tuple[tuple[Sample, ...], list[Metric]]]:
    """The views of these samples that the metrics rest on, each with its metrics.

    The samples themselves come first, if any metric rests on them.
    """
    views: dict[object, tuple[Sample, ...]] = {None: samples}
    found: dict[tuple[int, ...], tuple[tuple[Sample, ...], list[Metric]]] = {}
    for metric in metrics:
        if (basis := metric.basis) not in views and basis is not None:
            views[basis] = tuple(map(basis, samples))
        found.setdefault(tuple(map(id, views[basis])), (views[basis], []))[1].append(metric)
    return sorted(found.values(), key=lambda one: tuple(map(id, one[0])) != tuple(map(id, samples)))


def check_rows(metrics: Iterable[Metric], rows: Rows, run: str) -> None:
    """Refuse a metric such as pass@K that no row of the run is fit for."""
    for metric in metrics:
        if metric.needs_rows and not metric.among(rows).any():
            raise SelpredError(
                f"{metric.name} can't be estimated for {quoted(run)}: {metric.undefined}.",
                "Ask for fewer. Repeats are the rows that share an item id; `--map repeat=COLUMN` "
                "names their number.",
            )
