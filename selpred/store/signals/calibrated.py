"""Storing a calibrator's values on a run, beside its other signals."""

from __future__ import annotations

import polars as pl

from selpred.policy import arrays
from selpred.policy.calibrator import Calibrator
from selpred.store.connection import Connection
from selpred.store.signals.columns import RunColumns


def misfits(columns: RunColumns, calibrator: Calibrator) -> list[str]:
    """The features that the run lacks, or has as a tag where a signal is needed, or the reverse."""
    return [
        name
        for name, kind in zip(calibrator.features, calibrator.kinds, strict=True)
        if not (name in columns.tags if kind == "tag" else columns.signal(name))
    ]


def store_values(
    connection: Connection, columns: RunColumns, calibrator: Calibrator, name_id: int
) -> None:
    """Store its value on the rows that recorded all the signals it reads."""
    selected, joins = ["row_index", "item", "group_id"], []
    for position, (name, kind) in enumerate(
        zip(calibrator.features, calibrator.kinds, strict=True)
    ):
        signal = columns.signal(name) if kind == "signal" else None
        source = columns.signal_values(signal) if signal else columns.tag_values(name)
        selected.append(f"c{position}.value AS c{position}")
        joins.append(f"{'' if signal else 'LEFT'} JOIN ({source}) AS c{position} USING (row_index)")
    run = columns.run
    rows = connection.frame(
        f"SELECT {', '.join(selected)} FROM _selpred.outcome_rows {' '.join(joins)} "
        f"WHERE run_id = {run.run_id} ORDER BY row_index"
    )
    values = arrays.held_out(calibrator, rows.get_columns()[3:], run.dataset, rows)
    table = rows.select("row_index", value=pl.Series(values, nan_to_null=True)).to_arrow()
    with connection.registered("calibrated_values", table):
        connection.execute(
            "INSERT INTO _selpred.signal_values "
            f"SELECT {run.run_id}, {name_id}, row_index, value FROM calibrated_values"
        )
