"""`rank` among arms that are all equal: how often it orders any pair."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.levels import Level, generator
from benchmarks.levels._scenarios import Scenario, lognormal, repeats
from selpred.inference.ranking import standings
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.samples.reader import signal_column
from selpred.samples.rows import Ranker, Rows

_TRIALS, _RESAMPLES = 500, 999

# Each with its number of arms and its metrics.
CASES = (
    (Scenario("20 groups of 10", 20, 10), 10, ("accuracy", "augrc")),
    (Scenario("50 groups of 10", 50, 10), 10, ("accuracy", "augrc")),
    (Scenario("200 groups of 5", 200, 5), 10, ("accuracy", "augrc")),
    (Scenario("20 items", 20), 10, ("accuracy",)),
    (Scenario("200 items", 200), 10, ("accuracy", "ece")),
    (Scenario("100 items, 2% errors", 100, errors=0.02), 10, ("augrc",)),
    (Scenario("Repeats and abstentions: 30 groups of 5", 30, 5, model=repeats), 4, ("augrc",)),
    (Scenario("Skewed loss: 100 items", 100, 1, 1.0, lognormal), 10, ("risk",)),
)


def tied_arms(scenario: Scenario, count: int, random: np.random.Generator) -> list[Rows]:
    """Arms of one model on the same items. Their latents correlate 0.5."""
    group = np.repeat(np.arange(scenario.groups, dtype=np.int32), scenario.size or 1)
    shared: list[np.ndarray] = []

    def fresh(within: float) -> np.ndarray:
        of_group, own = random.normal(size=scenario.groups)[group], random.normal(size=len(group))
        return within**0.5 * of_group + (1 - within) ** 0.5 * own

    def latent(within: float) -> np.ndarray:
        if (position := next(calls)) == len(shared):
            shared.append(fresh(within))
        return np.asarray((shared[position] + fresh(within)) * 0.5**0.5)

    columns = {"group": pl.Series(group)}
    for arm in range(count):
        calls = iter(range(99))
        *values, answered = scenario.model(latent, scenario.errors)
        for name, value in zip((signal_column("c"), "correct", "loss"), values, strict=True):
            columns[f"{arm}.{name}"] = pl.Series(np.where(answered, value, np.nan))
        columns[f"{arm}.status"] = pl.Series(["abstained", "answered"]).gather(1 * answered)
    frame = pl.DataFrame(columns)
    return [Rows(frame, Ranker("c", True), f"{arm}.") for arm in range(count)]


def false_wins(scenario: Scenario, count: int, metric: str, trials: int) -> Level:
    random, chosen, false = generator("rank", scenario.name), MetricChoice().get(metric), 0
    for trial in range(trials):
        resampling = Resampling(resamples=_RESAMPLES, seed=trial, threads=1)
        arms = tied_arms(scenario, count, random)
        false += bool(standings(arms, chosen, scenario.groups, resampling).wins.any())
    method = f"rank of {count} equal arms, {metric}"
    return Level(method, scenario.name, "any false win", false / trials, trials, at_most=0.06)


def rows(effort: float) -> Iterator[Level]:
    for scenario, count, metrics in CASES:
        for metric in metrics:
            yield false_wins(scenario, count, metric, max(round(_TRIALS * effort), 1))
