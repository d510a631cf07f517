"""Opening a store: to read, to write, or as a throwaway. Every call connects afresh."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from selpred.errors import StoreError
from selpred.store import migrations, reads, surface
from selpred.store.connection import BusyError, Connection, damaged

# How long to wait for a holder that is not selpred, such as a notebook.
WAIT_SECONDS = 5.0
# How long to queue behind other selpred writers.
QUEUE_SECONDS = 600.0

# Closing one handle on a file drops the whole process's lock on it, so threads take turns.
_THREAD_TURN = threading.RLock()


@dataclass(frozen=True)
class Upgrade:
    """What bringing a store up to date did."""

    applied: tuple[migrations.Migration, ...]
    backup: Path | None


@contextmanager
def reading(
    path: Path, *, readable: Sequence[str] = (), writable: Path | None = None
) -> Iterator[Connection]:
    """A read-only connection that reaches no other file but those given."""
    require(path)
    with _THREAD_TURN:
        for _ in range(3):
            with closing(_connect(path, read_only=True, queue=True)) as connection:
                if not migrations.pending(connection) and surface.is_current(connection):
                    connection.seal(readable, writable)
                    connection.execute("SET lock_configuration = true")
                    yield connection
                    return
            migrate(path)
    raise StoreError(f"{path} keeps being changed by another release of selpred.", "Use only one.")


@contextmanager
def writing(path: Path, *, readable: Sequence[str] = ()) -> Iterator[Connection]:
    """One transaction on the store, which is created if need be. On any error nothing changes."""
    with _THREAD_TURN, _writer_turn(path):
        opening = _updated(path) if path.exists() else _created(path)
        with opening as (connection, _):
            connection.seal(readable)
            with connection.transaction():
                yield connection
                if connection.path == path:
                    reads.fold_in(connection, path)
            reads.log_path(path).unlink(missing_ok=True)


@contextmanager
def throwaway(*, public: bool = False) -> Iterator[Connection]:
    """An empty, writable store in memory. It has the public views and macros only on request."""
    with closing(Connection(None)) as connection:
        _create_tables(connection)
        (surface.install if public else surface.install_private_views)(connection)
        connection.seal()
        yield connection


@contextmanager
def throwaway_to_come() -> Iterator[Callable[[], Connection]]:
    """`throwaway`, built by another thread while the caller imports. Call to wait."""
    with ExitStack() as stack, ThreadPoolExecutor(1) as worker:
        yield worker.submit(stack.enter_context, throwaway()).result


def migrate(path: Path) -> Upgrade:
    """Bring an existing store up to this release."""
    require(path)
    with _THREAD_TURN, _writer_turn(path), _updated(path) as (_, upgrade):
        return upgrade


def require(path: Path) -> None:
    if not path.is_file():
        raise StoreError(
            f"there is no store at {path}.",
            "Create it with `selpred ingest FILE`, name another with --db, or try `selpred demo`.",
        )


def _create_tables(connection: Connection) -> None:
    migrations.create_ledger(connection)
    for migration in migrations.shipped():
        migrations.apply(connection, migration)


@contextmanager
def _created(path: Path) -> Iterator[tuple[Connection, Upgrade]]:
    """A new store, which takes its name only once its first transaction is on disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        migrations.discard(partial)
        with closing(Connection(partial)) as connection:
            _create_tables(connection)
            surface.install(connection)
            yield connection, Upgrade((), None)
            connection.execute("CHECKPOINT")
        # A write-ahead log left by a deleted store must not be replayed into this one.
        migrations.discard(path)
        partial.replace(path)
    finally:
        migrations.discard(partial)


@contextmanager
def _updated(path: Path) -> Iterator[tuple[Connection, Upgrade]]:
    # Merely opening a file for writing can change it, so a refusal must come first.
    with closing(_connect(path, read_only=True)) as probe:
        migrations.pending(probe)
        _check_length(probe, path)
    with closing(_connect(path, read_only=False)) as connection:
        pending = migrations.pending(connection)
        backup = migrations.back_up(connection, path, pending[0].version - 1) if pending else None
        for migration in pending:
            migrations.apply(connection, migration)
        if pending or not surface.is_current(connection):
            surface.install(connection)
        yield connection, Upgrade(pending, backup)


def _check_length(connection: Connection, path: Path) -> None:
    """Refuse a file that was cut short. DuckDB notices only when it reads a missing block."""
    in_use = connection.value(
        "SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = 'store'"
    )
    # After a crash, blocks may be counted that are still only in the write-ahead log.
    if path.stat().st_size < in_use and not path.with_name(f"{path.name}.wal").exists():
        raise damaged(path, "the file is cut short")


def _connect(path: Path, *, read_only: bool, queue: bool = False) -> Connection:
    """Connect, waiting briefly for whoever holds the file, and longer for a selpred writer."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            return Connection(path, read_only=read_only)
        except BusyError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.05)
        if queue:
            queued = time.monotonic()
            with _writer_turn(path):
                deadline += time.monotonic() - queued


@contextmanager
def _writer_turn(path: Path) -> Iterator[None]:
    """Hold the lock file beside the store. The system releases it if the process dies."""
    import filelock

    if path.is_dir():
        raise StoreError(f"{path} is a folder, not a store.", "Give --db the path of a file.")
    if not path.parent.is_dir():
        raise StoreError(f"the folder {path.parent} does not exist.", "Create it, or change --db.")
    lock = filelock.FileLock(path.with_name(f"{path.name}.lock"))
    try:
        lock.acquire(timeout=QUEUE_SECONDS)
    except filelock.Timeout:
        raise BusyError(
            f"another selpred has been writing to {path} for {QUEUE_SECONDS:.0f} seconds.",
            "Let it finish, or stop it, and try again.",
        ) from None
    except OSError as error:
        raise StoreError(
            f"{path} can't be locked for writing: {error.strerror}.",
            "Check that you can write to its folder.",
        ) from error
    try:
        yield
    finally:
        lock.release()
