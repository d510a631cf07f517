"""What a run's manifest says of it, such as its model and commit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from selpred.errors import UsageError, quoted
from selpred.model import STATUSES
from selpred.store.connection import Connection

# The columns of `runs` that show a key of the manifest, and those that no manifest decides.
SHOWN = {name: name for name in ("model", "mode", "task", "git_commit", "git_dirty", "created_at")}
SHOWN["source_run_id"] = "run_id"
FIXED = {"run", "dataset", "n", *STATUSES, "default_loss"}
FIXED |= {"source", "format", "ingested_at", "manifest"}
_REMEDIES = {
    "run": "--run names a run, and `selpred rename` renames one.",
    "dataset": "--dataset names it on import.",
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def checked(given: Mapping[str, object]) -> dict[str, Any]:
    """What the user says of a run, by --meta or `set`, as a manifest holds it. Times are UTC.

    >>> checked({"Model": "small", "date": "2026-01-03T00:30+01:00"})["created_at"]
    '2026-01-02T23:30:00'
    """
    values = {}
    for spelled, value in given.items():
        name = str(spelled).strip()
        if not name or name.lower() in FIXED:
            raise UsageError(
                f"{quoted(name)} can't be a key of metadata.",
                _REMEDIES.get(name.lower(), "Use one that is not a column of the view `runs`."),
            )
        key = SHOWN.get(name.lower(), name)
        values[key] = None if value is None else _stored(key, value)
    # As with a column of that name, a run's date is when it was made.
    if made := _in_utc(values.get("date")):
        values.setdefault("created_at", made)
    return values


def _stored(key: str, value: object) -> Any:
    try:
        stored, form = json.loads(json.dumps(value, allow_nan=False, default=_plain)), "text"
    except (ValueError, TypeError):
        stored, form = None, "text or a finite number"
    if key == "created_at":
        stored, form = _in_utc(stored), "a time such as 2026-01-31 or 2026-01-31T22:00Z"
    elif key == "git_dirty":
        stored, form = _BOOLEANS.get(str(stored).lower()), "true or false"
    if stored is None:
        raise UsageError(f"the metadata {key} can't be {quoted(value)}.", f"Give {form}.")
    return stored


def _plain(value: Any) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _in_utc(text: object) -> str | None:
    """DuckDB's cast to a TIMESTAMP would drop an offset."""
    try:
        time = datetime.fromisoformat(str(text).strip())
        return (time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time).isoformat()
    except (ValueError, OverflowError):
        return None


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
