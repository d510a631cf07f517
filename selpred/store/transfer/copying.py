"""Copying runs from one store into another, empty one."""

from __future__ import annotations

from collections.abc import Sequence

from selpred.model import Run
from selpred.store import catalog
from selpred.store.connection import Connection, identifier


def copy_runs(source: Connection, target: Connection, runs: Sequence[Run]) -> None:
    """Copy the user's definitions, and `runs` with all that their datasets say of their items."""
    conditions = {"_selpred.definitions": "true"}
    if runs:
        # A table with both columns is filtered by run, the narrower one.
        for column in ("dataset_id", "run_id"):
            ids = ", ".join(str(getattr(run, column)) for run in runs)
            conditions |= dict.fromkeys(catalog.tables_with(source, column), f"{column} IN ({ids})")
    stored = catalog.stored_columns(source, "store")
    for table, condition in conditions.items():
        names = ", ".join(map(identifier, stored[table.removeprefix("_selpred.")]))
        rows = source.table(f"SELECT {names} FROM {table} WHERE {condition}")
        with target.registered("copied_rows", rows):
            target.execute(f"INSERT INTO {table} BY NAME FROM copied_rows")
