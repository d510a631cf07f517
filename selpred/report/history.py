"""The section on runs that follow each other in time."""

from __future__ import annotations

from collections.abc import Sequence

from selpred.analyses.history.series import Facts, facts_of
from selpred.notes import kind_of
from selpred.render.plots.pictures import panels_of
from selpred.report.preference import AREA
from selpred.report.sections import Family
from selpred.samples.reader import SampleReader

TOPIC = "History"

_FEWEST_RUNS = 3
_GUIDE = (
    "Each run on its own rows, oldest first. A change is marked on the first run after it. It must "
    "show on the same items, and exceed what whole runs vary by."
)


def sections(family: Family, reader: SampleReader) -> None:
    by_model: dict[str | None, list[Facts]] = {}
    for run in facts_of(reader, list(family.profiles)):
        by_model.setdefault(run.values.get("model"), []).append(run)
    lines = list(filter(_is_series, by_model.values()))
    runs = [run.run for line in lines for run in line]
    if not runs:
        return
    series, signal = "model" if len(lines) > 1 else None, family.ranking.leader.signal
    calls: list[dict[str, str | None]] = [{}]
    if all(signal in family.profiles[run].skilled for run in runs):
        calls.append({"metric": AREA, "signal": signal, "nulls": family.ranking.nulls})
    for flags in calls:
        result = family.calls(TOPIC, "history", *runs, shown=True, series=series, **flags)
        if result is not None:
            family.part.say(TOPIC, *(c for c in result.conclusions if kind_of(c) != "directions"))
            family.add(f"History of {result.frame['metric'][0]}", _GUIDE, panels_of(result), result)


def _is_series(runs: Sequence[Facts]) -> bool:
    """Whether one model's runs were made at several times, or else at several commits."""
    stamps = {run.created_at for run in runs}
    stamps_or_commits = {run.git_commit for run in runs} if None in stamps else stamps
    return None not in stamps_or_commits and len(stamps_or_commits) >= _FEWEST_RUNS
