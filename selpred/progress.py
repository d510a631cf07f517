"""A progress bar on standard error, for work that turns out to be long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# Quick work shows no bar, and so never pays for importing rich.
QUIET_SECONDS = 0.7

Advance = Callable[[int], None]


class _Bar:
    def __init__(self, description: str, total: int | None) -> None:
        self._description = description
        self._total = total
        self._done = 0
        self._due = time.monotonic() + QUIET_SECONDS
        self._display: Progress | None = None
        self._lock = threading.Lock()

    def advance(self, steps: int) -> None:
        with self._lock:
            self._done += steps
            unfinished = self._total is None or self._done < self._total
            if self._display is None and unfinished and time.monotonic() >= self._due:
                self._display = self._start()
            if self._display is not None:
                self._display.update(self._display.task_ids[0], completed=self._done)

    def _start(self) -> Progress:
        from rich import progress
        from rich.console import Console

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        printable = "".join(c if c.isprintable() else "?" for c in self._description)
        display.add_task(printable, total=self._total, completed=self._done)
        display.start()
        return display

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Advance]:
    """Yield a thread-safe `advance(steps)`. Only terminals and notebooks show the bar."""
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    # Bars from several threads would draw over each other.
    in_front = threading.current_thread() is threading.main_thread()
    if not (in_front and (in_terminal or "ipykernel" in sys.modules)):
        yield lambda steps: None
        return
    bar = _Bar(description, total)
    try:
        yield bar.advance
    finally:
        bar.close()
