"""Results kept in the store, where the `results` view shows them."""

from __future__ import annotations

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

from selpred.store.connection import Connection


def save_result(connection: Connection, document: dict[str, Any]) -> str:
    """Keep a result's JSON document, once however often it is saved, and return its id."""
    import pyarrow as pa

    result_id = hashlib.sha256(json.dumps(document).encode()).hexdigest()[:16]
    if connection.value("SELECT 1 FROM _selpred.results WHERE result_id = ?", [result_id]):
        return result_id
    about = [json.dumps(document[key]) for key in ("counts", "assumptions", "provenance")]
    connection.execute(
        "INSERT INTO _selpred.results VALUES (?, ?, ?, ?, ?)",
        [result_id, datetime.now(UTC).replace(tzinfo=None), *about],
    )
    content = pa.array(map(json.dumps, document["rows"]), pa.large_string())
    rows = pa.table({"row_index": pa.array(range(len(content)), pa.int32()), "content": content})
    with connection.registered("saved_rows", rows):
        connection.execute(
            "INSERT INTO _selpred.result_rows SELECT ?, row_index, content FROM saved_rows",
            [result_id],
        )
    return result_id
