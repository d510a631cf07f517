"""Synthetic data models, each of which draws two arms on the same items."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from benchmarks.levels import generator
from selpred.inference.estimation import Estimate, Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.samples.pairing import BASELINE, CANDIDATE
from selpred.samples.reader import signal_column
from selpred.samples.rows import Ranker, Rows

# An arm's signal, credit and loss, and which rows it answers.
Arm = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# Draws a standard normal per row, given its correlation within a group. Arms' draws correlate 0.5.
Latent = Callable[[float], np.ndarray]
Model = Callable[[Latent, float], Arm]

_POPULATION_ROWS = 400_000


def _right_or_wrong(signal: np.ndarray, wrong: np.ndarray) -> Arm:
    return signal, 1.0 - wrong, 1.0 * wrong, np.ones(len(wrong), bool)


def probit(latent: Latent, errors: float) -> Arm:
    """The confidence is the true chance of being right."""
    seen, unseen, limit = latent(0.3), latent(0.3), ndtri(1 - errors)
    return _right_or_wrong(ndtr((limit - 0.6 * seen) / 0.8), 0.6 * seen + 0.8 * unseen > limit)


def uninformative(latent: Latent, errors: float) -> Arm:
    """As calibrated as `probit`, with one confidence for all."""
    signal, *rest = probit(latent, errors)
    return np.full(len(signal), 1 - errors), *rest


def overconfident(latent: Latent, errors: float) -> Arm:
    """As `probit`, but it states 0.6 of its true chance of being wrong."""
    signal, *rest = probit(latent, errors)
    return 1 - 0.6 * (1 - signal), *rest


def repeats(latent: Latent, errors: float) -> Arm:
    """A group's rows mostly agree. Confidence is stated in four steps, and a tenth abstain."""
    seen, unseen = latent(0.8), latent(0.9)
    signal = np.array([1.0, 0.95, 0.9, 0.7])[np.digitize(seen, [-0.3, 0.6, 1.3])]
    answers = _right_or_wrong(signal, 0.5 * seen + 0.75**0.5 * unseen > ndtri(1 - errors))
    return *answers[:3], 0.6 * seen + 0.8 * latent(0.3) < ndtri(0.9)


def blind_spot(latent: Latent, errors: float) -> Arm:
    """Partial credit in quarters. One row in twenty is as sure as it should be unsure."""
    seen, unseen = latent(0.3), latent(0.3)
    excess = 0.7 * seen + 0.51**0.5 * unseen - ndtri(1 - errors)
    loss = np.clip(np.ceil(4 * excess), 0, 4) / 4
    signal = ndtr(np.where(latent(0.0) > ndtri(0.95), seen, -seen))
    return signal, 1 - loss, loss, np.ones(len(loss), bool)


def graded(latent: Latent, errors: float) -> Arm:
    """The absolute error of a rating, which is 1 to 4 where the rating is wrong."""
    signal, _, loss, answered = blind_spot(latent, errors)
    return signal, 1.0 * (loss == 0), 4 * loss, answered


def lognormal(latent: Latent, sigma: float) -> Arm:
    """A loss without a bound."""
    seen = latent(0.3)
    loss = 3 * np.exp(sigma * (0.6 * seen + 0.8 * latent(0.3)))
    return ndtr(-seen), np.full(len(loss), np.nan), loss, np.ones(len(loss), bool)


