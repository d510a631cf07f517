"""How one call shares the store with others: how long it waits, and whether it logs its reads."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

from selpred.arguments import Duration
from selpred.errors import UsageError, listing, quoted
from selpred.store.connection import now

# How long to wait for a holder that is not selpred, such as a notebook.
WAIT_SECONDS = 5.0
# How long to queue behind selpred's own readers and writers.
QUEUE_SECONDS = 600.0
# A wait that is longer than this is announced.
_QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.05


@dataclass
class Terms:
    who: str = "selpred"
    # Seconds, for any holder. None leaves it to the two limits above.
    wait: float | None = None
    log_reads: bool = True
    # For the result.
    notes: list[str] = field(default_factory=list)
    # When the call began.
    since: datetime = field(default_factory=now)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


_TERMS: ContextVar[Terms | None] = ContextVar("terms", default=None)


def terms() -> Terms:
    return _TERMS.get() or Terms()


@contextmanager
def sharing(verb: str, *, wait: Duration = None, no_read_log: bool = False) -> Iterator[None]:
    """Set the terms for every opening of a store in the block.

    A block inside another, as when a report calls a verb, keeps what the outer one has set.
    """
    outer = _TERMS.get() or Terms(f"selpred {verb}")
    seconds = outer.wait if wait is None else _seconds(wait)
    inner = replace(outer, wait=seconds, log_reads=outer.log_reads and not no_read_log)
    if no_read_log:
        inner.note("Nothing was entered in the store's log of reads (--no-read-log).")
    token = _TERMS.set(inner)
    try:
        yield
    finally:
        _TERMS.reset(token)


def _seconds(wait: float | str | timedelta) -> float:
    """Read --wait.

    >>> _seconds("90"), _seconds("2m"), _seconds(timedelta(hours=1)), _seconds("0s")
    (90.0, 120.0, 3600.0, 0.0)
    """
    from selpred.guard.values import DURATION, seconds_of

    text = str(wait.total_seconds() if isinstance(wait, timedelta) else wait).strip()
    if not (match := DURATION.fullmatch(text) or DURATION.fullmatch(f"{text}s")):
        raise UsageError(f"--wait {quoted(wait)} is not a duration.", "Try 0, 30s, 10m or 2h.")
    return seconds_of(match[0], "--wait") if float(match[1]) else 0.0


class Patience:
    """The time that one opening of a store may spend waiting."""

    def __init__(self, store: Path) -> None:
        self._store, self._wait = store, terms().wait
        self._start = self._last_queued = time.monotonic()
        self._announced: set[str] = set()

    @property
    def waited(self) -> float:
        return time.monotonic() - self._start

    def pause(self, holders: list[str], *, queued: bool) -> bool:
        """Sleep a moment, or return False if time is up. `queued` is behind selpred itself."""
        if queued:
            self._last_queued = time.monotonic()
        usual = QUEUE_SECONDS if queued else self._last_queued - self._start + WAIT_SECONDS
        limit = usual if self._wait is None else self._wait
        if self.waited >= limit:
            return False
        if self.waited > _QUIET_SECONDS and not self._announced.issuperset(holders):
            self._announced.update(holders)
            line = (
                f"{self._store} is held by {listing(holders, 3)}. Waiting for up to "
                f"{limit:,.0f} seconds; --wait sets another limit."
            )
            print("".join(c if c.isprintable() else "?" for c in line), file=sys.stderr, flush=True)
        time.sleep(_POLL_SECONDS)
        return True
