"""`set` and `rename`: what a run is, and what it is called."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.model import Run
from selpred.result import Findings, provenance
from selpred.store import catalog, reads, resources
from selpred.store.connection import Connection
from selpred.store.records import metadata, run_filter

# The columns of `runs` that show a key of the manifest, with that key and the type it must have.
_SHOWN = {
    **{name: (name, "VARCHAR") for name in ("model", "mode", "task", "git_commit")},
    "source_run_id": ("run_id", "VARCHAR"),
    "git_dirty": ("git_dirty", "BOOLEAN"),
    "created_at": ("created_at", "TIMESTAMP"),
}
_FORMS = {"BOOLEAN": "true or false", "TIMESTAMP": "a time such as 2026-01-31 or 2026-01-31T22:00Z"}
_SCHEMA = dict.fromkeys(("run", "key", "old", "new"), pl.String)


def set_metadata(
    connection: Connection, runs: Sequence[Run], given: Mapping[str, object]
) -> Findings:
    """A value of None removes its key."""
    values = _checked(connection, given)
    held, rows = metadata.of_runs(connection), []
    for run in runs:
        old = held[run.run_id].values
        changed = {key: value for key, value in values.items() if old.get(key) != value}
        metadata.edit(connection, run.run_id, changed)
        rows += [(run.name, key, _text(old.get(key)), _text(new)) for key, new in values.items()]
    frame = pl.DataFrame(rows, _SCHEMA, orient="row")
    changes = frame.filter(pl.col("old").ne_missing(pl.col("new")))
    keys = listing(changes["key"].unique(maintain_order=True))
    done = f"Changed {keys} of {counted(changes['run'].n_unique(), 'run')}."
    return Findings(
        frame,
        {"runs": len(runs), "changed": changes.height},
        [],
        provenance("set", {"runs": [run.name for run in runs], "meta": values}),
        [done if changes.height else "Nothing changed: the metadata was so already."],
    )


def _checked(connection: Connection, given: Mapping[str, object]) -> dict[str, Any]:
    fixed = set(run_filter.columns_of_runs(connection)) - _SHOWN.keys()
    values = {}
    for name, value in given.items():
        name = name.strip()
        if not name or name.lower() in fixed:
            raise UsageError(
                f"{quoted(name)} is no metadata, so it can't be set.",
                "`selpred rename OLD NEW` renames a run." if name == "run" else "Use another key.",
            )
        key, kind = _SHOWN.get(name.lower(), (name, "VARCHAR"))
        values[key] = _as_json(key, value)
        if value is not None and not _fits(connection, values[key], kind):
            raise UsageError(f"{key} can't be {quoted(value)}.", f"Give {_FORMS[kind]}.")
    # As on import, a run's date is when it was made.
    if _fits(connection, values.get("date"), "TIMESTAMP"):
        values.setdefault("created_at", values["date"])
    return values


def _as_json(key: str, value: object) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=_plain))
    except ValueError:
        raise UsageError(f"{key} can't be {value}.", "Give text or a finite number.") from None


def _plain(value: Any) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _fits(connection: Connection, value: object, kind: str) -> bool:
    return bool(
        connection.value(f"SELECT TRY_CAST(?::VARCHAR AS {kind}) IS NOT NULL", [_text(value)])
    )


def _text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def rename(connection: Connection, old: str, new: str) -> Findings:
    """Rename a run, and each record that knows it by name."""
    matched = catalog.named(catalog.all_runs(connection), [old])
    if len(matched) > 1:
        raise UsageError(f"{quoted(old)} matches {len(matched):,} runs.", "Rename one at a time.")
    if not (isinstance(new, str) and new.strip()):
        raise UsageError("rename needs a new name.", "For example: selpred rename old new")
    old = matched[0].name
    if new != old and catalog.find_run(connection, new):
        raise SelpredError(
            f"the store has a run named {quoted(new)} already.",
            "Choose another name, or delete or rename that run first.",
        )
    assert connection.path is not None
    reads.fold_in(connection, connection.path)
    for _, statement in connection.statements(resources.query("rename_run")):
        connection.execute(statement, {"old": old, "new": new})
    return Findings(
        pl.DataFrame({"old": [old], "new": [new]}),
        {"runs": 1},
        [],
        provenance("rename", {"old": old, "new": new}),
        [f"Renamed {quoted(old)} to {quoted(new)}."],
    )
