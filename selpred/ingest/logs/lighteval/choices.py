"""A multiple-choice row's log-likelihoods, normalised as the metric that scored it did.

The details don't say which normalisation a metric used, so it is the one that gives its scores.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from selpred.ingest.logs.values import as_text, list_at
from selpred.stats.raw_signals import Floats

Row = dict[str, Any]

_PLAIN = "log-likelihoods"
_PER_CHARACTER = "log-likelihoods per character"
_PER_TOKEN = "log-likelihoods per token"
_PMI = "log-likelihoods minus the unconditional ones"
# Ties, and float32, may move a few.
_LEAST_AGREEMENT = 0.99


def _per(lengths: Iterable[int], scores: Floats) -> Floats | None:
    sizes = np.array(list(lengths))[: len(scores)]
    return scores / sizes if len(sizes) == len(scores) and sizes.all() else None


def _choices(row: Row) -> list[str]:
    return [as_text(choice) or "" for choice in list_at(row, "doc.choices")]


def _unconditional(row: Row, scores: Floats) -> Floats | None:
    alone = list_at(row, "model_response.logprobs")[len(scores) :]
    return scores - np.array(alone, float) if alone else None


_NORMALISATIONS: dict[str, Callable[[Row, Floats], Floats | None]] = {
    _PLAIN: lambda row, scores: scores,
    _PER_CHARACTER: lambda row, s: _per((len(c.removeprefix(" ")) for c in _choices(row)), s),
    f"{_PER_CHARACTER}, with the first space": lambda row, s: _per(map(len, _choices(row)), s),
    _PER_TOKEN: lambda row, s: _per(
        (
            len(t) if isinstance(t, list) else 0
            for t in list_at(row, "model_response.output_tokens")
        ),
        s,
    ),
    _PMI: _unconditional,
}
# Where several fit, a word in the metric's name decides.
_HINTS = {"token": _PER_TOKEN, "pmi": _PMI, "norm": _PER_CHARACTER}


def is_choice(row: Row) -> bool:
    count, logprobs = len(list_at(row, "doc.choices")), list_at(row, "model_response.logprobs")
    numeric = all(isinstance(value, int | float) for value in logprobs)
    generated = any(list_at(row, "model_response.text"))
    return count > 1 and len(logprobs) in (count, 2 * count) and numeric and not generated


def golds(row: Row) -> list[Any]:
    gold = row.get("doc.gold_index")
    return gold if isinstance(gold, list) else [gold]


def normalised(row: Row, how: str) -> Floats | None:
    count = len(row["doc.choices"])
    with np.errstate(all="ignore"):
        scores = _NORMALISATIONS[how](row, np.array(row["model_response.logprobs"][:count], float))
    return scores if scores is not None and np.isfinite(scores.max()) else None


def normalisation(rows: Iterable[Row], metric: str) -> tuple[str | None, int, int]:
    """The one that gives the logged scores, if any does; on how many rows it does; of how many."""
    hinted = [how for word, how in _HINTS.items() if word in metric.lower()]
    agreeing = Counter(dict.fromkeys([*hinted, *_NORMALISATIONS], 0))
    total = 0
    for row in filter(is_choice, rows):
        if (logged := row.get(f"metric.{metric}")) is None or normalised(row, _PLAIN) is None:
            continue
        total += 1
        for how in agreeing:
            if (scores := normalised(row, how)) is not None:
                agreeing[how] += (int(scores.argmax()) in golds(row)) == logged
    how, count = agreeing.most_common(1)[0]
    return how if count >= _LEAST_AGREEMENT * total > 0 else None, count, total
