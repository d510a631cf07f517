"""An interval for a weighted sum of estimates from their own intervals, and tests from intervals.

This is the method of variance estimates recovery (Zou and Donner, 2008). It keeps what each
interval knows of skew and of small samples.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from selpred.stats.cells import Floats, Integers
from selpred.stats.intervals import Interval

AtLevel = Callable[[float], Interval | None]

_LEAST_P = 1e-12
_HALVINGS = 48


class Term(NamedTuple):
    weight: float
    value: float
    interval: AtLevel
    # The group of each row, and the row's influence, which says how the terms correlate.
    groups: Integers
    influence: Floats | None


class Sum:
    """Terms that share groups and have no influence are taken to err together.

    >>> one = Term(1, 0.0, lambda level: Interval(-3, 3), np.array([0]), None)
    >>> other = Term(1, 1.0, lambda level: Interval(-3, 5), np.array([1]), None)
    >>> Sum([one, other]).interval(0.95)
    Interval(low=-4.0, high=6.0)
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = terms
        self.value = math.fsum(term.weight * term.value for term in terms)
        own = [np.unique(term.groups) for term in terms]
        every = np.unique(np.concatenate(own))
        self.n_groups = len(every)
        self._correlations = np.eye(len(terms))
        if len(every) < sum(map(len, own)):
            self._correlations = _correlations(terms, int(every[-1]) + 1)

    def interval(self, level: float) -> Interval | None:
        moves = []
        for term in self._terms:
            if (ends := term.interval(level)) is None:
                return None
            moves.append(sorted(term.weight * (end - term.value) for end in ends))
        down, up = (math.sqrt(max(m @ self._correlations @ m, 0)) for m in np.array(moves).T)
        return Interval(self.value - down, self.value + up)


def _correlations(terms: Sequence[Term], size: int) -> Floats:
    """Of the terms with their weights' signs."""
    from scipy.sparse import csr_array

    influences = [term.influence for term in terms if term.influence is not None]
    if len(influences) < len(terms):
        return np.ones((len(terms), len(terms)))
    rows = np.repeat(np.arange(len(terms)), list(map(len, influences)))
    places = rows, np.concatenate([term.groups for term in terms])
    by_group = csr_array((np.concatenate(influences), places), (len(terms), size))
    products = (by_group @ by_group.T).toarray()
    lengths = np.sqrt(products.diagonal())
    scales = np.sign([term.weight for term in terms]) / np.where(lengths > 0, lengths, np.inf)
    correlations = np.asarray(products * np.outer(scales, scales))
    np.fill_diagonal(correlations, 1)
    return correlations


def inverted(interval: AtLevel, value: float, null: float) -> float:
    """The least alpha at which the interval excludes `null`, down to 1e-12.

    >>> round(inverted(lambda level: Interval(1 - 2 * level, 1 + 2 * level), 1, 0), 6)
    0.5
    """
    if interval(0.5) is None:
        return math.nan

    def excludes(alpha: float) -> bool:
        ends = interval(1 - alpha)
        return ends is not None and not ends.low <= null <= ends.high

    if value == null or not excludes(1 - _LEAST_P):
        return 1.0
    low, high = math.log(_LEAST_P), 0.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if excludes(math.exp(middle)) else (middle, high)
    return math.exp(high)
