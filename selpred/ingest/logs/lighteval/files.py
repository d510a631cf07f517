"""The files of one lighteval run, which their folders and the time in their names tie together."""

from __future__ import annotations

import glob
import re
from pathlib import Path

_TIME = r"\d{4}-\d\d-\d\dT[\d:.-]+?"
_RESULTS = re.compile(rf"results_({_TIME})\.json(?:\.gz)?")
_DETAILS = re.compile(rf"details_(.+)_({_TIME})\.parquet")


def task_and_time(details: Path | None) -> tuple[str | None, str | None]:
    match = details and _DETAILS.fullmatch(details.name)
    return (match[1], match[2]) if match else (None, None)


def details_of(results: Path | None) -> list[Path]:
    """Under details/<model>/<time>/, or beside the results as on the Hub."""
    match = results and _RESULTS.fullmatch(results.name)
    if not (results and match):
        return []
    here, time = results.parent, match[1]
    folders = [here, here / time, *(other / time for other in _twins(here, "results", "details"))]
    pattern = f"details_*_{glob.escape(time)}.parquet"
    return next(filter(None, (sorted(folder.glob(pattern)) for folder in folders)), [])


def results_of(details: Path | None) -> Path | None:
    _, time = task_and_time(details)
    if details is None or time is None:
        return None
    above = details.absolute().parent.parent
    folders = (details.parent, above, *_twins(above, "details", "results"))
    paths = (folder / f"results_{time}.json{end}" for folder in folders for end in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)


def _twins(folder: Path, name: str, other: str) -> list[Path]:
    """The folder's path with one part that is `name` changed to `other`."""
    parts = folder.absolute().parts
    return [Path(*parts[:n], other, *parts[n + 1 :]) for n, p in enumerate(parts) if p == name]
