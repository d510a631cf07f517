"""The columns of `drift`'s two results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from selpred.stats.decisions.sequential import TESTS

_TIME = pl.Datetime("us")


def _typed(dtype: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), dtype)


def _receipt(content: dict[str, Any]) -> pl.Struct:
    return pl.Struct({"claim_class": pl.String, **content, "digest": pl.String})


LABELS = _typed(pl.String, "run signal cohort_key cohort_value")
_MEASURES = {
    **_typed(pl.Float64, "stated_confidence stated_ci_low stated_ci_high"),
    **_typed(pl.Float64, "live_accuracy ci_low ci_high auroc"),
    **_typed(pl.Int64, "n n_groups"),
    **_typed(_TIME, "window_start window_end"),
}
RECEIPTS = {
    "calibration_window_receipt": _receipt(
        {
            "calibrated_at": pl.String,
            "n": pl.Int64,
            "method": pl.String,
            **_typed(pl.Float64, "historical_accuracy age_sec max_age_sec"),
        }
    ),
    "accuracy_tracking_signature": _receipt(
        {
            "rule": pl.String,
            **_typed(pl.Float64, "tolerance delta stated_confidence live_accuracy"),
            **_typed(pl.Int64, "n n_live"),
            **_typed(pl.String, "alarm first_alarm_at"),
            "first_alarm_claim": pl.Int64,
        }
    ),
    "regime_change_detection_receipt": _receipt(
        {
            "regime_matches_calibration": pl.Boolean,
            **_typed(pl.List(pl.String), "calibration_regimes live_regimes"),
            **_typed(pl.Float64, "signal_mean_shift signal_total_variation"),
        }
    ),
    "confidence_withdrawal_signature": _receipt(
        {
            **_typed(pl.String, "as_of verdict gate"),
            "withdrawn": pl.Boolean,
            "effective_confidence": pl.Float64,
        }
    ),
}
VERDICTS = pl.Schema(
    {
        **LABELS,
        "verdict": pl.String,
        "effective_confidence": pl.Float64,
        **_typed(pl.String, "directive manifest_digest"),
        **_MEASURES,
        "historical_accuracy": pl.Float64,
        **_typed(pl.Int64, "n_reference n_live"),
        "alarm": pl.String,
        "first_alarm_at": _TIME,
        "first_alarm_claim": pl.Int64,
        "shared_shift": pl.Boolean,
        "note": pl.String,
        **RECEIPTS,
    }
)
WINDOW = pl.Schema(
    {
        **_typed(pl.String, "window period"),
        **_MEASURES,
        "alarm": pl.String,
        "fired": pl.List(pl.String),
        "fired_at": pl.List(_TIME),
        **{f"log_e_{test}": pl.Float64 for test in TESTS},
    }
)


def conformed(columns: Mapping[str, Any], schema: pl.Schema, height: int) -> pl.DataFrame:
    """A frame of the schema, with null for NaN and for the columns that are not given."""
    return pl.DataFrame(
        pl.Series(name, columns[name], nan_to_null=True).cast(dtype)
        if name in columns
        else pl.Series(name, dtype=dtype).clear(height)
        for name, dtype in schema.items()
    )
