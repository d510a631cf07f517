"""Opening a store: to read, to write, or as a throwaway. Every call connects afresh."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from selpred.errors import StoreError, listing
from selpred.store import holders, migrations, reads, sharing, surface
from selpred.store.connection import BusyError, Connection, damaged
from selpred.store.transfer import folders

# Closing one handle on a file drops the whole process's lock on it, so threads take turns.
_THREAD_TURN = threading.RLock()
# An empty throwaway store, for the next call: building one takes longer than evaluating a frame.
_IDLE: dict[object, Connection] = {}
_MOST_IDLE_ROWS = 200_000


@dataclass(frozen=True)
class Upgrade:
    """What bringing a store up to date did."""

    applied: tuple[migrations.Migration, ...]
    backup: Path | None


@contextmanager
def reading(
    path: Path,
    *,
    readable: Sequence[str] = (),
    writable: Path | None = None,
    builds: Path | None = None,
) -> Iterator[Connection]:
    """A read-only connection that reaches no other file but those given.

    If the process is killed, the next one to open the store recovers the folder that it `builds`.
    """
    require(path)
    is_plain = not (readable or writable)
    # The marker outlasts the connection, so that a writer never takes this reader for a stranger.
    with _THREAD_TURN, ExitStack() as marker, _current(path, sealed=is_plain) as connection:
        if not is_plain:
            connection.seal(readable, writable)
        tidy(path)
        marker.enter_context(holders.holding(path, sharing.terms().who, builds=builds))
        yield connection


def _current(path: Path, *, sealed: bool) -> closing[Connection]:
    """A read-only connection to the store, or to a copy of it, at this release's version."""
    for _ in range(3):
        with ExitStack() as stack:
            connection = stack.enter_context(closing(_connect(path, read_only=True, sealed=sealed)))
            if not migrations.pending(connection) and surface.is_current(connection):
                stack.pop_all()
                return closing(connection)
            if not _can_write(path):
                sharing.terms().note(
                    f"{path} is of an earlier format and can't be written, so a temporary copy "
                    "was upgraded and read. `selpred migrate`, run by its owner, spares the copy."
                )
                state = path.stat()
                folder = _upgraded_copy(path, state.st_mtime_ns, state.st_size)
                copy = Connection(Path(folder.name, path.name), read_only=True, sealed=sealed)
                copy.path = path
                return closing(copy)
        migrate(path)
    raise StoreError(f"{path} keeps being changed by another release of selpred.", "Use only one.")


