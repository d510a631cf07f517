"""One result of promptfoo: a test's run on one prompt and provider."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from selpred.ingest.logs.grades import graded, limit_hit, why_no_reply
from selpred.ingest.logs.values import (
    as_amount,
    as_count,
    as_text,
    dig,
    flattened,
    list_at,
    object_at,
)
from selpred.ingest.options import IngestOptions

OVERALL = ("success", "score")
FAILED_ASSERTION, PROVIDER_ERROR = 1, 2
GRADER_FAILED = "grader_failed"

# Without `graderError`, as in a CSV or an older file, only the grader's reason tells.
_GRADER_FAULT = re.compile(r"API (?:call )?error\b|Could not extract JSON from llm-rubric")
_STRIPPED = re.compile(r"\[(?:output|prompt) stripped\]")


def variables_of(row: dict[str, Any]) -> dict[str, Any]:
    """The test's inputs, without promptfoo's own."""
    variables = object_at(row, "testCase", "vars") or object_at(row, "vars")
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def text_at(row: dict[str, Any], *path: str) -> str | None:
    text = as_text(dig(row, *path))
    return None if text and _STRIPPED.fullmatch(text) else text


def grade_of(
    row: dict[str, Any], place: str, options: IngestOptions
) -> tuple[str, float | None, str | None]:
    """The status, the credit and the reason."""
    # `error` alone says nothing: it also holds the reason for a failed assertion.
    if "failureReason" in row:
        failed = as_count(row["failureReason"]) == PROVIDER_ERROR
    else:
        failed = bool(row.get("error")) and not row.get("gradingResult")
    if failed:
        return "error", None, None
    if not has_assertions(row):
        return "unscored", None, None
    scorer = options.scorer or "success"
    value = row.get(scorer) if scorer in OVERALL else dig(row, "namedScores", scorer)
    reason = None if value is None else _reason(row, scorer)
    return *graded(value, place, options, reason=reason), reason


def has_assertions(row: dict[str, Any]) -> bool:
    if list_at(row, "testCase", "assert") or list_at(row, "gradingResult", "componentResults"):
        return True
    # An export may leave out the test and its grading, and only an assertion can fail.
    stripped = not object_at(row, "testCase") and not object_at(row, "gradingResult")
    return stripped or row.get("success") is False


def _reason(row: dict[str, Any], scorer: str) -> str | None:
    # Even where another assertion failed: to keep only such tests would lower the pass rate.
    if any(map(_is_grader_fault, _gradings(row.get("gradingResult"), scorer))):
        return GRADER_FAILED
    response = object_at(row, "response")
    refused = response.get("isRefusal") is True
    return why_no_reply(response.get("output"), response.get("finishReason"), refused=refused)


def _gradings(grading: Any, scorer: str) -> Iterator[Any]:
    """The assertions' results that the score rests on. A set of assertions holds others."""
    counts = scorer in OVERALL or dig(grading, "assertion", "metric") == scorer
    if counts:
        yield grading
    for part in list_at(grading, "componentResults"):
        yield from _gradings(part, OVERALL[0] if counts else scorer)


def _is_grader_fault(grading: Any) -> bool:
    if dig(grading, "metadata", "graderError"):
        return True
    reason = as_text(dig(grading, "reason")) or ""
    return dig(grading, "pass") is False and bool(_GRADER_FAULT.match(reason))


def extras_of(row: dict[str, Any]) -> dict[str, Any]:
    extras = flattened("vars.", object_at(row, "testCase", "vars") or row.get("vars"))
    extras.update(flattened("testCase.metadata.", dig(row, "testCase", "metadata")))
    # The status and headers of the HTTP response say nothing of the answer.
    own = {k: v for k, v in object_at(row, "response", "metadata").items() if k != "http"}
    return extras | flattened("response.metadata.", own)


def cut_off_of(row: dict[str, Any]) -> str | None:
    return limit_hit(dig(row, "response", "finishReason"))


def measures_of(row: dict[str, Any]) -> dict[str, Any]:
    """The provider's own, without the graders'. promptfoo writes 0 for a cost that it lacks."""
    response = object_at(row, "response")
    usage = object_at(response, "tokenUsage")
    is_cached = response.get("cached") is True
    cost = response.get("cost", row.get("cost") or None)
    # For a cached response, the row's time is that of the cache.
    latency = response.get("latencyMs", None if is_cached else row.get("latencyMs"))
    tokens = {
        "input_tokens": usage.get("prompt"),
        "output_tokens": usage.get("completion"),
        "reasoning_tokens": dig(usage, "completionDetails", "reasoning"),
        "total_tokens": usage.get("total"),
        "cost": cost,
    }
    known = {name: amount for name, amount in tokens.items() if amount or not is_cached}
    milliseconds = as_amount(latency)
    return known | {"latency_s": milliseconds and milliseconds / 1000}
