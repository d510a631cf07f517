"""The files of one lm-evaluation-harness run, which only the time in their names ties together."""

from __future__ import annotations

import re
from pathlib import Path

from selpred.ingest.formats.sources import Source

_TIME = r"\d{4}-\d\d-\d\dT[\d:.-]+?"
_RESULTS = re.compile(rf"results_({_TIME})\.json(?:\.gz)?")
_SAMPLES = re.compile(rf"samples_(.+)_({_TIME})\.jsonl?(?:\.gz)?")


def task_and_time(samples: Source) -> tuple[str | None, str | None]:
    """What a samples file's name says, unless it has been renamed."""
    match = samples.path and _SAMPLES.fullmatch(samples.path.name)
    return (match[1], match[2]) if match else (None, None)


def time_of(results: Source) -> str | None:
    match = results.path and _RESULTS.fullmatch(results.path.name)
    return match[1] if match else None


def samples_beside(results: Source) -> dict[str, Path]:
    """Each task's samples file. A plain file comes before its gzipped copy."""
    time = time_of(results)
    if results.path is None or time is None:
        return {}
    found: dict[str, Path] = {}
    for path in sorted(results.path.parent.glob(f"samples_*_{time}.json*")):
        if match := _SAMPLES.fullmatch(path.name):
            found.setdefault(match[1], path)
    return found


def results_beside(samples: Source) -> Path | None:
    _, time = task_and_time(samples)
    if samples.path is None or time is None:
        return None
    paths = (samples.path.with_name(f"results_{time}.json{end}") for end in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)
