"""The words that every layer shares."""

from __future__ import annotations

from dataclasses import dataclass

# In the order of the store's status type.
STATUSES = ("answered", "abstained", "unscored", "error")
SPLITS = ("train", "dev", "test")
DEFAULT_SHARES = (0.2, 0.4, 0.4)

DEFAULT_DATASET = "default"
DEFAULT_STORE = "selpred.duckdb"
STORE_VARIABLE = "SELPRED_DB"

DEFAULT_LEVEL = 0.95
DEFAULT_RESAMPLES = 10_000
DEFAULT_SEED = 42
DEFAULT_BINS = 10

# Always names the signal as it was recorded, even where a built-in one has taken its name.
RAW_PREFIX = "raw:"
PHQ8_FORMAT = "phq8"
# The default losses of runs of forecasts, the second for quantiles, and the signal of such runs.
FORECAST_LOSS, QUANTILE_LOSS = FORECAST_LOSSES = ("crps", "wis")
WIDTH_SIGNAL = "neg_width"
# The share of an item's other repeats that gave the same answer, failures aside.
AGREEMENT = "consistency_agreement"

# What an import did with a run.
ADDED, REPLACED, UNCHANGED = "added", "replaced", "unchanged"


@dataclass(frozen=True)
class Run:
    """A stored run's catalogue entry."""

    run_id: int
    name: str
    dataset_id: int
    dataset: str
    source: str
    format: str
    default_loss: str
    score_range: float | None
    # Its items are row numbers, because its file had no id column.
    items_are_rows: bool
