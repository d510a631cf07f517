"""Stored runs by name or glob."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from selpred.errors import SelpredError, quoted, suggestion
from selpred.model import Run
from selpred.store import catalog
from selpred.store.connection import Connection


def stored_runs(connection: Connection, patterns: Sequence[str]) -> list[Run]:
    """The stored runs that names or globs match, by name. Each must match at least one."""
    stored = {run.name: run for run in catalog.all_runs(connection)}
    chosen: set[str] = set()
    for pattern in patterns:
        if not (names := matching(pattern, stored)):
            hint = suggestion(pattern, stored, "Runs")
            raise SelpredError(f"there is no run {quoted(pattern)}.", hint)
        chosen.update(names)
    return [run for name, run in stored.items() if name in chosen]


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The run of that name, else those that the glob matches."""
    return [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
