"""Confidence signals from raw material, for many outcomes at once.

A ragged input is its values end to end, with `lengths` saying how many belong to each outcome.
NaN is "no value", going in and coming out. Sums run in order, so an outcome's signals do not depend
on the others in its batch.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

_ENTROPY_FLOOR = 1e-12
# Probabilities written with two decimals, or in half precision, sum to 1 only roughly.
_SUM_TOLERANCE = 0.02


def retrieval(similarity: Floats, reference_score: Floats, lengths: Counts) -> dict[str, Floats]:
    """How many references were retrieved, how similar they are, and how their scores spread."""
    return {
        "retrieval_reference_count": lengths.astype(np.float64),
        "retrieval_similarity_mean": _mean(similarity, lengths),
        "retrieval_similarity_max": _max(similarity, lengths),
        "retrieval_reference_score_mean": _mean(reference_score, lengths),
        "retrieval_reference_score_std": _std(reference_score, lengths),
    }


def tokens(logprob: Floats, lengths: Counts, top: Floats, top_lengths: Counts) -> dict[str, Floats]:
    """Means over tokens of the chosen token's probability, and of two views of the top ones.

    `top_lengths` has an entry per token. Tokens without alternatives count in `token_msp` only.
    """
    if (logprob > 1e-6).any() or (top > 1e-6).any():
        raise ValueError("a log-probability is above 0")
    owner = _owners(top_lengths)
    peak = _max(top, top_lengths)
    peak[np.isinf(peak)] = np.nan
    weight = np.exp(top - peak[owner])
    total = _sum(weight, top_lengths)
    share = weight / total[owner]
    entropy = -_sum(share * np.log(share + _ENTROPY_FLOOR), top_lengths)
    return {
        "token_msp": _mean(np.exp(np.minimum(logprob, 0)), lengths),
        "token_pe": _mean(entropy, lengths),
        "token_energy": _mean(peak + np.log(total), lengths),
    }


def consistency(samples: Floats, lengths: Counts) -> dict[str, Floats]:
    """Agreement among repeated answers. NaN counts as an answer, and wins ties; then the least."""
    owner = _owners(lengths)
    key = np.where(np.isnan(samples), -np.inf, samples)
    order = np.lexsort((key, owner))
    key = key[order]
    is_first = np.ones(len(key), bool)
    is_first[1:] = (key[1:] != key[:-1]) | (owner[1:] != owner[:-1])
    starts = np.flatnonzero(is_first)
    sizes = np.diff(starts, append=len(key))
    by_size = np.lexsort((-sizes, owner[starts]))
    present, first = np.unique(owner[starts][by_size], return_index=True)
    modal, count = np.full((2, len(lengths)), np.nan)
    modal[present] = samples[order][starts[by_size[first]]]
    count[present] = sizes[by_size[first]]
    return {
        "consistency_modal_score": modal,
        "consistency_modal_count": count,
        "consistency_modal_confidence": count / np.maximum(lengths, 1),
        "consistency_score_std": _std(samples, lengths),
        "consistency_na_rate": _mean(np.isnan(samples).astype(np.float64), lengths),
    }


def class_probabilities(matrix: Floats) -> tuple[Counts, dict[str, Floats]]:
    """Each row's likeliest class (the first, in a tie), and the signals of its distribution."""
    rows = np.arange(len(matrix))
    prediction = matrix.argmax(axis=1)
    confidence = matrix[rows, prediction]
    scratch = matrix.copy()
    scratch[rows, prediction] = 0
    margin = confidence - scratch.max(axis=1)
    scratch.fill(0)
    np.log(matrix, out=scratch, where=matrix > 0)
    scratch *= matrix
    signals = {"confidence": confidence, "margin": margin, "neg_entropy": scratch.sum(axis=1)}
    return prediction, signals


def first_improper_row(matrix: Floats) -> int | None:
    """The first row that is not a probability distribution."""
    with np.errstate(invalid="ignore", over="ignore"):
        proper = (matrix >= 0).all(axis=1) & (abs(matrix.sum(axis=1) - 1) <= _SUM_TOLERANCE + 1e-9)
    return None if proper.all() else int(proper.argmin())


def softmax(scores: Floats) -> Floats:
    """Along the last axis. At least one score of each row has to be finite."""
    weights: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def of_token_records(logprobs: Any) -> dict[str, Floats]:
    """`tokens` for one output, from its records in the OpenAI chat format or from plain numbers."""
    records = member(logprobs, "content", logprobs)
    if records is None:
        records = []
    if isinstance(records, str | Mapping) or not isinstance(records, Iterable):
        raise ValueError("they are not a list of tokens")
    records = list(records)
    tops = [member(record, "top_logprobs") or () for record in records]
    if not all(isinstance(top, list | tuple) for top in tops):
        raise ValueError("top_logprobs is not a list")
    return tokens(
        numbers(records, "logprob"),
        np.array([len(records)]),
        numbers([entry for top in tops for entry in top], "logprob"),
        np.array([len(top) for top in tops], np.int64),
    )


def member(record: Any, name: str, default: Any = None) -> Any:
    """A key of a mapping, or an attribute of any other object."""
    if isinstance(record, Mapping):
        return record.get(name, default)
    return getattr(record, name, default)


def numbers(records: list[Any], name: str) -> Floats:
    """The named member of each record. A record that is a number, or None, stands for itself."""
    values = [member(record, name, record) for record in records]
    if all(issubclass(kind, Real | str | None) for kind in set(map(type, values))):
        with contextlib.suppress(ValueError, OverflowError):
            return np.array(values, np.float64)
    raise ValueError(f"an entry has no number as its {name}")


def finite(values: Any) -> Floats:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("a value is not a number") from None
    if array.ndim != 1 or np.isinf(array).any():
        raise ValueError("a value is not a finite number")
    return array


def _owners(lengths: Counts) -> Counts:
    return np.repeat(np.arange(len(lengths)), lengths)


def _sum_and_count(values: Floats, lengths: Counts) -> tuple[Floats, Counts]:
    known = ~np.isnan(values)
    owner = _owners(lengths)[known]
    count = np.bincount(owner, minlength=len(lengths))
    return np.where(count > 0, np.bincount(owner, values[known], len(lengths)), np.nan), count


def _sum(values: Floats, lengths: Counts) -> Floats:
    return _sum_and_count(values, lengths)[0]


def _mean(values: Floats, lengths: Counts) -> Floats:
    total, count = _sum_and_count(values, lengths)
    return total / np.maximum(count, 1)


def _max(values: Floats, lengths: Counts) -> Floats:
    largest = np.full(len(lengths), np.nan)
    largest[lengths > 0] = np.fmax.reduceat(values, (np.cumsum(lengths) - lengths)[lengths > 0])
    return largest


def _std(values: Floats, lengths: Counts) -> Floats:
    # Sorted and measured from the largest, the same answers in any order tie exactly, and equal
    # answers give exactly 0.
    owner = _owners(lengths)
    shifted = values[np.lexsort((values, owner))] - _max(values, lengths)[owner]
    with np.errstate(over="ignore"):
        return np.sqrt(_mean((shifted - _mean(shifted, lengths)[owner]) ** 2, lengths))
