"""`set` and `rename`: what a run is, and what it is called."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

import polars as pl

from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.model import Run
from selpred.result import Findings, provenance
from selpred.store import catalog, reads, resources
from selpred.store.connection import Connection
from selpred.store.records import metadata

_SCHEMA = dict.fromkeys(("run", "key", "old", "new"), pl.String)


def set_metadata(
    connection: Connection, runs: Sequence[Run], given: Mapping[str, object]
) -> Findings:
    """A value of None removes its key."""
    values = metadata.checked(given)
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
