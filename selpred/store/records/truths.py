"""Truths and grades that come after a run's import. What they replace stays on record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from selpred.model import Run
from selpred.store import catalog, resources
from selpred.store.connection import Connection, literal, now
from selpred.store.records import saved

if TYPE_CHECKING:
    import polars as pl

# The columns of an outcome, and of a forecast, that depend on its truth.
SCORES = ("status", "truth", "truth_value", "correct", "loss")
FORECAST_SCORES = (
    *("n_below", "n_equal", "crps", "crps_fair", "nll", "pit"),
    *("wis", "wis_dispersion", "wis_overprediction", "wis_underprediction"),
)


def change(connection: Connection, runs: Sequence[Run], scores: pl.DataFrame) -> None:
    """`scores` has run_id, row_index, source and SCORES; for forecasts, FORECAST_SCORES too."""
    if scores.is_empty():
        return
    run_ids = set(scores["run_id"].unique())
    sql = resources.query("change_truths").format(
        now=literal(now().isoformat()), runs=catalog.among(sorted(run_ids))
    )
    with connection.registered("_scores", scores.to_arrow()):
        connection.execute(sql)
        if given := [name for name in FORECAST_SCORES if name in scores]:
            assigned = ", ".join(f"{name} = new.{name}" for name in given)
            connection.execute(
                f"UPDATE _selpred.forecasts AS old SET {assigned} FROM _scores AS new "
                "WHERE old.run_id = new.run_id AND old.row_index = new.row_index"
            )
    saved.mark_stale(connection, [run.name for run in runs if run.run_id in run_ids])


def count(connection: Connection, run: Run) -> int:
    """How many of the run's outcomes have been changed."""
    sql = "SELECT count(DISTINCT row_index) FROM _selpred.truth_changes WHERE run_id = ?"
    return int(connection.value(sql, [run.run_id]))


def is_unscored(connection: Connection, run: Run) -> bool:
    """Whether no answer of the run has a score yet, so that its loss is still open."""
    sql = "SELECT 1 FROM _selpred.outcomes WHERE run_id = ? AND status = 'answered' LIMIT 1"
    return run.default_loss == "zero_one" and not connection.value(sql, [run.run_id])


def set_loss(connection: Connection, run: Run, loss: str) -> None:
    sql = "UPDATE _selpred.runs SET default_loss = ? WHERE run_id = ?"
    connection.execute(sql, [loss, run.run_id])
