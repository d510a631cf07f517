"""The runs at which a metric changed. The method is in docs/methods/ranks-and-history.md.

A change must pass two tests. That over groups asks whether it would show on other items too, and
that over runs whether it is more than whole runs vary by.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import Floats, Integers

Singles = NDArray[np.float32]

# How many of the newest runs may be the first of a recent change.
RECENT = 7
# With fewer, runs have too few orders to permute, and too few steps to show how they vary.
FEW_RUNS = 8

# The shares of the error rate, for a lasting change, a passing one, and a large step.
_LASTING, _PASSING, _STEP = 0.8, 0.1, 0.1
_FEW_DEGREES = FEW_RUNS - 2
_SHORTEST_PASSING = 3
# Groups are pooled into this many. Sums of independent groups are independent too.
_MOST_GROUPS = 1000
_BATCH = 256


class Contrast(NamedTuple):
    """Later runs less earlier ones, on the rows that both have."""

    size: float
    # Its standard error over groups if nothing changed, and the groups that differ at all.
    error: float
    differing: int

    def p_value(self) -> float:
        """Two-sided, and no less than the chance that all those groups point one way."""
        if not self.error:
            return 1.0
        normal = math.erfc(abs(self.size) / self.error / math.sqrt(2))
        return max(normal, math.ldexp(1.0, 1 - self.differing))


class Change(NamedTuple):
    # The first run after it, and the range of runs that could be that one.
    at: int
    earliest: int
    latest: int
    size: float


@dataclass(frozen=True)
class RunScores:
    """For each run and row, a value whose mean over the rows is the metric. NaN for none."""

    values: Singles
    # Where each group's rows start.
    starts: Integers

    def by_group(self, values: Singles) -> Singles:
        is_plain = len(self.starts) == values.shape[-1]
        return values if is_plain else np.add.reduceat(values, self.starts, axis=-1)

    def totals(self, runs: range) -> tuple[Floats, Floats]:
        """Each row's sum over these runs, and how many of them have it."""
        values = self.values[runs.start : runs.stop]
        seen = ~np.isnan(values)
        return values.sum(0, np.float64, where=seen), seen.sum(0, np.float64)

    def contrast(self, before: range, after: range) -> Contrast | None:
        """None if they share no row."""
        (old, n_old), (new, n_new) = self.totals(before), self.totals(after)
        both = np.maximum(n_old + n_new, 1)
        if not (weight := float((n_old * n_new / both).sum())):
            return None
        parts = self.by_group(((new * n_old - old * n_new) / both).astype(np.float32))
        error = math.sqrt(float(np.square(parts, dtype=np.float64).sum()))
        total = float(parts.sum(dtype=np.float64))
        return Contrast(total / weight, error / weight, int(np.count_nonzero(parts)))

    def centred(self, runs: range) -> tuple[Singles, Floats]:
        """The values less each row's own mean over these runs, and each run's mean of those.

        So a hard item that joins the set lowers no run.
        """
        sums, counts = self.totals(runs)
        means = np.where(counts > 1, sums / np.maximum(counts, 1), np.nan).astype(np.float32)
        residuals = self.values[runs.start : runs.stop] - means
        lacking = np.isnan(residuals)
        residuals[lacking] = 0.0
        sizes = np.maximum(residuals.shape[1] - lacking.sum(1), 1)
        return residuals, residuals.sum(1, np.float64) / sizes


def find(scores: RunScores, alpha: float, seed: int) -> list[Change]:
    """Every change, in order. If there is none, the chance of finding any is at most `alpha`."""
    count, random = len(scores.values), np.random.default_rng(seed)
    steps = _steps(scores, alpha * (_STEP if count >= FEW_RUNS else 1.0))
    cuts, waiting = list(steps), [range(*ends) for ends in pairwise([0, *steps, count])]
    while waiting:
        runs = waiting.pop()
        if found := _split(scores, runs, alpha * len(runs) / count, random):
            cuts += found
            waiting += [range(*ends) for ends in pairwise([runs.start, *found, runs.stop])]
    edges, ranges = [0, *sorted(cuts), count], {at: (at, at) for at in steps}
    # A cut was placed while other changes were still in its stretch, so place it again.
    for index in range(1, len(edges) - 1):
        if edges[index] not in steps:
            at, *ends = _place(scores, range(edges[index - 1], edges[index + 1]), alpha)
            edges[index], ranges[at] = at, (ends[0], ends[1])
    changes: list[Change] = []
    for at, stop in pairwise(edges[1:]):
        contrast = scores.contrast(range(changes[-1].at if changes else 0, at), range(at, stop))
        if contrast and contrast.size and (at in steps or contrast.p_value() <= alpha):
            changes.append(Change(at, *ranges[at], contrast.size))
    return changes


