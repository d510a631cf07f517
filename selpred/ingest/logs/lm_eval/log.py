"""Output of lm-evaluation-harness: one run per task and filter."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selpred.errors import InputError, UsageError, counted, listing, quoted, suggestion
from selpred.ingest.formats.json_stream import json_records, read_json
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.keys import Keys, Origin
from selpred.ingest.logs.lm_eval import files as names
from selpred.ingest.logs.lm_eval.choices import choice_of
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun, graded
from selpred.ingest.logs.values import (
    as_number,
    as_text,
    dig,
    flattened,
    identifier,
    list_at,
    object_at,
    record_at,
    settings,
    storable,
    utc_time,
)
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

FORMAT = "lm-eval"

_ORIGINS = {**TEXTS, "doc.": Origin.DOCUMENT}
_USUAL_METRICS = ("acc", "exact_match", "acc_norm")
# A number from 0 to 1 may as well be an error rate, so only these are taken unasked.
_CREDIT_NAME = re.compile(r"(?:^|_)(?:acc|accuracy|match|em|f1|pass|correct|verify|mc\d)(?:$|[_@])")
_NOT_METRICS = frozenset(("doc_id", "target", "filter", "doc_hash", "prompt_hash", "target_hash"))
_MISSED = "[invalid]"


@dataclass
class _TaskRun:
    log: LogRun
    task: str | None
    filter: str
    metric: str | None
    metrics: list[str]
    # The sum and count of the scores as logged.
    total: float = 0.0
    scored: int = 0
    # Rows whose logged score is not what the likeliest choice earns.
    at_odds: int = 0
    first_id: Any = None


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    with Collector(Keys(source.name, options, _ORIGINS)) as collector:
        with source.open_utf8() as stream:
            first = next(json_records(stream, source.name))
        is_samples = "doc_id" in record_at(first.value, source.name, "the first record")
        if is_samples:
            task, time = names.task_and_time(source)
            beside = names.results_beside(source)
            results = None if beside is None else _results(Source(beside))
            runs = _read_samples(source, task, collector, options)
        else:
            time, results = names.time_of(source), _results(source)
            runs = _read_beside(source, results, collector, options)
        collector.finish()
        if options.scorer and not any(run.metric == options.scorer for run in runs):
            metrics = dict.fromkeys(name for run in runs for name in run.metrics)
            raise UsageError(
                f"--scorer: {source.name} has no per-item metric {quoted(options.scorer)}.",
                suggestion(options.scorer, metrics, "Metrics"),
            )
        for run in runs:
            info = run.log.info
            filters = [run.filter] if sum(other.task == run.task for other in runs) > 1 else []
            part = storable("/".join([run.task or "", *filters]))
            if not is_samples:
                info.part = part
            elif results is not None and not options.run:
                # The name that it gets through its results file, so that it is stored once.
                info.name = f"results_{time}/{part}"
            elif filters:
                info.part = storable(run.filter)
            _describe(run, results, time)
            if options.scorer not in (None, run.metric):
                info.notes.append(f"This task has no {options.scorer}, so that is not its score.")
            _reconcile(run, results)
            others = [name for name in run.metrics if run.metric not in (None, name)]
            yield from run.log.batches(source.stem, others)


def companions(source: Source) -> Iterable[Path]:
    return names.samples_beside(source).values()


def _results(source: Source) -> Any:
    with source.open_utf8() as stream:
        return read_json(stream, source.name)


def _read_beside(
    source: Source, results: Any, collector: Collector, options: IngestOptions
) -> list[_TaskRun]:
    files = names.samples_beside(source)
    if not files:
        raise InputError(
            f"{source.name} holds only totals, and has no samples_<task>_<time>.jsonl beside it.",
            "Run lm-eval with --log_samples and keep its file names, or import a samples file.",
        )
    runs = []
    for task, path in files.items():
        runs += _read_samples(Source(path, encoding=options.encoding), task, collector, options)
    if lacking := [task for task in object_at(results, "configs") if task not in files]:
        runs[0].log.info.notes.append(
            f"Other tasks of its results file have no samples file: {listing(lacking)}."
        )
    return runs


def _read_samples(
    source: Source, task: str | None, collector: Collector, options: IngestOptions
) -> list[_TaskRun]:
    runs: dict[str, _TaskRun] = {}
    with source.open_utf8() as stream:
        for _, line, value in json_records(stream, source.name):
            row = record_at(value, f"{source.name}, line {line:,}", "the row")
            name = as_text(row.get("filter"))
            if name is None:
                name = _unnamed_filter(runs, row)
            if name not in runs:
                log = LogRun(collector, RunInfo(source.name, FORMAT), options)
                # Without its task's name, a file pairs with those that start with its document.
                log.info.dataset = storable(task or f"lm-eval-{_hash_of(row) or source.stem}")
                metrics = _metrics(row)
                runs[name] = _TaskRun(log, task, name, _metric(row, metrics, options), metrics)
            _add(runs[name], row, line, options)
    if not runs:
        raise InputError(f"{source.name} holds no sample.", "Remove it, or run the task again.")
    return list(runs.values())


def _unnamed_filter(runs: dict[str, _TaskRun], row: dict[str, Any]) -> str:
    """Old files write one filter's rows after another's, so a new one starts where ids restart."""
    if not runs:
        return "filter_1"
    last = list(runs.values())[-1]
    return f"filter_{len(runs) + 1}" if row.get("doc_id") == last.first_id else last.filter


def _hash_of(row: dict[str, Any]) -> str:
    return (as_text(row.get("doc_hash")) or "")[:12]


def _metrics(row: dict[str, Any]) -> list[str]:
    named = [name for name in list_at(row, "metrics") if isinstance(name, str)]
    names = named or sorted(row.keys() - _NOT_METRICS)
    return [name for name in names if name in row and _score(row[name]) is not None]


def _score(value: Any) -> float | None:
    return float(value) if isinstance(value, bool) else as_number(value)


def _metric(row: dict[str, Any], metrics: list[str], options: IngestOptions) -> str | None:
    if options.scorer in metrics:
        return options.scorer
    usual = [name for name in _USUAL_METRICS if name in metrics]
    credits = [n for n in metrics if _CREDIT_NAME.search(n) and 0 <= (_score(row[n]) or 0) <= 1]
    return next(iter(usual + credits), None)


def _add(run: _TaskRun, row: dict[str, Any], line: int, options: IngestOptions) -> None:
    place = f"{run.log.info.source}, line {line:,}"
    doc_id = identifier(row.get("doc_id"), place, "doc_id")
    if not run.log.statuses:
        run.first_id = row["doc_id"]
    value = row.get(run.metric) if run.metric else None
    status, credit = graded(value, place, options)
    if status != "unscored" and (logged := _score(value)) is not None:
        run.total += logged
        run.scored += 1
    extras = flattened("doc.", row.get("doc"))
    prompt = dig(row, "arguments", "gen_args_0", "arg_0") or dig(row, "arguments", 0, 0)
    texts = {"input": prompt}
    prediction, truth = None, as_text(row.get("target"))
    if choice := choice_of(row, run.metric, place):
        prediction, truth = choice.prediction, choice.truth
        extras.update(choice.signals)
        if credit in (0, 1) and prediction and truth:
            run.at_odds += (prediction == truth) != credit
    elif isinstance(answer := dig(row, "filtered_resps", 0), str):
        prediction, texts["output"] = answer, dig(row, "resps", 0, 0)
        if answer == _MISSED and credit == 0:
            status, credit = graded(answer, place, options, {_MISSED: "abstained"})
        if options.keep_text:
            texts |= {"answer": answer, "target": truth}
    item = f"{run.task}/{doc_id}" if run.task else doc_id
    # An item's group is locked, so a run whose document differs under this id is refused.
    group = f"doc_hash:{digest}" if (digest := _hash_of(row)) else None
    run.log.add(Outcome(item, status, line, 0, group, prediction, truth, credit, extras), texts)


def _describe(run: _TaskRun, results: Any, time: str | None) -> None:
    info, task = run.log.info, run.task or ""
    info.columns = {"doc_id": "item", "doc_hash": "group", "filtered_resps": "prediction"}
    info.columns["row.target"] = "truth"
    info.manifest = {
        "model": dig(results, "model_name") or dig(results, "config", "model"),
        "task": run.task,
        "run_id": time,
        "created_at": utc_time(dig(results, "date")),
        "git_commit": dig(results, "git_hash"),
        "filter": run.filter,
        "scorer": run.metric,
        "task_version": dig(results, "versions", task),
        "harness_version": dig(results, "lm_eval_version"),
        "num_fewshot": dig(results, "n-shot", task),
        "config": settings(dig(results, "config")),
        "log_metrics": settings(dig(results, "results", task)),
    }
    if run.metric is None:
        info.notes.append(
            "No per-item metric is known to be a credit, so every row is unscored. --scorer picks "
            f"one from: {listing(run.metrics)}."
        )
        return
    info.columns[storable(run.metric)] = "correct"
    if run.at_odds:
        info.notes.append(
            f"On {counted(run.at_odds, 'row')} the logged score is not that of the likeliest "
            "choice. The logged score is used."
        )


def _reconcile(run: _TaskRun, results: Any) -> None:
    figures = object_at(results, "results", run.task or "")
    name = f"{run.metric},{run.filter}"
    if name not in figures and run.filter.removeprefix("filter_").isdecimal():
        # Unnamed filters come in the order of their figures.
        names = [key for key in figures if key.startswith(f"{run.metric},")]
        name = dig(names, max(int(run.filter.removeprefix("filter_")[:6]) - 1, 0)) or name
    rules = []
    if count := run.log.statuses["abstained"]:
        rules.append(f"scores {counted(count, 'abstention')} ({_MISSED}) as wrong")
    read = run.log.statuses.total()
    expected = dig(results, "n-samples", run.task or "", "effective")
    if isinstance(expected, int) and expected > read:
        run.log.info.notes.append(
            f"The samples file was cut short: it holds {read:,} of {counted(expected, 'document')}."
        )
        rules.append(f"also covers the {counted(expected - read, 'document')} that the file lacks")
    recomputed = run.total / run.scored if run.scored else None
    run.log.reconcile(name, figures.get(name), recomputed, rules)
