"""Corrections for making many tests. Each gives the rows of one family their adjusted p-values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from selpred.inference.builder import known
from selpred.inference.differences import Difference
from selpred.stats import intervals
from selpred.stats.paired import benjamini_hochberg, holm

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


def simultaneous(family: Sequence[tuple[Row, Difference]], level: float) -> None:
    """Give the rows intervals that hold for all of them at once, and the matching p-values."""
    for row, _ in family:
        # A signal that ranks as the baseline does has p = 1, and nothing to adjust.
        row["p_adjusted"] = 1.0 if row["p_value"] == 1 else None
    varying = [(row, difference) for row, difference in family if row["ci_low"] is not None]
    if varying:
        estimates = np.array([difference.value for _, difference in varying])
        replicates = np.column_stack([np.asarray(d.replicates()) for _, d in varying])
        scale = max(difference.scale for _, difference in varying)
        columns = intervals.simultaneous(estimates, replicates, level, scale)
        for (row, _), low, high, adjusted in zip(varying, *columns, strict=True):
            row |= {
                "ci_low": known(low),
                "ci_high": known(high),
                # An adjusted p-value is never the smaller one.
                "p_adjusted": known(np.maximum(adjusted, row["p_value"])),
                "method": "simultaneous group bootstrap",
            }
