"""The replies in one record: a Batch line, a raw response, or a user's row that holds one."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from selpred.errors import InputError, quoted
from selpred.ingest.logs.logprobs import answer_in
from selpred.ingest.logs.values import as_count, as_text, dig, list_at, object_at

NO_RESPONSE = "no response"

_OBJECTS = (None, "chat.completion", "text_completion", "response")
# A response's own keys. Any other key beside them is the user's.
_BODY_KEYS = """
    object created created_at completed_at model choices output output_text usage error
    service_tier system_fingerprint prompt_logprobs prompt_token_ids kv_transfer_params
    prompt_filter_results timings incomplete_details instructions max_output_tokens max_tool_calls
    parallel_tool_calls previous_response_id prompt_cache_key prompt_cache_retention reasoning
    safety_identifier store temperature text tool_choice tools top_logprobs top_p truncation user
    background billing frequency_penalty presence_penalty seed
    access_programs conversation image input_transformations moderation prompt_cache_diagnostics
    prompt_cache_options tool_usage
""".split()  # noqa: SIM905
# The names of chat and legacy completions, then those of the Responses API.
_USAGE = {
    "input_tokens": (("prompt_tokens",), ("input_tokens",)),
    "output_tokens": (("completion_tokens",), ("output_tokens",)),
    "reasoning_tokens": (
        ("completion_tokens_details", "reasoning_tokens"),
        ("output_tokens_details", "reasoning_tokens"),
    ),
    "total_tokens": (("total_tokens",),),
    "cost": (("cost",),),
}
_FENCE = re.compile(r"\A\s*```(?:json)?|```\s*\Z")
_NOT_THE_ANSWER = re.compile(r"confiden|probab|reason|expla|rationale|thought", re.IGNORECASE)


class Reply(NamedTuple):
    # None where the record has log-probabilities alone.
    text: str | None = None
    logprobs: Any = None
    repeat: int = 0
    refused: bool = False
    # Its finish reason.
    ending: Any = None
    error: str | None = None


class Record(NamedTuple):
    replies: list[Reply]
    body: dict[str, Any]
    # The keys that are not the API's.
    own: dict[str, Any]


def holds_reply(record: Any) -> bool:
    """Whether a record shows this format, which a script's own record of a failure does not."""
    return isinstance(record, dict) and (_is_batch_line(record) or _body_key(record) is not None)


def parsed(record: dict[str, Any], place: str) -> Record:
    if _is_batch_line(record):
        return _batch_line(record, place)
    key = _body_key(record)
    if key is None:
        return Record([Reply(error=_error(record) or NO_RESPONSE)], {}, _without(record, "error"))
    if key == "logprobs":
        text = "".join(as_text(token) or "" for token in list_at(record, key, "tokens"))
        reply = Reply(record.get("text", text) or None, record[key])
        return Record([reply], {}, _without(record, key))
    if key:
        return Record(_replies(record[key], place), record[key], _without(record, key))
    # Where a user's row has only a part of a response, keys such as `model` are theirs.
    theirs = _BODY_KEYS if "object" in record else ("choices", "output", "usage")
    status = ["status"] if record.get("object") == "response" else []
    # A response's own id differs in every run.
    own = _without(record, *theirs, *status, *(["id"] if "custom_id" in record else []))
    return Record(_replies(record, place), record, own)


def measures(body: dict[str, Any]) -> dict[str, Any]:
    usage = body.get("usage")
    found = ((name, dig(usage, *path)) for name, paths in _USAGE.items() for path in paths)
    return {name: value for name, value in found if value is not None}


def short_answer(text: str | None) -> str | None:
    """The answer in a reply, which may be structured output with one field besides its reasons.

    >>> [short_answer(text) for text in ("Answer: B", '{"why_reason": "...", "label": "spam"}')]
    ['B', 'spam']
    """
    bare = _FENCE.sub("", text or "").strip()
    if not bare.startswith("{"):
        return answer_in(text)
    try:
        fields = json.loads(bare)
    except (ValueError, RecursionError):
        return answer_in(text)
    values = [value for name, value in fields.items() if not _NOT_THE_ANSWER.search(name)]
    return answer_in(as_text(values[0]) if len(values) == 1 else text)


