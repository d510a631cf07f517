"""What a run's manifest says of it, such as its model and commit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from selpred.store.connection import Connection


class Metadata(NamedTuple):
    values: dict[str, Any]
    # The keys that `set` has changed or removed, which the run's file no longer decides.
    edited: frozenset[str]

    def lacking(self, others: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `others` that this has no value for."""
        return {
            key: value
            for key, value in others.items()
            if value is not None and self.values.get(key) is None and key not in self.edited
        }

    def clashes(self, others: Mapping[str, Any]) -> list[str]:
        """The keys for which `others` has another value than the run's file had."""
        shared = sorted((self.values.keys() & others.keys()) - self.edited)
        return [
            k for k in shared if self.values[k] not in (None, others[k]) and others[k] is not None
        ]


def of_runs(
    connection: Connection, database: str = "store", run_id: int | None = None
) -> dict[int, Metadata]:
    """That of every run of an attached store, or of one."""
    rows = connection.rows(
        f"SELECT run_id, manifest::VARCHAR, keys FROM {database}._selpred.runs LEFT JOIN ("
        f"SELECT run_id, list(key) AS keys FROM {database}._selpred.edited_keys GROUP BY 1"
        f") USING (run_id) WHERE {'true' if run_id is None else f'run_id = {run_id}'}"
    )
    return {i: Metadata(json.loads(manifest), frozenset(keys or ())) for i, manifest, keys in rows}


def of_run(connection: Connection, run_id: int) -> Metadata:
    return of_runs(connection, run_id=run_id)[run_id]


def update(connection: Connection, run_id: int, values: Mapping[str, Any]) -> None:
    """Set these keys. None removes one."""
    if not values:
        return
    merged = of_run(connection, run_id).values | dict(values)
    kept = {key: value for key, value in merged.items() if value is not None or key not in values}
    sql = "UPDATE _selpred.runs SET manifest = ? WHERE run_id = ?"
    connection.execute(sql, [json.dumps(kept), run_id])


def edit(connection: Connection, run_id: int, values: Mapping[str, Any]) -> None:
    """`update`, by the user: importing the run's file again leaves these keys as they are."""
    if not values:
        return
    update(connection, run_id, values)
    connection.execute(
        "INSERT INTO _selpred.edited_keys SELECT ?, unnest(?::VARCHAR[]) "
        "EXCEPT FROM _selpred.edited_keys",
        [run_id, list(values)],
    )
