"""Writing staged runs to the store, with one INSERT per table."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl

from selpred.errors import InputError, SelpredError, quoted
from selpred.ingest import item_loading, sameness
from selpred.ingest.records import DETAILS, FIELDS
from selpred.ingest.staging import LONG_TABLES, OUTCOME_FIELDS, LongTable, StagedRun
from selpred.ingest.streams import relation
from selpred.model import Run
from selpred.progress import Advance, progress_bar
from selpred.store import catalog, derived, items
from selpred.store.connection import Connection

ADDED, REPLACED, UNCHANGED = "added", "replaced", "unchanged"

_MEMORY_LIMIT = "144MB"

Numbered = list[tuple[Run, StagedRun]]


@dataclass
class Loaded:
    """What became of each run, by name, and what the user should know."""

    actions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def load_runs(
    connection: Connection, runs: Sequence[StagedRun], *, replace: bool, dry_run: bool, large: bool
) -> Loaded:
    loaded = Loaded()
    stored = {run.name: found for run in runs if (found := catalog.find_run(connection, run.name))}
    bounded = large and not dry_run and connection.path is not None
    with _bounded_memory(connection, bounded):
        for run in runs:
            old = stored.get(run.name)
            difference = old and sameness.difference(connection, old, run)
            if difference and not replace:
                raise _taken(run, difference)
            loaded.actions[run.name] = REPLACED if difference else UNCHANGED if old else ADDED
        datasets = _dataset_ids(connection, runs, dry_run)
        for name, dataset_id in datasets.items():
            members = [run for run in runs if run.dataset == name]
            for run in members:
                same = loaded.actions[run.name] == UNCHANGED
                if same and item_loading.would_change(connection, dataset_id, run):
                    if not replace:
                        raise _taken(run, "groups or splits")
                    loaded.actions[run.name] = REPLACED
            members = [run for run in members if loaded.actions[run.name] != UNCHANGED]
            loaded.notes += item_loading.set_items(connection, dataset_id, members, dry_run=dry_run)
        written = [run for run in runs if loaded.actions[run.name] != UNCHANGED]
        if dry_run or not written:
            return loaded
        first = connection.value("SELECT coalesce(max(run_id) + 1, 0) FROM _selpred.runs")
        numbered = [(_entry(first + i, datasets[r.dataset], r), r) for i, r in enumerate(written)]
        replaced = [stored[run.name] for run in written if run.name in stored]
        for old in replaced:
            catalog.delete_run(connection, old)
        _insert(connection, numbered)
        for dataset_id in {old.dataset_id for old in replaced}:
            catalog.release_items(connection, dataset_id)
        loaded.notes += derived.refresh(connection, [entry for entry, _ in numbered])
    return loaded


def _taken(run: StagedRun, difference: str) -> InputError:
    return InputError(
        f"{run.info.source}: the store has a run named {quoted(run.name)} with other {difference}.",
        "Pass --replace to overwrite it, or --run NAME to keep both.",
    )


@contextmanager
def _bounded_memory(connection: Connection, wanted: bool) -> Iterator[None]:
    """Have DuckDB write blocks out as it goes; by default it keeps them all in memory too."""
    if not wanted:
        yield
        return
    threads = min(connection.value("SELECT current_setting('threads')"), 2)
    settings = {
        "threads": threads,
        "memory_limit": _MEMORY_LIMIT,
        "write_buffer_row_group_count": 1,
    }
    connection.execute("; ".join(f"SET {name} = {value!r}" for name, value in settings.items()))
    try:
        yield
    finally:
        # Fails inside an aborted transaction, whose own error is the one to report.
        with suppress(SelpredError):
            connection.execute("; ".join(f"RESET {name}" for name in settings))


def _dataset_ids(
    connection: Connection, runs: Sequence[StagedRun], dry_run: bool
) -> dict[str, int]:
    ids = {}
    unused = connection.value("SELECT coalesce(max(dataset_id) + 1, 0) FROM _selpred.datasets")
    for name in dict.fromkeys(run.dataset for run in runs):
        found = items.dataset_id(connection, name)
        if found is None:
            found, unused = unused, unused + 1
            if not dry_run:
                connection.execute("INSERT INTO _selpred.datasets VALUES (?, ?)", [found, name])
        ids[name] = found
    return ids


def _entry(run_id: int, dataset_id: int, run: StagedRun) -> Run:
    info = run.info
    return Run(
        run_id=run_id,
        name=run.name,
        dataset_id=dataset_id,
        dataset=run.dataset,
        source=info.source,
        format=info.format,
        default_loss=info.default_loss,
        score_range=info.score_range,
        items_are_rows=info.items_are_rows,
    )


def _insert(connection: Connection, runs: Numbered) -> None:
    now = datetime.now(UTC).replace(tzinfo=None)
    entries = [
        vars(entry) | {"ingested_at": now, "manifest": json.dumps(run.info.manifest)}
        for entry, run in runs
    ]
    frame = pl.DataFrame(entries, schema_overrides={"score_range": pl.Float64}).drop("dataset")
    _insert_frames(connection, "runs", dict(frame.schema), iter([frame]))
    cells = sum(run.rows * (_ROW_WEIGHT + sum(map(len, run.names.values()))) for _, run in runs)
    with progress_bar("Writing", cells) as advance:
        filled = {name for _, run in runs for name in run.filled} | {"item", "repeat", "status"}
        schema: dict[str, Any] = {"run_id": pl.Int32, "row_index": pl.Int32}
        schema |= {name: FIELDS[name] for name in OUTCOME_FIELDS if name in filled}
        _insert_frames(connection, "outcomes", schema, _outcomes(runs, advance))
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


# How many long rows an outcome is worth in the progress bar.
_ROW_WEIGHT = 4


def _outcomes(runs: Numbered, advance: Advance) -> Iterator[pl.DataFrame]:
    for entry, run in runs:
        for frame in run.outcomes():
            advance(_ROW_WEIGHT * frame.height)
            yield frame.with_columns(run_id=pl.lit(entry.run_id, pl.Int32))


def _insert_long(
    connection: Connection, table: LongTable, runs: Numbered, advance: Advance
) -> None:
    names = [
        (entry.run_id, name_id, name, run)
        for entry, run in runs
        for name_id, name in enumerate(sorted(run.names[table]))
    ]
    if not names:
        return
    keys = {"run_id": pl.Int32, "name_id": pl.Int32, "name": pl.String}
    if table.names:
        frame = pl.DataFrame([row[:3] for row in names], schema=keys, orient="row")
        if table.origin:
            frame = frame.with_columns(origin=pl.lit(table.origin))
        _insert_frames(connection, table.names, dict(frame.schema), iter([frame]))
    del keys["name" if table.names else "name_id"]

    def frames() -> Iterator[pl.DataFrame]:
        for run_id, name_id, name, run in names:
            key = (
                pl.lit(name_id, pl.Int32).alias("name_id")
                if table.names
                else pl.lit(name).alias("name")
            )
            for frame in run.values(table, name):
                advance(frame.height)
                yield frame.with_columns(key, run_id=pl.lit(run_id, pl.Int32))

    _insert_frames(
        connection, table.values, keys | {"row_index": pl.Int32, "value": table.dtype}, frames()
    )


def _insert_frames(
    connection: Connection, table: str, schema: Mapping[str, Any], frames: Iterator[pl.DataFrame]
) -> None:
    with relation(connection, "_staged", schema, frames):
        connection.execute(f"INSERT INTO _selpred.{table} BY NAME FROM _staged")
