"""Metrics that bring their own inference: an estimate, an interval and a paired difference."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from selpred.samples.rows import Rows
from selpred.stats import combining
from selpred.stats.cells import Floats, Integers
from selpred.stats.intervals import Interval, normal_quantile

_USUAL_LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Solution:
    """What a formula gives. The value is NaN if there is none, and the notes say why."""

    value: float = math.nan
    # From the level. It gives None at every level or at none.
    interval: Callable[[float], Interval | None] = lambda level: None
    method: str | None = None
    n: int = 0
    # The group of each row that it rests on and, where known, that row's influence.
    groups: Integers = field(default_factory=lambda: np.empty(0, np.int32))
    influence: Floats | None = None
    n_groups: int = 0
    notes: tuple[str, ...] = ()
    # Kinds of warning, each with what the sample showed.
    doubts: tuple[tuple[str, str], ...] = ()

    @classmethod
    def lacking(cls, why: str) -> Solution:
        return cls(notes=(why,))

    @property
    def standard_error(self) -> float:
        """That of a normal estimate with as wide an interval; NaN if it has none."""
        ends = self.interval(_USUAL_LEVEL)
        return (ends.high - ends.low) / (2 * normal_quantile(_USUAL_LEVEL)) if ends else math.nan

    def p_value(self, null: float = 0.0) -> float:
        """The least alpha whose interval excludes `null`; NaN if it has no interval."""
        return combining.inverted(self.interval, self.value, null)


@dataclass(frozen=True)
class Formula:
    of: Callable[[Rows], Solution]
    # The second arm less the first, on the same items, where that beats subtracting their own.
    of_pair: Callable[[Rows, Rows], Solution] | None = None


def weighted_sum(parts: Sequence[Solution], weights: Sequence[float]) -> Solution:
    """Such as a difference, or a mean over cohorts. The parts may share groups."""
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    if any(math.isnan(part.value) for part in parts):
        return Solution(notes=notes)
    terms = [
        combining.Term(weight, part.value, part.interval, part.groups, part.influence)
        for part, weight in zip(parts, weights, strict=True)
    ]
    total = combining.Sum(terms)
    return Solution(
        total.value,
        total.interval,
        "combined intervals",
        sum(part.n for part in parts),
        np.concatenate([part.groups for part in parts]),
        n_groups=min(sum(part.n_groups for part in parts), total.n_groups),
        notes=notes,
        doubts=tuple(doubt for part in parts for doubt in part.doubts),
    )


def difference(before: Solution, after: Solution) -> Solution:
    n, n_groups = max(before.n, after.n), max(before.n_groups, after.n_groups)
    return replace(weighted_sum([before, after], [-1, 1]), n=n, n_groups=n_groups)
