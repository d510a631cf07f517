"""The metrics of predictive distributions. The formulas are in docs/methods/forecasts.md."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from selpred.metrics.metric import LOWER, NEITHER, Direct, Metric, mean
from selpred.samples.rows import Mask, Rows
from selpred.stats.cells import Floats
from selpred.stats.clustered import Design
from selpred.stats.forecasts import pit
from selpred.stats.forecasts.forecast_scores import STORED_LEVEL
from selpred.stats.forecasts.quantile_scores import QuantileScores
from selpred.stats.intervals import Interval

DEFAULT_INTERVAL = STORED_LEVEL
# The column of uniform numbers that spread an ensemble's ranks; both arms of a pair share it.
JITTER = "jitter"
# Among this many rows, it is remarkable if one score outweighs all the rest.
_MANY_ROWS = 20


def needs_forecasts(rows: Rows) -> str | None:
    return None if rows.has("width") else "needs forecasts"


def needs_distributions(rows: Rows) -> str | None:
    lacking = None if rows.has("crps") else "needs draws, or a mean and an sd; quantiles have wis"
    return needs_forecasts(rows) or lacking


def needs_quantiles(rows: Rows) -> str | None:
    return None if rows.has("wis") else "needs quantile forecasts"


def _needs_interval(rows: Rows) -> str | None:
    # A cohort with no answers says so itself.
    lacks = rows.has("wis") and rows.answered.any() and not rows_with_interval(rows).any()
    return "the quantiles lack the ends of this --interval" if lacks else None


def rows_with_interval(rows: Rows) -> Mask:
    """Only a quantile forecast can lack one."""
    return rows.answered & ~np.isnan(rows.column("width"))


def _of_interval(name: str, column: str, *, is_share: bool = False) -> Metric:
    def caveat(rows: Rows) -> str | None:
        whole = np.array_equal(rows_with_interval(rows), rows.answered)
        return None if whole else "leaves out forecasts that lack the interval's ends"

    return mean(
        name,
        NEITHER,
        lambda rows: rows.column(column),
        among=rows_with_interval,
        requires=(needs_forecasts, _needs_interval),
        caveat=caveat,
        is_share=is_share,
    )


def _of_quantiles(name: str, better: int) -> Metric:
    return mean(name, better, lambda rows: rows.column(name), requires=(needs_quantiles,))


def design(rows: Rows, kept: Mask) -> Design:
    groups = rows.groups[kept]
    return Design(groups, np.ones(len(groups)))


def continuous_pits(rows: Rows) -> Floats:
    """The answered rows' PITs, which are uniform for perfect forecasts of any shape."""
    jitter = rows.frame[JITTER].to_numpy()
    if rows.has("wis"):
        low, high = rows.column("pit_low"), rows.column("pit_high")
        return np.asarray(low + jitter * (high - low))[rows.answered]
    below, equal, draws = map(rows.column, ("n_below", "n_equal", "n_draws"))
    # A point forecast that is right is as calibrated as any.
    is_exact = (rows.column("width") == 0) & (rows.column("covered") == 1)
    gaussian = np.where(is_exact, jitter, rows.column("pit"))
    ranks = pit.seeded_pit(below, equal, draws, jitter)
    return np.where(np.isnan(draws), gaussian, ranks)[rows.answered]


def _ks_interval(rows: Rows, distance: float, level: float) -> Interval:
    return pit.ks_interval(distance, design(rows, rows.answered).effective_groups, level)


def _partial_score(name: str, lacking: str) -> Metric:
    """The mean of a score that forecasts with `lacking` lack. A pair needs it on both sides."""

    def scored(rows: Rows) -> Mask:
        known = rows.answered & ~np.isnan(rows.column(name))
        if rows.rival_answered is None or f"{rows.rival}{name}" not in rows.frame.columns:
            return known
        rival_lacks = rows.frame[f"{rows.rival}{name}"].is_null().to_numpy()
        return np.asarray(known & ~(rows.rival_answered & rival_lacks))

    def caveat(rows: Rows) -> str | None:
        kept = scored(rows)
        sizes, notes = np.abs(rows.column(name)[kept]), []
        if not np.array_equal(kept, rows.answered):
            notes.append(f"leaves out forecasts with {lacking}")
        if len(sizes) >= _MANY_ROWS and sizes.max() > sizes.sum() / 2:
            notes.append("one forecast makes up most of it")
        return "; ".join(notes) or None

    # Counts are shared by the name of their function.
    scored.__name__ = f"rows_with_{name}"
    metric = mean(
        name,
        LOWER,
        lambda rows: rows.column(name),
        among=scored,
        requires=(needs_distributions,),
        caveat=caveat,
    )
    return replace(metric, undefined=f"undefined for forecasts with {lacking}")


_DISTRIBUTIONS = (needs_distributions,)

# In the order of the default report: proper scores, calibration, then sharpness with coverage.
METRICS = (
    mean("crps", LOWER, lambda rows: rows.column("crps"), requires=_DISTRIBUTIONS),
    _of_quantiles("wis", LOWER),
    # Each part can be made 0 by a worse forecast, so none has a better side.
    *(_of_quantiles(name, NEITHER) for name in QuantileScores._fields[1:]),
    _partial_score("crps_fair", "a single draw"),
    _partial_score("nll", "no spread"),
    Metric(
        "adaptive_ece",
        LOWER,
        (),
        requires=_DISTRIBUTIONS,
        direct=Direct(lambda rows: pit.adaptive_ece(rows.column("pit")[rows.answered])),
    ),
    Metric(
        "pit_ks",
        LOWER,
        (),
        requires=_DISTRIBUTIONS,
        direct=Direct(lambda rows: pit.ks_distance(continuous_pits(rows)), _ks_interval, "dkw"),
    ),
    _of_interval("sharpness", "width"),
    _of_interval("interval_coverage", "covered", is_share=True),
)
