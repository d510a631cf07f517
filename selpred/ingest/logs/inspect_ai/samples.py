"""One sample of an Inspect AI log as an outcome."""

from __future__ import annotations

from typing import Any

from selpred.errors import InputError, quoted
from selpred.ingest.logs.grades import graded, limit_hit, why_no_reply
from selpred.ingest.logs.inspect_ai.scores import WORDS, LogFigure, Score, choices_in, scores_of
from selpred.ingest.logs.keys import Origin
from selpred.ingest.logs.rows import Outcome
from selpred.ingest.logs.runs import TEXTS, LogRun
from selpred.ingest.logs.values import (
    as_amount,
    as_count,
    as_text,
    dig,
    flattened,
    identifier,
    list_at,
    object_at,
    record_at,
)
from selpred.ingest.options import IngestOptions

_VALUE = "score.value."
ORIGINS = {
    **TEXTS,
    "metadata.": Origin.SAMPLE,
    **dict.fromkeys(("score.metadata.", _VALUE), Origin.SCORER),
}

# What Inspect's own scorers explained before a score had a reason.
_EXPLANATIONS = {
    "Scoring pattern not matched": "invalid_response_format",
    "Grade not found in model output": "grader_failed",
}
# These read the final reply. Another scorer may look at a sandbox, and need no reply at all.
_REPLY_SCORERS = {"answer", "choice", "exact", "f1", "includes", "match", "pattern"}
_REPLY_SCORERS |= {"model_graded_fact", "model_graded_qa"}
_INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")


class SampleMapping:
    """Adds a log's samples to its run, and to the recomputation of its figure."""

    def __init__(self, run: LogRun, header: Any, score: Score, options: IngestOptions) -> None:
        self.figure = LogFigure()
        self._run, self._score, self._options = run, score, options
        self._model = as_text(dig(header, "eval", "model"))
        config = object_at(header, "eval", "model_generate_config")
        self._max_tokens = as_count(
            (config | object_at(header, "plan", "config")).get("max_tokens")
        )

    def add(self, sample: Any, number: int) -> None:
        place = f"{self._run.info.source}, sample {number:,}"
        item = identifier(record_at(sample, place, "the sample").get("id"), place, "id")
        place += f" (id {quoted(item)})"
        epoch = as_count(sample.get("epoch", 1))
        if not epoch:
            raise InputError(f"{place}: the epoch is not a whole number from 1.", "Fix it.")
        value, output = self._score.value(sample), _completion(sample)
        logged = object_at(scores_of(sample), self._score.scorer)
        if sample.get("error") and not sample.get("invalidation"):
            status, credit, reason = "error", None, None
        else:
            reason = self._reason(sample, logged, value, output)
            status, credit = graded(value, place, self._options, WORDS, reason=reason)
        self.figure.add(item, value, status, credit, reason)
        target = sample.get("target")
        truth = as_text(target[0] if isinstance(target, list) and len(target) == 1 else target)
        answer = as_text(logged.get("answer"))
        texts = {
            "input": sample.get("input"),
            "output": output,
            "explanation": logged.get("explanation"),
            "error": dig(sample, "error", "message"),
        }
        if self._options.keep_text:
            texts |= {"answer": answer, "target": truth}
        extras = self._extras(sample, logged)
        self._run.add(
            Outcome(item, status, number, epoch - 1, None, answer, truth, credit, extras),
            texts,
            dig(sample, "output", "choices", 0, "logprobs", "content"),
            question=_question(sample),
            reason=reason,
            cut_off=_cut_off(sample, self._max_tokens),
            measures=self._measures(sample),
        )

    def _reason(self, sample: Any, logged: Any, value: Any, output: str | None) -> str | None:
        """The score's own reason, or the one that today's Inspect would have given."""
        if sample.get("invalidation"):
            return "invalidated"
        if stated := as_text(logged.get("reason") or dig(logged, "metadata", "unscored_reason")):
            return stated
        if dig(logged, "value", "not_attempted") == 1:
            return "not_attempted"
        if value not in ("I", "N", 0):
            return None
        needs_reply = "output" in sample and self._score.scorer in _REPLY_SCORERS
        if reason := why_no_reply(output or "" if needs_reply else None, _stop_reason(sample)):
            return reason
        explanation = as_text(logged.get("explanation")) or ""
        if self._score.scorer == "choice" and logged.get("answer") == "":
            return "invalid_response_format"
        known = (why for start, why in _EXPLANATIONS.items() if explanation.startswith(start))
        return next(known, "no_answer" if value == "N" else None)

    def _extras(self, sample: Any, logged: Any) -> dict[str, Any]:
        extras = flattened("metadata.", sample.get("metadata"))
        extras.update(flattened("score.metadata.", logged.get("metadata")))
        for other in choices_in(sample):
            is_part = other.scorer == self._score.scorer and isinstance(other.part, str)
            if other != self._score and (is_part or other.is_confidence):
                key = _VALUE + str(other.scorer if other.part is None else other.part)
                # The chosen scorer's own part wins over another scorer's of that name.
                if is_part or key not in extras:
                    extras[key] = other.value(sample)
                    self._run.percentages.update([key] * other.is_confidence)
        return extras

    def _measures(self, sample: Any) -> dict[str, Any]:
        """Of the evaluated model alone, where the log tells it from a grader."""
        usage = object_at(sample, "model_usage", self._model or "")
        usage = usage or object_at(sample, "output", "usage")
        is_only_model = len(object_at(sample, "model_usage")) == 1
        grader = object_at(sample, "role_usage", "grader") if is_only_model else {}

        def used(*names: str) -> float | None:
            known = [name for name in names if as_amount(usage.get(name)) is not None]
            own = [usage[name] - (as_amount(grader.get(name)) or 0) for name in known]
            return sum(own) if own else None

        return {
            "input_tokens": used(*_INPUT_TOKENS),
            **{name: used(name) for name in ("output_tokens", "reasoning_tokens", "total_tokens")},
            "cost": used("total_cost"),
            # The working time leaves out waits for a rate limit or a connection.
            "latency_s": sample.get("working_time", sample.get("total_time")),
        }


