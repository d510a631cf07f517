"""DuckDB instances. Starting one takes longer than a small query, so a few wait for reuse.

A waiting instance has no database attached, and so holds no file and no lock. A seal can't be
lifted, so an instance is reused only for the file that it was sealed to.
"""

from __future__ import annotations

import atexit
import os
import tempfile
import threading
from pathlib import Path

import duckdb

_MOST_IDLE = 3
# After larger work, only closing the instance gives its memory back.
_MOST_BYTES = 12 << 20
_MEMORY_IN_USE = "SELECT sum(memory_usage_bytes) FROM duckdb_memory()"
_IDLE: dict[Path | None, Instance] = {}
_LOCK = threading.Lock()


class Instance:
    def __init__(self) -> None:
        self._spill = Path(tempfile.gettempdir()) / f"selpred-spill-{os.urandom(8).hex()}"
        self.duckdb = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(self._spill),
            }
        )

    def release(self, sealed_to: Path | None) -> None:
        """Let go of the store, and wait to be taken again if that leaves nothing behind."""
        try:
            ((used,),) = self.duckdb.execute(_MEMORY_IN_USE).fetchall()
            self.duckdb.execute("DETACH store")
        except duckdb.Error:
            self.duckdb.close()
            return
        if used > _MOST_BYTES or self._spill.exists():
            self.duckdb.close()
            return
        with _LOCK:
            _IDLE[sealed_to] = self
            if len(_IDLE) > _MOST_IDLE:
                _IDLE.pop(next(iter(_IDLE))).duckdb.close()


def take(sealed_to: Path | None) -> Instance | None:
    with _LOCK:
        return _IDLE.pop(sealed_to, None)


@atexit.register
def _close_idle() -> None:
    with _LOCK:
        while _IDLE:
            _IDLE.popitem()[1].duckdb.close()


if hasattr(os, "register_at_fork"):
    # A child would inherit an instance without its threads.
    os.register_at_fork(before=_close_idle)
