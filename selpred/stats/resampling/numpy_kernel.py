"""The native kernel's counterpart in numpy, for installs without a compiler.

Both perform the same float64 operations in the same order, so they agree bit for bit. That is
why every sum here is a `cumsum`: `sum` and `@` add in an order of their own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from selpred.stats.cells import IN_EVEN, IN_ODD, Cells, Floats, Integers, Job, Kind, Probe, Scan
from selpred.stats.resampling.weights import draw, draw_exponential, draw_pseudo_row, pseudo_rank

# Arrays of this many elements stay in the cache, yet outweigh the cost of a numpy call.
_BATCH_ELEMENTS = 2**16
_ACHIEVABLE_TOLERANCE = 1e-10
_LN2 = 0.6931471805599453
_SQRT_HALF = 0.7071067811865476


class NumpyKernel:
    """Runs jobs on batches of weights, one resample to a row."""

    def __init__(self, jobs: Sequence[Job], n_groups: int, exponential: bool) -> None:
        self._jobs, self._n_groups, self._exponential = jobs, n_groups, exponential
        longest = n_groups
        for part, _ in jobs:
            for cells in (part,) if isinstance(part, Cells) else part[:4]:
                if (
                    len(cells.groups)
                    and not IN_ODD <= cells.groups.min() <= cells.groups.max() < n_groups
                ):
                    raise ValueError("a group is outside [0, n_groups)")
                longest = max(longest, cells.values.size)
        self._batch = max(1, _BATCH_ELEMENTS // max(longest, 1))

    def observe(self, out: Floats) -> None:
        self._run(np.append(np.ones(self._n_groups), [0.0, 0.0])[None], None, out)

    def resample(self, key: int, start: int, out: Floats) -> None:
        for first in range(0, len(out), self._batch):
            rows = out[first : first + self._batch]
            span = start + first, start + first + len(rows)
            # The last two columns are the pseudo-row's groups.
            weights, ranks = np.zeros((len(rows), self._n_groups + 2)), None
            if self._exponential:
                weights[:, :IN_ODD] = draw_exponential(key, self._n_groups, *span)
                groups = np.where(np.arange(*span) % 2, IN_ODD, IN_EVEN)
                weights[np.arange(len(rows)), groups], ranks = draw_pseudo_row(key, *span)
            else:
                weights[:, :IN_ODD] = draw(key, self._n_groups, *span)
            self._run(weights, ranks, rows)

    def _run(self, weights: Floats, ranks: NDArray[np.uint64] | None, out: Floats) -> None:
        with np.errstate(all="ignore"):
            for part, offset in self._jobs:
                if isinstance(part, Cells):
                    sums = _sums(part, weights)
                    out[:, offset : offset + sums.shape[1]] = sums
                    continue
                curves = _Curves(part, weights, ranks)
                for probe in part.probes:
                    out[:, offset + probe.column] = curves.read(probe)


def _running(terms: Floats) -> Floats:
    """Sums from left to right along the last axis, starting with the empty sum."""
    sums = np.zeros((*terms.shape[:-1], terms.shape[-1] + 1))
    sums[..., 1:] = terms
    return np.cumsum(sums, axis=-1, out=sums)


def _sums(cells: Cells, weights: Floats) -> Floats:
    terms = weights.take(cells.groups, axis=1)[:, None, :] * np.ascontiguousarray(cells.values.T)
    sums = np.empty((len(weights), len(cells.ends), cells.values.shape[1]))
    for index, (first, end) in enumerate(pairwise([0, *cells.ends.tolist()])):
        sums[:, index] = _running(terms[..., first:end])[..., -1]
    return sums.reshape(len(weights), -1)


class _Curves:
    """One curve per resample: the origin, then a point per plateau, in rows and summed loss."""

    def __init__(self, scan: Scan, weights: Floats, ranks: NDArray[np.uint64] | None) -> None:
        self.scan, self.weights = scan, weights
        groups, values, ends = scan.ranked
        drawn = weights.take(groups, axis=1)
        rows, loss = drawn * values[:, 0], drawn * values[:, 1]
        if ranks is not None and len(scan.pseudo.groups):
            tied = pseudo_rank(ranks, int(scan.row_ends[-1]))
            plateau = np.searchsorted(scan.row_ends, tied, side="right")
            first_cell = np.arange(len(rows)), np.where(plateau > 0, ends[plateau - 1], 0)
            extra = _sums(scan.pseudo, weights)
            rows[first_cell] += extra[:, 0]
            loss[first_cell] += extra[:, 1]
        self.rows, self.loss = _running(rows), _running(loss)
        if len(ends) < len(groups):
            points = np.append(0, ends)
            self.rows, self.loss = self.rows.take(points, axis=1), self.loss.take(points, axis=1)
        self.answered = self.rows[:, -1]
        self.total = self.answered + _sums(scan.abstained, weights)[:, 0]

    @cached_property
    def steps(self) -> Floats:
        return np.diff(self.rows)

    @cached_property
    def risk_area(self) -> Floats:
        """Twice the area under the selective risk, as if the curve rose from (0, 0)."""
        risk = self.loss / np.maximum(self.rows, 1.0)
        return _running(self.steps * (risk[:, :-1] + risk[:, 1:]))

    @cached_property
    def loss_area(self) -> Floats:
        """Twice the area under the summed loss."""
        return _running(self.steps * (self.loss[:, :-1] + self.loss[:, 1:]))

    @cached_property
    def first(self) -> Integers:
        return np.asarray(np.argmax(self.rows > 0, axis=1))

    def read(self, probe: Probe) -> Floats:
        if probe.kind == Kind.COVERAGE_AT:
            within = np.where(self.loss <= probe.at * self.rows, self.rows, 0.0)
            return np.asarray(within.max(axis=1) / self.total)
        if not len(self.scan.ranked.groups):
            return np.full(len(self.total), np.nan)
        if probe.kind == Kind.RISK_AT:
            value = self._risk_at(probe.at)
        elif probe.kind == Kind.AUROC:
            value = self._auroc()
        elif probe.kind == Kind.AURC_BY_ITEM:
            value = self._aurc_by_item()
        elif probe.kind in (Kind.AURC, Kind.AUGRC):
            value = self._area(probe)
        else:
            area = _achievable if probe.kind == Kind.AURC_ACHIEVABLE else _attainable
            value = np.array(list(map(area, self.rows, self.loss, self.total)))
        return np.where(self.answered > 0, value, np.nan)

    def _area(self, probe: Probe) -> Floats:
        if probe.kind == Kind.AURC:
            # The curve starts level with its first point, which adds that point's loss.
            areas, head = self.risk_area, _pick(self.loss, self.first)
            scale = 2.0 * self.total
        else:
            areas, head = self.loss_area, np.zeros(len(self.total))
            scale = 2.0 * self.total * self.total
        whole = (areas[:, -1] + head) / scale
        if probe.at == math.inf and not probe.common:
            return whole
        rival = _sums(self.scan.answered, self.weights)[:, 1] if probe.common else math.inf
        stop = np.minimum(probe.at * self.total, rival)
        after = np.argmax(self.rows >= np.maximum(stop, 1.0)[:, None], axis=1)
        rows0, rows1 = _pick(self.rows, after - 1), _pick(self.rows, after)
        height0, height1 = _pick(self.loss, after - 1), _pick(self.loss, after)
        if probe.kind == Kind.AURC:
            height1 = height1 / rows1
            height0 = np.where(rows0 > 0, height0 / rows0, height1)
        before = np.where(rows0 > 0, _pick(areas, after - 1) + head, 0.0)
        span = stop - rows0
        height = height0 + span / (rows1 - rows0) * (height1 - height0)
        area = np.where(stop < self.answered, (before + span * (height0 + height)) / scale, whole)
        return np.where(rival > 0, area, np.nan)

    def _risk_at(self, coverage: float) -> Floats:
        reached = (self.rows / self.total[:, None] >= coverage) & (self.rows > 0)
        point = np.argmax(reached, axis=1)
        return np.where(reached[:, -1], _pick(self.loss, point) / _pick(self.rows, point), np.nan)

    def _auroc(self) -> Floats:
        wrong = self.loss[:, -1]
        right = self.answered - wrong
        share = (wrong * (self.answered + right) - self.loss_area[:, -1]) / (2.0 * wrong * right)
        return np.where((wrong > 0) & (right > 0), np.clip(share, 0.0, 1.0), np.nan)

    def _aurc_by_item(self) -> Floats:
        """Over a plateau of loss v from (k, L), the risk at item j is v + (L - v k) / j."""
        _, values, ends = self.scan.ranked
        level = values[ends - 1, 1] / values[ends - 1, 0]
        harmonic = np.diff(_harmonic(self.rows, self.scan.harmonic))
        excess = _running((self.loss[:, :-1] - level * self.rows[:, :-1]) * harmonic)[:, -1]
        loss = self.loss[:, -1]
        first_risk = _pick(self.loss, self.first) / _pick(self.rows, self.first)
        return np.asarray((loss + excess + 0.5 * (first_risk - loss / self.answered)) / self.total)


def _pick(table: Floats, columns: Integers) -> Floats:
    return table[np.arange(len(table)), columns]


def _log(x: Floats) -> Floats:
    """The natural logarithm from basic operations, which round alike on every platform."""
    fraction, exponent = np.frexp(x)
    is_low = fraction < _SQRT_HALF
    fraction = np.where(is_low, 2.0 * fraction, fraction)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    series = np.zeros_like(ratio)
    for odd in range(21, 0, -2):
        series = series * (ratio * ratio) + 1.0 / odd
    return np.asarray((exponent - is_low) * _LN2 + 2.0 * ratio * series)


def _harmonic(counts: Floats, table: Floats) -> Floats:
    last = len(table) - 1
    numbers = table[np.minimum(counts, last).astype(np.intp)]
    beyond = counts > last
    if beyond.any():
        far, near = counts[beyond] + 0.5, last + 0.5
        numbers[beyond] += _log(far / near) + (1.0 / (far * far) - 1.0 / (near * near)) / 24.0
    return numbers


def _lower_hull(xs: Floats, ys: Floats, tolerance: float) -> tuple[Floats, Floats]:
    # With a tolerance, the hull depends on the order of the tests, so this cannot be vectorized.
    hull: list[tuple[float, float]] = []
    for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2], hull[-1]
            if (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) > tolerance:
                break
            hull.pop()
        hull.append((x, y))
    corners = np.array(hull).reshape(-1, 2)
    return corners[:, 0], corners[:, 1]


def _achievable(rows: Floats, loss: Floats, total: float) -> float:
    points = np.flatnonzero(np.diff(rows)) + 1
    if not len(points):
        return math.nan
    x, y = _lower_hull(rows[points] / total, loss[points] / rows[points], _ACHIEVABLE_TOLERANCE)
    return float(x[0] * y[0] + 0.5 * _running(np.diff(x) * (y[:-1] + y[1:]))[-1])


def _attainable(rows: Floats, loss: Floats, total: float) -> float:
    points = np.flatnonzero(np.diff(rows, prepend=-1.0))
    # The segment from the origin has no intercept, and the slopes add up to the whole loss.
    x, y = (corners[1:] for corners in _lower_hull(rows[points], loss[points], 0.0))
    intercepts = y[:-1] - np.diff(y) / np.diff(x) * x[:-1]
    return float((loss[-1] + _running(intercepts * _log(x[1:] / x[:-1]))[-1]) / total)
