"""A results or samples file: one run for each task and filter, and for each group of tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from selpred.errors import InputError, listing
from selpred.ingest.formats.json_stream import json_records, read_json
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs import tasks
from selpred.ingest.logs.keys import Keys
from selpred.ingest.logs.lm_eval import figures, files, groups
from selpred.ingest.logs.lm_eval.samples import ORIGINS, FilterRun, read_samples
from selpred.ingest.logs.rows import Collector
from selpred.ingest.logs.values import object_at, record_at, storable
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch


def companions(source: Source) -> Iterable[Path]:
    return files.samples_beside(source).values()


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    with source.open_utf8() as stream:
        first = next(json_records(stream, source.name))
    is_samples = "doc_id" in record_at(first.value, source.name, "the first record")
    with Collector(Keys(source.name, options, ORIGINS)) as collector:
        reader = _read_samples if is_samples else _read_results
        yield from reader(source, collector, options)


def _read_samples(source: Source, collector: Collector, options: IngestOptions) -> Iterator[Batch]:
    task, time = files.task_and_time(source)
    beside = Source(path) if (path := files.results_beside(source)) else None
    results = beside and _results(beside)
    runs = read_samples(source, task, results, collector, options)
    _settle(source, runs, results, time, collector, options)
    for run in runs:
        info = run.log.info
        if beside and not options.run:
            # The name that it gets through its results file, so that it is stored once.
            info.name = f"{beside.stem}/{info.part}"
        info.part = storable(run.filter) if len(runs) > 1 and not info.name else None
        yield from run.log.batches(source.stem, tasks.other_metrics(run))


def _read_results(source: Source, collector: Collector, options: IngestOptions) -> Iterator[Batch]:
    results, paths = _results(source), files.samples_beside(source)
    if not paths:
        raise InputError(
            f"{source.name} holds only totals, and has no samples file of the same time beside it.",
            "Run the harness with --log_samples and keep its file names, or import a samples file.",
        )
    runs = []
    for task, path in paths.items():
        samples = Source(path, encoding=options.encoding)
        runs += read_samples(samples, task, results, collector, options)
    if lacking := [task for task in object_at(results, "configs") if task not in paths]:
        runs[0].log.info.notes.append(
            f"Other tasks of its results file have no samples file: {listing(lacking)}."
        )
    _settle(source, runs, results, files.time_of(source), collector, options)
    suites = list(groups.groups_of(source.name, results, runs))
    for run in runs:
        batches = run.log.batches(source.stem, tasks.other_metrics(run))
        for group in (group for group in suites if run in group.runs):
            batches = group.suite.including(run.log, batches, group.tags(run))
        yield from batches
    for group in suites:
        groups.finish(group, results, options.run or source.stem)


def _results(source: Source) -> Any:
    with source.open_utf8() as stream:
        return read_json(stream, source.name)


def _settle(
    source: Source,
    runs: list[FilterRun],
    results: Any,
    time: str | None,
    collector: Collector,
    options: IngestOptions,
) -> None:
    """Give each run its part, manifest and reconciliation."""
    collector.finish()
    tasks.settle_scorer(source.name, runs, options)
    filters = Counter(run.task for run in runs)
    grouped = groups.grouped_tasks(results)
    for run in runs:
        if run.task in grouped:
            # So that --by task and --macro task can be asked of all of a file's runs at once.
            run.log.tags["task"] = storable(run.task)
        info = run.log.info
        info.part = storable((run.task or "") + f"/{run.filter}" * (filters[run.task] > 1))
        figures.describe(run, results, time)
        figures.reconcile(run, results)
