"""The corrected bootstrap's pseudo-row: the surprise that a small sample did not show.

The kernel puts it on a curve. Totals get it here, with the same weight in each resample.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from selpred.metrics.metric import Total
from selpred.samples.reader import signal_column
from selpred.samples.rows import Rows
from selpred.stats.cells import Floats, Integers, group_starts, is_binary
from selpred.stats.intervals import Interval
from selpred.stats.resampling import corrected, weights


class Draws:
    """The pseudo-row's weight and place in each resample."""

    def __init__(self, seed: int, resamples: int) -> None:
        drawn, self._places = weights.draw_pseudo_row(weights.seed_key(seed), 0, resamples)
        self.weights = drawn / weights.UNIT

    def is_wrong(self, swapped: bool) -> Floats:
        return np.asarray((np.arange(len(self.weights)) + swapped) % 2, np.float64)

    def answers(self, rows: Rows, swapped: bool) -> Rows:
        """A row per resample, with the signal of a random answer, and wrong or right in turn."""
        assert rows.ranker is not None
        signal = rows.of_answered(rows.signal)
        columns = {
            signal_column(rows.ranker.name): signal[weights.pseudo_rank(self._places, len(signal))],
            "correct": 1 - self.is_wrong(swapped),
        }
        frame = pl.DataFrame(columns).with_columns(status=pl.lit("answered"))
        return Rows(frame, rows.ranker)


def added(total: Total, sums: Floats, answers: Rows, weight: Floats) -> Floats:
    """A total's value in each resample, with that resample's row of `answers` taken in."""
    extra = weight * total.values(answers)
    if total.bins is None:
        return sums + extra
    sums = sums.copy()
    sums[np.arange(len(sums)), total.bins(answers)] += extra
    return sums


@dataclass(frozen=True, eq=False)
class Scores:
    """The per-row values behind a metric, in order of group."""

    values: Floats
    groups: Integers
    # Whether they are credit or its lack, so that 0 and 1 are possible even if neither was seen.
    is_credit: bool = False
    # In pairs, each value less the other arm's: 0 where that has none.
    gaps: Floats | None = None

    @classmethod
    def of_loss(cls, rows: Rows) -> Scores:
        loss = rows.of_answered(rows.loss)
        is_credit = is_binary(loss) or (
            rows.has("correct") and np.array_equal(loss, 1 - rows.of_answered(rows.correct))
        )
        return cls(loss, rows.of_answered(rows.groups), is_credit)

    @classmethod
    def of_errors(cls, rows: Rows) -> Scores:
        return cls(1 - rows.of_answered(rows.correct), rows.of_answered(rows.groups), True)

    @cached_property
    def extremes(self) -> Interval:
        """The two values that the pseudo-row takes in turn."""
        if self.is_credit or not len(self.values):
            return corrected.UNIT
        return Interval(float(self.values.min()), float(self.values.max()))

    @property
    def limits(self) -> Interval:
        low, high = self.extremes
        return corrected.ANY if low < 0 else corrected.UNIT if high <= 1 else corrected.POSITIVE

    @property
    def rarer(self) -> int:
        """How many rows show the rarer outcome: an error, or else a right answer."""
        return int(self._rarer_by_group.sum())

    @cached_property
    def witnesses(self) -> int:
        """How many groups show it."""
        return int(np.count_nonzero(self._rarer_by_group))

    @cached_property
    def _rarer_by_group(self) -> Integers:
        rarer = min((self.values != end for end in self.extremes), key=np.count_nonzero)
        is_plain = len(self._starts) == len(rarer)
        return rarer if is_plain else np.add.reduceat(rarer, self._starts, dtype=np.int64)

    @cached_property
    def size(self) -> int:
        """How many rows the pseudo-row counts as: 1, unless errors or changes come in clusters."""
        if len(self._starts) == len(self.values):
            return 1
        return max(self._rows_per_error(), self._rows_per_change())

    def _rows_per_change(self) -> int:
        """The rows by which a group typically differs between arms, as far as others don't."""
        if self.gaps is None or not 0 < (widest := np.abs(self.gaps).max()) < np.inf:
            return 1
        changes = np.abs(self._by_group(self.gaps / widest))
        typical = float(np.square(changes).sum()) / (float(changes.sum()) or 1.0)
        return round(typical * (1 - np.count_nonzero(changes) / len(changes)))

    def _rows_per_error(self) -> int:
        """The design effect, as far as groups are without the rarer outcome.

        Few witnesses can't show how errors cluster, so it then leans toward a whole group.
        """
        n_groups = len(self._starts)
        squares = float(np.square(self._residuals).sum())
        effect = float(np.square(self._by_group(self._residuals)).sum()) / (squares or 1.0)
        effect += max(len(self.values) / n_groups - effect, 0.0) / (1 + self.witnesses**2)
        effect *= 1 - self.witnesses / n_groups
        # Rows that all come in k copies are worth no more than one copy of each.
        sizes = np.diff(self._starts, append=len(self.values))
        copies = int(np.gcd.reduce(np.concatenate([sizes, self._rarer_by_group])))
        return copies * max(1, round(effect / copies)) if np.isfinite(effect) else 1

    @cached_property
    def skewness(self) -> float:
        """Of their mean: 0 if it is normal, and 1 if a single group carries all its variance."""
        sums = self._by_group(self._residuals)
        squares = np.square(sums)
        return abs(float((squares * sums).sum())) / (float(squares.sum()) ** 1.5 or 1.0)

    @cached_property
    def _residuals(self) -> Floats:
        """Scaled to at most 1, so that their powers stay finite."""
        low, high = self.extremes
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray((self.values - self.values.mean()) / (high - low or 1.0))

    @cached_property
    def _starts(self) -> Integers:
        return group_starts(self.groups)

    def _by_group(self, values: Floats) -> Floats:
        return values if len(self._starts) == len(values) else np.add.reduceat(values, self._starts)
