"""The log of test reads. Readers can't write to the store, so they append to a file beside it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from selpred.errors import StoreError
from selpred.store import resources, sharing
from selpred.store.connection import Connection, now

_KEYS = {"read_id", "time", "verb", "runs", "filters"}


def log_path(store: Path) -> Path:
    return store.with_name(f"{store.name}.reads.jsonl")


def record(
    connection: Connection, verb: str, runs: Sequence[str], filters: Mapping[str, Any]
) -> None:
    """Log one read. The open connection keeps writers, which empty the log, away meanwhile."""
    if connection.path is None or not sharing.terms().log_reads:
        return
    entry = {
        "read_id": os.urandom(16).hex(),
        "time": now().isoformat(),
        "verb": verb,
        "runs": list(runs),
        "filters": dict(filters),
    }
    path = log_path(connection.path)
    try:
        with path.open("ab", buffering=0) as log:
            # One write, starting a fresh line in case a crash tore the last one.
            log.write(f"\n{json.dumps(entry)}\n".encode())
    except OSError as error:
        raise StoreError(
            f"this read must be logged, but {path} can't be written: {error.strerror}.",
            "Make that file writable, or pass --no-read-log.",
        ) from error


def _unfolded(store: Path) -> str:
    """The log's whole entries as a JSON array."""
    try:
        lines = log_path(store).read_bytes().splitlines()
    except FileNotFoundError:
        return "[]"
    entries = []
    for line in filter(None, lines):
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # Torn by a crash, before its rows were returned.
        if isinstance(entry, dict) and entry.keys() >= _KEYS:
            entries.append(entry)
    return json.dumps(entries)


def fold_in(connection: Connection, store: Path) -> None:
    """Copy the log's entries into the store. Entries have ids, so folding twice repeats none."""
    if log_path(store).exists():
        connection.execute(
            f"INSERT INTO _selpred.reads {resources.query('unfolded_reads')}",
            {"entries": _unfolded(store)},
        )


def include_unfolded(connection: Connection) -> None:
    """On this connection, make `reads` show the entries that no writer has folded in yet."""
    entries = _unfolded(connection.path) if connection.path else "[]"
    connection.execute(
        "CREATE TEMP TABLE reads AS FROM store.main.reads UNION ALL BY NAME "
        f"({resources.query('unfolded_reads')}) ORDER BY time",
        {"entries": entries},
    )
