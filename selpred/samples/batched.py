"""Fetching several runs in one query, which spares the cost of planning each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile

import numpy as np
import polars as pl

from selpred.model import Run
from selpred.store.catalog import among
from selpred.store.connection import Connection

MOST_ROWS = 2**19
MOST_RUNS = 64
# The signals that MOST_ROWS allows for. Any more are fetched a run at a time.
MOST_SIGNALS = 16
# Beyond this many stretches of one run's rows, it is quicker to sort than to slice them out.
_MOST_STRETCHES = 4 * MOST_RUNS


class ReadAhead:
    """Keeps what was fetched for the runs expected next, until the reader has passed them."""

    def __init__(self, expected: Sequence[Run] = ()) -> None:
        self._expected = list(expected)
        self._places = {run.run_id: place for place, run in enumerate(expected)}
        # The current run, and those that are fetched with it.
        self._batch: list[int] = []
        self._fetched: dict[str, dict[int, pl.DataFrame]] = {}

    def turn_to(self, run: Run, n_rows: int, is_alike: Callable[[Run], bool]) -> None:
        """`is_alike` tells whether a later run is as large, and likely to take the same queries."""
        if run.run_id in self._batch:
            self._batch = self._batch[self._batch.index(run.run_id) :]
            return
        start = self._places.get(run.run_id, len(self._expected))
        stop = start + min(MOST_ROWS // max(n_rows, 1), MOST_RUNS)
        later = takewhile(is_alike, self._expected[start + 1 : stop])
        self._batch, self._fetched = [run.run_id, *(other.run_id for other in later)], {}

    def rows(self, connection: Connection, query: str) -> pl.DataFrame:
        """The current run's rows of `query`, in any order, without the query's column run_id."""
        if query in self._fetched:
            return self._fetched[query][self._batch[0]]
        if len(self._batch) == 1 or len(self._fetched) > MOST_SIGNALS:
            own = f"SELECT * EXCLUDE run_id FROM ({query}) WHERE run_id = {self._batch[0]}"
            return connection.frame(own)
        table = connection.table(f"FROM ({query}) WHERE {among(self._batch)}")
        fetched = pl.DataFrame(pl.from_arrow(table, rechunk=False))
        self._fetched[query] = _by_run(fetched, self._batch)
        return self._fetched[query][self._batch[0]]


def _by_run(frame: pl.DataFrame, run_ids: Sequence[int]) -> dict[int, pl.DataFrame]:
    if len(edges := _edges(frame)) > _MOST_STRETCHES:
        edges = _edges(frame := frame.sort("run_id"))
    owners = frame.drop_in_place("run_id")
    stretches = {run_id: [frame.clear()] for run_id in run_ids}
    for first, end in pairwise(edges):
        stretches[owners[first]].append(frame.slice(first, end - first))
    return {run_id: pl.concat(parts) for run_id, parts in stretches.items()}


def _edges(frame: pl.DataFrame) -> list[int]:
    """Where each stretch of one run's rows starts, and where the last ends."""
    owners = frame["run_id"].to_numpy()
    changes = np.flatnonzero(owners[1:] != owners[:-1]) + 1
    return [0, *changes.tolist(), frame.height] if frame.height else []