def recent(scores: RunScores, changes: Sequence[Change], alpha: float) -> Iterator[Change]:
    """The recent changes that last until the newest run, the newest first.

    Each is against the runs since the change before it. If nothing changed, the chance of finding
    a fall is at most `alpha`, and so is that of a rise.
    """
    count, cuts = len(scores.values), [0, *(change.at for change in changes)]
    for at in range(count - 1, max(count - 1 - RECENT, 0), -1):
        before = range(max(cut for cut in cuts if cut < at), at)
        after = range(max(at, cuts[-1]), count)
        # The newest run alone gets half of the error rate. The tests are two-sided.
        share = alpha if at == count - 1 else alpha / (RECENT - 1)
        contrast = scores.contrast(before, after)
        if contrast is None or contrast.p_value() > share:
            continue
        levels = (scores.centred(runs)[1] for runs in (before, after))
        squares, degrees = sum(float(own @ own) for own in levels), len(before) + len(after) - 2
        variance = squares / max(degrees, 1) * (1 / len(before) + 1 / len(after))
        if _over_runs(contrast, variance, degrees) <= share:
            yield Change(at, at, at, contrast.size)


def latest(
    scores: RunScores, changes: Sequence[Change], recents: Sequence[Change], alpha: float
) -> list[Change]:
    """The change, if any, that `recent` saw after the last that `find` did."""
    start = changes[-1].at if changes else 0
    if not (new := {change.at: change for change in recents if change.at > start}):
        return []
    at, earliest, last = _place(scores, range(start, len(scores.values)), alpha)
    best = new.get(at, new[max(new)])
    return [best._replace(earliest=min(earliest, best.at), latest=max(last, best.at))]


def _over_runs(contrast: Contrast, variance: float, degrees: float) -> float:
    """The two-sided p-value of a contrast, given its variance as the runs show it."""
    if degrees < _FEW_DEGREES:
        # Too few to tell: take it that whole runs vary as much again as their items make them.
        error = math.sqrt(max(variance, 2 * contrast.error**2))
        return contrast._replace(error=error).p_value()
    from scipy.special import stdtr

    return 2 * float(stdtr(degrees, -abs(contrast.size) / math.sqrt(variance))) if variance else 0.0


def _steps(scores: RunScores, alpha: float) -> list[int]:
    """The runs that differ from the one before by far more than the others do.

    They are cut first, since one broken night would hide any other change from the permutations.
    """
    count = len(scores.values)
    contrasts = [scores.contrast(range(at - 1, at), range(at, at + 1)) for at in range(1, count)]
    sizes = np.array([abs(one.size) if one else np.nan for one in contrasts])
    if np.isnan(sizes).all():
        return []
    # Five standard deviations, of normal steps with that median.
    is_usual = sizes <= 7.5 * np.nanmedian(sizes)
    found, share = [], alpha / len(contrasts)
    for index, contrast in enumerate(contrasts):
        if contrast is not None and contrast.p_value() <= share:
            others = sizes[is_usual & (np.abs(np.arange(len(sizes)) - index) > 1)]
            variance = float(others @ others) / max(len(others), 1)
            # Successive differences overlap, so each is worth two thirds of a degree of freedom.
            if _over_runs(contrast, variance, 2 * len(others) / 3) <= share:
                found.append(index + 1)
    return found


