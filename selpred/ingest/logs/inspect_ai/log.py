"""Logs of Inspect AI, as .eval or .json: one run, with an outcome per sample and epoch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

from selpred.errors import InputError, quoted
from selpred.ingest.formats.json_stream import EACH, JsonWalk
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.inspect_ai import scores
from selpred.ingest.logs.inspect_ai.samples import ORIGINS, SampleMapping
from selpred.ingest.logs.inspect_ai.scores import Score
from selpred.ingest.logs.keys import Keys
from selpred.ingest.logs.rows import Collector
from selpred.ingest.logs.runs import LogRun
from selpred.ingest.logs.values import (
    as_text,
    check_version,
    dig,
    identifier,
    list_at,
    object_at,
    settings,
    storable,
    utc_time,
)
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

FORMAT = "inspect"

# Of the log format, not of the package.
_VERSION = 2
_ARRAYS = (("samples",), ("reductions", EACH, "samples"))

# Starts a pass over the samples.
Samples = Callable[[], Generator[Any]]


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    with opened_run(source, options) as (run, batches):
        if not run.statuses:
            raise InputError(
                f"{source.name}: the log holds no sample.",
                "Run the task again without --no-log-samples, or wait for its first samples.",
            )
        yield from batches


@contextlib.contextmanager
def opened_run(source: Source, options: IngestOptions) -> Iterator[tuple[LogRun, Iterator[Batch]]]:
    """The log's run, which may have no outcome, and its batches."""
    keys = Keys(source.name, options, ORIGINS)
    with Collector(keys) as collector, _opened(source) as (header, samples):
        check_version(source.name, "Inspect", dig(header, "version"), _VERSION)
        task = identifier(dig(header, "eval", "task"), source.name, "eval.task")
        score, choices = _choose_score(source.name, header, samples, options.scorer)
        keys.cluster = _cluster(header, score)
        run = LogRun(collector, RunInfo(source.name, FORMAT, place_unit="sample"), options)
        mapping = SampleMapping(run, header, score, options)
        for number, sample in enumerate(samples(), 1):
            mapping.add(sample, number)
        if dig(header, "eval", "eval_set_id"):
            run.tags["task"] = task
        if run.statuses:
            collector.finish()
            _describe(run.info, header, task, score)
            mapping.figure.reconcile(run, header, score)
        others = [choice for choice in choices if choice != score and not choice.is_confidence]
        yield run, run.batches(source.stem, others)


def header_of(source: Source) -> Any:
    with _opened(source) as (header, _):
        return header


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[tuple[Any, Samples]]:
    if not source.head(2).startswith(b"PK"):
        yield _json_header(source), lambda: _json_samples(source)
        return
    from selpred.ingest.logs.inspect_ai.archive import open_archive

    with open_archive(source) as archive:
        headers = [n for n in ("header.json", "_journal/start.json") if n in archive.members]
        if not headers:
            raise InputError(
                f"{source.name}: the archive has no header.json, so it is not an Inspect log.",
                "Use the log as Inspect wrote it.",
            )
        yield archive.read(headers[0]), archive.samples


def _json_header(source: Source) -> Any:
    with source.open_utf8() as stream:
        walk = JsonWalk(stream, source.name, _ARRAYS)
        for _ in walk:
            # Inspect writes the header first; only a reordered or failed log is read to its end.
            if {"status", "eval", "plan", "results"} <= walk.rest.keys():
                break
        return walk.rest


def _json_samples(source: Source) -> Generator[Any]:
    with source.open_utf8() as stream:
        for path, _, sample in JsonWalk(stream, source.name, _ARRAYS):
            if path == ("samples",):
                yield sample


def _choose_score(
    source: str, header: Any, samples: Samples, wanted: str | None
) -> tuple[Score, list[Score]]:
    """The score to read, and the choices seen up to the first sample that has it."""
    choices: list[Score] = []
    leading = scores.leading_scorer(header)
    with contextlib.closing(samples()) as each:
        for sample in each:
            choices += [c for c in scores.choices_in(sample) if c not in choices]
            best = scores.preferred(header, wanted, choices)
            if best and (wanted or leading in (None, *(choice.scorer for choice in best))):
                break
    best = scores.preferred(header, wanted, choices)
    if wanted and choices and not best:
        raise scores.unknown_scorer(source, wanted, choices)
    return best[0] if best else Score(wanted or as_text(leading) or "score"), choices


def _cluster(header: Any, score: Score) -> str | None:
    """The metadata key by which the log's own standard error is clustered."""
    for figure in list_at(header, "results", "scores"):
        if dig(figure, "scorer") == score.scorer:
            for metric in object_at(figure, "metrics").values():
                if isinstance(key := dig(metric, "params", "cluster"), str):
                    return key
    return None


def _describe(info: RunInfo, header: Any, task: str, score: Score) -> None:
    spec = object_at(header, "eval")
    status = as_text(dig(header, "status")) or "started"
    info.dataset = task
    info.columns = {"id": "item", "epoch": "repeat", storable(f"scores.{score}"): "correct"}
    info.columns |= {"score.answer": "prediction", "sample.target": "truth"}
    ids = [as_text(spec[key]) or "" for key in ("run_id", "task_id") if key in spec]
    info.manifest = {
        "model": spec.get("model"),
        "task": task,
        "run_id": spec.get("eval_id") or "/".join(ids) or None,
        "created_at": utc_time(spec.get("created")),
        "git_commit": dig(spec, "revision", "commit"),
        "git_dirty": dig(spec, "revision", "dirty"),
        "status": status,
        "scorer": str(score),
        "task_version": spec.get("task_version"),
        "task_args": settings(spec.get("task_args")),
        "model_args": settings(spec.get("model_args")),
        "solver": [as_text(dig(step, "solver")) for step in list_at(header, "plan", "steps")],
        "eval_set_id": spec.get("eval_set_id"),
        "metadata": settings(spec.get("metadata")),
        "harness_version": dig(spec, "packages", "inspect_ai"),
        "dataset_name": dig(spec, "dataset", "name"),
        "config": settings(spec.get("config")),
        "generation": settings(spec.get("model_generate_config"))
        | settings(dig(header, "plan", "config")),
    }
    sample_ids = list_at(spec, "dataset", "sample_ids")
    if dig(spec, "dataset", "shuffled") and sample_ids[:3] == [1, 2, 3]:
        info.notes.append(
            "The ids seem to have been given after the dataset was shuffled, so they pair only "
            "with a log that was shuffled in the same way."
        )
    if status != "success":
        info.notes.append(f"The log's status is {quoted(status)}, so samples may be missing.")
