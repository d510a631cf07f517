"""Whether a staged run is the one that the store holds, whatever the order of its rows.

Both sides are digested now, by the same DuckDB, so nothing rests on a hash staying the same.
"""

from __future__ import annotations

import json
from typing import Any

import polars as pl

from selpred.ingest.records import FIELDS
from selpred.ingest.staging import LONG_TABLES, OUTCOME_FIELDS, LongTable, StagedRun
from selpred.ingest.streams import relation
from selpred.model import Run
from selpred.store.connection import Connection, identifier

_KEYS = {"row_index": pl.Int32, "item": pl.String, "repeat": pl.Int32}


def difference(connection: Connection, stored: Run, run: StagedRun) -> str | None:
    """What differs first, as a plural noun, or None."""
    if _outcomes_differ(connection, stored, run):
        return "outcomes"
    for table in LONG_TABLES:
        if _values_differ(connection, stored, run, table):
            return table.frame
    info = run.info
    sql = "SELECT manifest::VARCHAR FROM _selpred.runs WHERE run_id = ?"
    manifest = json.loads(connection.value(sql, [stored.run_id]))
    old = (stored.dataset, stored.default_loss, stored.score_range, stored.items_are_rows, manifest)
    new = (run.dataset, info.default_loss, info.score_range, info.items_are_rows)
    same = old == (*new, json.loads(json.dumps(info.manifest)))
    return None if same else "details (its dataset, loss or manifest)"


def _digest(connection: Connection, columns: list[str], rows: str) -> tuple[Any, ...]:
    # The outer hash mixes the columns, so that values swapped between rows change the sum.
    return connection.rows(f"SELECT count(*), sum(hash(hash({', '.join(columns)}))) FROM {rows}")[0]


def _outcomes_differ(connection: Connection, stored: Run, run: StagedRun) -> bool:
    columns = ["status::VARCHAR" if f == "status" else identifier(f) for f in OUTCOME_FIELDS]
    old = _digest(connection, columns, f"_selpred.outcomes WHERE run_id = {stored.run_id}")
    if old[0] != run.rows:
        return True
    with relation(connection, "_staged", {f: FIELDS[f] for f in OUTCOME_FIELDS}, run.outcomes()):
        return old != _digest(connection, columns, "_staged")


def _values_differ(connection: Connection, stored: Run, run: StagedRun, table: LongTable) -> bool:
    columns = ["key", "name", "value"]
    values = f"_selpred.{table.values}"
    if table.names:
        values += f" JOIN _selpred.{table.names} USING (run_id, name_id)"
    origin = f"AND origin = '{table.origin}'" if table.origin else ""
    keys = "SELECT row_index, hash(item, repeat) AS key FROM"
    old = _digest(
        connection,
        columns,
        f"(FROM {values} WHERE run_id = {stored.run_id} {origin}) "
        f"JOIN ({keys} _selpred.outcomes WHERE run_id = {stored.run_id}) USING (row_index)",
    )
    if not old[0] or not run.names[table]:
        return bool(old[0] or run.names[table])
    schema = {"name": pl.String, "row_index": pl.Int32, "value": table.dtype}
    frames = (
        frame.with_columns(name=pl.lit(name))
        for name in run.names[table]
        for frame in run.values(table, name)
    )
    with (
        relation(connection, "_staged", schema, frames),
        relation(connection, "_staged_keys", _KEYS, run.outcomes()),
    ):
        return old != _digest(
            connection, columns, f"_staged JOIN ({keys} _staged_keys) USING (row_index)"
        )