def _stop_reason(sample: Any) -> Any:
    return dig(sample, "output", "choices", 0, "stop_reason")


def _cut_off(sample: Any, max_tokens: int | None) -> str | None:
    if sample.get("limit"):
        return f"{as_text(dig(sample, 'limit', 'type')) or 'sample'}_limit"
    ending = _stop_reason(sample)
    # The provider for Hugging Face models gives no reason.
    if ending == "unknown" and max_tokens:
        used = as_count(dig(sample, "output", "usage", "output_tokens")) or 0
        return "max_tokens" if used >= max_tokens else None
    return limit_hit(ending)


def _question(sample: Any) -> str:
    """The input's text and the choices. A system message and the choices' order are settings."""
    given = sample.get("input")
    messages = given if isinstance(given, list) else [{"content": given}]
    texts = [_text(dig(m, "content"), sample) for m in messages if dig(m, "role") != "system"]
    choices = sorted(_text(as_text(choice), sample) for choice in list_at(sample, "choices"))
    return "\n".join(filter(None, (*texts, *choices)))


def _completion(sample: Any) -> str | None:
    """The final answer's text, without the model's reasoning."""
    content = dig(sample, "output", "completion")
    content = content or dig(sample, "output", "choices", 0, "message", "content")
    return _text(content, sample) or None


def _text(content: Any, sample: Any) -> str:
    """A message's text parts, long ones of which the sample keeps as attachments."""
    parts = [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    attachments = object_at(sample, "attachments")
    return "\n".join(
        as_text(attachments.get(part.removeprefix("attachment://"), part)) or ""
        for part in parts
        if isinstance(part, str)
    )
