"""Turn one output's token log-probabilities into signals, whichever tool wrote them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from selpred.ingest.logs.values import dig, list_at
from selpred.stats.raw_signals import (
    Floats,
    class_probabilities,
    numbers,
    of_token_records,
    softmax,
)

# The probability of the answer's own tokens: the product over them.
ANSWER_PROB = "answer_prob"

# Anything longer is prose, whose probability mostly measures its length.
_ANSWER_LENGTH, _ANSWER_WORDS = 40, 4
_LEAD = (
    r"(?:(?<!/)answer[\"'*_ ]{0,4}(?:is\b:?|[:=>])|\\boxed\{|####)(?:\\boxed\{|[\s\"'*_`$(\[]){0,8}"
)
_LEADS = re.compile(_LEAD, re.IGNORECASE)
_ANSWER_END = re.compile(r"[\n\"}<]|,? +confidence\b|\. ", re.IGNORECASE)
_THINKING = re.compile(r".*</think(?:ing)?>", re.DOTALL)
_STATED_LINE = re.compile(r"[\s,.;(*]+confidence\b[^\n]{0,30}\s*\Z", re.IGNORECASE)
# One word or number, perhaps in bold or quotes or with a final period; or a letter in brackets.
_DRESSED = re.compile(r"[\s*\"]*(?:\((?=[A-Z]\)))?(-?\w+(?:\.\d+)?)(?:(?<=\b[A-Z])\))?[\s*\".]*")
_END_TOKEN = re.compile(r"(?:<\|\w{1,20}\|>|</s>|<eos>|<end_of_turn>)\s*\Z")
# Tokenizers' own spellings of a space and a line break.
_SPACES = str.maketrans("\u0120\u2581\u010a", "  \n")


def token_signals(
    logprobs: Any, answer: str | None = None, output: str | None = None
) -> dict[str, float]:
    """`token_msp`, `token_pe`, `token_energy` and `answer_prob`, each where it has a value.

    `answer` is what was scored; without it, the answer is looked for in the tokens' text. `output`
    is that text, and is needed only where the tokens are bare numbers. Raises ValueError.

    >>> tokens = [{"token": "ANSWER:", "logprob": 0.0}, {"token": " B", "logprob": math.log(0.5)}]
    >>> token_signals(tokens)
    {'token_msp': 0.75, 'answer_prob': 0.5}
    """
    records = token_records(logprobs)
    signals = {name: float(values[0]) for name, values in of_token_records(records).items()}
    if own := records[_answer_tokens(records, answer, output)]:
        signals[ANSWER_PROB] = math.exp(min(sum(numbers(own, "logprob").tolist()), 0.0))
    return {name: value for name, value in signals.items() if not math.isnan(value)}


def likeliest_choice(scores: Floats) -> tuple[str, dict[str, float]]:
    """Its position as text, and the signals of the softmax over the choices' log-likelihoods."""
    _, signals = class_probabilities(softmax(scores)[None])
    return str(scores.argmax()), {name: float(values[0]) for name, values in signals.items()}


def token_records(logprobs: Any) -> list[Any]:
    """Any known layout as the OpenAI chat format's list of tokens, or as a list of numbers."""
    if isinstance(logprobs, Mapping):
        if "token_logprobs" in logprobs:
            return _from_parallel_lists(logprobs)
        if "chosenCandidates" in logprobs:
            return _from_candidates(logprobs)
        logprobs = logprobs.get("content", logprobs or None)
    if not isinstance(logprobs, list | None):
        raise ValueError("they are not a list of tokens")
    return logprobs or []


def answer_in(output: str | None) -> str | None:
    """The short answer in an output: what follows its last "Answer:" or the like, or all of it.

    >>> [answer_in(text) for text in ("So the answer is **B**.", '{"answer": "3.5"}', " Paris ")]
    ['B', '3.5', 'Paris']
    """
    text = output or ""
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    if leads := list(_LEADS.finditer(text)):
        rest = text[leads[-1].end() :]
        if "\\boxed{" in leads[-1][0]:
            text = _up_to_closing_brace(rest)
        else:
            text = _ANSWER_END.split(rest, maxsplit=1)[0].rstrip(" \r.,'*_`$")
            text = text.rstrip(")]") if not {"(", "["} & set(text) else text
    elif len(text) < 4 * _ANSWER_LENGTH:
        text = _STATED_LINE.sub("", text)
        text = plain[1] if (plain := _DRESSED.fullmatch(text)) else text
    text = text.strip()
    return text if _is_short(text) else None


