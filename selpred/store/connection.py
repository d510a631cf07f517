"""A DuckDB connection that reaches no file but its store, and raises selpred's errors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from selpred.errors import SelpredError, StoreError
from selpred.store import instances

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

Parameters = Sequence[Any] | Mapping[str, Any]

# Files written in this format also open in DuckDB 1.4 and 1.5.
STORAGE_VERSION = "v1.4.0"


class QueryError(SelpredError):
    """DuckDB refused a statement. Callers that pass on a user's SQL add the context."""


class BusyError(StoreError):
    """Another process or connection holds the file."""

    def __init__(self, cause: str, remedy: str = "", holder: str = "") -> None:
        super().__init__(cause, remedy)
        self.holder = holder


def literal(text: str) -> str:
    """`text` as a SQL string, for the places that take no parameter."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """`name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def now() -> datetime:
    """The time as the store keeps it: in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


class Connection:
    """One private DuckDB instance, with the store at `path` attached, or an in-memory one."""

    def __init__(self, path: Path | None, *, read_only: bool = False, sealed: bool = False) -> None:
        """One that is `sealed` from the start opens far sooner the next time."""
        # The store as the user knows it. For a temporary copy, that is not the attached file.
        self.path = self._attached = path
        reused = instances.take(path) if sealed else None
        self._instance = reused or instances.Instance()
        # Temporary tables, macros and views end with the cursor.
        self._duckdb = self._instance.duckdb.cursor()
        self._is_reusable = False
        self._changed: set[str] = set()
        try:
            self.execute("SET enable_progress_bar = false")
            self.attach(path, "store", read_only=read_only)
            self.execute("USE store")
            if sealed and not reused:
                self.seal()
        except BaseException:
            self.close()
            raise
        self._is_reusable = sealed

    def attach(self, path: Path | None, alias: str, *, read_only: bool = False) -> None:
        """Attach a database file, creating it unless `read_only`."""
        if path is None:
            self.execute(f"ATTACH ':memory:' AS {alias}")
            return
        # Without the type, DuckDB would open "x.csv" as an in-memory database.
        mode = "READ_ONLY" if read_only else f"STORAGE_VERSION '{STORAGE_VERSION}'"
        self.execute(f"ATTACH {literal(str(path))} AS {alias} (TYPE duckdb, {mode})")

    def seal(self, readable: Sequence[str] = (), writable: Path | None = None) -> None:
        """Shut out the network and all other files but `readable` and the folder `writable`."""
        if writable is not None:
            self.execute(f"SET allowed_directories = [{literal(f'{writable}{os.sep}')}]")
        if readable:
            self.execute(f"SET allowed_paths = [{', '.join(map(literal, readable))}]")
        self.execute("SET enable_external_access = false")

    def configure(self, **settings: object) -> None:
        """Change DuckDB's settings for as long as the connection lasts."""
        self._changed.update(settings)
        self.execute("; ".join(f"SET {name} = {value!r}" for name, value in settings.items()))

    @contextmanager
    def configured(self, **settings: object) -> Iterator[None]:
        """Change them for the length of the block."""
        self.configure(**settings)
        try:
            yield
        finally:
            # Fails inside an aborted transaction, whose own error is the one to report.
            with suppress(SelpredError):
                self.execute("; ".join(f"RESET {name}" for name in settings))
                self._changed.difference_update(settings)

    def close(self) -> None:
        is_reusable, self._is_reusable = self._is_reusable and not self._changed, False
        with self._translating():
            self._duckdb.close()
            if is_reusable:
                self._instance.release(self._attached)
            else:
                self._instance.duckdb.close()

    def execute(self, sql: str, parameters: Parameters | None = None) -> None:
        with self._translating():
            self._duckdb.execute(sql, parameters)

    def rows(self, sql: str, parameters: Parameters | None = None) -> list[tuple[Any, ...]]:
        with self._translating():
            return list(self._duckdb.execute(sql, parameters).fetchall())

    def value(self, sql: str, parameters: Parameters | None = None) -> Any:
        """The first value of the first row, or None when there is no row."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def table(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        with self._translating():
            return self._duckdb.sql(sql, params=parameters).to_arrow_table()

    def table_of_long_query(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        """`table`, from another thread: DuckDB sees no Ctrl-C while this one works on a query."""
        from concurrent.futures import ThreadPoolExecutor, wait

        with ThreadPoolExecutor(1) as worker:
            running = worker.submit(self.table, sql, parameters)
            try:
                # In steps, since a signal that another thread takes does not end a wait.
                while not wait([running], timeout=0.1).done:
                    pass
            finally:
                while not running.done():
                    self._duckdb.interrupt()
                    wait([running], timeout=0.05)
        return running.result()

    def frame(self, sql: str, parameters: Parameters | None = None) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(self.table(sql, parameters))

    def frames(self, sql: str, rows: int) -> Iterator[pl.DataFrame]:
        """The result as it is made. Run nothing else on the connection until the last frame."""
        import polars as pl

        with self._translating():
            yield from map(pl.DataFrame, self._duckdb.sql(sql).to_arrow_reader(rows))

    def statements(self, sql: str) -> list[tuple[str, str]]:
        """The (type, text) of each statement in `sql`, without running any."""
        with self._translating():
            return [(s.type.name, s.query) for s in self._duckdb.extract_statements(sql)]

    def parameters(self, sql: str) -> set[str]:
        """The names of the parameters in `sql`. Those written as ? go by their numbers."""
        with self._translating():
            return {n for s in self._duckdb.extract_statements(sql) for n in s.named_parameters}

    @contextmanager
    def registered(self, name: str, data: pa.Table | pa.RecordBatchReader) -> Iterator[None]:
        """Make Arrow data readable as the table `name` for the length of the block."""
        with self._translating():
            self._duckdb.register(name, data)
        try:
            yield
        finally:
            # Fails inside an aborted transaction, whose own error is the one to report.
            with suppress(duckdb.Error):
                self._duckdb.unregister(name)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block, or roll all of it back on any error."""
        self.execute("BEGIN")
        try:
            yield
            # After a failed statement COMMIT reports success and keeps nothing; this one raises.
            self.execute("SELECT 1")
            self.execute("COMMIT")
        except BaseException:
            with suppress(duckdb.Error):
                self._duckdb.execute("ROLLBACK")
            raise

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            raise _translated(error, self.path) from error
        except RuntimeError as error:
            if "interrupted" in str(error).lower():
                raise KeyboardInterrupt from None
            raise


def damaged(store: Path | str, evidence: str) -> StoreError:
    return StoreError(
        f"{store} is damaged, and was left untouched ({evidence}).",
        "Restore a backup, or ingest the run files into a new store.",
    )


def _translated(error: duckdb.Error, path: Path | None) -> BaseException:
    message = str(error).strip()
    store = path or "the temporary store"
    if "KeyboardInterrupt" in message:
        return KeyboardInterrupt()
    if re.search("Could not set lock|already attached by database|File is already open", message):
        holder = re.search(r"(?:held|open) in\s+(.+?) \(PID (\d+)\)", message)
        who = f"{holder[1]} (PID {holder[2]})" if holder else "another connection"
        return BusyError(
            f"{store} is held by {who}.",
            "Close that connection, such as a notebook's or a DuckDB shell's, or pass --wait 10m.",
            who,
        )
    if re.search(r"No space left|File too large|Disk quota exceeded|not enough space", message):
        return StoreError(f"{store}: the disk is full ({message}).", "Free some space and retry.")
    if "not a valid DuckDB database" in message:
        return StoreError(
            f"{store} is not a selpred store; it was left untouched.",
            "Give --db the path of a store, or of a file that does not exist yet.",
        )
    damage = r"Corrupt database|Could not read (enough|all) bytes|[Ff]ailed to deserialize"
    if re.search(damage, message):
        return damaged(store, message)
    if isinstance(error, duckdb.IOException | duckdb.FatalException):
        return StoreError(f"{store}: {message}")
    return QueryError(message)
