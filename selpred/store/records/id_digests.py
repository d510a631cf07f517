"""Digests that show which runs hold the same ids in the same order."""

from __future__ import annotations

from collections.abc import Sequence

from selpred.store import catalog, resources
from selpred.store.connection import Connection


def by_run(connection: Connection) -> dict[int, str]:
    return dict(connection.rows("SELECT run_id, digest FROM _selpred.id_digests"))


def renew(connection: Connection, run_ids: Sequence[int]) -> None:
    """Call it once runs have gained rows."""
    connection.execute(resources.query("renew_id_digests").format(runs=catalog.among(run_ids)))
