"""Logs of Inspect AI, as .eval or .json: one run, with an outcome per sample and epoch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

from selpred.errors import InputError, quoted
from selpred.ingest.formats.json_stream import EACH, JsonWalk
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.inspect_ai import scores
from selpred.ingest.logs.inspect_ai.scores import LogFigure, Score
from selpred.ingest.logs.keys import Keys, Origin
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun, graded
from selpred.ingest.logs.values import (
    as_count,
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

FORMAT = "inspect"

_ORIGINS = {**TEXTS, "metadata.": Origin.SAMPLE, "score.metadata.": Origin.SCORER}
_ARRAYS = (("samples",), ("reductions", EACH, "samples"))

# Starts a pass over the samples.
Samples = Callable[[], Generator[Any]]


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    keys = Keys(source.name, options, _ORIGINS)
    with Collector(keys) as collector, _opened(source) as (header, samples):
        task = identifier(dig(header, "eval", "task"), source.name, "eval.task")
        score, choices = _choose_score(source.name, header, samples, options.scorer)
        keys.cluster = _cluster(header, score)
        run = LogRun(collector, RunInfo(source.name, FORMAT, place_unit="sample"), options)
        figure = LogFigure()
        for number, sample in enumerate(samples(), 1):
            _add(run, figure, sample, number, score, options)
        if not run.statuses:
            raise InputError(
                f"{source.name}: the log holds no sample.",
                "Run the task again without --no-log-samples, or wait for its first samples.",
            )
        collector.finish()
        _describe(run.info, header, task, score)
        figure.reconcile(run, header, score)
        yield from run.batches(source.stem, [choice for choice in choices if choice != score])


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
                f"{source.name}: the archive has no header.json, so it is no Inspect log.",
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
            if best and (wanted or leading in (None, best[0].scorer)):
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


def _add(
    run: LogRun, figure: LogFigure, sample: Any, number: int, score: Score, options: IngestOptions
) -> None:
    place = f"{run.info.source}, sample {number:,}"
    item = identifier(record_at(sample, place, "the sample").get("id"), place, "id")
    place += f" (id {quoted(item)})"
    epoch = as_count(sample.get("epoch", 1))
    if not epoch:
        raise InputError(f"{place}: the epoch is not a whole number from 1.", "Fix it.")
    value = score.value(sample)
    logged = object_at(scores.scores_of(sample), score.scorer)
    if sample.get("error"):
        status, credit = "error", None
    else:
        status, credit = graded(value, place, options, scores.WORDS)
    figure.add(item, value, status, credit)
    target = sample.get("target")
    truth = as_text(target[0] if isinstance(target, list) and len(target) == 1 else target)
    answer = as_text(logged.get("answer"))
    extras = flattened("metadata.", sample.get("metadata"))
    extras.update(flattened("score.metadata.", logged.get("metadata")))
    texts = {
        "input": sample.get("input"),
        "output": _completion(sample),
        "explanation": logged.get("explanation"),
        "error": dig(sample, "error", "message"),
    }
    if options.keep_text:
        texts |= {"answer": answer, "target": truth}
    logprobs = dig(sample, "output", "choices", 0, "logprobs", "content")
    outcome = Outcome(item, status, number, epoch - 1, None, answer, truth, credit, extras)
    run.add(outcome, texts, logprobs)


def _completion(sample: dict[str, Any]) -> str | None:
    """The final answer's text, without the model's reasoning."""
    content = dig(sample, "output", "completion")
    content = content or dig(sample, "output", "choices", 0, "message", "content")
    parts = [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    attachments = object_at(sample, "attachments")
    texts = [
        as_text(attachments.get(part.removeprefix("attachment://"), part)) or ""
        for part in parts
        if isinstance(part, str)
    ]
    return "\n".join(texts) or None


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
