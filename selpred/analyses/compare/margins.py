"""`--margin`: whether a candidate is no worse than its baseline by more than a stated amount."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import polars as pl

from selpred.inference.differences import INCONCLUSIVE, Difference
from selpred.inference.resampling import Resampling

COLUMNS = pl.Schema(
    {"margin_low": pl.Float64, "margin_high": pl.Float64, "margin_verdict": pl.String}
)
EQUIVALENT, NON_INFERIOR = PASSING = ("equivalent", "non_inferior")
INFERIOR = "inferior"


def columns(difference: Difference, resampling: Resampling, margin: float) -> dict[str, Any]:
    """Two one-sided bounds, each at the stated level (Schuirmann, 1987), and their verdict.

    A gate needs every row to pass, so the rows need no correction for their number.
    """
    better = difference.metric.better
    if not better or difference.metric.direct:
        return dict.fromkeys(COLUMNS)
    bounds, _ = difference.test(replace(resampling, level=2 * resampling.level - 1))
    ends = (0.0, 0.0) if difference.is_zero_by_design else bounds.interval
    if ends is None:
        return dict.fromkeys(COLUMNS) | {"margin_verdict": INCONCLUSIVE}
    least, most = sorted(end * better for end in ends)
    if least > -margin:
        verdict = EQUIVALENT if most < margin else NON_INFERIOR
    else:
        verdict = INFERIOR if most < -margin else INCONCLUSIVE
    return dict(zip(COLUMNS, (*ends, verdict), strict=True))