@dataclass(frozen=True)
class Scenario:
    name: str
    groups: int
    # Rows per group; None for lognormal sizes.
    size: int | None = 1
    # The model's parameter, which for most is the share of errors.
    errors: float = 0.25
    model: Model = probit
    # The share of groups on which the candidate answers anew. On the others it is the baseline.
    redrawn: float = 1.0

    def draw(self, random: np.random.Generator, rival: Scenario | None = None) -> list[Rows]:
        """The baseline's rows and the candidate's, which follows `rival`, or is its equal."""
        sizes = self.size or np.ceil(random.lognormal(1.0, 1.5, self.groups)).astype(int)
        group = np.repeat(np.arange(self.groups, dtype=np.int32), sizes)
        shared: list[np.ndarray] = []
        is_redrawn = self.redrawn == 1 or (random.random(self.groups) < self.redrawn)[group]

        def fresh(within: float) -> np.ndarray:
            of_group, own = random.normal(size=self.groups)[group], random.normal(size=len(group))
            return within**0.5 * of_group + (1 - within) ** 0.5 * own

        def first(within: float) -> np.ndarray:
            shared.append(fresh(within))
            return shared[-1]

        def second(within: float) -> np.ndarray:
            before = shared.pop(0)
            return np.where(is_redrawn, 0.5 * before + 0.75**0.5 * fresh(within), before)

        columns = {"group": pl.Series(group)}
        for side, own, latent in ((BASELINE, self, first), (CANDIDATE, rival or self, second)):
            *values, answered = own.model(latent, own.errors)
            for name, value in zip((signal_column("c"), "correct", "loss"), values, strict=True):
                columns[side + name] = pl.Series(np.where(answered, value, np.nan))
            columns[side + "status"] = pl.Series(["abstained", "answered"]).gather(1 * answered)
        frame, ranker = pl.DataFrame(columns), Ranker("c", True)
        return [Rows(frame, ranker, BASELINE, CANDIDATE), Rows(frame, ranker, CANDIDATE, BASELINE)]

    def truth(self, metric: str) -> float:
        if metric == "ece" and self.model in (probit, uninformative):
            return 0.0
        return _population_value(self.model, self.errors, metric)

    def risk_above(self, threshold: float) -> float:
        rows = _population(self.model, self.errors)
        return float(rows.loss[rows.answered & (rows.signal >= threshold)].mean())


@lru_cache(maxsize=1)
def _population(model: Model, errors: float) -> Rows:
    return Scenario("", _POPULATION_ROWS, 1, errors, model).draw(generator("population"))[0]


@cache
def _population_value(model: Model, errors: float, metric: str) -> float:
    ((found,),) = estimates([_population(model, errors)], [metric], Resampling(resamples=0))
    return found.value


def alone(rows: Rows) -> Rows:
    """An arm of a pair, as `evaluate` would read it."""
    names = {name: name.removeprefix(rows.side) for name in rows.frame.columns}
    return replace(rows, frame=rows.frame.rename(names), side="", rival=None)


def estimates(
    arms: Sequence[Rows], metrics: Sequence[str], resampling: Resampling, proportions: bool = True
) -> list[list[Estimate]]:
    chosen = list(map(MetricChoice().get, metrics))
    jobs, n_groups = [Job(rows, chosen) for rows in arms], int(arms[0].groups[-1]) + 1
    return list(
        estimate(jobs, n_groups, resampling, description="", resample_proportions=proportions)
    )


SMALL = (
    Scenario("30 items, 40% errors", 30, errors=0.4),
    Scenario("100 items", 100),
    Scenario("100 items, 2% errors", 100, errors=0.02),
    Scenario("500 items, 1% errors", 500, errors=0.01),
    Scenario("5 groups of 20", 5, 20),
    Scenario("7 groups of 20", 7, 20),
    Scenario("10 groups of 20", 10, 20),
    Scenario("20 groups of 10", 20, 10),
    Scenario("41 unequal groups", 41, None),
    Scenario("41 groups of 8, 2% errors", 41, 8, 0.02),
    Scenario("Repeats: 30 groups of 5", 30, 5, model=repeats),
    Scenario("Repeats: 60 groups of 10, 3% errors", 60, 10, 0.03, repeats),
    Scenario("Blind spot: 50 items", 50, model=blind_spot),
    Scenario("Blind spot: 25 groups of 6, 5% errors", 25, 6, 0.05, blind_spot),
)
