"""Every Eval Ever: one run for each model, evaluation and result of a samples file."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selpred.errors import InputError, UsageError, counted, listing, quoted, suggestion
from selpred.ingest.formats.json_stream import json_records, read_json
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.grades import MOST_CREDIT, graded, limit_hit, why_no_reply
from selpred.ingest.logs.keys import Keys, Origin
from selpred.ingest.logs.logprobs import answer_in
from selpred.ingest.logs.reconciliation import LoggedScores
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun
from selpred.ingest.logs.values import (
    as_count,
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

FORMAT = "every-eval-ever"

_ORIGINS = {**TEXTS, "metadata.": Origin.SAMPLE}
_KNOWN_VERSION = re.compile(r"(?:instance_level_eval_)?0\.[23](?:\.\d+)?")
_SAMPLES = "_samples"
_IS_CORRECT = "is_correct"
_TOKENS = ("input_tokens", "output_tokens", "reasoning_tokens", "total_tokens")
# What its converters keep of other harnesses' bookkeeping.
_CONVERTED = ("epoch", "stop_reason", "filter", "lm_eval_metrics")
_HASHES = ("doc_hash", "prompt_hash", "target_hash")


@dataclass
class _Result:
    log: LogRun
    # Its entry among the totals, if there is one.
    entry: dict[str, Any]
    # Its scores are no credits: an error rate, or on another scale.
    unfit: bool
    logged: LoggedScores = field(default_factory=LoggedScores)
    repeats: Counter[str] = field(default_factory=Counter)


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    files = _files(source)
    for samples, totals in files:
        stem = samples.stem.removesuffix(_SAMPLES)
        with Collector(Keys(samples.name, options, _ORIGINS)) as collector:
            results = _read_samples(samples, totals, collector, options)
            collector.finish()
            fit = _fit(samples, results)
            # A name has only the parts in which the file's runs differ.
            varying = [n for n in range(3) if len({key[n] for key in results}) > 1]
            for key, result in fit.items():
                parts = [storable(key[n] or "none") for n in varying]
                info = result.log.info
                if options.run:
                    info.part = "/".join([stem] * (len(files) > 1) + parts) or None
                else:
                    info.name = "/".join([stem, *parts])
                _describe(result, key, totals, options)
                yield from result.log.batches(stem, ())


def _files(first: Source) -> list[tuple[Source, dict[str, Any]]]:
    """Each samples file once, with its totals. Totals with no samples are usual, and skipped."""
    found: dict[object, tuple[Source, dict[str, Any]]] = {}
    for source in (first, *first.siblings):
        path = source.path
        if source.suffix == ".json" and b'"sample_id"' not in source.head(1 << 16):
            path = _beside(source, f"{source.stem}{_SAMPLES}.jsonl")
            if path is None:
                continue
        if (identity := path and path.resolve()) not in found:
            samples = source if path == source.path or path is None else Source(path)
            totals = _beside(samples, f"{samples.stem.removesuffix(_SAMPLES)}.json")
            found[identity] = samples, _totals(Source(totals)) if totals and totals != path else {}
    if not found:
        raise InputError(
            f"{first.name} holds only totals, and has no {first.stem}{_SAMPLES}.jsonl beside it.",
            "Download its samples file too, if it has one.",
        )
    return list(found.values())


def _beside(source: Source, name: str) -> Path | None:
    paths = [source.path.with_name(name + end) for end in ("", ".gz")] if source.path else []
    return next((path for path in paths if path.is_file()), None)


def _totals(source: Source) -> dict[str, Any]:
    with source.open_utf8() as stream:
        return _versioned(read_json(stream, source.name), source.name)


def _versioned(value: Any, place: str) -> dict[str, Any]:
    record = record_at(value, place, "the record")
    version = as_text(record.get("schema_version")) or ""
    if not _KNOWN_VERSION.fullmatch(version):
        raise InputError(
            f"{place}: schema_version is {quoted(version)}, and only 0.2 and 0.3 of Every Eval "
            "Ever are known.",
            "Convert it to 0.3, or read it as a plain table with --map correct=COLUMN.",
        )
    return record


def _read_samples(
    source: Source, totals: dict[str, Any], collector: Collector, options: IngestOptions
) -> dict[tuple[str | None, ...], _Result]:
    results: dict[tuple[str | None, ...], _Result] = {}
    metrics: dict[str, None] = {}
    count = 0
    with source.open_utf8() as stream:
        for _, line, value in json_records(stream, source.name):
            row, count = _versioned(value, f"{source.name}, line {line:,}"), count + 1
            names = ("model_id", "evaluation_name", "evaluation_result_id")
            key = tuple(as_text(row.get(name)) for name in names)
            if key not in results:
                own = [key[2], key[2].partition(":")[0]] if key[2] else []
                metrics |= dict.fromkeys(own)
                if options.scorer not in (None, _IS_CORRECT, *own):
                    continue
                entry = _entry(totals, key)
                info = RunInfo(source.name, FORMAT, dataset=storable(key[1] or source.stem))
                unfit = options.scorer != _IS_CORRECT and _is_no_credit(entry)
                results[key] = _Result(LogRun(collector, info, options), entry, unfit)
            _add(results[key], row, line, options)
    expected = as_count(dig(totals, "detailed_evaluation_results", "total_rows"))
    if expected and count < expected:
        raise InputError(
            f"{source.name} was cut short: it has {count:,} of {counted(expected, 'row')}.",
            "Download it again. To import what is there, move it away from its file of totals.",
        )
    if options.scorer and not results:
        raise UsageError(
            f"--scorer: {source.name} has no result {quoted(options.scorer)}.",
            suggestion(options.scorer, [*metrics, _IS_CORRECT], "Results"),
        )
    return results


def _entry(totals: dict[str, Any], key: tuple[str | None, ...]) -> dict[str, Any]:
    entries = [entry for entry in list_at(totals, "evaluation_results") if isinstance(entry, dict)]
    same = [e for e in entries if key[2] in (None, e.get("evaluation_result_id"))]
    if len(same) > 1:
        same = [entry for entry in same if entry.get("evaluation_name") == key[1]]
    return same[0] if len(same) == 1 else {}


def _is_no_credit(entry: dict[str, Any]) -> bool:
    return dig(entry, "metric_config", "lower_is_better") is True


def _add(result: _Result, row: dict[str, Any], line: int, options: IngestOptions) -> None:
    place = f"{result.log.info.source}, line {line:,}"
    item = identifier(row.get("sample_id"), place, "sample_id")
    evaluation = record_at(row.get("evaluation"), place, "evaluation")
    metadata, error = object_at(row, "metadata"), as_text(row.get("error"))
    value = evaluation.get(_IS_CORRECT if options.scorer == _IS_CORRECT else "score")
    if value == -1 and dig(result.entry, "metric_config", "has_unknown_level"):
        value = None
    number = float(value) if isinstance(value, bool) else as_number(value)
    is_beyond = number is not None and (number < 0 or number > MOST_CREDIT)
    if is_beyond and f"{number:g}" not in options.grade:
        result.unfit = True
    if result.unfit:
        return
    output, ended = _output(row), metadata.get("stop_reason")
    refused = "refusal" in (error or "").partition("\n")[0].lower()
    reason = why_no_reply(None if error else output, ended, refused=refused)
    status, credit = graded(value, place, options, reason=reason)
    if error and not reason:
        status, credit = "error", None
    result.logged.add(value)
    epoch = as_count(metadata.get("epoch"))
    repeat = epoch - 1 if epoch else result.repeats[item]
    if not epoch:
        result.repeats[item] += 1
    final = [a for a in list_at(row, "answer_attribution") if dig(a, "is_terminal")]
    prediction = as_text(dig(final[-1], "extracted_value")) if final else answer_in(output)
    reference = dig(row, "input", "reference")
    truth = reference[0] if isinstance(reference, list) and len(reference) == 1 else reference
    theirs = {k: v for k, v in metadata.items() if k not in _CONVERTED and k not in _HASHES}
    latency = dig(row, "performance", "latency_ms") or dig(row, "performance", "generation_time_ms")
    measures = {name: dig(row, "token_usage", name) for name in _TOKENS}
    measures["latency_s"] = (as_number(latency) or math.nan) / 1000
    asked = dig(row, "input", "raw")
    outcome = Outcome(item, status, line, repeat, None, prediction, None, credit)
    result.log.add(
        outcome._replace(
            truth=None if isinstance(truth, list) else as_text(truth),
            extras=flattened("metadata.", theirs),
        ),
        {"input": asked, "output": output, "error": error},
        question=[asked, dig(row, "input", "choices") or None] if asked else None,
        reason=reason if status == "abstained" else None,
        cut_off=limit_hit(ended),
        measures=measures,
    )


def _output(row: dict[str, Any]) -> str | None:
    """The reply of a single turn, which 0.2 gives as text; or the model's last message."""
    raw = dig(row, "output", "raw")
    if raw is not None:
        return as_text(dig(raw, 0) if isinstance(raw, list) else raw)
    said = [m.get("content") for m in list_at(row, "messages") if dig(m, "role") == "assistant"]
    return as_text(said[-1]) or None if said else None


