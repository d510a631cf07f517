"""Whether a signal ranks errors, by a rank test that is quick enough to run on every read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from selpred.stats.cells import Floats

# One-sided: luck passes for skill once in 40 signals, and for a reversal once in 200.
_SKILLED, _REVERSED = 1.96, -2.576
# An AUROC this close to 0.5 is near random, however many rows show it.
_LEAST_EFFECT = 0.05


@dataclass(frozen=True)
class Skill:
    # The AUROC where the loss has two values, and otherwise its like: 0.5 is random, 1 the best.
    auroc: float = 0.5
    # Standard errors above random.
    z: float = 0.0

    @property
    def ranks_errors(self) -> bool:
        return self.z > _SKILLED and self.auroc >= 0.5 + _LEAST_EFFECT

    @property
    def is_reversed(self) -> bool:
        return self.z < _REVERSED and self.auroc <= 0.5 - _LEAST_EFFECT


def skill(signal: Floats, loss: Floats, groups: pl.Series | None = None) -> Skill:
    """The Mann-Whitney test, or Spearman's for a graded loss, widened for rows that share groups.

    >>> round(skill(np.array([0.9, 0.8, 0.7, 0.6]), np.array([0.0, 1, 0, 1])).auroc, 9)
    0.75
    """
    n = len(signal)
    if n < 2:
        return Skill()
    ranks, errors = (pl.Series(v).rank().to_numpy() - (n + 1) / 2 for v in (signal, loss))
    spread, best = float(np.sum(ranks * ranks)), float(np.sum(errors * errors))
    if not (spread and best):
        return Skill()
    products = -ranks * errors
    total, variance = float(products.sum()), spread * best / (n - 1)
    centred = products - total / n
    if groups is not None and (apart := float(np.sum(centred * centred))):
        sums = pl.DataFrame({"g": groups, "u": centred}).group_by("g").sum()["u"].to_numpy()
        variance *= max(1.0, float(np.sum(sums * sums)) / apart)
    return Skill(0.5 + 0.5 * total / best, total / variance**0.5)


def is_plainly_forward(signal: Floats, loss: Floats) -> bool:
    """Whether the upper part of the signal has no more loss. It spares most signals a sort."""
    if not len(signal):
        return True
    upper = signal > signal.mean()
    count = int(np.count_nonzero(upper))
    # A lopsided split, as a few outliers make, says little of the other rows.
    if not 0.05 < count / len(signal) < 0.95:
        return False
    return bool(np.sum(loss * upper) / count <= loss.mean())
