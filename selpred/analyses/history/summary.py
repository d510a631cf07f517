"""A series' changes in plain words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import median_low

from selpred.analyses.history.detection import RunSeries
from selpred.analyses.history.series import Facts
from selpred.errors import counted, listing, quoted
from selpred.inference.builder import cohort_name
from selpred.metrics.metric import Metric
from selpred.render.tables import Row
from selpred.stats.changes import FEW_RUNS, RECENT

_MOST_SENTENCES = 12


def short_commit(commit: str) -> str:
    return commit[:8] if re.fullmatch("[0-9a-f]{13,}", commit) else commit


def _subject(change: Row) -> str:
    series = "" if change["series"] is None else f"{change['series']}: "
    cohort = f" in {cohort_name(change)}" if change["cohort_key"] else ""
    return f"{series}{change['metric']}{cohort}"


def _sentence(change: Row) -> str:
    sentence = (
        f"{_subject(change)} got {change['change']} at {change['run']}: {change['size']:+.3g}."
    )
    if change["earliest"] != change["latest"]:
        sentence += f" It may have been anywhere from {change['earliest']} to {change['latest']}."
    before, after = change["commit_before"], change["commit_after"]
    if before and before == after:
        return f"{sentence} The commit stayed {short_commit(before)}."
    if before and after:
        return f"{sentence} Commits: {short_commit(before)}..{short_commit(after)}."
    commit = change["git_commit"]
    return f"{sentence} Its commit is {short_commit(commit)}." if commit else sentence


def of_series(name: str | None, changes: Sequence[Row], n_tested: int, metric: Metric) -> list[str]:
    series = "" if name is None else f"{name}: "
    if n_tested < 2:
        return [f"{series}No change could be looked for: that needs two runs on the same items."]
    sentences = []
    if not any(one["cohort_key"] is None and one["metric"] == metric.name for one in changes):
        overall = " overall" if changes else ""
        sentences.append(f"{series}No change in {metric.name}{overall} shows in {n_tested:,} runs.")
    sentences += map(_sentence, changes[:_MOST_SENTENCES])
    if more := changes[_MOST_SENTENCES:]:
        sentences.append(f"{series}{counted(len(more), 'more change')}; --format json lists all.")
    return sentences


def failure(change: Row, newest: str, is_guard: bool) -> str:
    since = "" if change["run"] == newest else f", as it has been since {change['run']}"
    sentence = f"{_subject(change)} is worse in {newest} than before{since}: {change['size']:+.3g}."
    return f"{sentence} To allow answering less, pass --answered-only." if is_guard else sentence


def cut_short(newest: str, sizes: Sequence[int]) -> list[str]:
    """A run that stopped early shows no fall, but only for lack of rows."""
    usual = median_low(sizes[-1 - RECENT : -1])
    sentence = (
        f"the newest run, {quoted(newest)}, scored only {counted(sizes[-1], 'row')}, where those "
        f"before it scored {usual:,}. Rerun it, or accept that with --answered-only."
    )
    return [sentence] if 2 * sizes[-1] < usual else []


def scope(runs: Sequence[Facts], grows: bool, line: RunSeries, metric: Metric) -> list[str]:
    """What the tests of a series rest on."""
    if not line.tested:
        return []
    notes = []
    if grows:
        how = "compare each item with itself in other runs"
        if line.cores:
            later = f", and up to {line.cores[-1]:,} in later runs" if len(line.cores) > 1 else ""
            how = f"use the {line.cores[0]:,} rows that nearly all runs have{later}"
        notes.append(
            f"The runs differ in their items. Each estimate is on the run's own, so it can move "
            f"with them; the tests {how}."
        )
    if rest := [quoted(run.run) for at, run in enumerate(runs) if at not in line.tested]:
        notes.append(f"Not tested, with too few rows or no {metric.name}: {listing(rest, 4)}.")
    if len(line.tested) < FEW_RUNS:
        notes.append(
            f"With fewer than {FEW_RUNS} runs in a series, only a large step can show. "
            "`selpred compare` tests two runs."
        )
    return notes