def _can_write(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


@lru_cache(maxsize=1)
def _upgraded_copy(path: Path, *_state: int) -> tempfile.TemporaryDirectory[str]:
    """The folder of the copy, which lasts until another is made or the process ends."""
    folder = tempfile.TemporaryDirectory(prefix="selpred-copy-", ignore_cleanup_errors=True)
    try:
        # The store itself comes last, since closing it drops this process's lock.
        for file in filter(Path.exists, (path.with_name(f"{path.name}.wal"), path)):
            shutil.copyfile(file, Path(folder.name, file.name))
    except OSError as error:
        folder.cleanup()
        raise StoreError(
            f"{path} is of an earlier format, and can't be copied to {folder.name} for an "
            f"upgrade: {error.strerror}.",
            "Set TMPDIR to a folder with room, or have its owner run `selpred migrate`.",
        ) from error
    with closing(Connection(Path(folder.name, path.name))) as connection:
        _upgrade(connection, migrations.pending(connection))
    return folder


def tidy(path: Path) -> list[str]:
    """Clear up after killed holders of the store, and name the live ones."""
    live, unfinished = holders.others(path)
    for folder in unfinished:
        folders.recover(folder)
    return live


@contextmanager
def writing(path: Path, *, readable: Sequence[str] = ()) -> Iterator[Connection]:
    """One transaction on the store, which is created if need be. On any error nothing changes."""
    with _THREAD_TURN, _writer_turn(path):
        opening = _updated if path.exists() else _created
        with opening(path, readable) as (connection, _):
            with connection.transaction():
                yield connection
                if connection.path == path:
                    reads.fold_in(connection, path)
            reads.log_path(path).unlink(missing_ok=True)


@contextmanager
def throwaway(*, public: bool = False) -> Iterator[Connection]:
    """An empty, writable store in memory. It has the public views and macros only on request."""
    kind = (public, migrations.shipped())
    connection = _IDLE.pop(kind, None)
    with ExitStack() as stack:
        if connection is None:
            connection = stack.enter_context(closing(Connection(None, sealed=True)))
            _create_tables(connection)
            (surface.install if public else surface.install_private_views)(connection)
        else:
            stack.callback(connection.close)
        yield connection
        if not public and _emptied(connection) and _IDLE.setdefault(kind, connection) is connection:
            stack.pop_all()


def _emptied(connection: Connection) -> bool:
    """Make a throwaway store as new, unless it is large. Deleted rows count: they keep room."""
    tables = connection.rows(
        "SELECT table_name, estimated_size, temporary FROM duckdb_tables() "
        "WHERE estimated_size > 0 OR temporary"
    )
    if sum(size for _, size, _ in tables) > _MOST_IDLE_ROWS or any(temp for *_, temp in tables):
        return False
    used = (name for name, *_ in tables if name not in ("migrations", "settings"))
    connection.execute("".join(f"DELETE FROM _selpred.{name};" for name in used))
    return True


def _close_idle() -> None:
    while _IDLE:
        _IDLE.popitem()[1].close()


if hasattr(os, "register_at_fork"):
    # A child would inherit the connection without its threads.
    os.register_at_fork(before=_close_idle)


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


@lru_cache(maxsize=1)
def _empty_store(_migrations: object) -> bytes:
    with tempfile.TemporaryDirectory(prefix="selpred-new-") as folder:
        path = Path(folder, "empty.duckdb")
        with closing(Connection(path)) as connection:
            _create_tables(connection)
            surface.install(connection)
            connection.execute("CHECKPOINT")
        return path.read_bytes()


@contextmanager
def before_writing(path: Path) -> Iterator[None]:
    """If the store will have to be created, get on with that in another thread meanwhile."""
    with ThreadPoolExecutor(1) as worker:
        if not path.exists():
            # An error here comes again, and is reported, when the store is created.
            worker.submit(_empty_store, migrations.shipped())
        yield


@contextmanager
def _created(path: Path, readable: Sequence[str]) -> Iterator[tuple[Connection, Upgrade]]:
    """A new store, which takes its name only once its first transaction is on disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        migrations.discard(partial)
        try:
            partial.write_bytes(_empty_store(migrations.shipped()))
        except OSError as error:
            raise StoreError(
                f"{path} can't be created: {error.strerror}.", "Free some space and retry."
            ) from error
        with closing(Connection(partial)) as connection:
            connection.seal(readable)
            yield connection, Upgrade((), None)
            connection.execute("CHECKPOINT")
        # A write-ahead log left by a deleted store must not be replayed into this one.
        migrations.discard(path)
        partial.replace(path)
    finally:
        migrations.discard(partial)


@contextmanager
def _updated(path: Path, readable: Sequence[str] = ()) -> Iterator[tuple[Connection, Upgrade]]:
    # Merely opening a file for writing can change it, so a refusal must come first.
    with closing(_connect(path, read_only=True, sealed=True)) as probe:
        is_plain = not (migrations.pending(probe) or readable)
        _check_length(probe, path)
    with closing(_connect(path, read_only=False, sealed=is_plain)) as connection:
        pending = migrations.pending(connection)
        backup = migrations.back_up(connection, path, pending[0].version - 1) if pending else None
        _upgrade(connection, pending)
        if not is_plain:
            connection.seal(readable)
        yield connection, Upgrade(pending, backup)


def _upgrade(connection: Connection, pending: Sequence[migrations.Migration]) -> None:
    for migration in pending:
        migrations.apply(connection, migration)
    if pending or not surface.is_current(connection):
        surface.install(connection)


def _check_length(connection: Connection, path: Path) -> None:
    """Refuse a file that was cut short. DuckDB notices only when it reads a missing block."""
    in_use = connection.value(
        "SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = 'store'"
    )
    # After a crash, blocks may be counted that are still only in the write-ahead log.
    if path.stat().st_size < in_use and not path.with_name(f"{path.name}.wal").exists():
        raise damaged(path, "the file is cut short")


def _connect(path: Path, *, read_only: bool, sealed: bool) -> Connection:
    """Connect, waiting briefly for whoever holds the file, and longer for selpred itself."""
    patience, ours = sharing.Patience(path), list[str]()
    while True:
        try:
            return Connection(path, read_only=read_only, sealed=sealed)
        except BusyError as busy:
            # The one that refused this attempt may have left since.
            earlier, ours = ours, tidy(path)
            ahead = ours or earlier
            if not patience.pause(ahead or [busy.holder], queued=bool(ahead)):
                raise (_still_held(path, ours, patience) if ours else busy) from None


def _still_held(path: Path, who: list[str], patience: sharing.Patience) -> BusyError:
    return BusyError(
        f"{path} is still held by {listing(who, 3)} after {patience.waited:,.0f} seconds.",
        "Let that finish or stop it, or wait longer, as with --wait 1h.",
    )


@contextmanager
def _writer_turn(path: Path) -> Iterator[None]:
    """Hold the lock file beside the store. The system releases it if the process dies."""
    import filelock

    if path.is_dir():
        raise StoreError(f"{path} is a folder, not a store.", "Give --db the path of a file.")
    if not path.parent.is_dir():
        raise StoreError(f"the folder {path.parent} does not exist.", "Create it, or change --db.")
    lock = filelock.FileLock(path.with_name(f"{path.name}.lock"))
    patience = sharing.Patience(path)
    try:
        while not lock.is_locked:
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                ours = tidy(path) or ["another selpred"]
                if not patience.pause(ours, queued=True):
                    raise _still_held(path, ours, patience) from None
    except OSError as error:
        raise StoreError(
            f"{path} can't be locked for writing: {error.strerror}.",
            "Check that you can write to its folder.",
        ) from error
    try:
        tidy(path)
        with holders.holding(path, sharing.terms().who):
            yield
    finally:
        lock.release()
