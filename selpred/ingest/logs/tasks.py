"""What the harnesses that run many tasks share: which metric is the score, and runs as suites."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from selpred.errors import UsageError, listing, quoted, suggestion
from selpred.ingest.logs.runs import LogRun
from selpred.ingest.logs.suites import Suite
from selpred.ingest.logs.values import storable
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

# A number from 0 to 1 may as well be an error rate, so only these are taken unasked.
_CREDIT_NAME = re.compile(
    r"(?:^|[_-])(?:(?:acc|accuracy|match|p?q?em|f1|pass|correct(?:ness)?|mc\d)(?:$|[_@:])"
    r"|(?:maj|avg)(?:@|_at_))"
)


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
    credits = (name for name in metrics if _CREDIT_NAME.search(name))
    return next((name for name in (stated, *usual, *credits) if name in metrics), None)


def batches(
    runs: Sequence[TaskRun], groups: Sequence[TaskGroup], options: IngestOptions
) -> Iterator[Batch]:
    """Call after the collector's `finish`, with each run described and reconciled."""
    if options.scorer and runs and all(run.scorer != options.scorer for run in runs):
        metrics = dict.fromkeys(name for run in runs for name in run.metrics)
        raise UsageError(
            f"--scorer: {runs[0].log.info.source} has no per-item metric {quoted(options.scorer)}.",
            suggestion(options.scorer, metrics, "Metrics"),
        )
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
        if run.scorer is None:
            info.notes.append(
                "No per-item metric is known to be a credit, so every row is unscored. --scorer "
                f"picks one from: {listing(run.metrics)}."
            )
        elif options.scorer not in (None, run.scorer):
            info.notes.append(f"This task has no {options.scorer}, so that is not its score.")
        others = [name for name in run.metrics if run.scorer not in (None, name)]
        made = run.log.batches(run.name, others)
        suite = suites.get(id(run))
        yield from (
            suite.including(run.log, made, {"task": run.task}, f"{run.task}/") if suite else made
        )
    for group in groups:
        suite = suites[id(group.members[0])]
        suite.reconcile(group.metric, group.figure, group.rules)
        suite.finish(options.run or group.name)


def _name(info: RunInfo, name: str, part: str | None, options: IngestOptions) -> None:
    if options.run:
        info.part = part and storable(part)
    else:
        info.name = storable(name)
