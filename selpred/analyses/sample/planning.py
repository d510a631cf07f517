"""How many items must be labelled for an interval of a given width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from selpred.analyses.judge import passing
from selpred.analyses.judge.pool import Scale
from selpred.errors import UsageError, counted
from selpred.metrics.judges import CORRECTED_MEAN, CORRECTED_RATE, corrected
from selpred.metrics.judges.corrected import Pool
from selpred.samples.rows import Rows
from selpred.stats.intervals import normal_quantile

# Fewer labelled items say too little of the judge to plan by.
_LEAST_PILOT = 20
_WIDTHS_OF_RATES = (0.2, 0.1, 0.05)
# As shares of the range of the ratings.
_WIDTHS_OF_RATINGS = (0.125, 0.05)


@dataclass(frozen=True)
class _Variance:
    """With a share f of the items labelled, an estimate's variance is pool + labels * (1/f - 1)."""

    pool: float
    labels: float
    is_measured: bool

    def share_for(self, variance: float) -> float:
        spare = variance - self.pool
        return self.labels / (self.labels + spare) if spare > 0 else math.inf


@dataclass(frozen=True)
class LabelPlan:
    # width, and the items to label in all: None where even all of them would not do.
    needed: list[dict[str, float | None]]
    sentence: str

    @classmethod
    def of(
        cls,
        frame: pl.DataFrame,
        sides: Sequence[str],
        scale: Scale,
        width: float | None,
        level: float,
    ) -> LabelPlan:
        """For one run's corrected figure, or for each later run's difference from the first."""
        if not (scale.passes or scale.ratings):
            if width is not None:
                raise UsageError(
                    "--width needs a pass, and none is PASS.", passing.remedy(scale.known)
                )
            return cls(
                [], f"There is no plan, as no verdict is PASS. {passing.remedy(scale.known)}"
            )
        scores = corrected.RATINGS if scale.ratings else corrected.PASSES
        first, *others = (Rows(frame, None, side) for side in sides)
        pools = [scores.pool(rows, first) for rows in others] or [scores.pool(first)]
        ratings = np.concatenate([rows.column(scores.judge) for rows in (first, *others)])
        ratings = ratings[~np.isnan(ratings)]
        # Before there are labels: a rate of a half, or people who vary as the judge does.
        spread = (ratings.var() if len(ratings) else 0.0) if scale.ratings else 0.25
        n_items = frame["item"].n_unique()
        variances = [_variance(pool, n_items, spread * min(len(sides), 2), level) for pool in pools]
        if not all(one.pool > 0 for one in variances):
            return cls([], "There is no plan yet: the ratings do not vary.")
        usual: Sequence[float] = _WIDTHS_OF_RATES
        if scale.ratings:
            known = np.concatenate([ratings, first.column(scores.people)])
            span = float(np.nanmax(known) - np.nanmin(known))
            usual = tuple(float(f"{span * share:.2g}") for share in _WIDTHS_OF_RATINGS)
        needed: list[dict[str, float | None]] = []
        for wanted in usual if width is None else (width,):
            variance = (wanted / 2 / normal_quantile(level)) ** 2
            share = max(one.share_for(variance) for one in variances)
            items = (
                min(max(_rounded_up(share * n_items), _LEAST_PILOT), n_items)
                if share <= 1
                else None
            )
            needed.append({"width": wanted, "items": items})
        name = (CORRECTED_MEAN if scale.ratings else CORRECTED_RATE).name
        basis = "By the labels so far"
        if not all(one.is_measured for one in variances):
            basis = "If the judge saves no labels"
            basis += ", and people's ratings vary as its own do" * scale.ratings
        subject = f"{level * 100:g}% interval of {'a difference in ' * bool(others)}{name}"
        return cls(needed, f"{basis}, the {subject} {_in_words(needed, n_items)}.")


def _variance(pool: Pool, n_items: int, prior: float, level: float) -> _Variance:
    share = float(pool.labelled.mean())
    if share < 1 and share * n_items >= _LEAST_PILOT and (fit := pool.fit()).has_interval:
        # From the interval, which also allows for errors that the labels have not shown.
        low, high = fit.interval(level)
        total = ((high - low) / 2 / normal_quantile(level)) ** 2
        return _Variance(fit.pool_variance, (total - fit.pool_variance) / (1 / share - 1), True)
    # Without a measure of it, a group is taken to be no better than one item.
    n_groups = len(np.unique(pool.groups))
    return _Variance(prior / n_groups, prior / n_items, False)


def _rounded_up(count: float) -> int:
    """To two figures, since a plan is no more precise.

    >>> _rounded_up(384.2), _rounded_up(96.04)
    (390, 97)
    """
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return int(math.ceil(count / step) * step)


def _in_words(needed: Sequence[dict[str, float | None]], n_items: int) -> str:
    reached = [one for one in needed if one["items"] is not None]
    parts = [f"{one['width']:g} wide with about {one['items']:,}" for one in reached]
    if parts:
        parts[0] = f"is {parts[0]} items labelled in all"
    for one in needed[len(reached) :][:1]:
        beyond = f"stays wider than {one['width']:g} with all {counted(n_items, 'item')}"
        parts.append(f"and {beyond}" if parts else beyond)
    return ", ".join(parts)
