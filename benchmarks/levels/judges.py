"""The corrected figures of a judge, their differences and macro-averages, and ppi_tuned."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.levels import Level, generator
from selpred.metrics import formula
from selpred.metrics.formula import Solution
from selpred.metrics.judges import corrected
from selpred.metrics.judges.corrected import Pool
from selpred.samples.rows import Mask
from selpred.stats.cells import Floats
from selpred.stats.clustered import Design
from selpred.stats.concordance import spearman, weighted_kappa
from selpred.stats.correction import Evidence, ppi_tuned
from selpred.stats.intervals import Interval

POOL, TRIALS = 1000, 2000
RATES, LABELS = (0.05, 0.5, 0.95), (30, 100, 300)
DESIGNS = {"independent": 1, "groups of 5": 5, "weights of 1 and 2": 1}

Random = np.random.Generator
Trial = Callable[[Random], Interval | None]


def _passes(
    random: Random, rate: float, size: int, false_passes: float = 0.1, rows: int = POOL
) -> Pool:
    """All labelled. A group's answers mostly share their quality, and the judge's error."""
    groups = np.arange(rows) // size
    shared, own = random.random((2, 2, rows))
    quality, luck = np.where(random.random((2, rows)) < 0.8, shared[:, groups], own)
    people = quality < rate
    passed = luck < np.where(people, 0.9, false_passes)
    return Pool(people * 1.0, passed * 1.0, np.ones(rows), groups, is_rate=True)


def _ratings(random: Random, people: Floats | None = None, bias: float = -1.0) -> Pool:
    """Most of people's ratings are high, with a mean of 4.05."""
    if people is None:
        people = random.choice([1.0, 2, 3, 4, 5], POOL, p=[0.05, 0.05, 0.15, 0.3, 0.45])
    scores = np.clip(np.rint(people + random.normal(bias, 1, POOL)), 1, 5)
    return Pool(people, scores, np.ones(POOL), np.arange(POOL), is_rate=False)


def _drawn(random: Random, n: int) -> Mask:
    return random.permutation(POOL) < n


def _solved(pool: Pool, kept: Mask) -> Solution:
    return replace(pool, labels=np.where(kept, pool.labels, np.nan)).solution("no labels")


def _paired(old: Pool, new: Pool, kept: Mask) -> Solution:
    gaps = replace(new, labels=new.labels - old.labels, scores=new.scores - old.scores, least=-1)
    return _solved(gaps, kept)


def _rate(design: str, rate: float, n: int, random: Random) -> Interval | None:
    pool = _passes(random, rate, DESIGNS[design])
    if not design.startswith("weights"):
        return _solved(pool, _drawn(random, n)).interval(0.95)
    chance = (1 + pool.scores) * n / (1 + pool.scores).sum()
    return _solved(replace(pool, weights=1 / chance), random.random(POOL) < chance).interval(0.95)


def _lenient(are_shared: bool, rate: float, n: int, random: Random) -> Interval | None:
    """Two equal systems, of whose failures the judge passes 10% and 50%."""
    old, new = _passes(random, rate, 5), _passes(random, rate, 5, 0.5)
    if are_shared:
        return _paired(old, new, _drawn(random, n)).interval(0.95)
    return formula.difference(*(_solved(p, _drawn(random, n)) for p in (old, new))).interval(0.95)


def _macro(rate: float, n: int, random: Random) -> Interval | None:
    """Five cohorts that share their groups."""
    pool, kept = _passes(random, rate, 5), _drawn(random, n)
    arrays = pool.labels, pool.scores, pool.weights, pool.groups
    parts = [_solved(Pool(*(a[k::5] for a in arrays), is_rate=True), kept[k::5]) for k in range(5)]
    return formula.weighted_sum(parts, [0.2] * 5).interval(0.95)


def _mean(n: int, random: Random) -> Interval | None:
    return _solved(_ratings(random), _drawn(random, n)).interval(0.95)


def _harsh(n: int, random: Random) -> Interval | None:
    return _paired(_ratings(random), _ratings(random, bias=0), _drawn(random, n)).interval(0.95)


def _equal_judges(of: corrected.Agreement, n: int, random: Random) -> Interval | None:
    old, design = _ratings(random), Design.plain(n)
    pools = old, _ratings(random, old.labels)
    found = (corrected.agreement(of, p.scores[:n], p.labels[:n], design) for p in pools)
    return formula.difference(*found).interval(0.95)


def _tuned(design: str, rate: float, n: int, random: Random) -> Interval | None:
    size, is_weighted = DESIGNS[design], design.startswith("weights")
    dev = _passes(random, rate, size, rows=n * 3 // 2 if is_weighted else n)
    chance = np.where(is_weighted & (dev.scores == (rate > 0.5)), 0.5, 1)
    kept, test = random.random(len(chance)) < chance, _passes(random, rate, size)
    designs = Design(dev.groups, 1 / chance).among(kept), Design(test.groups, test.weights)
    evidence = Evidence(dev.labels[kept], dev.scores[kept], designs[0], test.scores, designs[1])
    return ppi_tuned(evidence, 0.95).interval


def _measured(method: str, scenario: str, trial: Trial, truth: float, effort: float) -> Level:
    """A truth of 0 is that of a difference. A trial with no interval claims nothing."""
    random, trials = generator(method, scenario), max(round(TRIALS * effort), 20)
    ends = [found for _ in range(trials) if (found := trial(random)) is not None]
    missed = float(np.mean([not low <= truth <= high for low, high in ends]))
    if truth:
        return Level(method, scenario, "covers", 1 - missed, len(ends), at_least=0.93)
    return Level(method, scenario, "false verdicts", missed, len(ends), at_most=0.06)


def rows(effort: float) -> Iterator[Level]:
    measured = partial(_measured, effort=effort)
    for n in LABELS:
        for rate in RATES:
            at = f"{n} labels, rate {rate}"
            for design in DESIGNS:
                trial = partial(_rate, design, rate, n)
                yield measured("corrected_rate", f"{at}, {design}", trial, rate)
            for shared, items in ((True, "the same items"), (False, "other items")):
                trial = partial(_lenient, shared, rate, n)
                yield measured("compare corrected_rate", f"{at}, on {items}", trial, 0)
            if n > min(LABELS):
                yield measured("corrected_rate --macro", at, partial(_macro, rate, n), rate)
        yield measured("corrected_mean", f"{n} labels", partial(_mean, n), 4.05)
        yield measured("compare corrected_mean", f"{n} labels", partial(_harsh, n), 0)
        for of in (spearman, weighted_kappa):
            trial = partial(_equal_judges, of, n)
            yield measured(f"compare {of.__name__}", f"{n} labels", trial, 0)
    for n in LABELS[:2]:
        for rate in (0.05, 0.5, 0.9):
            for design in DESIGNS:
                trial = partial(_tuned, design, rate, n)
                yield measured("ppi_tuned", f"{n} labels, rate {rate}, {design}", trial, rate)
