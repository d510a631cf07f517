"""`delete` and `migrate`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from selpred.errors import counted
from selpred.manage.derive import forget
from selpred.model import Run
from selpred.result import Findings, provenance
from selpred.store import access, catalog, migrations
from selpred.store.connection import Connection
from selpred.store.records import labels


def delete(
    connection: Connection, chosen: Sequence[Run], runs: Sequence[str], signals: Sequence[str]
) -> Findings:
    """`runs` has the names or globs that matched `chosen`."""
    lost = labels.held_only_by(connection, chosen).height
    for run in chosen:
        catalog.delete_run(connection, run)
    for dataset_id in {run.dataset_id for run in chosen}:
        catalog.release_items(connection, dataset_id)
    forget(connection, signals)
    names = [run.name for run in chosen]
    deleted = [(name, "run") for name in names] + [(name, "signal") for name in signals]
    frame = pl.DataFrame(deleted, {"name": pl.String, "kind": pl.String}, orient="row")
    counts = {"runs": len(names), "signals": len(signals), "labels": lost}
    done = " and ".join(counted(n, kind[:-1]) for kind, n in counts.items() if n)
    about = provenance("delete", {"runs": list(runs), "signal": list(signals)})
    return Findings(frame, counts, [], about, [f"Deleted {done}."])


def migrate(store: Path) -> Findings:
    shipped, notes = migrations.shipped(), []
    if store.exists():
        upgrade = access.migrate(store)
        applied = upgrade.applied
        notes = [f"The store as it was is in {upgrade.backup}."] if upgrade.backup else []
    else:
        with access.writing(store):
            applied = shipped
    frame = pl.DataFrame(
        {"version": m.version, "name": m.name, "applied_now": m in applied} for m in shipped
    )
    state = f"The store is {'now' if applied else 'already'} at version {len(shipped)}."
    counts = {"version": len(shipped), "applied": len(applied)}
    return Findings(frame, counts, notes, provenance("migrate", {}), [state])
