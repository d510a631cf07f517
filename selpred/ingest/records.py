"""What every reader produces, whatever the format: batches of outcomes, each of one run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from selpred.ingest.formats.table import Shards
from selpred.model import FORECAST_LOSSES, STATUSES

# A batch needs `item`, `status` and `place`; it may leave out the others. `item` and `group`
# may be integers, which stand for their text.
FIELDS = pl.Schema(
    {  # type: ignore[arg-type]
        "item": pl.String,
        "repeat": pl.Int32,
        "group": pl.String,
        "split": pl.String,
        "status": pl.Enum(STATUSES),
        "prediction": pl.String,
        "truth": pl.String,
        # The same two as numbers, where they are numbers.
        "prediction_value": pl.Float64,
        "truth_value": pl.Float64,
        # 1, 0 or partial credit. Null unless the outcome is answered.
        "correct": pl.Float64,
        # A loss that the file states. Null unless the outcome is answered.
        "loss": pl.Float64,
        # UTC.
        "time": pl.Datetime("us"),
        # A digest of the question, the same in every process and release, such as 16 hex digits
        # of its SHA-256. Two runs' outcomes whose digests differ are never paired.
        "question": pl.String,
        # Where in the source the outcome is, counted in RunInfo.place_unit, for error messages.
        "place": pl.Int64,
    }
)


# The store's tables that say more of each outcome of some runs. A batch has them among its fields.
DETAILS: dict[str, dict[str, Any]] = {
    "forecasts": {
        **dict.fromkeys(("n_draws", "dropped_draws", "n_below", "n_equal"), pl.Int32),
        **dict.fromkeys(("mean", "sd", "crps", "crps_fair", "nll", "pit"), pl.Float64),
        **dict.fromkeys(("low", "high"), pl.Float64),
        **dict.fromkeys(("draws", "quantile_levels", "quantiles"), pl.List(pl.Float64)),
        **dict.fromkeys(("wis", "wis_dispersion"), pl.Float64),
        **dict.fromkeys(("wis_overprediction", "wis_underprediction"), pl.Float64),
    },
    "verdicts": {"is_unknown": pl.Boolean, "answer_digest": pl.String},
}

# The version of the rules that give a file's columns and cells their meaning. Raise it when a
# release would store other rows for the same file.
READING_RULES = 1

# In a batch's signals, null is a recorded null and this marks a row that lacks the key.
ABSENT = float("nan")


@dataclass(eq=False)
class RunInfo:
    """One run of a source. A reader may keep filling it in until its last batch."""

    # The file as the user named it.
    source: str
    format: str
    # For a file that holds several runs: the run is named "<file's stem or --run>/<part>".
    part: str | None = None
    # A whole name, which takes the place of both.
    name: str | None = None
    # The dataset, where the format knows it. --dataset overrides it.
    dataset: str | None = None
    # "zero_one", "abs", "abs_norm", "crps", "wis", or "loss" for the one that the file states.
    default_loss: str = "zero_one"
    # The width of the score scale, where the format knows it.
    score_range: float | None = None
    items_are_rows: bool = False
    # Its predictions are a judge's verdicts.
    judged: bool = False
    # The format divides its groups into splits by a hash, where they have none.
    hashed_splits: bool = False
    # Its rows are those of other runs of the source, after which it is listed.
    is_suite: bool = False
    place_unit: str = "line"
    # The files of a run that was read from several.
    shards: Shards = ()
    # Strict JSON. The store shows model, mode, task, run_id, git_commit, git_dirty and
    # created_at as columns; other keys are kept as they are.
    manifest: dict[str, Any] = field(default_factory=dict)
    # For the summary: what each column or key became, such as "truth", "signal" or "left out".
    columns: dict[str, str] = field(default_factory=dict)
    # Those that are a `Note` are stored with the run, as its warnings.
    notes: list[str] = field(default_factory=list)
    # The signals that are no confidences, such as a cost.
    measures: set[str] = field(default_factory=set)
    # Strict JSON that is stored with the run: whatever else the reader learned of its columns.
    extra: dict[str, Any] = field(default_factory=dict)
    rules: int = READING_RULES

    @property
    def details(self) -> str | None:
        """Which of DETAILS it fills."""
        if self.judged:
            return "verdicts"
        return "forecasts" if self.default_loss in FORECAST_LOSSES else None


@dataclass(frozen=True)
class Batch:
    """Some outcomes of one run. Its frames have one row per outcome, or no column at all."""

    run: RunInfo
    fields: pl.DataFrame
    # Float64 columns, never infinite. Batches of a run need not have the same columns.
    signals: pl.DataFrame = field(default_factory=pl.DataFrame)
    # String columns; null is no tag.
    tags: pl.DataFrame = field(default_factory=pl.DataFrame)
    # String columns of free text, only under --keep-text.
    texts: pl.DataFrame = field(default_factory=pl.DataFrame)
