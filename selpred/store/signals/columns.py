"""A run's signals and tags, by the names that users call them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selpred.model import AGREEMENT, RAW_PREFIX, Run
from selpred.roles import match_key
from selpred.store import readings, resources
from selpred.store.connection import Connection, literal
from selpred.store.readings import RunReading
from selpred.store.signals.transforms import Transform

STORED = "stored"


@dataclass(frozen=True)
class Signal:
    name_id: int
    # "stored", "builtin", or the kind of the user's definition.
    origin: str
    # For a name such as neg:NAME, what is done to the values that are stored.
    transform: Transform | None = None

    @property
    def is_kept(self) -> bool:
        """Whether the store holds its values."""
        return self.name_id >= 0


# It is computed as it is read, since appending a repeat changes it on the item's other rows.
_AGREEMENT = Signal(-1, STORED)


@dataclass(frozen=True)
class RunColumns:
    """The signals and tags that one run has."""

    run: Run
    # A stored signal is listed as "raw:NAME" only where a built-in one has taken its name.
    signals: dict[str, Signal]
    tags: list[str]
    reading: RunReading = field(default_factory=RunReading)

    @classmethod
    def of(cls, connection: Connection, run: Run) -> RunColumns:
        return cls.of_all(connection, [run])[0]

    @classmethod
    def of_all(cls, connection: Connection, runs: Sequence[Run]) -> list[RunColumns]:
        """Those of many runs, for about the cost of one."""
        if not runs:
            return []
        read = readings.of_runs(connection, [run.run_id for run in runs])
        found = {run.run_id: cls(run, {}, [], read[run.run_id]) for run in runs}
        chosen = f"run_id IN ({', '.join(map(str, found))})"
        for run_id, name, name_id, origin in connection.rows(
            "SELECT run_id, name, name_id, origin FROM _selpred.signal_catalog "
            f"WHERE {chosen} ORDER BY name"
        ):
            found[run_id].signals[name] = Signal(name_id, origin)
        for columns in found.values():
            if columns.reading.extra.get("repeats_answers"):
                columns.signals.setdefault(AGREEMENT, _AGREEMENT)
        for run_id, key in connection.rows(
            f"SELECT run_id, name FROM _selpred.tag_names WHERE {chosen} UNION "
            "SELECT run_id, key FROM (SELECT DISTINCT dataset_id, key FROM _selpred.item_tags) "
            f"JOIN _selpred.runs USING (dataset_id) WHERE {chosen} ORDER BY 2"
        ):
            found[run_id].tags.append(key)
        return list(found.values())

    def spelling(self, name: str) -> str:
        """The signal or tag that the user means: headers are stored in lower case, with _."""
        names = [*self.signals, *self.tags]
        matches = {other for other in names if match_key(other) == match_key(name)}
        return matches.pop() if name not in names and len(matches) == 1 else name

    def signal(self, name: str) -> Signal | None:
        if name in self.signals:
            return self.signals[name]
        if transform := Transform.named(name):
            base = self.signal(self.spelling(transform.base))
            return replace(base, transform=transform) if base and not base.transform else None
        plain = self.signals.get(name.removeprefix(RAW_PREFIX))
        return plain if plain and plain.origin == STORED else None

    def signal_values(self, signal: Signal) -> str:
        """SQL for (row_index, value), with a row wherever the signal was recorded."""
        value = signal.transform.sql("value") if signal.transform else "value"
        if not signal.is_kept:
            rows = resources.query("agreement").replace("$run", str(self.run.run_id))
            return f"SELECT row_index, {value} AS value FROM ({rows})"
        return (
            f"SELECT row_index, {value} AS value FROM _selpred.signal_values "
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
        name = self.spelling(name)
        if signal := self.signal(name):
            return self.signal_values(signal), True
        return (self.tag_values(name), False) if name in self.tags else None
