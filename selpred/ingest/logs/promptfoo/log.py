"""Results of promptfoo, as JSON or JSON Lines: one run per prompt and provider."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from selpred.errors import InputError, UsageError, counted, quoted, suggestion
from selpred.ingest.formats.json_stream import JsonWalk, json_records
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.keys import Keys, Origin
from selpred.ingest.logs.promptfoo import results
from selpred.ingest.logs.promptfoo.identities import FORMAT, Items, Tests
from selpred.ingest.logs.promptfoo.results import GRADER_FAILED, OVERALL
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun
from selpred.ingest.logs.values import (
    as_count,
    as_number,
    as_text,
    check_version,
    dig,
    list_at,
    object_at,
    record_at,
    settings,
    storable,
    utc_time,
)
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

_ORIGINS = {
    **TEXTS,
    "vars.": Origin.TEXT,
    "testCase.metadata.": Origin.SAMPLE,
    "response.metadata.": Origin.SAMPLE,
}
# In an export, and in a file that is only the export's summary.
_ROWS = (("results", "results"), ("results",))
# These grow with the number of tests too, so they are passed over piece by piece.
_BULK = (
    *(("results", "table", "body"), ("results", "repeatStability", "groups")),
    *(("table", "body"), ("repeatStability", "groups"), ("config", "tests"), ("traces",)),
)
_VERSION = 3


@dataclass
class _PromptRun:
    log: LogRun
    items: Items
    provider: dict[str, Any]
    prompt_id: Any
    passed: int = 0
    score: float = 0.0
    unasserted: int = 0

    @property
    def name(self) -> str:
        return storable(
            as_text(self.provider.get("label") or self.provider.get("id")) or "provider"
        )


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    document: dict[str, Any] = {}
    return read_results(source, options, enumerate(_rows(source, document), 1), document, "result")


def read_results(
    source: Source,
    options: IngestOptions,
    rows: Iterable[tuple[int, Any]],
    document: dict[str, Any],
    unit: str,
) -> Iterator[Batch]:
    """`rows` has each result with its place in `unit`; `document` is complete after the last."""
    runs: dict[int, _PromptRun] = {}
    scores, tests = dict.fromkeys(OVERALL), Tests()
    with Collector(Keys(source.name, options, _ORIGINS)) as collector:
        for number, value in rows:
            place = f"{source.name}, {unit} {number:,}"
            row = record_at(value, place, "the result")
            index = as_count(row.get("promptIdx"))
            if index is None:
                raise InputError(
                    f"{place}: promptIdx is missing, or not a whole number.",
                    "Export the results with a newer promptfoo.",
                )
            if index not in runs:
                log = LogRun(collector, RunInfo(source.name, FORMAT, place_unit=unit), options)
                provider = object_at(row, "provider")
                runs[index] = _PromptRun(log, Items(tests), provider, row.get("promptId"))
            scores.update(dict.fromkeys(object_at(row, "namedScores")))
            _add(runs[index], row, number, place, options)
        check_version(source.name, FORMAT, dig(document, "results", "version"), _VERSION)
        if not runs:
            raise InputError(f"{source.name} holds no result.", "Run the evaluation again.")
        if options.scorer and options.scorer not in scores:
            raise UsageError(
                f"--scorer: {source.name} has no score {quoted(options.scorer)}.",
                suggestion(options.scorer, scores, "Scores"),
            )
        collector.finish()
        scorer, dataset = options.scorer or "success", tests.dataset()
        for index, part in _parts(runs).items():
            run = runs[index]
            run.log.info.part, run.log.info.dataset = part, dataset
            _describe(run, document, index, scorer)
            _reconcile(run, object_at(document, "results", "prompts", index, "metrics"), scorer)
            renamed = run.items.renamed()
            for batch in run.log.batches(source.stem, [name for name in scores if name != scorer]):
                yield replace(batch, fields=batch.fields.with_columns(renamed))


def _rows(source: Source, document: dict[str, Any]) -> Iterator[Any]:
    """The results. What else the file holds is put into `document`, laid out as an export."""
    with source.open_utf8() as stream:
        walk = JsonWalk(stream, source.name, (*_ROWS, *_BULK))
        is_bare = source.head(4096).lstrip().startswith(b"[")
        try:
            if not is_bare:
                yield from (element.value for element in walk if element.path in _ROWS)
        except InputError:
            if "promptIdx" not in object_at(walk.rest):
                raise
    if is_bare or "promptIdx" in object_at(walk.rest):
        with source.open_utf8() as stream:
            yield from (element.value for element in json_records(stream, source.name))
    elif dig(walk.rest, "results") == []:
        document["results"] = walk.rest
    else:
        document.update(object_at(walk.rest))


def _add(
    run: _PromptRun, row: dict[str, Any], number: int, place: str, options: IngestOptions
) -> None:
    item, repeat = run.items.identify(row, place)
    status, credit, reason = results.grade_of(row, place, options)
    run.passed += row.get("success") is True
    run.score += as_number(row.get("score") or 0) or 0.0
    run.unasserted += status == "unscored" and not results.has_assertions(row)
    output = results.text_at(row, "response", "output")
    run.log.add(
        Outcome(item, status, number, repeat, None, output, None, credit, results.extras_of(row)),
        {
            "input": results.text_at(row, "prompt", "raw"),
            "output": output,
            "error": row.get("error"),
        },
        dig(row, "response", "logProbs"),
        question=results.variables_of(row),
        reason=reason,
        cut_off=results.cut_off_of(row),
        measures=results.measures_of(row),
    )


def _parts(runs: dict[int, _PromptRun]) -> dict[int, str]:
    """The provider, and the prompt's number where a provider has several."""
    names = {index: re.sub(r"[@\s]+", "_", runs[index].name) for index in sorted(runs)}
    totals, numbers, parts = Counter(names.values()), Counter[str](), {}
    for index, name in names.items():
        numbers[name] += 1
        parts[index] = name if totals[name] == 1 else f"{name}/prompt_{numbers[name]}"
    return parts


