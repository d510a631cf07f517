"""Results of promptfoo, as JSON or JSON Lines: one run per prompt and provider."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from selpred.errors import InputError, UsageError, counted, quoted, suggestion
from selpred.ingest.formats.json_stream import Element, JsonWalk, json_records
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.keys import Keys, Origin
from selpred.ingest.logs.rows import Collector, Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun, graded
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
    storable,
    utc_time,
)
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import Batch, RunInfo

FORMAT = "promptfoo"

_ORIGINS = {
    **TEXTS,
    "vars.": Origin.TEXT,
    "testCase.metadata.": Origin.SAMPLE,
    "response.metadata.": Origin.SAMPLE,
}
_ROWS = ("results", "results")
# These grow with the number of tests too, so they are passed over piece by piece.
_BULK = (
    ("results", "table", "body"),
    ("results", "repeatStability", "groups"),
    ("config", "tests"),
    ("traces",),
)
_PROVIDER_ERROR = 2
_OVERALL = ("success", "score")


@dataclass
class _PromptRun:
    log: LogRun
    provider: str
    prompt_id: Any
    passed: int = 0
    score: float = 0.0
    unasserted: int = 0
    seen: Counter[str] = field(default_factory=Counter)


def read(source: Source, options: IngestOptions) -> Iterator[Batch]:
    runs: dict[int, _PromptRun] = {}
    scores = dict.fromkeys(_OVERALL)
    document: dict[str, Any] = {}
    tests: dict[str, bytes] = {}
    with Collector(Keys(source.name, options, _ORIGINS)) as collector:
        for number, (_, _, value) in enumerate(_rows(source, document), 1):
            place = f"{source.name}, result {number:,}"
            row = record_at(value, place, "the result")
            index = as_count(row.get("promptIdx"))
            if index is None:
                raise InputError(
                    f"{place}: promptIdx is missing, or not a whole number.",
                    "Export the results with a newer promptfoo.",
                )
            if index not in runs:
                info = RunInfo(source.name, FORMAT, place_unit="result")
                provider = dig(row, "provider", "label") or dig(row, "provider", "id")
                name = storable(as_text(provider) or "provider")
                runs[index] = _PromptRun(
                    LogRun(collector, info, options), name, row.get("promptId")
                )
            scores.update(dict.fromkeys(object_at(row, "namedScores")))
            _add(runs[index], row, number, place, options, tests)
        if not runs:
            raise InputError(f"{source.name} holds no result.", "Run the evaluation again.")
        if options.scorer and options.scorer not in scores:
            raise UsageError(
                f"--scorer: {source.name} has no score {quoted(options.scorer)}.",
                suggestion(options.scorer, scores, "Scores"),
            )
        collector.finish()
        scorer = options.scorer or "success"
        dataset = _dataset(tests)
        for index, part in _parts(runs).items():
            run = runs[index]
            run.log.info.part, run.log.info.dataset = part, dataset
            _describe(run, document, index, scorer)
            _reconcile(run, object_at(document, "results", "prompts", index, "metrics"), scorer)
            yield from run.log.batches(source.stem, [name for name in scores if name != scorer])


def _rows(source: Source, document: dict[str, Any]) -> Iterator[Element]:
    """The result rows. What else the file holds is put into `document`."""
    with source.open_utf8() as stream:
        walk = JsonWalk(stream, source.name, (_ROWS, *_BULK))
        is_bare = source.head(4096).lstrip().startswith(b"[")
        try:
            if not is_bare:
                yield from (element for element in walk if element.path == _ROWS)
        except InputError:
            if "promptIdx" not in object_at(walk.rest):
                raise
    if is_bare or "promptIdx" in object_at(walk.rest):
        with source.open_utf8() as stream:
            yield from json_records(stream, source.name)
    else:
        document.update(object_at(walk.rest))


def _add(
    run: _PromptRun,
    row: dict[str, Any],
    number: int,
    place: str,
    options: IngestOptions,
    tests: dict[str, bytes],
) -> None:
    variables = object_at(row, "testCase", "vars") or object_at(row, "vars")
    digest = _digest({k: v for k, v in variables.items() if not k.startswith("__")})
    if row.get("repeatGroupId") is not None:
        item = identifier(row["repeatGroupId"], place, "repeatGroupId")
        repeat = as_count(row.get("repeatIndex", 0))
    else:
        # testIdx changes with each repeat, so the inputs are all that identifies a test.
        item = digest.hex()
        repeat = as_count(row.get("repeatIndex", run.seen[item]))
        run.seen[item] += 1
    if repeat is None:
        raise InputError(f"{place}: repeatIndex is not a whole number from 0.", "Fix it.")
    tests[item] = min(digest, tests.get(item, digest))
    status, credit = _status(row, place, options)
    run.passed += row.get("success") is True
    run.score += as_number(row.get("score") or 0) or 0.0
    run.unasserted += status == "unscored" and not _has_assertions(row)
    extras = flattened("vars.", variables)
    extras.update(flattened("testCase.metadata.", dig(row, "testCase", "metadata")))
    extras.update(flattened("response.metadata.", dig(row, "response", "metadata")))
    output = as_text(dig(row, "response", "output"))
    texts = {"input": dig(row, "prompt", "raw"), "output": output, "error": row.get("error")}
    outcome = Outcome(item, status, number, repeat, None, output, None, credit, extras)
    run.log.add(outcome, texts, dig(row, "response", "logProbs"))


def _status(row: dict[str, Any], place: str, options: IngestOptions) -> tuple[str, float | None]:
    # `error` alone says nothing: it also holds the reason for a failed assertion.
    if "failureReason" in row:
        failed = as_count(row["failureReason"]) == _PROVIDER_ERROR
    else:
        failed = bool(row.get("error")) and not row.get("gradingResult")
    if failed:
        return "error", None
    if not _has_assertions(row):
        return "unscored", None
    scorer = options.scorer or "success"
    value = row.get(scorer) if scorer in _OVERALL else dig(row, "namedScores", scorer)
    return graded(value, place, options)


def _has_assertions(row: dict[str, Any]) -> bool:
    if list_at(row, "testCase", "assert") or list_at(row, "gradingResult", "componentResults"):
        return True
    # An export may leave out the test and its grading, and only an assertion can fail.
    stripped = not object_at(row, "testCase") and not object_at(row, "gradingResult")
    return stripped or row.get("success") is False


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()[:8]


def _dataset(tests: dict[str, bytes]) -> str:
    """Test ids are positions, so only files with the same tests in the same places may pair."""
    if all(item == digest.hex() for item, digest in tests.items()):
        return FORMAT
    return f"{FORMAT}-{_digest({item: d.hex() for item, d in tests.items()}).hex()[:8]}"


def _parts(runs: dict[int, _PromptRun]) -> dict[int, str]:
    """The provider, and the prompt's number where a provider has several."""
    names = {index: re.sub(r"[@\s]+", "_", runs[index].provider) for index in sorted(runs)}
    totals, numbers, parts = Counter(names.values()), Counter[str](), {}
    for index, name in names.items():
        numbers[name] += 1
        parts[index] = name if totals[name] == 1 else f"{name}/prompt_{numbers[name]}"
    return parts


