"""A row's per-item metrics: which of them are credits, and the figure that they add up to."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from selpred.ingest.logs.tasks import CREDIT_NAME
from selpred.ingest.logs.values import as_number, list_at

_USUAL = ("acc", "exact_match", "acc_norm")
_NOT_METRICS = frozenset(("doc_id", "doc", "target", "filter", "input", "resps", "filtered_resps"))
_NOT_METRICS |= {"doc_hash", "prompt_hash", "target_hash"}
# These are logged as (gold, prediction), and become a number only over the whole task.
_OF_PAIRS = {"mcc": "Matthews correlation", "f1": "F1"}


def metrics_in(row: dict[str, Any]) -> list[str]:
    """Those that have a number. Pairs count only where there is nothing else."""
    named = [name for name in list_at(row, "metrics") if isinstance(name, str) and name in row]
    names = named or sorted(row.keys() - _NOT_METRICS)
    pairs = [name for name in names if pair_of(row, name)]
    return [n for n in names if n not in pairs and score_of(row, n) is not None] or pairs


def default_metric(row: dict[str, Any], metrics: list[str]) -> str | None:
    shares = [name for name in metrics if 0 <= (score_of(row, name) or 0) <= 1]
    usual = [name for name in _USUAL if name in metrics]
    named = [name for name in shares if CREDIT_NAME.search(name)]
    wrapped = [name for name in shares if isinstance(row[name], dict | list)]
    return next(iter(usual + named + wrapped), None)


def logged_value(row: dict[str, Any], metric: str | None) -> Any:
    """What is to be graded. lmms-eval's metrics may keep it under `score`."""
    if pair := pair_of(row, metric):
        return pair[0] == pair[1]
    value = row.get(metric or "")
    return value.get("score", value) if isinstance(value, dict) else value


def score_of(row: dict[str, Any], metric: str | None) -> float | None:
    value = logged_value(row, metric)
    return float(value) if isinstance(value, bool) else as_number(value)


def pair_of(row: dict[str, Any], metric: str | None) -> tuple[int, int] | None:
    value = list_at(row, metric or "") if metric in _OF_PAIRS else []
    return (value[0], value[1]) if list(map(type, value)) == [int, int] else None


def of_pairs(metric: str, pairs: Counter[tuple[int, int]]) -> tuple[str, float]:
    """The metric's name in words, and its value as scikit-learn gives it."""
    golds, picks = Counter[int](), Counter[int]()
    for (gold, pick), count in pairs.items():
        golds[gold] += count
        picks[pick] += count
    if metric == "f1":
        return _OF_PAIRS[metric], 2 * pairs[1, 1] / ((golds[1] + picks[1]) or 1)
    n, right = pairs.total(), sum(pairs[label, label] for label in golds)
    covariance = right * n - sum(golds[label] * picks[label] for label in golds)
    spread = math.prod(n * n - sum(c * c for c in side.values()) for side in (golds, picks))
    return _OF_PAIRS[metric], covariance / math.sqrt(spread) if spread else 0.0
