"""Forward-only, checksummed changes to the store's tables."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from selpred.errors import StoreError
from selpred.store import resources
from selpred.store.connection import Connection, QueryError

_LEDGER = """
CREATE SCHEMA _selpred;
CREATE TABLE _selpred.migrations (
    version INTEGER NOT NULL, name VARCHAR NOT NULL, checksum VARCHAR NOT NULL
);
CREATE TABLE _selpred.settings (key VARCHAR NOT NULL, value VARCHAR NOT NULL);
"""


@dataclass(frozen=True)
class Migration:
    version: int
    name: str
    sql: str

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.sql.encode()).hexdigest()


@cache
def shipped() -> tuple[Migration, ...]:
    """This release's migrations, in order."""
    files = sorted(resources.folder("migrations").glob("[0-9][0-9][0-9][0-9]_*.sql"))
    # Reading as text evens out line ends, so a Windows checkout has the same checksums.
    found = tuple(Migration(int(f.name[:4]), f.stem, f.read_text(encoding="utf-8")) for f in files)
    if not found or [m.version for m in found] != list(range(1, len(found) + 1)):
        raise StoreError("this installation lacks some of its migrations.", "Reinstall selpred.")
    return found


def create_ledger(connection: Connection) -> None:
    """Turn an empty database into a store of version 0."""
    connection.execute(_LEDGER)


def pending(connection: Connection) -> tuple[Migration, ...]:
    """The migrations that the store lacks. Refuses a foreign, newer or altered store."""
    try:
        applied = connection.rows("SELECT version, checksum FROM _selpred.migrations ORDER BY 1")
    except QueryError:
        raise StoreError(
            f"{connection.path} is a DuckDB file but not a selpred store; it was left untouched.",
            "Give --db the path of a store, or of a file that does not exist yet.",
        ) from None
    known = shipped()
    if applied and applied[-1][0] > len(known):
        raise StoreError(
            f"{connection.path} is from a newer release of selpred (store version "
            f"{applied[-1][0]}; this one reads up to {len(known)}). It was left untouched.",
            "Upgrade selpred.",
        )
    for (version, checksum), migration in zip(applied, known, strict=False):
        if (version, checksum) != (migration.version, migration.checksum):
            raise StoreError(
                f"{connection.path} was not built by this release's migration {migration.name} "
                "(the checksums differ). It was left untouched.",
                "Open it with the selpred that made it, or ingest its runs into a new store.",
            )
    return known[len(applied) :]


def apply(connection: Connection, migration: Migration) -> None:
    """Run one migration and record it, in one transaction."""
    try:
        with connection.transaction():
            connection.execute(migration.sql)
            connection.execute(
                "INSERT INTO _selpred.migrations VALUES (?, ?, ?)",
                [migration.version, migration.name, migration.checksum],
            )
    except QueryError as error:
        raise StoreError(
            f"migration {migration.name} failed on {connection.path}: {error.cause}",
            f"It was rolled back, and the store is whole at version {migration.version - 1}.",
        ) from error


def back_up(connection: Connection, path: Path, version: int) -> Path:
    """Copy the store beside itself, never over an earlier backup, and return the copy's path."""
    backup = path.with_name(f"{path.name}.v{version}.bak")
    attempt = 1
    while backup.exists():
        attempt += 1
        backup = path.with_name(f"{path.name}.v{version}-{attempt}.bak")
    partial = path.with_name(f"{path.name}.bak.partial")
    try:
        discard(partial)
        # Opening the file to copy its bytes would drop this process's lock on it.
        connection.attach(partial, "backup")
        connection.execute("COPY FROM DATABASE store TO backup; DETACH backup")
        partial.replace(backup)
    finally:
        discard(partial)
    return backup


def discard(path: Path) -> None:
    """Remove an unfinished database file and its write-ahead log."""
    path.unlink(missing_ok=True)
    path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
