"""A run's ids, in the order that analyses use. Runs over the same items share the work."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred.model import Run
from selpred.samples.batched import ReadAhead
from selpred.stats.cells import Integers
from selpred.store.connection import Connection
from selpred.store.records import id_digests

ID_FIELDS = ("item", "repeat", "group_id", "split")

Hashes = NDArray[np.uint64]
_HASHES = (
    "SELECT run_id, row_index, hash(hash(item_text, item_number, repeat)) AS hash "
    "FROM _selpred.stored_outcomes"
)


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
    """Remembers the last run's ids, since fetching and sorting text costs more than all else.

    A run that has the same ids in another order is matched to them by their hashes.
    """

    def __init__(self) -> None:
        self._last: tuple[Run, Ids] | None = None
        self._digests: dict[int, str] | None = None
        self._index: _Index | None = None

    def of(self, connection: Connection, run: Run, ahead: ReadAhead | None = None) -> Ids:
        """`ahead`, if given, has been turned to this run."""
        ids = None
        if self._last is not None and self.are_as_large(connection, self._last[0], run):
            last, ids = self._last
            if self._digest(connection, last) != self._digest(connection, run):
                ids = self._reordered(connection, run, ahead)
        if ids is None:
            ids, self._index = Ids.of(connection, run), None
        self._last = run, ids
        return ids

    def size(self, connection: Connection, run: Run) -> int:
        digest = self._digest(connection, run)
        return int(digest.split()[0]) if digest else self.of(connection, run).frame.height

    def are_as_large(self, connection: Connection, one: Run, other: Run) -> bool:
        """Whether they are of one dataset, and have the same number of rows."""
        first, second = (self._digest(connection, run).split()[:1] for run in (one, other))
        return one.dataset_id == other.dataset_id and bool(first) and first == second

    def _digest(self, connection: Connection, run: Run) -> str:
        if self._digests is None:
            self._digests = id_digests.by_run(connection)
        return self._digests.get(run.run_id, "")

    def _reordered(self, connection: Connection, run: Run, ahead: ReadAhead | None) -> Ids | None:
        """The last ids, as this run stores them. None if it has others."""
        assert self._last is not None
        last, ids = self._last
        if self._index is None:
            self._index = _Index(_hashes(connection, last, None)[ids.stored_at])
        if (stored_at := self._index.positions_in(_hashes(connection, run, ahead))) is None:
            return None
        stored_at.flags.writeable = False
        row_index = pl.Series("row_index", stored_at.astype(np.uint32))
        return Ids(pl.DataFrame([row_index, *ids.frame.get_columns()[1:]]), stored_at)


def _hashes(connection: Connection, run: Run, ahead: ReadAhead | None) -> Hashes:
    """Of each row's item and repeat, in stored order."""
    if ahead is None:
        rows = connection.frame(f"{_HASHES} WHERE run_id = {run.run_id}")
    else:
        rows = ahead.rows(connection, _HASHES)
    return (rows if rows["row_index"].is_sorted() else rows.sort("row_index"))["hash"].to_numpy()


class _Index:
    """A hash table of distinct hashes. Looking them up takes a third of the time of sorting."""

    def __init__(self, hashes: Hashes) -> None:
        bits = len(hashes).bit_length() + 2
        self._hashes, self._shift = hashes, np.uint64(64 - bits)
        self._slots = np.zeros(1 << bits, dtype=np.int32)
        self._slots[hashes >> self._shift] = np.arange(len(hashes))
        self._displaced = self._looked_up(hashes)[1]

    def _looked_up(self, hashes: Hashes) -> tuple[Integers, Integers]:
        """The place that each one's slot gives; and, in order of hash, those for which it errs."""
        places = self._slots.take((hashes >> self._shift).view(np.int64)).astype(np.intp)
        missed = np.flatnonzero(self._hashes.take(places) != hashes)
        return places, missed[np.argsort(hashes[missed])]

    def positions_in(self, hashes: Hashes) -> Integers | None:
        """Where each of its own is among as many others. None unless they are the same ones."""
        places, missed = self._looked_up(hashes)
        if not np.array_equal(hashes[missed], self._hashes[self._displaced]):
            return None
        places[missed] = self._displaced
        positions = np.full(len(places), -1)
        positions[places] = np.arange(len(places))
        return positions if positions.min() >= 0 else None
