"""How a threshold fares on groups that had no part in choosing it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from selpred.inference import intervals
from selpred.inference.estimation import Estimate, Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics import metric
from selpred.metrics.registry import MetricChoice
from selpred.samples.rows import Rows
from selpred.stats.intervals import Interval, wilson

CERTIFIED, NOT_CERTIFIABLE = "certified", "not certifiable"
HOLDS, FAILS, TOO_FEW, NEVER_ACCEPTED = "holds", "fails", "too few rows", "never accepted"

MEASURES = ("coverage", "risk", "generalized_risk")

# With fewer, the bootstrap's interval is too narrow to rest a verdict on.
_GROUPS_FOR_BOOTSTRAP = 20
# So many held-out rows, all refused, outweigh a stray acceptance among the others.
_ROWS_FOR_NEVER = 30

_GENERALIZED = metric.mean(
    "generalized_risk",
    metric.LOWER,
    lambda rows: np.where(rows.answered, rows.loss, 0.0),
    among=metric.every_row,
    is_share=True,
)


def measured(
    frames: Sequence[pl.DataFrame], n_groups: int, resampling: Resampling
) -> Iterator[dict[str, Any]]:
    """For each frame of rows marked `accepted`, the measures with their intervals."""
    metrics = [*map(MetricChoice().get, MEASURES[:2]), _GENERALIZED]
    status = pl.when("accepted").then(pl.lit("answered")).otherwise(pl.lit("abstained"))
    jobs = [Job(Rows(f.with_columns(status=status)), metrics) for f in frames if f.height]
    results = iter(
        list(estimate(jobs, n_groups, resampling, description="test", resample_proportions=False))
    )
    for frame in frames:
        row: dict[str, Any] = {"n": frame.height, "n_accepted": int(frame["accepted"].sum())}
        yield row | (_columns(next(results), resampling) if frame.height else {"n_groups": 0})


def _columns(estimates: Sequence[Estimate], resampling: Resampling) -> dict[str, Any]:
    row: dict[str, Any] = {"n_groups": estimates[0].n_groups}
    for name, found in zip(MEASURES, estimates, strict=True):
        own = intervals.row_of(found, resampling)
        row |= {name: own["estimate"], f"{name}_low": own["ci_low"], f"{name}_high": own["ci_high"]}
        row[f"{name}_basis"] = (
            found.n,
            found.n_groups,
            intervals.of_estimate(found, resampling).notes,
        )
    return row


def verdict(row: dict[str, Any], measure: str, max_risk: float, bound: float, level: float) -> str:
    """Whether the held-out rows show the measure to be within `max_risk`, or beyond it."""
    if not row["n_accepted"]:
        return TOO_FEW
    n, n_groups, _ = row[f"{measure}_basis"]
    share = min(row[measure] / bound, 1.0)
    if row[f"{measure}_low"] is None or n_groups < _GROUPS_FOR_BOOTSTRAP:
        # As if each group were one row, which is the most that grouping can cost.
        low, high = wilson(share * n_groups, n_groups, level)
    else:
        low, high = Interval(row[f"{measure}_low"] / bound, row[f"{measure}_high"] / bound)
        # Resampling a few errors understates how many there could be.
        if share * n < 10:
            high = max(high, wilson(share * n, n, level).high)
    alpha = max_risk / bound
    return FAILS if low > alpha else HOLDS if high <= alpha else TOO_FEW


def is_never_accepted(held_out: pl.DataFrame, everywhere: pl.DataFrame) -> bool:
    rows = held_out if held_out.height >= _ROWS_FOR_NEVER else everywhere
    return not rows["accepted"].any()