def _describe(run: _PromptRun, document: Any, index: int, scorer: str) -> None:
    info = run.log.info
    info.columns = {"repeatGroupId" if not run.seen else "testCase.vars": "item"}
    info.columns |= {storable(scorer): "correct", "response.output": "prediction"}
    info.manifest = {
        "model": run.provider,
        "task": dig(document, "config", "description"),
        "run_id": document.get("evalId"),
        "created_at": utc_time(dig(document, "results", "timestamp")),
        "scorer": scorer,
        "prompt_index": index,
        "prompt_id": run.prompt_id,
        "harness_version": dig(document, "metadata", "promptfooVersion"),
    }


def _reconcile(run: _PromptRun, metrics: dict[str, Any], scorer: str) -> None:
    def figure(*path: str) -> float:
        number = as_number(dig(metrics, *path))
        return math.nan if number is None else number

    statuses, rows = run.log.statuses, run.log.statuses.total()
    tests = figure("testPassCount") + figure("testFailCount")
    tests += figure("testErrorCount") if "testErrorCount" in metrics else 0
    rules = []
    if scorer not in _OVERALL:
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
    if not metrics and scorer in _OVERALL:
        # JSON Lines has no totals, but each row has promptfoo's own verdict.
        name, total, count = f"{name} over its rows", recomputed or 0.0, 1
    elif tests > rows:
        rules.append(f"covers {tests:,.0f} results, of which the file holds {rows:,}")
    run.log.reconcile(name, total / count if count else None, recomputed, rules)
