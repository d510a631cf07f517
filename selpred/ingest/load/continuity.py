"""Files that meet stored runs. Those runs may have been read by other rules than today's."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from selpred.errors import InputError, UsageError, quoted
from selpred.ingest.load import diff
from selpred.ingest.load.staging import StagedRun
from selpred.ingest.options import IngestOptions
from selpred.model import PHQ8_FORMAT, Run
from selpred.notes import Note
from selpred.store import access, catalog, readings
from selpred.store.connection import Connection
from selpred.store.readings import FIRST_RULES, RunReading
from selpred.store.records import metadata

# Reads one source by these options, and names its runs.
Read = Callable[[IngestOptions], list[StagedRun]]

# Their readers know only today's rules.
_FIRST_LOGS = ("inspect", "lm-eval", "promptfoo", PHQ8_FORMAT)
# What the first release took each of these formats for.
_READ_AS = {"lmms-eval": "lm-eval"}
_IDENTIFYING_KEYS = ("run_id", "created_at")


@dataclass
class StoredReadings:
    """The runs that an import may meet in the store."""

    store: Path | None = None
    append: bool = False

    @cached_property
    def by_run(self) -> dict[str, RunReading]:
        if self.store is None or not self.store.is_file():
            return {}
        with access.reading(self.store) as connection:
            runs = catalog.all_runs(connection)
            found = readings.of_runs(connection, [run.run_id for run in runs])
        return {run.name: found[run.run_id] for run in runs}

    def read(self, read: Read, options: IngestOptions, name: str) -> list[StagedRun]:
        """The runs of a source, which will probably have this `name`.

        Rows to be appended are read as their run was. A run that meets one of the first rules is
        read by those too, to show whether its file is the same.
        """
        if self.append and (like := self.by_run.get(name)):
            return read(replace(options, like=like))
        try:
            runs = read(options)
        except (InputError, UsageError) as refusal:
            runs = self._by_first_rules(read, options)
            if not runs or not all(map(self._is_first, (run.name for run in runs))):
                raise
            for run in runs:
                run.refusal = refusal.cause
            return runs
        if self.append:
            like = next((self.by_run[run.name] for run in runs if run.name in self.by_run), None)
            return read(replace(options, like=like)) if like else runs
        if any(self._is_first(r.name) and _first_format(r) not in _FIRST_LOGS for r in runs):
            earlier = {run.name: run for run in self._by_first_rules(read, options)}
            for run in runs:
                run.by_first_rules = earlier.get(run.name)
        return runs

    def _is_first(self, name: str) -> bool:
        return name in self.by_run and self.by_run[name].rules == FIRST_RULES

    def _by_first_rules(self, read: Read, options: IngestOptions) -> list[StagedRun]:
        with suppress(InputError, UsageError):
            if any(map(self._is_first, self.by_run)):
                return read(replace(options, like=RunReading()))
        return []


def _first_format(run: StagedRun) -> str:
    return _READ_AS.get(run.info.format, run.info.format)


def is_first_log(connection: Connection, stored: Run) -> bool:
    rules = readings.of_runs(connection, [stored.run_id])[stored.run_id].rules
    return rules == FIRST_RULES and stored.format in _FIRST_LOGS


def is_same_file(connection: Connection, stored: Run, run: StagedRun) -> bool:
    """Whether the run differs from the stored one only because the rules have changed."""
    if run.by_first_rules:
        return not diff.difference(connection, stored, run.by_first_rules)
    if not is_first_log(connection, stored) or stored.format != _first_format(run):
        return False
    grades = connection.frame(
        "SELECT correct, loss FROM _selpred.outcomes WHERE run_id = ? ORDER BY row_index",
        [stored.run_id],
    )
    held, given = metadata.of_run(connection, stored.run_id), diff.manifest_of(run)
    if grades.height != run.rows or set(held.clashes(given)) & {*_IDENTIFYING_KEYS, "model"}:
        return False
    new = pl.concat(run.outcomes(), how="diagonal")
    return not any((new[name] != grades[name]).any() for name in grades.columns if name in new)


def kept_note(run: StagedRun, difference: str | None) -> Note:
    today = f"would store other {difference}" if difference else f"refuses the file ({run.refusal})"
    return Note(
        "reading_changed",
        f"{quoted(run.name)} stays as an earlier release read it from {run.info.source}. This "
        f"release {today}. To read it by today's rules, import it with --replace.",
    )
