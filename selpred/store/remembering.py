"""A connection that answers a repeated query from memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from selpred.store.connection import Connection, Parameters

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_BYTES = 2**28


class Remembering(Connection):
    """Over an open connection that only reads, so that no answer can go stale."""

    def __init__(self, connection: Connection) -> None:
        vars(self).update(vars(connection))
        self._rows: dict[str, list[tuple[Any, ...]]] = {}
        self._tables: dict[str, pa.Table] = {}
        self._room = _MOST_BYTES

    def rows(self, sql: str, parameters: Parameters | None = None) -> list[tuple[Any, ...]]:
        if (key := f"{sql}\0{parameters!r}") not in self._rows:
            self._rows[key] = super().rows(sql, parameters)
        return list(self._rows[key])

    def table(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        if (key := f"{sql}\0{parameters!r}") in self._tables:
            return self._tables[key]
        table = super().table(sql, parameters)
        if table.nbytes <= self._room:
            self._tables[key], self._room = table, self._room - table.nbytes
        return table
