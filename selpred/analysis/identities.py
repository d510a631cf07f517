"""A run's ids, in the order that analyses use. Runs over the same items share the work."""

from __future__ import annotations

import polars as pl

from selpred.model import Run
from selpred.store.connection import Connection

ID_FIELDS = ("item", "repeat", "group_id", "split")


class Identities:
    """Remembers the last run's ids, since fetching and sorting text costs more than all else."""

    # SQL for 64 bits that tell an outcome's id from others.
    DIGEST = "hash(item, repeat)"

    def __init__(self) -> None:
        self._last: tuple[int, pl.Series, pl.DataFrame] | None = None

    def of(self, connection: Connection, run: Run, digests: pl.Series) -> pl.DataFrame:
        """row_index and the ids, by group, item and repeat. `digests` is in stored order."""
        if self._last and self._last[0] == run.dataset_id and self._last[1].equals(digests):
            return self._last[2]
        ids = connection.frame(
            f"SELECT row_index, {', '.join(ID_FIELDS)} FROM _selpred.outcome_rows "
            f"WHERE run_id = {run.run_id}"
        ).sort("group_id", "item", "repeat")
        self._last = run.dataset_id, digests, ids
        return ids
