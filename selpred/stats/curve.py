"""The points of a risk-coverage curve, and the bins of a reliability diagram."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from selpred.stats.cells import Floats, Integers, rank


class Curve(NamedTuple):
    """One point per distinct signal value, most confident first."""

    threshold: Floats
    accepted: Integers
    coverage: Floats
    selective_risk: Floats
    generalized_risk: Floats


def risk_coverage(signal: Floats, loss: Floats, n_total: int) -> Curve:
    """The curve of the answered rows, out of `n_total` answered and abstained. Ties enter together.

    >>> risk_coverage(np.array([0.5, 0.9, 0.5]), np.array([1.0, 0.0, 0.0]), 4).coverage.tolist()
    [0.25, 0.75]
    """
    order, accepted = rank(np.negative(signal, dtype=np.float64))
    summed_loss = np.cumsum(loss[order], dtype=np.float64)[accepted - 1]
    threshold = signal[order[accepted - 1]] + 0.0  # Turns -0.0 into 0.0.
    return Curve(
        threshold, accepted, accepted / n_total, summed_loss / accepted, summed_loss / n_total
    )


def bin_indices(signal: Floats, n_bins: int, closed: Literal["left", "right"]) -> Integers:
    """Which of `n_bins` equal bins over [0, 1] holds each value. 0 and 1 fall in the end bins.

    >>> bin_indices(np.array([0.0, 0.7, 1.0]), 10, "left").tolist()
    [0, 7, 9]
    >>> bin_indices(np.array([0.0, 0.7, 1.0]), 10, "right").tolist()
    [0, 6, 9]
    """
    if n_bins < 1 or closed not in ("left", "right"):
        raise ValueError("bins need a count of at least 1, and to be closed left or right")
    # The product finds the nearest edge. Division then gives that edge as the float that a typed
    # 0.7 parses to, and one comparison settles the side.
    edge = np.rint(signal * n_bins)
    is_below = signal < edge / n_bins if closed == "left" else signal <= edge / n_bins
    edge -= is_below
    return np.asarray(np.clip(edge, 0, n_bins - 1, out=edge), dtype=np.intp)
