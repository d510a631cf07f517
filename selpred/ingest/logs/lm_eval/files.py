"""The files of one run of the harness, which only the time in their names ties together."""

from __future__ import annotations

import re
from pathlib import Path

from selpred.ingest.formats.sources import Source

_TIME = r"(?P<time>\d{4}-\d\d-\d\dT[\d:.-]+?)"
_LMMS_TIME = r"(?P<time>\d{8}_\d{6}|\d{4}_\d{4})"
# `--output_path llama.json` puts "llama" in the place of "results".
_RESULTS = (rf"(?!samples_).+_{_TIME}\.json", rf"{_LMMS_TIME}_results\.json")
_SAMPLES = (rf"samples_(?P<task>.+)_{_TIME}\.jsonl?", rf"{_LMMS_TIME}_samples_(?P<task>.+)\.jsonl?")


def task_and_time(samples: Source) -> tuple[str | None, str | None]:
    """What a samples file's name says, unless it has been renamed."""
    match = _named(samples.path, _SAMPLES)
    return (match["task"], match["time"]) if match else (None, None)


def time_of(results: Source) -> str | None:
    match = _named(results.path, _RESULTS)
    return match["time"] if match else None


def samples_beside(results: Source) -> dict[str, Path]:
    """Each task's samples file. A plain file comes before its gzipped copy."""
    found: dict[str, Path] = {}
    for path, match in _beside(results, time_of(results), _SAMPLES):
        found.setdefault(match["task"], path)
    return found


def results_beside(samples: Source) -> Path | None:
    paths = [path for path, _ in _beside(samples, task_and_time(samples)[1], _RESULTS)]
    return min(paths, key=lambda path: not path.name.startswith("results_"), default=None)


def _beside(
    source: Source, time: str | None, patterns: tuple[str, ...]
) -> list[tuple[Path, re.Match[str]]]:
    if source.path is None or time is None:
        return []
    named = (
        (path, _named(path, patterns)) for path in sorted(source.path.parent.glob(f"*{time}*"))
    )
    return [(path, match) for path, match in named if match and match["time"] == time]


def _named(path: Path | None, patterns: tuple[str, ...]) -> re.Match[str] | None:
    name = path.name.removesuffix(".gz") if path and not path.name.startswith(".") else ""
    return next(filter(None, (re.fullmatch(pattern, name) for pattern in patterns)), None)
