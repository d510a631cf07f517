"""Digests that show which runs hold the same ids in the same order."""

from __future__ import annotations

from selpred.store.connection import Connection

_OF_STORED_ROWS = """
INSERT INTO _selpred.id_digests
SELECT run_id, count(*) || ' ' || sum(hash(hash(item, repeat, row_index)))
FROM _selpred.outcomes WHERE run_id = ? GROUP BY run_id
"""


def by_run(connection: Connection) -> dict[int, str]:
    return dict(connection.rows("SELECT run_id, digest FROM _selpred.id_digests"))


def of_run(connection: Connection, run_id: int) -> str | None:
    sql = "SELECT digest FROM _selpred.id_digests WHERE run_id = ?"
    found: str | None = connection.value(sql, [run_id])
    return found


def renew(connection: Connection, run_id: int) -> None:
    """Call it once a stored run has gained rows."""
    connection.execute("DELETE FROM _selpred.id_digests WHERE run_id = ?", [run_id])
    connection.execute(_OF_STORED_ROWS, [run_id])
