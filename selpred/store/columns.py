"""A run's signals and tags, by the names that users call them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from selpred.model import RAW_PREFIX, Run
from selpred.store import catalog
from selpred.store.connection import Connection, literal

STORED = "stored"


@dataclass(frozen=True)
class Signal:
    name_id: int
    # "stored", "builtin", or the kind of the user's definition.
    origin: str


@dataclass(frozen=True)
class RunColumns:
    """The signals and tags that one run has."""

    run: Run
    # A stored signal is listed as "raw:NAME" only where a built-in one has taken its name.
    signals: dict[str, Signal]
    tags: list[str]

    @classmethod
    def of(cls, connection: Connection, run: Run) -> RunColumns:
        rows = connection.rows(
            "SELECT name, name_id, origin FROM _selpred.signal_catalog "
            "WHERE run_id = ? ORDER BY name",
            [run.run_id],
        )
        signals = {name: Signal(name_id, origin) for name, name_id, origin in rows}
        return cls(run, signals, catalog.tag_keys(connection, run))

    def signal(self, name: str) -> Signal | None:
        if name in self.signals:
            return self.signals[name]
        plain = self.signals.get(name.removeprefix(RAW_PREFIX))
        return plain if plain and plain.origin == STORED else None

    def signal_values(self, signal: Signal) -> str:
        """SQL for (row_index, value), with a row wherever the signal was recorded."""
        return (
            "SELECT row_index, value FROM _selpred.signal_values "
            f"WHERE run_id = {self.run.run_id} AND name_id = {signal.name_id}"
        )

    def tag_values(self, key: str) -> str:
        """SQL for (row_index, value), with a row for each outcome that has the tag."""
        return (
            "SELECT row_index, value FROM _selpred.tag_rows "
            f"WHERE run_id = {self.run.run_id} AND key = {literal(key)}"
        )

    def referred_to(self, name: str) -> tuple[str, bool] | None:
        """For a name in a SQL expression: the SQL for its values, and whether it is a signal."""
        if signal := self.signal(name):
            return self.signal_values(signal), True
        if name in self.tags:
            return self.tag_values(name), False
        respelled = _ignoring_case(name, [*self.signals, *self.tags])
        return self.referred_to(respelled) if respelled else None


def _ignoring_case(name: str, names: Iterable[str]) -> str | None:
    matches = {other for other in names if other.casefold() == name.casefold()}
    return matches.pop() if len(matches) == 1 else None
