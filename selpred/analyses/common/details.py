"""Small tables that go with a result for the sake of its plots."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from selpred.samples.rows import Rows

_ORACLE_POINTS = 200


def reliability(rows: Rows, n_bins: int, closed: Literal["left", "right"]) -> list[dict[str, Any]]:
    """A row per non-empty bin of a signal within [0, 1], binned as for `ece`."""
    signal, correct = rows.of_answered(rows.signal), rows.of_answered(rows.correct)
    bins = rows.of_answered(rows.bins(n_bins, closed))
    sizes, stated, right = (np.bincount(bins, weights) for weights in (None, signal, correct))
    return [
        {
            "bin_low": index / n_bins,
            "bin_high": (index + 1) / n_bins,
            "n": int(sizes[index]),
            "confidence": stated[index] / sizes[index],
            "accuracy": right[index] / sizes[index],
        }
        for index in np.flatnonzero(sizes).tolist()
    ]


def oracle(rows: Rows) -> list[dict[str, Any]]:
    """Points of the best curve that any signal could have: answers in order of their loss."""
    losses = np.sort(rows.loss[rows.answered])
    steps = np.linspace(1, len(losses), min(len(losses), _ORACLE_POINTS)).round().astype(int)
    # The curve has a corner where the least loss runs out.
    corner = np.searchsorted(losses, losses[:1], side="right")
    summed, total = np.cumsum(losses), len(rows.groups)
    return [
        {
            "coverage": accepted / total,
            "selective_risk": summed[accepted - 1] / accepted,
            "generalized_risk": summed[accepted - 1] / total,
        }
        for accepted in np.union1d(steps, corner).tolist()
    ]
