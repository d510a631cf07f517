"""Synthetic arms, and each reading by its definition, in exact fractions on literal rows."""

import math
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from selpred.stats.resampling.bootstrap import resample
from selpred.stats.resampling.tasks import PseudoRow, Ranking, Reading, Sums

EVERY_READING = [
    *(
        Reading(kind, at, common)
        for kind in ("aurc", "augrc")
        for at in (None, 0.0, 0.01, 0.3, 0.5, 1.0)
        for common in (False, True)
    ),
    *(Reading("risk_at", at) for at in (0.0, 0.1, 0.3, 0.7, 1.0, 1.5)),
    *(Reading("coverage_at", at) for at in (-0.25, 0.0, 0.2, 1 / 3, 0.5)),
    *map(Reading, ["aurc_optimal", "augrc_optimal", "aurc_achievable", "aurc_attainable", "auroc"]),
]


class Arm(NamedTuple):
    groups: np.ndarray
    answered: np.ndarray
    signal: np.ndarray
    loss: np.ndarray
    correct: np.ndarray
    rival: np.ndarray

    def ranking(self, readings=EVERY_READING, pseudo=None):
        return Ranking.of(*self[:5], readings, self.rival, pseudo)

    def take(self, rows):
        return Arm(*(column[rows] for column in self))


def make_arm(seed, n_rows, n_groups, *, levels=None, losses="binary", answer_rate=0.8):
    rng = np.random.default_rng(seed)
    groups = np.sort(rng.integers(0, n_groups, n_rows)).astype(np.int32)
    signal = rng.random(n_rows) if levels is None else rng.integers(0, levels, n_rows) / levels
    wrong = rng.random(n_rows) > 0.2 + 0.7 * signal
    loss, correct = {
        "binary": (1.0 * wrong, 1.0 - wrong),
        "thirds": (wrong * rng.integers(1, 4, n_rows) / 3, 1.0 - wrong),
        "signed": (rng.integers(-9, 10, n_rows) / 10, rng.integers(0, 5, n_rows) / 4),
        "continuous": (rng.exponential(size=n_rows), rng.random(n_rows)),
    }[losses]
    answered, rival = rng.random((2, n_rows)) < answer_rate
    signal, loss, correct = (np.where(answered, x, np.nan) for x in (signal, loss, correct))
    return Arm(groups, answered, signal, loss, correct, rival)


def bits(results):
    """The exact bits, signs of zero included. Only NaNs, whose sign means nothing, are unified."""
    values = np.hstack(results)
    return np.where(np.isnan(values), np.nan, values).view(np.uint64)


def mixed_tasks(n_rows, n_groups, exponential=False):
    tasks = []
    for levels, losses in [
        (None, "continuous"),
        (None, "binary"),
        (5, "thirds"),
        (n_rows, "signed"),
    ]:
        arm = make_arm(len(tasks), n_rows, n_groups, levels=levels, losses=losses)
        columns = [np.nan_to_num(column) for column in (arm.loss, arm.signal, -arm.correct)]
        pseudo = PseudoRow(size=1 + len(tasks) % 3, swapped=bool(levels)) if exponential else None
        bins = (columns[1] * 10).astype(int)
        tasks += [
            arm.ranking(pseudo=pseudo),
            arm.ranking([Reading("aurc"), Reading("auroc"), Reading("augrc", common=True)], pseudo),
            arm.take(arm.groups % 7 == 0).ranking(EVERY_READING[:-3], pseudo),
            Sums.of(arm.groups, columns * 2, bins, 11, exponential=exponential),
        ]
    return tasks


def weights_of(n_groups, exponential=False, **options):
    """The weights of each resample, as the kernel in use draws them: exponential in 32nds."""
    groups = np.arange(n_groups, dtype=np.int32)
    task = Sums.of(groups, [np.ones(n_groups)], groups, n_groups, exponential=exponential)
    return (resample([task], n_groups, **options)[0] * (32 if exponential else 1)).astype(int)


def meant(number):
    """The fraction that a float stands for: a third, or seven tenths."""
    simple = Fraction(number).limit_denominator(1000)
    return simple if float(simple) == number else Fraction(number)


def by_definition(arm, readings):
    total = len(arm.groups)
    signal = arm.signal[arm.answered].tolist()
    loss = [meant(value) for value in arm.loss[arm.answered]]

    def point(accepted, summed):
        return Fraction(accepted, total), summed / accepted, summed / total

    curve = []
    for threshold in sorted(set(signal), reverse=True):
        accepted = [x for s, x in zip(signal, loss, strict=True) if s >= threshold]
        curve.append(point(len(accepted), sum(accepted)))
    best = [point(count, summed) for count, summed in enumerate(accumulate(sorted(loss)), 1)]

    def read(reading):
        at = None if reading.at is None else meant(reading.at)
        if reading.kind == "coverage_at":
            return max((c for c, r, _ in curve if r <= at), default=0) if total else math.nan
        if not curve or (reading.common and not arm.rival.any()):
            return math.nan
        if reading.kind == "risk_at":
            return next((r for c, r, _ in curve if c >= at), math.nan)
        if reading.kind == "auroc":
            return _auroc(arm.signal[arm.answered], arm.correct[arm.answered])
        points = best if reading.kind.endswith("_optimal") else curve
        selective = [(c, r) for c, r, _ in points]
        generalized = [(0, 0), *((c, g) for c, _, g in points)]
        if reading.kind == "aurc_attainable":
            return sum(_under_ratio(a, b) for a, b in pairwise(_hull(generalized)))
        if reading.kind == "aurc_achievable":
            selective = _hull(selective)
        stop = 1 if at is None else at
        if reading.common:
            stop = min(stop, Fraction(int(arm.rival.sum()), total))
        is_selective = reading.kind.startswith("aurc")
        return _area([(0, selective[0][1]), *selective] if is_selective else generalized, stop)

    return [float(read(reading)) for reading in readings]


def _area(points, stop):
    area = 0
    for (x0, y0), (x1, y1) in pairwise(points):
        if x0 < stop:
            width = min(x1, stop) - x0
            area += width * (y0 + (y1 - y0) / (x1 - x0) * width / 2)
    return area


def _hull(points):
    """The lower hull by gift wrapping: always go on along the least slope."""
    hull = [points[0]]
    while later := [point for point in points if point[0] > hull[-1][0]]:
        x, y = hull[-1]
        hull.append(min(later, key=lambda point: (point[1] - y) / (point[0] - x)))
    return hull


def _under_ratio(first, second):
    (c1, g1), (c2, g2) = first, second
    slope = (g2 - g1) / (c2 - c1)
    return slope * (c2 - c1) + ((g1 - slope * c1) * math.log(c2 / c1) if c1 else 0)


def _auroc(signal, correct):
    pairs = np.outer(correct, 1 - correct)
    wins = (np.sign(signal[:, None] - signal) + 1) / 2
    return (pairs * wins).sum() / pairs.sum() if pairs.any() else math.nan
