"""How each run was read: by which rules and options, and with what doubts."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from selpred.notes import Note
from selpred.store import catalog
from selpred.store.connection import Connection

# The rules of the runs that were stored before readings were recorded.
FIRST_RULES = 0


@dataclass(frozen=True)
class RunReading:
    rules: int = FIRST_RULES
    # The reading options that were given, as `IngestOptions.given()` has them.
    options: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[Note, ...] = ()
    # The stored signals that are no confidences.
    measures: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    # What each column or key of the file became, as `RunInfo.columns` has it.
    columns: Mapping[str, str] = field(default_factory=dict)


def of_runs(connection: Connection, run_ids: Sequence[int]) -> dict[int, RunReading]:
    """The reading of each run, in one query. A run with none on record gets the empty one."""
    found = dict.fromkeys(run_ids, RunReading())
    if not run_ids:
        return found
    rows = connection.rows(f"FROM _selpred.readings WHERE {catalog.among(list(found))}")
    for run_id, rules, options, warnings, measures, roles, extra in rows:
        notes = tuple(Note(**warning) for warning in json.loads(warnings))
        found[run_id] = RunReading(
            rules, json.loads(options), notes, tuple(measures), json.loads(extra), json.loads(roles)
        )
    return found


def record(connection: Connection, readings: Mapping[int, RunReading]) -> None:
    """Store the readings of these runs, in place of any that they had."""
    import polars as pl

    if not readings:
        return
    rows = [
        {
            "run_id": run_id,
            "rules": reading.rules,
            "options": json.dumps(reading.options, default=str),
            "warnings": json.dumps([{"kind": n.kind, "text": n} for n in reading.warnings]),
            "measures": list(reading.measures),
            "roles": json.dumps(reading.columns),
            "extra": json.dumps(reading.extra),
        }
        for run_id, reading in readings.items()
    ]
    connection.execute(f"DELETE FROM _selpred.readings WHERE {catalog.among(list(readings))}")
    frame = pl.DataFrame(rows, schema_overrides={"measures": pl.List(pl.String)})
    with connection.registered("_readings", frame.to_arrow()):
        connection.execute("INSERT INTO _selpred.readings BY NAME FROM _readings")