def _fit(
    source: Source, results: dict[tuple[str | None, ...], _Result]
) -> dict[tuple[str | None, ...], _Result]:
    fit = {key: result for key, result in results.items() if not result.unfit}
    if unfit := [key[2] or key[1] for key in results if key not in fit]:
        cause = f"the scores of {listing(unfit)} are not credits from 0 to 1, with 1 the best"
        remedy = f"Pass --scorer {_IS_CORRECT} to use that field, or --grade VALUE=CREDIT."
        if not fit:
            raise InputError(f"{source.name}: {cause}.", remedy)
        next(iter(fit.values())).log.info.notes.append(f"Left out, as {cause}. {remedy}")
    return fit


def _describe(
    result: _Result, key: tuple[str | None, ...], totals: dict[str, Any], options: IngestOptions
) -> None:
    log, entry = result.log, result.entry
    score = _IS_CORRECT if options.scorer == _IS_CORRECT else "score"
    log.info.columns = {"sample_id": "item", f"evaluation.{score}": "correct"}
    log.info.columns |= {"answer_attribution": "prediction", "input.reference": "truth"}
    time = entry.get("evaluation_timestamp") or totals.get("evaluation_timestamp")
    log.info.manifest = {
        "model": key[0],
        "task": key[1],
        "run_id": as_text(totals.get("evaluation_id")),
        "created_at": utc_time(as_number(time) or time),
        "scorer": key[2] or score,
        "harness": as_text(dig(totals, "eval_library", "name")),
        "harness_version": as_text(dig(totals, "eval_library", "version")),
        "config": settings(dig(entry, "generation_config", "generation_args")),
    }
    figure = as_number(dig(entry, "score_details", "score"))
    if figure is not None and dig(entry, "metric_config", "metric_unit") == "percent":
        figure /= 100
    metric = as_text(dig(entry, "metric_config", "metric_name")) or key[2] or "score"
    log.reconcile(metric, figure, result.logged.mean, log.tally.counting_rules())
