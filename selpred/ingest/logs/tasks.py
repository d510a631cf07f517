"""What the harnesses that run many tasks share: which metric is the score, and runs as suites."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from selpred.errors import UsageError, listing, quoted, suggestion
from selpred.ingest.logs.runs import LogRun
from selpred.ingest.logs.suites import Suite
from selpred.ingest.logs.values import storable
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

# A number from 0 to 1 may as well be an error rate, so only these are taken unasked.
CREDIT_NAME = re.compile(
    r"(?:^|[_-])(?:(?:acc|accuracy|match|p?q?em|f1|pass|correct(?:ness)?|verify|mc\d)(?:$|[_@:])"
    r"|(?:maj|avg)(?:@|_at_))"
)


class Scored(Protocol):
    """A run with several per-item metrics, one of which is its score."""

    log: LogRun
    scorer: str | None

    @property
    def metrics(self) -> Collection[str]: ...


@dataclass
class TaskRun:
    log: LogRun
    # Its whole name, unless --run gives one, and what tells it from the others of its import.
    name: str
    part: str
    task: str
    # The per-item metrics, and which of them is the score.
    metrics: Collection[str] = ()
    scorer: str | None = None


@dataclass
class TaskGroup:
    """Runs that are also stored as one, with the harness's figure for them."""

    name: str
    part: str
    dataset: str
    metric: str
    figure: Any
    members: list[TaskRun] = field(default_factory=list)
    rules: Sequence[str] = ()


def scorer_among(metrics: Collection[str], usual: Iterable[str], stated: str | None) -> str | None:
    """The stated metric, else the first usual one, else one that is named like a credit."""
    credits = (name for name in metrics if CREDIT_NAME.search(name))
    return next((name for name in (stated, *usual, *credits) if name in metrics), None)


def settle_scorer(source: str, runs: Sequence[Scored], options: IngestOptions) -> None:
    """Refuse a --scorer that no run has, and note each run that lacks it, or any score."""
    if options.scorer and all(run.scorer != options.scorer for run in runs):
        metrics = dict.fromkeys(name for run in runs for name in (run.scorer, *run.metrics) if name)
        raise UsageError(
            f"--scorer: {source} has no per-item metric {quoted(options.scorer)}.",
            suggestion(options.scorer, metrics, "Metrics"),
        )
    for run in runs:
        notes = run.log.info.notes
        if run.scorer is None:
            remedy = f" --scorer picks one from: {listing(run.metrics)}." if run.metrics else ""
            notes.append(
                f"No per-item metric is known to be a credit, so every row is unscored.{remedy}"
            )
        elif options.scorer not in (None, run.scorer):
            notes.append(f"This task has no {options.scorer}, so that is not its score.")


def other_metrics(run: Scored) -> list[str]:
    return [name for name in run.metrics if run.scorer not in (None, name)]


def batches(
    runs: Sequence[TaskRun], groups: Sequence[TaskGroup], options: IngestOptions
) -> Iterator[Batch]:
    """Call after the collector's `finish`, with each run described and reconciled."""
    if runs:
        settle_scorer(runs[0].log.info.source, runs, options)
    suites: dict[int, Suite] = {}
    for group in groups:
        first = group.members[0].log.info
        info = RunInfo(first.source, first.format, dataset=storable(group.dataset))
        info.manifest["task"] = group.dataset
        _name(info, group.name, group.part, options)
        suites |= dict.fromkeys(map(id, group.members), Suite(info))
    for run in runs:
        info = run.log.info
        _name(info, run.name, run.part if len(runs) > 1 else None, options)
        info.manifest["scorer"] = run.scorer
        made = run.log.batches(run.name, other_metrics(run))
        suite = suites.get(id(run))
        yield from (
            suite.including(run.log, made, {"task": run.task}, f"{run.task}/") if suite else made
        )
    for group in groups:
        suite = suites[id(group.members[0])]
        suite.reconcile(group.metric, group.figure, [*group.rules, *suite.tally.counting_rules()])
        suite.finish(options.run or group.name)


def _name(info: RunInfo, name: str, part: str | None, options: IngestOptions) -> None:
    if options.run:
        info.part = part and storable(part)
    else:
        info.name = storable(name)
