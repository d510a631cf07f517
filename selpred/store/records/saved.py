"""Results kept in the store, where the `results` view shows them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from selpred.store import sharing
from selpred.store.connection import Connection, now


def save_result(connection: Connection, document: dict[str, Any]) -> str:
    """Keep a result's JSON document, once however often it is saved, and return its id."""
    import pyarrow as pa

    result_id = hashlib.sha256(json.dumps(document).encode()).hexdigest()[:16]
    _record_runs(connection, result_id, document)
    if connection.value("SELECT 1 FROM _selpred.results WHERE result_id = ?", [result_id]):
        return result_id
    about = [json.dumps(document[key]) for key in ("counts", "assumptions", "provenance")]
    connection.execute(
        "INSERT INTO _selpred.results VALUES (?, ?, ?, ?, ?)",
        [result_id, now(), *about],
    )
    content = pa.array(map(json.dumps, document["rows"]), pa.large_string())
    rows = pa.table({"row_index": pa.array(range(len(content)), pa.int32()), "content": content})
    with connection.registered("saved_rows", rows):
        connection.execute(
            "INSERT INTO _selpred.result_rows SELECT ?, row_index, content FROM saved_rows",
            [result_id],
        )
    return result_id


def _record_runs(connection: Connection, result_id: str, document: dict[str, Any]) -> None:
    """Anew on each save, since a result that has just been computed again is not stale.

    Unless a truth changed meanwhile: long work lets writers in between its read and its save.
    """
    is_query = document["provenance"]["verb"] == "sql"
    read = document["counts"].get("runs")
    runs = [None] if is_query else list(read) if isinstance(read, dict) else []
    connection.execute("DELETE FROM _selpred.result_runs WHERE result_id = ?", [result_id])
    connection.execute(
        "INSERT INTO _selpred.result_runs SELECT $id, run, EXISTS ("
        "FROM _selpred.truth_changes JOIN _selpred.runs USING (run_id) "
        "WHERE name = coalesce(run, name) AND changed_at > $since"
        ") FROM (SELECT unnest($runs::VARCHAR[]) AS run)",
        {"id": result_id, "runs": runs, "since": sharing.terms().since},
    )


def mark_stale(connection: Connection, runs: Sequence[str]) -> None:
    """Mark the results that rest on these runs, whose truths or rows are changing."""
    if runs:
        connection.execute(
            "UPDATE _selpred.result_runs SET stale = true "
            "WHERE NOT stale AND coalesce(run IN ?::VARCHAR[], true)",
            [list(runs)],
        )


def count_stale(connection: Connection) -> int:
    sql = "SELECT count(DISTINCT result_id) FROM _selpred.result_runs WHERE stale"
    return int(connection.value(sql))
