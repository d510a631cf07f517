"""The signals that `selpred ingest` derives from raw material, for use in your own pipeline.

Each function takes one outcome's material and returns its signals by name. None is "no value".
Records may be mappings or objects with attributes, such as an API client's responses.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from selpred.errors import InputError
from selpred.stats import raw_signals

__all__ = ["class_probability_signals", "consistency_signals", "retrieval_signals", "token_signals"]


def retrieval_signals(references: Iterable[Any] | None) -> dict[str, float | None]:
    """Statistics of retrieved references, each with `similarity` and maybe `reference_score`.

    A reference may also be just its similarity.

    >>> signals = retrieval_signals(
    ...     [{"similarity": 0.5, "reference_score": 1}, {"similarity": 1.0, "reference_score": 3}]
    ... )
    >>> signals["retrieval_similarity_mean"], signals["retrieval_reference_score_std"]
    (0.75, 1.0)
    """
    records = [] if references is None else list(references)
    try:
        similarity = raw_signals.numbers(records, "similarity")
        scores = raw_signals.finite([raw_signals.member(r, "reference_score") for r in records])
        return _single(raw_signals.retrieval(raw_signals.finite(similarity), scores, _one(records)))
    except ValueError as error:
        raise InputError(f"references: {error}.") from None


def token_signals(logprobs: Any) -> dict[str, float | None]:
    """`token_msp`, `token_pe` and `token_energy`, each a mean over the tokens of one output.

    `logprobs` is a choice's `logprobs` in the OpenAI chat format, or its `content` (tokens with
    `logprob` and `top_logprobs`), or just the chosen tokens' log-probabilities. The last two
    signals need `top_logprobs`.

    >>> token_signals([{"logprob": 0.0}, {"logprob": -math.inf}])
    {'token_msp': 0.5, 'token_pe': None, 'token_energy': None}
    """
    try:
        return _single(raw_signals.of_token_records(logprobs))
    except ValueError as error:
        raise InputError(f"logprobs: {error}.") from None


def consistency_signals(samples: Iterable[float | str | None]) -> dict[str, Any]:
    """Agreement among repeated answers to one item; None is an abstention, and counts as an answer.

    A tie for the modal answer goes to None, then to the least. Text has no standard deviation.

    >>> signals = consistency_signals([2, 2, None, 3])
    >>> signals["consistency_modal_score"], signals["consistency_modal_confidence"]
    (2.0, 0.5)
    """
    answers = [None if answer != answer else answer for answer in samples]
    if not any(isinstance(answer, str) for answer in answers):
        try:
            return _single(raw_signals.consistency(raw_signals.finite(answers), _one(answers)))
        except ValueError as error:
            raise InputError(f"samples: {error}.") from None
    words = sorted({str(answer) for answer in answers if answer is not None})
    ranks = {word: rank for rank, word in enumerate(words)}
    signals = consistency_signals([None if a is None else ranks[str(a)] for a in answers])
    modal = signals["consistency_modal_score"]
    word = None if modal is None else words[int(modal)]
    return {**signals, "consistency_modal_score": word, "consistency_score_std": None}


def class_probability_signals(probabilities: ArrayLike) -> dict[str, Any]:
    """`prediction` (the likeliest class's index), `confidence`, `margin` and `neg_entropy`.

    One distribution gives numbers. A matrix with one in each row gives arrays.

    >>> signals = class_probability_signals([0.25, 0.75])
    >>> signals["prediction"], signals["confidence"], signals["margin"]
    (1, 0.75, 0.5)
    """
    try:
        given = np.asarray(probabilities, np.float64)
    except (TypeError, ValueError):
        raise InputError("class probabilities are numbers, as many in each row.") from None
    if given.ndim not in (1, 2) or given.shape[-1] < 2:
        raise InputError(f"class probabilities need two classes or more, not shape {given.shape}.")
    matrix = np.atleast_2d(given)
    if (row := raw_signals.first_improper_row(matrix)) is not None:
        raise InputError(
            f"row {row} of the class probabilities is negative somewhere, or does not sum to 1.",
            "If these are logits, apply a softmax first.",
        )
    prediction, signals = raw_signals.class_probabilities(matrix)
    arrays: dict[str, Any] = {"prediction": prediction, **signals}
    return arrays if given.ndim == 2 else {name: array.item() for name, array in arrays.items()}


def _one(values: list[Any]) -> raw_signals.Counts:
    return np.array([len(values)])


def _single(signals: Mapping[str, raw_signals.Floats]) -> dict[str, float | None]:
    return {name: None if math.isnan(v[0]) else float(v[0]) for name, v in signals.items()}