def _is_short(text: str) -> bool:
    one_line = 0 < len(text) <= _ANSWER_LENGTH and "\n" not in text
    return one_line and len(text.split()) <= _ANSWER_WORDS


def _up_to_closing_brace(text: str) -> str:
    depths = accumulate((c == "{") - (c == "}") for c in text[: _ANSWER_LENGTH + 1])
    return next((text[:n] for n, depth in enumerate(depths) if depth < 0), "")


def _from_parallel_lists(logprobs: Mapping[str, Any]) -> list[Any]:
    """The legacy completions format."""
    values = token_records(logprobs["token_logprobs"])
    texts = list_at(logprobs, "tokens") or [None] * len(values)
    tops = list_at(logprobs, "top_logprobs") or [None] * len(values)
    if not len(texts) == len(values) == len(tops):
        raise ValueError("tokens, token_logprobs and top_logprobs differ in length")
    return [
        {"token": text, "logprob": value, "top_logprobs": _alternatives(top)}
        for text, value, top in zip(texts, values, tops, strict=True)
    ]


def _alternatives(top: Any) -> Any:
    return list(top.values()) if isinstance(top, dict) else top


def _from_candidates(result: Mapping[str, Any]) -> list[Any]:
    """Gemini's `logprobsResult`, whose JSON leaves out a log-probability of 0."""

    def logprob(candidate: Any) -> Any:
        return candidate.get("logProbability", 0.0) if isinstance(candidate, dict) else candidate

    return [
        {
            "token": dig(chosen, "token"),
            "logprob": logprob(chosen),
            "top_logprobs": list(map(logprob, list_at(result, "topCandidates", n, "candidates"))),
        }
        for n, chosen in enumerate(list_at(result, "chosenCandidates"))
    ]


def _answer_tokens(records: list[Any], answer: str | None, output: str | None) -> slice:
    pieces = [_spelling(record) for record in records]
    if not any(pieces):
        # With no text for each token, only an output that is all answer can be matched to them.
        alone = (output or "").strip()
        whole = len(records) == 1 or (answer_in(alone) == alone and answer in (None, output, alone))
        return slice(None if whole else 0)
    text = _END_TOKEN.sub("", b"".join(pieces).decode(errors="surrogateescape"))
    answer = answer_in((answer or "").translate(_SPACES)) or answer_in(text)
    span = _find(answer, text) if answer else None
    if span is None:
        return slice(0)
    start, stop = (len(text[:at].encode(errors="surrogateescape")) for at in span)
    ends = list(accumulate(map(len, pieces)))
    return slice(sum(end <= start for end in ends), sum(end < stop for end in ends) + 1)


def _spelling(record: Any) -> bytes:
    """A token's text as bytes, since one character may be spread over several tokens."""
    text = record.get("token", record.get("text")) if isinstance(record, dict) else None
    # vLLM can write ids in place of the text.
    if not isinstance(text, str) or text.startswith("token_id:"):
        return b""
    if "\\x" in text or "\ufffd" in text:
        codes = list_at(record, "bytes")
        if codes and all(type(code) is int and 0 <= code < 256 for code in codes):
            return bytes(codes)
    return text.translate(_SPACES).encode(errors="replace")


def _find(answer: str, text: str) -> tuple[int, int] | None:
    """Where the text gives this answer. None if nowhere, or if several places fit equally."""
    if (start := text.find(answer)) >= 0 and text.strip() == answer:
        return start, start + len(answer)
    # Scorers drop thousands separators, and the spaces in "A, C".
    spelled = re.sub(r"(?<=\d)(?=\d)", ",?", re.escape(answer))
    spelled = re.sub(r",(?!\?)(?:\\ )?", ", ?", spelled)
    pattern = rf"(?<![^\W_])(?<!\d[.,]){spelled}(?![^\W_]|[.,]\d)"
    thinking = _THINKING.match(text)
    after = thinking.end() if thinking else 0
    led = {lead.end() for lead in _LEADS.finditer(text, after)}
    exact = [match.span() for match in re.compile(pattern).finditer(text, after)]
    loose = [match.span() for match in re.compile(pattern, re.IGNORECASE).finditer(text, after)]
    if stated := [span for span in loose if span[0] in led]:
        return stated[-1]
    spans = exact or loose
    if len(spans) < 2:
        return spans[0] if spans else None
    (first, first_end), (_, last_end) = spans[0], spans[-1]
    if not text[after:first].strip(" \n*(") and text[first_end] in ".):*\n":
        return spans[0]
    return None if text[last_end:].strip(" \n.*)") else spans[-1]
