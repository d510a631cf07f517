"""What a score, an empty reply or a reply's ending means, in any format."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from selpred.errors import InputError, quoted
from selpred.ingest.logs.values import as_number, as_text
from selpred.ingest.options import Grade, IngestOptions

# The status of an outcome that has this reason, in any format.
REASONS: dict[str, Grade] = {
    **dict.fromkeys(("refusal", "no_response", "not_attempted"), "abstained"),
    "invalid_response_format": "abstained",
    **dict.fromkeys(("grader_failed", "scoring_failed", "invalidated", "excluded"), "unscored"),
}

# A sum of probabilities can pass 1 by a rounding error.
MOST_CREDIT = 1 + 1e-6

_AT_A_LIMIT = ("max_tokens", "max_output_tokens", "length", "model_length")


def graded(
    value: Any,
    place: str,
    options: IngestOptions,
    words: Mapping[str, Grade] | None = None,
    *,
    reason: str | None = None,
) -> tuple[str, float | None]:
    """A logged score's status and credit.

    The user's --grade comes first, then the reason, then the harness's `words`. A refusal that
    earned credit stays an answer, since refusing was the right one. A score that is void, as an
    invalidated sample's is, has no value for --grade to match.
    """
    if reason is not None and reason.lower() in options.grade:
        value, reason = reason, None
    word = f"{value:g}" if isinstance(value, float) else str(value).strip().lower()
    grade = options.grade.get(word, (words or {}).get(word))
    if grade is None:
        grade = float(value) if isinstance(value, bool) else as_number(value)
    meaning = REASONS.get(reason or "")
    stands = word in options.grade or (isinstance(grade, float) and grade > 0)
    if meaning == "unscored" or (meaning and not stands):
        grade = meaning
    if isinstance(grade, str):
        return grade, None
    if grade is not None and math.isnan(grade):
        return "unscored", None
    if grade is None or not 0 <= grade <= MOST_CREDIT:
        raise InputError(
            f"{place}: the score {quoted(as_text(value))} is not a credit from 0 to 1.",
            "Pick another score with --scorer, or give its meaning with --grade VALUE=CREDIT.",
        )
    return "answered", min(grade, 1.0)


def why_no_reply(text: Any, ending: Any = None, *, refused: bool = False) -> str | None:
    """The reason, if there is no reply. `text` is None where the log did not keep it.

    >>> [why_no_reply(*reply) for reply in (("B", "stop"), (" ",), (None,), ("", "content_filter"))]
    [None, 'no_response', None, 'refusal']
    """
    if refused or ending == "content_filter":
        return "refusal"
    return "no_response" if isinstance(text, str) and not text.strip() else None


def limit_hit(ending: Any) -> str | None:
    """The tag `cut_off` for a reply's finish or stop reason."""
    if ending not in _AT_A_LIMIT:
        return None
    return "model_length" if ending == "model_length" else "max_tokens"
