"""The record of how each run of an import was read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from selpred.ingest.load.appending import Continuation
from selpred.ingest.load.staging import StagedRun
from selpred.notes import Note
from selpred.store import readings
from selpred.store.connection import Connection
from selpred.store.readings import RunReading


def record(
    connection: Connection,
    runs: Sequence[StagedRun],
    unchanged: Sequence[str],
    options: Mapping[str, Any],
) -> None:
    """Record it for runs that are now in the store.

    An unchanged run gets the new record too, since a flag may settle a doubt and alter no row.
    """
    ids = dict(connection.rows("SELECT name, run_id FROM _selpred.runs"))
    before = readings.of_runs(connection, [ids[run.name] for run in runs])
    after = {}
    for run in runs:
        old, new = before[ids[run.name]], _reading(run, options)
        if isinstance(run, Continuation):
            new = _continued(old, new)
        elif run.name in unchanged:
            new = replace(new, rules=old.rules)
        if new != old:
            after[ids[run.name]] = new
    readings.record(connection, after)


def _reading(run: StagedRun, options: Mapping[str, Any]) -> RunReading:
    info = run.info
    warnings = tuple(dict.fromkeys(note for note in info.notes if isinstance(note, Note)))
    measures = tuple(sorted(info.measures))
    return RunReading(info.rules, options, warnings, measures, info.extra, info.columns)


def _continued(old: RunReading, new: RunReading) -> RunReading:
    """Doubts about the stored rows stay. One of each kind is enough, however often rows come."""
    kinds = {note.kind for note in old.warnings}
    return replace(
        old,
        warnings=(*old.warnings, *(note for note in new.warnings if note.kind not in kinds)),
        measures=tuple(sorted({*old.measures, *new.measures})),
        extra={**new.extra, **old.extra},
        columns={**new.columns, **old.columns},
    )
