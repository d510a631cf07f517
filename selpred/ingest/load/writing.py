"""Writing staged rows to the store, with one INSERT per table."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from selpred.ingest.load import packed_keys
from selpred.ingest.load.staging import LONG_TABLES, OUTCOME_FIELDS, LongTable, StagedRun
from selpred.ingest.load.streams import labelled, relation
from selpred.ingest.records import DETAILS, FIELDS
from selpred.model import Run
from selpred.progress import Advance, progress_bar
from selpred.store import keys
from selpred.store.connection import Connection, now
from selpred.store.records import id_digests

Numbered = list[tuple[Run, StagedRun]]
_Labelled = tuple[dict[str, Any], pl.DataFrame]


def insert_runs(connection: Connection, runs: Numbered) -> None:
    """Enter new runs in the catalogue."""
    time = now()
    entries = [
        vars(entry) | {"ingested_at": time, "manifest": json.dumps(run.info.manifest)}
        for entry, run in runs
    ]
    frame = pl.DataFrame(entries, schema_overrides={"score_range": pl.Float64}).drop("dataset")
    _insert_frames(connection, "runs", dict(frame.schema), iter([frame]))
    if judged := [(entry.run_id, run.answers) for entry, run in runs if run.answers]:
        frame = pl.DataFrame(judged, ["run_id", "answers"], orient="row")
        _insert_frames(connection, "judged_runs", dict(frame.schema), iter([frame]))


def insert_rows(connection: Connection, runs: Numbered) -> None:
    """Add the outcomes of runs that are in the catalogue, with all that belongs to them."""
    cells = sum(run.rows * (_ROW_WEIGHT + sum(map(len, run.names.values()))) for _, run in runs)
    with progress_bar("Writing", cells) as advance:
        schema = _outcome_schema([run for _, run in runs])
        with keys.compressing(connection, text_ids="item_text" in schema):
            _insert_frames(
                connection, "stored_outcomes", schema, labelled(_outcomes(runs, advance))
            )
        for table in LONG_TABLES:
            _insert_long(connection, table, runs, advance)
        for name, columns in DETAILS.items():
            if members := [(entry, run) for entry, run in runs if run.info.details == name]:
                schema = {"run_id": pl.Int32, "row_index": pl.Int32, **columns}
                frames = (
                    frame.with_columns(run_id=pl.lit(entry.run_id, pl.Int32))
                    for entry, run in members
                    for frame in run.details()
                )
                _insert_frames(connection, name, schema, frames)
    id_digests.renew(connection, [entry.run_id for entry, _ in runs])


def _outcome_schema(runs: list[StagedRun]) -> dict[str, Any]:
    """The columns in which some row differs from the table's default."""
    filled = {name for run in runs for name in run.filled} - {"item", "repeat", "status"}
    if any(run.has_repeats for run in runs):
        filled.add("repeat")
    if any(run.statuses["answered"] != run.rows for run in runs):
        filled.add("status")
    columns = {**packed_keys.ITEM, **{name: FIELDS[name] for name in OUTCOME_FIELDS}}
    kept = {name: dtype for name, dtype in columns.items() if name in filled}
    return {"run_id": pl.Int32, "row_index": pl.Int32, **kept}


# How many long rows an outcome is worth in the progress bar.
_ROW_WEIGHT = 4


def _outcomes(runs: Numbered, advance: Advance) -> Iterator[_Labelled]:
    for entry, run in runs:
        for frame in run.packed_outcomes():
            advance(_ROW_WEIGHT * frame.height)
            yield {"run_id": entry.run_id}, frame


def _insert_long(
    connection: Connection, table: LongTable, runs: Numbered, advance: Advance
) -> None:
    if not any(run.names[table] for _, run in runs):
        return
    ids, free = _name_ids(connection, table)
    unnumbered = []
    for entry, run in runs:
        lacking = (name for name in sorted(run.names[table]) if (entry.run_id, name) not in ids)
        numbers = enumerate(lacking, free.get(entry.run_id, 0))
        unnumbered += [(entry.run_id, name_id, name) for name_id, name in numbers]
    ids |= {(run_id, name): name_id for run_id, name_id, name in unnumbered}
    names = [
        (entry.run_id, ids[entry.run_id, name], name, run)
        for entry, run in runs
        for name in sorted(run.names[table])
    ]
    keys = {"run_id": pl.Int32, "name_id": pl.Int32, "name": pl.String}
    if table.names and unnumbered:
        frame = pl.DataFrame(unnumbered, schema=keys, orient="row")
        if table.origin:
            frame = frame.with_columns(origin=pl.lit(table.origin))
        _insert_frames(connection, table.names, dict(frame.schema), iter([frame]))
    del keys["name" if table.names else "name_id"]

    def frames() -> Iterator[_Labelled]:
        for run_id, name_id, name, run in names:
            key = {"name_id": name_id} if table.names else {"name": name}
            for frame in run.values(table, name):
                advance(frame.height)
                yield {"run_id": run_id, **key}, frame

    schema = keys | {"row_index": pl.Int32, "value": table.dtype}
    _insert_frames(connection, table.values, schema, labelled(frames()))


def _name_ids(
    connection: Connection, table: LongTable
) -> tuple[dict[tuple[int, str], int], dict[int, int]]:
    """The number of each run's names that came from a file, and each run's first free number."""
    if not table.names:
        return {}, {}
    from_file = f"origin = '{table.origin}'" if table.origin else "true"
    rows = connection.rows(
        f"SELECT run_id, name, name_id, {from_file} FROM _selpred.{table.names} ORDER BY name_id"
    )
    ids = {(run_id, name): name_id for run_id, name, name_id, kept in rows if kept}
    return ids, {run_id: name_id + 1 for run_id, _, name_id, _ in rows}


def _insert_frames(
    connection: Connection, table: str, schema: Mapping[str, Any], frames: Iterator[pl.DataFrame]
) -> None:
    with relation(connection, "_staged", schema, frames):
        connection.execute(f"INSERT INTO _selpred.{table} BY NAME FROM _staged")
