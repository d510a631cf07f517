"""`prr`, the prediction-rejection ratio (Malinin and Gales, 2021), as expected over tied rows.

The kernel has no reading for it. Each row gets a pseudo-value, the ratio plus that row's influence
on it, so the ratio is their mean and is resampled, paired and split as any mean is.
"""

from __future__ import annotations

import numpy as np

from selpred.metrics.metric import HIGHER, mean, needs_signal
from selpred.samples.rows import Rows
from selpred.stats.cells import Floats, rank


def _area(signal: Floats, loss: Floats) -> Floats:
    """Pseudo-values of the mean, over k, of the risk of the k most confident answers."""
    order, ends = rank(-signal)
    sizes = np.diff(ends, prepend=0)

    def over_ties(values: Floats) -> Floats:
        return np.repeat(np.add.reduceat(values, ends - sizes) / sizes, sizes)

    def from_here_on(values: Floats) -> Floats:
        return over_ties(np.cumsum(values[::-1])[::-1])

    accepted, ranked = np.arange(1, len(loss) + 1), loss[order]
    risk = np.cumsum(over_ties(ranked)) / accepted
    values = np.empty(len(loss))
    values[order] = (
        over_ties(risk) + ranked * from_here_on(1 / accepted) - from_here_on(risk / accepted)
    )
    return values


def _pseudo_values(rows: Rows) -> Floats:
    signal, loss = rows.of_answered(rows.signal), rows.of_answered(rows.loss)
    gained, possible = loss - _area(signal, loss), loss - _area(-loss, loss)
    ratio = gained.mean() / possible.mean()
    values = np.zeros(len(rows.groups))
    values[rows.answered] = ratio + (gained - ratio * possible) / possible.mean()
    return values


def _needs_different_losses(rows: Rows) -> str | None:
    loss = rows.of_answered(rows.loss)
    return None if not len(loss) or np.ptp(loss) else "needs both better and worse answers"


PRR = mean(
    "prr",
    HIGHER,
    lambda rows: rows.derived(_pseudo_values),
    requires=(needs_signal, _needs_different_losses),
)
