"""Corrections for making many tests. Each gives the rows of one family their adjusted p-values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from selpred.inference.builder import known
from selpred.inference.differences import Difference
from selpred.inference.resampling import PERCENTILE, Resampling
from selpred.stats import intervals
from selpred.stats.paired import benjamini_hochberg, holm
from selpred.stats.resampling.corrected import agreeing

Row = dict[str, Any]

_METHODS = {"holm": holm, "benjamini-hochberg": benjamini_hochberg}


def adjust(
    family: Sequence[Row],
    how: Literal["holm", "benjamini-hochberg"] = "holm",
    *,
    raw: str = "p_value",
    adjusted: str = "p_adjusted",
) -> int:
    """Set each row's `adjusted` from its `raw`, and return the number of tests.

    A row without a p-value is no test.
    """
    p_values = np.array([row[raw] for row in family], dtype=float)
    for row, p_value in zip(family, _METHODS[how](p_values), strict=True):
        row[adjusted] = known(p_value)
    return int(np.isfinite(p_values).sum())


def simultaneous(family: Sequence[tuple[Row, Difference]], resampling: Resampling) -> None:
    """Give the rows intervals that hold for all of them at once, and the matching p-values."""
    level, is_corrected = resampling.level, resampling.ci != PERCENTILE
    for row, _ in family:
        # A signal that ranks as the baseline does has p = 1, and nothing to adjust.
        row["p_adjusted"] = 1.0 if row["p_value"] == 1 else None
    varying = [(row, difference) for row, difference in family if row["ci_low"] is not None]
    if any(d.replicates() is None or d.candidate.envelope is not None for _, d in varying):
        _bonferroni(varying, resampling)
    elif varying:
        estimates = np.array([difference.value for _, difference in varying])
        replicates = np.column_stack([np.asarray(d.replicates()) for _, d in varying])
        scale = max(difference.scale for _, difference in varying)
        groups = [d.effective_groups for _, d in varying] if is_corrected else None
        columns = intervals.simultaneous(estimates, replicates, level, scale, groups)
        for (row, difference), low, high, joint in zip(varying, *columns, strict=True):
            # An adjusted p-value is never the smaller one.
            adjusted = float(np.maximum(joint, row["p_value"]))
            if is_corrected:
                ends = agreeing(intervals.Interval(low, high), difference.value, adjusted, level)
                low, high = difference.clipped(ends)
            row |= {
                "ci_low": known(low),
                "ci_high": known(high),
                "p_adjusted": known(adjusted),
                "method": "simultaneous group bootstrap",
            }


def _bonferroni(family: Sequence[tuple[Row, Difference]], resampling: Resampling) -> None:
    """For differences without replicates whose joint law could be used."""
    strict = replace(resampling, level=1 - (1 - resampling.level) / len(family))
    for row, difference in family:
        own = difference.columns(strict)
        row |= {
            "ci_low": own["ci_low"],
            "ci_high": own["ci_high"],
            "p_adjusted": min(1.0, row["p_value"] * len(family)),
            "method": f"simultaneous {own['method']}",
        }
