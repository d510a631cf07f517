"""Marker files that show which selpred processes are at work, and outlive none for long.

DuckDB's lock does not tell a query that will end from a notebook that may stay open for days.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any


@contextmanager
def marked(marker: Path, about: dict[str, Any]) -> Iterator[None]:
    """Hold a marker that says `about` for the length of the block."""
    try:
        with marker.open("x", encoding="utf-8") as file:
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX)
            # After the lock, so that a marker with content and no lock is an abandoned one.
            print(json.dumps(about), file=file, flush=True)
            yield
    finally:
        with suppress(OSError):
            marker.unlink()


def inspect(marker: Path) -> tuple[dict[str, Any], bool]:
    """What a marker says, and whether its process has ended. Empty while it is being written."""
    try:
        about = json.loads(marker.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}, False
    try:
        if sys.platform == "win32":
            # Windows renames no file that is open.
            marker.rename(marker)
        else:
            import fcntl

            with marker.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return about, False
    return about, True


@contextmanager
def holding(store: Path, who: str, *, builds: Path | None = None) -> Iterator[None]:
    """Show that this process has the store open. In a folder that can't be written, it can't."""
    marker = store.with_name(f"{store.name}.held-{os.urandom(6).hex()}")
    about = {"who": f"{who} (PID {os.getpid()})", "pid": os.getpid()}
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(marked(marker, about | {"builds": builds and str(builds)}))
        yield


def others(store: Path) -> tuple[list[str], list[Path]]:
    """Who else has the store open, and the folders that killed holders were building.

    The markers of killed holders are removed.
    """
    live, unfinished, prefix = [], [], f"{store.name}.held-"
    with suppress(OSError):
        for name in sorted(n for n in os.listdir(store.parent) if n.startswith(prefix)):  # noqa: PTH208
            about, ended = inspect(store.parent / name)
            if ended:
                unfinished += [Path(about["builds"])] if about.get("builds") else []
                with suppress(OSError):
                    (store.parent / name).unlink()
            elif about and about.get("pid") != os.getpid():
                live.append(str(about.get("who")))
    return live, unfinished