def _describe(run: _PromptRun, document: Any, index: int, scorer: str) -> None:
    info = run.log.info
    info.columns = {run.items.key: "item"}
    info.columns |= {storable(scorer): "correct", "response.output": "prediction"}
    info.manifest = {
        "model": run.name,
        "provider": run.provider.get("id"),
        "generation": _provider_settings(run, document),
        "task": dig(document, "config", "description"),
        "run_id": document.get("evalId"),
        "created_at": utc_time(dig(document, "results", "timestamp")),
        "scorer": scorer,
        "prompt_index": index,
        "prompt_id": run.prompt_id,
        "harness_version": dig(document, "metadata", "promptfooVersion"),
        "tags": settings(dig(document, "config", "tags")),
    }
    if run.items.key == "testIdx":
        info.notes.append(
            "Its tests have no vars, so they are known by their position. Only those with the same "
            "assertions and the same filled-in prompt count as repeats."
        )


def _provider_settings(run: _PromptRun, document: Any) -> dict[str, Any]:
    for provider in list_at(document, "config", "providers"):
        if run.name == (dig(provider, "label") or dig(provider, "id")):
            return settings(dig(provider, "config"))
    return {}


def _reconcile(run: _PromptRun, metrics: dict[str, Any], scorer: str) -> None:
    def figure(*path: str) -> float:
        number = as_number(dig(metrics, *path))
        return math.nan if number is None else number

    statuses, rows = run.log.statuses, run.log.statuses.total()
    tests = figure("testPassCount") + figure("testFailCount")
    tests += figure("testErrorCount") if "testErrorCount" in metrics else 0
    rules = []
    if scorer not in OVERALL:
        name, recomputed = f"mean {scorer}", None
        weights = "namedScoreWeights" if "namedScoreWeights" in metrics else "namedScoresCount"
        total, count = figure("namedScores", scorer), figure(weights, scorer)
    else:
        name, recomputed = "pass rate", run.passed / rows
        total, count = figure("testPassCount"), tests
        if scorer == "score":
            name, recomputed, total = "mean score", run.score / rows, figure("score")
        if statuses["error"]:
            rules.append(f"scores {counted(statuses['error'], 'provider error')} as 0")
        if run.unasserted:
            rules.append(f"passes {counted(run.unasserted, 'test')} with no assertion")
    if abstained := statuses["abstained"]:
        rules.append(f"scores {counted(abstained, 'abstention')} as wrong")
    if ungraded := run.log.tally.reasons["unscored", GRADER_FAILED]:
        rules.append(f"holds {counted(ungraded, 'failure')} of a grader against the model")
    if not metrics and scorer in OVERALL:
        # JSON Lines and CSV have no totals, but each row has promptfoo's own verdict.
        name, total, count = f"{name} over its rows", recomputed or 0.0, 1
    elif tests > rows:
        rules.append(f"covers {tests:,.0f} results, of which the file holds {rows:,}")
    run.log.reconcile(name, total / count if count else None, recomputed, rules)