def _is_batch_line(record: dict[str, Any]) -> bool:
    if "custom_id" not in record:
        return False
    response = record.get("response", "")
    if isinstance(response, dict):
        return "status_code" in response or "body" in response
    return (response is None and "error" in record) or {"method", "url", "body"} <= record.keys()


def _body_key(record: dict[str, Any]) -> str | None:
    """Where the response is; "" for the record itself."""
    if _is_body(record):
        return ""
    if isinstance(dig(record, "logprobs", "token_logprobs"), list):
        return "logprobs"
    return next((key for key, value in record.items() if _is_body(value)), None)


def _is_body(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    choice = object_at(value, "choices", 0)
    return (
        isinstance(choice.get("message"), dict)
        or ("text" in choice and ("finish_reason" in choice or "logprobs" in choice))
        or value.get("object") in (*_OBJECTS[1:], "chat.completion.chunk")
        or any(
            dig(entry, "type") == "message" and "content" in entry
            for entry in list_at(value, "output")
        )
    )


def _batch_line(record: dict[str, Any], place: str) -> Record:
    if "response" not in record:
        raise InputError(
            f"{place} is a request of a batch, not its result.",
            "Import the batch's output file, and give the truths with --truth.",
        )
    body, code = object_at(record, "response", "body"), dig(record, "response", "status_code")
    # The line's `id` differs in every batch.
    own = _without(record, "id", "response", "error")
    error = _error(record) or _error(body) or (code not in (None, 200, "200") and f"status {code}")
    if error or record["response"] is None:
        return Record([Reply(error=error or NO_RESPONSE)], {}, own)
    return Record(_replies(body, place), body, own)


def _replies(body: dict[str, Any], place: str) -> list[Reply]:
    if body.get("object") not in _OBJECTS:
        raise _no_reply(place, body)
    if error := _error(body):
        return [Reply(error=error)]
    if isinstance(body.get("choices"), list):
        choices = [_choice(choice, n, place) for n, choice in enumerate(body["choices"])]
        return choices or [Reply("")]
    if not isinstance(body.get("output"), list):
        raise _no_reply(place, body)
    if body.get("status") in ("failed", "cancelled", "queued", "in_progress"):
        return [Reply(error=body["status"])]
    messages = [entry for entry in body["output"] if dig(entry, "type") == "message"]
    # Earlier messages are remarks between tool calls.
    parts = list_at(messages[-1], "content") if messages else []
    ended = dig(body, "incomplete_details", "reason")
    refused = any(dig(part, "refusal") for part in parts)
    logprobs = [token for part in parts for token in list_at(part, "logprobs")]
    return [Reply(_text(parts), logprobs, 0, refused, ended)]


def _choice(choice: Any, position: int, place: str) -> Reply:
    if not (isinstance(dig(choice, "message"), dict) or isinstance(dig(choice, "text"), str)):
        raise _no_reply(place, {})
    content = dig(choice, "message", "content") or choice.get("text")
    content = content or dig(choice, "message", "tool_calls", 0, "function", "arguments")
    ended, index = choice.get("finish_reason"), as_count(choice.get("index"))
    return Reply(
        _text(content) if isinstance(content, list) else as_text(content) or "",
        choice.get("logprobs"),
        position if index is None else index,
        bool(dig(choice, "message", "refusal")),
        ended,
        "error" if ended == "error" else None,
    )


def _text(parts: list[Any]) -> str:
    return "".join(as_text(dig(part, "text")) or "" for part in parts)


def _error(holder: dict[str, Any]) -> str | None:
    error = holder.get("error")
    return as_text(dig(error, "message") or error) if error else None


def _without(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def _no_reply(place: str, body: dict[str, Any]) -> InputError:
    kind = body.get("object")
    what = "has no reply" if kind in _OBJECTS else f"is of the kind {quoted(as_text(kind))}"
    return InputError(
        f"{place}: the response {what}.",
        "Save whole chat completions, legacy completions or Responses, one to a line.",
    )
