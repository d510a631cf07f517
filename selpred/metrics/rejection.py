"""`prr`, the prediction-rejection ratio (Malinin and Gales, 2021), as expected over tied rows."""

from __future__ import annotations

import numpy as np

from selpred.metrics.metric import HIGHER, Metric, needs_signal
from selpred.samples.rows import Rows
from selpred.stats.cells import Floats, rank
from selpred.stats.resampling.tasks import Reading


def _mean_risk(signal: Floats, loss: Floats) -> float:
    """The mean, over k, of the expected risk of the k most confident answers."""
    order, ends = rank(-signal)
    sizes = np.diff(ends, prepend=0)
    expected = np.repeat(np.add.reduceat(loss[order], ends - sizes) / sizes, sizes)
    return float(np.mean(np.cumsum(expected) / np.arange(1, len(loss) + 1)))


def _ratio(rows: Rows) -> float:
    signal, loss = rows.of_answered(rows.signal), rows.of_answered(rows.loss)
    risk = float(loss.mean())
    return (risk - _mean_risk(signal, loss)) / (risk - _mean_risk(-loss, loss))


def _needs_different_losses(rows: Rows) -> str | None:
    loss = rows.of_answered(rows.loss)
    return None if not len(loss) or np.ptp(loss) else "needs both better and worse answers"


PRR = Metric(
    "prr",
    HIGHER,
    (Reading("aurc"), Reading("aurc_random"), Reading("aurc_optimal")),
    lambda own, random, best: (random - own) / (random - best),
    requires=(needs_signal, _needs_different_losses),
    exact=_ratio,
    most=1.0,
)
