"""Searching for slices with a high mean, and testing one on rows that the search never saw."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats, Integers, is_binary

Mask = NDArray[np.bool_]
# (tag, value) for one tag or two, as positions and codes.
Slice = tuple[tuple[int, int], ...]

# A slice is worth confirming if it stands this many standard errors above the rest.
_LEAST_SCORE = 2.0
_LEAST_GROUPS = 3
_MOST_FINDS = 10
_MOST_TRIED = 500
# A variance below this share of the squared mean is the rounding of a constant.
_ROUNDING = 1e-20


class Search(NamedTuple):
    searched: int
    # For each measure, the slices to confirm, best first.
    finds: list[list[Slice]]


class Test(NamedTuple):
    p_value: float
    method: str


def members(tags: Sequence[Integers], chosen: Slice) -> Mask:
    return np.asarray(np.logical_and.reduce([tags[tag] == value for tag, value in chosen]))


def search(
    tags: Sequence[Integers], measures: Sequence[Floats], groups: Integers, min_support: int
) -> Search:
    """The slices whose mean is furthest above the rest's. Tags are codes from 0.

    A slice is kept only if it still stands out once the rows of better ones are set aside, so
    that one failing cohort is not reported again for each of its parts.
    """
    searched = 0
    ranked: list[list[tuple[float, int, Slice]]] = [[] for _ in measures]
    moments = [_moments(values) for values in measures]
    repeats = _distinct_count(groups) < len(groups)
    for positions, keys, cells in _partitions(tags):
        sizes = np.bincount(cells, minlength=len(keys))
        n_groups = _count_groups(cells, groups, len(keys)) if repeats else sizes
        fit = (sizes >= min_support) & (n_groups >= _LEAST_GROUPS) & (sizes < len(groups))
        searched += int(fit.sum())
        for values, (mean, spread), found in zip(measures, moments, ranked, strict=True):
            excess = np.bincount(cells, values, len(keys))[fit] - mean * sizes[fit]
            scores = excess / (spread * np.sqrt(sizes[fit] * (1 - sizes[fit] / len(groups))))
            high = scores >= _LEAST_SCORE
            for score, codes in zip(scores[high].tolist(), keys[fit][high].tolist(), strict=True):
                found.append(
                    (-round(score, 9), len(codes), tuple(zip(positions, codes, strict=True)))
                )
    return Search(
        searched,
        [
            _not_overlapping([chosen for _, _, chosen in sorted(found)[:_MOST_TRIED]], tags, values)
            for values, found in zip(measures, ranked, strict=True)
        ],
    )


def _partitions(tags: Sequence[Integers]) -> Iterator[tuple[tuple[int, ...], Integers, Integers]]:
    """For each tag and pair of tags: its positions, each cell's codes, and each row's cell."""
    widths = [int(codes.max(initial=0)) + 1 for codes in tags]
    for position, codes in enumerate(tags):
        yield (position,), np.arange(widths[position])[:, None], codes
    for first, second in combinations(range(len(tags)), 2):
        cells = tags[first].astype(np.int64) * widths[second] + tags[second]
        if widths[first] * widths[second] > len(cells):
            keys, cells = np.unique(cells, return_inverse=True)
        else:
            keys = np.arange(widths[first] * widths[second])
        yield (first, second), np.column_stack(np.divmod(keys, widths[second])), cells


def _distinct_count(groups: Integers) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def _count_groups(cells: Integers, groups: Integers, n_cells: int) -> Integers:
    width = int(groups.max()) + 1
    pairs = np.sort(cells.astype(np.int64) * width + groups)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // width, minlength=n_cells)


def _moments(values: Floats) -> tuple[float, float]:
    """The mean and the standard deviation, which for a constant is infinite: nothing stands out."""
    if not len(values):
        return 0.0, math.inf
    mean, variance = float(values.mean()), float(values.var())
    return mean, math.sqrt(variance) if variance > _ROUNDING * mean**2 else math.inf


def _not_overlapping(
    candidates: Sequence[Slice], tags: Sequence[Integers], values: Floats
) -> list[Slice]:
    finds: list[Slice] = []
    mean, spread = _moments(values)
    for chosen in candidates:
        inside = members(tags, chosen)
        size = int(np.count_nonzero(inside))
        if not 0 < size < len(values):
            continue
        error = spread * math.sqrt(size * (1 - size / len(values)))
        if (values[inside].sum() - mean * size) / error >= _LEAST_SCORE:
            finds.append(chosen)
            if len(finds) == _MOST_FINDS:
                break
            tags, values = [codes[~inside] for codes in tags], values[~inside]
            mean, spread = _moments(values)
    return finds


def higher_than_rest(values: Floats, inside: Mask, groups: Integers) -> Test:
    """The one-sided test that a slice's mean exceeds that of the other rows; NaN if it has none."""
    from scipy.special import stdtr

    n_inside, n_rest = (_distinct_count(groups[part]) for part in (inside, ~inside))
    if min(n_inside, n_rest) < 2 or math.isinf(_moments(values)[1]):
        return Test(math.nan, "")
    size, n_groups = int(inside.sum()), _distinct_count(groups)
    if n_groups == len(groups) and is_binary(values):
        return Test(_fisher(int(values[inside].sum()), size, int(values.sum()), n_groups), "fisher")
    weights = np.where(inside, 1 / size, -1 / (len(values) - size))
    means = np.where(inside, values[inside].mean(), values[~inside].mean())
    fewer = min(n_inside, n_rest)
    own = (np.bincount(groups, weights * (values - means)) ** 2).sum() * fewer / (fewer - 1)
    # A small slice can be uniform by luck, so it gets at least the variance of all the rows.
    centred = values - values.mean()
    pairs = (np.bincount(groups) ** 2.0).sum() - len(values)
    shared = ((np.bincount(groups, centred) ** 2).sum() - (centred**2).sum()) / max(pairs, 1)
    alone, together = (weights**2).sum(), (np.bincount(groups, weights) ** 2).sum()
    pooled = values.var(ddof=1) * alone + max(shared, 0) * (together - alone)
    score = (weights * values).sum() / math.sqrt(max(own, pooled))
    return Test(float(stdtr(fewer - 1, -score)), "cluster-robust t")


def _fisher(ones_inside: int, size: int, ones: int, total: int) -> float:
    """The chance of at least that many ones in `size` rows drawn without replacement."""
    from scipy.special import gammaln

    counts = np.arange(max(0, size + ones - total), min(size, ones) + 1)
    cells = (counts, size - counts, ones - counts, total - size - ones + counts)
    log_weights = -np.sum([gammaln(cell + 1) for cell in cells], axis=0)
    weights = np.exp(log_weights - log_weights.max())
    return min(1.0, float(weights[counts >= ones_inside].sum() / weights.sum()))
