"""The prediction and confidence of a multiple-choice row of lm-evaluation-harness."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from selpred.errors import InputError
from selpred.ingest.logs.logprobs import likeliest_choice
from selpred.ingest.logs.values import as_number, as_text, dig, list_at


class Choice(NamedTuple):
    # Positions among the choices, as text.
    prediction: str | None
    truth: str | None
    signals: Mapping[str, float | None]


def choice_of(row: dict[str, Any], metric: str | None, place: str) -> Choice | None:
    """None for a row of another kind.

    One log-likelihood alone is that of the right answer: a score, and so never a signal.
    """
    responses = list_at(row, "filtered_resps")
    if len(responses) < 2 or not all(is_loglikelihood(response) for response in responses):
        return None
    numbers = [as_number(response[0]) for response in responses]
    if any(number is None or number == math.inf for number in numbers):
        raise InputError(
            f"{place}: filtered_resps holds a log-likelihood that is not a number.",
            "Fix it, or write the file again.",
        )
    scores = np.array(numbers)
    texts = [_continuation(row, n) for n in range(len(scores))]
    with np.errstate(all="ignore"):
        if "acc_mutual_info" in row and len(scores) % 2 == 0 and len(scores) >= 4:
            # The second half repeats the choices with no question.
            scores, alone = np.split(scores, 2)
            texts = texts[: len(scores)]
            scores = scores - alone if metric == "acc_mutual_info" else scores
        if metric in ("acc_norm", "acc_bytes"):
            sizes = [
                len(t.encode("utf-8", "replace") if metric == "acc_bytes" else t) for t in texts
            ]
            scores = scores / np.array(sizes)
        truth = _position(as_text(row.get("target")), texts)
        if not np.isfinite(scores.max()):
            return Choice(None, truth, dict.fromkeys(("confidence", "margin", "neg_entropy")))
        prediction, signals = likeliest_choice(scores)
    return Choice(prediction, truth, signals)


def is_loglikelihood(response: Any) -> bool:
    is_pair = isinstance(response, list) and len(response) == 2
    return is_pair and str(response[1]) in ("True", "False")


def _continuation(row: dict[str, Any], n: int) -> str:
    text = dig(row, "arguments", f"gen_args_{n}", "arg_1") or dig(row, "arguments", n, 1)
    return (as_text(text) or "").removeprefix(" ")


def _position(target: str | None, texts: list[str]) -> str | None:
    """The target is a choice's position or its text. Where it could be either, it is unknown."""
    matches = {n for n, text in enumerate(texts) if target in (str(n), text, f" {text}")}
    return str(matches.pop()) if len(matches) == 1 else None
