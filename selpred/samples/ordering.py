"""A run's ids, in the order that analyses use. Runs over the same items share the work."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from selpred.model import Run
from selpred.stats.cells import Integers
from selpred.store.connection import Connection
from selpred.store.records import id_digests

ID_FIELDS = ("item", "repeat", "group_id", "split")


@dataclass(frozen=True)
class Ids:
    """All rows of a run, by group, item and repeat."""

    # row_index, the group's number from 0, and ID_FIELDS.
    frame: pl.DataFrame
    # row_index again, in the type that numpy gathers by.
    stored_at: Integers

    @classmethod
    def of(cls, connection: Connection, run: Run) -> Ids:
        frame = connection.frame(
            f"SELECT row_index::UINTEGER AS row_index, {', '.join(ID_FIELDS)} "
            f"FROM _selpred.outcome_rows WHERE run_id = {run.run_id}"
        ).sort("group_id", "item", "repeat")
        stored_at = frame["row_index"].to_numpy().astype(np.intp)
        stored_at.flags.writeable = False
        groups = frame["group_id"].rle_id().cast(pl.Int32).alias("group")
        return cls(frame.insert_column(1, groups).rechunk(), stored_at)

    def order(self, row_indices: pl.Series) -> pl.Series:
        """Where each of these rows is among the same rows in another order."""
        if row_indices.is_sorted():
            return self.frame["row_index"]
        places = np.empty(len(self.stored_at), dtype=np.uint32)
        places[row_indices.to_numpy().astype(np.intp)] = np.arange(len(places), dtype=np.uint32)
        return pl.Series(places.take(self.stored_at))


class Identities:
    """Remembers the last run's ids, since fetching and sorting text costs more than all else."""

    def __init__(self) -> None:
        self._last: tuple[Run, Ids] | None = None
        self._digests: dict[int, str] | None = None

    def of(self, connection: Connection, run: Run) -> Ids:
        if self._last is None or not self.are_alike(connection, self._last[0], run):
            self._last = run, Ids.of(connection, run)
        return self._last[1]

    def are_alike(self, connection: Connection, one: Run, other: Run) -> bool:
        if one.dataset_id != other.dataset_id:
            return False
        if self._digests is None:
            self._digests = id_digests.by_run(connection)
        digest = self._digests.get(one.run_id)
        return digest is not None and digest == self._digests.get(other.run_id)