def _split(scores: RunScores, runs: range, alpha: float, random: np.random.Generator) -> list[int]:
    """The cut of a lasting change among these runs, or else the two of a passing one."""
    count = len(runs)
    if count < FEW_RUNS:
        return []
    residuals, levels = scores.centred(runs)
    levels -= levels.mean()
    lasting = np.arange(1, count), np.full(count - 1, count)
    for (first, end), share in ((lasting, _LASTING), (_stretches(count), _PASSING)):
        scale = np.sqrt(count / ((end - first) * (count - end + first)))

        def shuffled(size: int) -> Floats:
            return random.permuted(np.tile(levels, (size, 1)), axis=1)

        if not _stands_out(levels, shuffled, (first, end, scale), alpha * share):
            continue
        if _groups_agree(scores.by_group(residuals), first, end, alpha * share, random):
            best = int(_statistics(levels[None], first, end, scale).argmax())
            return [runs.start + int(cut) for cut in (first[best], end[best]) if cut < count]
    return []


def _stretches(count: int) -> tuple[Integers, Integers]:
    """The starts and ends of inner stretches of runs, in lengths that grow by a third."""
    steps = math.ceil(math.log(count) / math.log(4 / 3))
    lengths = np.unique(np.geomspace(_SHORTEST_PASSING, count - 2, steps).round().astype(np.intp))
    first = [np.arange(1, count - length) for length in lengths]
    return np.concatenate(first), np.concatenate(
        [f + n for f, n in zip(first, lengths, strict=True)]
    )


def _running(parts: Floats) -> Floats:
    return np.concatenate([np.zeros((len(parts), 1)), np.cumsum(parts, axis=1)], axis=1)


def _statistics(parts: Floats, first: Integers, end: Integers, scale: Floats) -> Floats:
    """For each row of `parts`, the scaled size of its sum over each stretch."""
    sums = _running(parts)
    return np.asarray(np.abs(sums[:, end] - sums[:, first]) * scale)


def _stands_out(
    parts: Floats,
    draw: Callable[[int], Floats],
    stretches: tuple[Integers, Integers, Floats],
    alpha: float,
) -> bool:
    """Whether the largest statistic of `parts` has p <= alpha among those of random draws."""
    observed = float(_statistics(parts[None], *stretches).max())
    left = math.ceil(max(min(20 / alpha, 20_000), 2 / alpha))
    allowed = math.floor(alpha * (left + 1)) - 1
    while left and allowed >= 0:
        drawn = _statistics(draw(min(left, _BATCH)), *stretches).max(axis=1)
        allowed -= int(np.count_nonzero(drawn >= observed * (1 - 1e-9)))
        left -= len(drawn)
    return allowed >= 0


def _groups_agree(
    by_group: Singles, first: Integers, end: Integers, alpha: float, random: np.random.Generator
) -> bool:
    """The test against a random sign for each group."""
    count, n_groups = by_group.shape
    parts = np.zeros((min(n_groups, _MOST_GROUPS), count))
    for start in range(0, n_groups, _MOST_GROUPS):
        block = by_group[:, start : start + _MOST_GROUPS].T
        parts[: len(block)] += block
    sums = _running(parts)
    products = sums.T @ sums
    squares = products[end, end] + products[first, first] - 2 * products[first, end]
    # What is left by rounding, in a stretch that no group differs in, must not be scaled up.
    scale = 1 / np.sqrt(np.where(squares > 1e-9 * squares.max(), squares, np.inf))

    def flipped(size: int) -> Floats:
        return np.asarray(random.choice([-1.0, 1.0], (size, len(parts))) @ parts)

    return _stands_out(parts.sum(axis=0), flipped, (first, end, scale), alpha)


def _place(scores: RunScores, runs: range, alpha: float) -> tuple[int, int, int]:
    """The least-squares cut of these runs, and the range that fits nearly as well."""
    levels, count = scores.centred(runs)[1], len(runs)
    levels -= levels.mean()
    cuts = np.arange(1, count)
    explained = np.square(np.cumsum(levels)[:-1]) * count / (cuts * (count - cuts))
    variance = max(float(levels @ levels - explained.max()), 0.0) / max(count - 2, 1)
    # At the true cut, the likelihood ratio is the larger of two exponential maxima, one each side.
    limit = -2 * math.log(1 - math.sqrt(1 - alpha))
    near = runs.start + cuts[explained >= explained.max() - limit * variance]
    return runs.start + int(cuts[explained.argmax()]), int(near[0]), int(near[-1])
