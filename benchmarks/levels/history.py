"""`history` and its gate, on synthetic series of 30 runs of 500 items at 87% accuracy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from benchmarks.levels import Level, generator
from selpred.analyses.history.detection import LOOKS, Series
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.model import Run
from selpred.samples.reader import Sample, signal_column
from selpred.stats import changes
from selpred.stats.changes import Change, RunScores

RUNS, ACCURACY, ALPHA = 30, 0.87, 0.05
_TRIALS = 1000


@dataclass(frozen=True)
class Nights:
    name: str
    # The standard deviation of a whole run's accuracy.
    wobble: float = 0.0
    # The chance that an item's luck in one run is kept in the next.
    persistence: float = 0.0
    # From which run on the accuracy is lower, and by how much more.
    drops: tuple[tuple[int, float], ...] = ()
    # The first run has half of the items. The others are harder, and join one after another.
    grows: bool = False
    groups: int = 500
    size: int = 1

    def draw(self, random: np.random.Generator, runs: int = RUNS) -> RunScores:
        """Four fifths of the variance behind an answer is its item's."""
        count = self.groups * self.size
        luck = random.normal(size=(runs, count))
        if self.size > 1:
            shared = random.normal(size=(runs, self.groups)).repeat(self.size, axis=1)
            luck = 0.3**0.5 * shared + 0.7**0.5 * luck
        for run in range(1, runs if self.persistence else 0):
            luck[run] = np.where(random.random(count) < self.persistence, luck[run - 1], luck[run])
        accuracy = ACCURACY + self.wobble * random.normal(size=runs)
        for run, drop in self.drops:
            accuracy[run:] -= drop
        joins = np.linspace(-runs, runs - 1, count) if self.grows else np.zeros(count)
        latent = 0.8**0.5 * random.normal(size=count) + 0.2**0.5 * luck + (joins > 0)
        right = np.where(
            np.arange(runs)[:, None] >= joins, latent < ndtri(accuracy)[:, None], np.nan
        )
        return RunScores(right.astype(np.float32), np.arange(0, count, self.size))


STEADY = (
    Nights("No change"),
    Nights("No change; whole runs wobble by 0.01", wobble=0.01),
    Nights("No change; answers persist", persistence=0.9),
    Nights("No change; harder items join, and runs wobble", wobble=0.01, grows=True),
    Nights("No change; 10 groups of 20, and runs wobble", wobble=0.01, groups=10, size=20),
)
LASTING = Nights("2 points down from run 16", drops=((15, 0.02),))
GROWING = Nights("3 points down from run 16; harder items join", drops=((15, 0.03),), grows=True)
PASSING = Nights("3 points down in runs 11 to 20", drops=((10, 0.03), (20, -0.03)))
BROKEN = Nights(
    "Run 5 broken, and 2 points down from run 16", drops=((4, 0.3), (5, -0.3), (15, 0.02))
)
NEWEST = Nights("5 points down in the newest run", drops=((RUNS - 1, 0.05),))


def _search(scores: RunScores) -> tuple[list[Change], list[Change]]:
    found = changes.find(scores, ALPHA, seed=0)
    return found, list(changes.recent(scores, found, ALPHA / LOOKS))


def _gate_fails(scores: RunScores) -> bool:
    return any(change.size < 0 for change in _search(scores)[1])


def _rate(
    nights: Nights, trials: int, event: Callable[[RunScores], object], runs: int = RUNS
) -> float:
    random = generator("history", nights.name)
    return sum(bool(event(nights.draw(random, runs))) for _ in range(trials)) / trials


def alarms(nights: Nights, trials: int) -> Level:
    rate = _rate(nights, trials, lambda scores: any(_search(scores)))
    return Level("history", nights.name, "any change", rate, trials, at_most=0.065)


def finds(nights: Nights, trials: int, within: int = 5, at_least: float | None = None) -> Level:
    def finds_all(scores: RunScores) -> bool:
        found = changes.find(scores, ALPHA, seed=0)
        return all(
            any(abs(one.at - run) <= within and one.size * drop < 0 for one in found)
            for run, drop in nights.drops
        )

    event = f"each found within {within} runs"
    return Level("history", nights.name, event, _rate(nights, trials, finds_all), trials, at_least)


def _samples(random: np.random.Generator, count: int = 300) -> list[Sample]:
    """Steady runs with a confidence. Harder items join, and one row in fifty fails."""
    joins = np.linspace(-RUNS, RUNS - 1, count)
    hardness, items = random.normal(size=count) + (joins > 0), [f"{n:03}" for n in range(count)]
    run = Run(0, "night", 0, "", "", "", "zero_one", None, False)
    samples = []
    for night in range(RUNS):
        latent = 0.8 * hardness + 0.6 * random.normal(size=count)
        columns = {
            **dict.fromkeys(("item", "group_id"), pl.Series(items)),
            "status": pl.Series(np.where(random.random(count) < 0.02, "error", "answered")),
            "correct": pl.Series(1.0 * (latent < 1)),
            "loss": pl.Series(1.0 * (latent >= 1)),
            signal_column("c"): pl.Series(ndtr(1.5 - latent - random.normal(size=count))),
        }
        frame = pl.DataFrame(columns).with_columns(repeat=0, truth=None, question=None)
        frame = frame.filter(joins <= night)
        samples.append(Sample(run, frame, "zero_one", None, ("c",), True, 0, (), ""))
    return samples


def alarms_on(metric: str, trials: int) -> Level:
    """For a metric that is no mean."""
    random, chosen, how = generator("history", metric), MetricChoice().get(metric), Resampling()
    lines = (
        Series(_samples(random), (), set()).line((None, None), chosen, (ALPHA, ALPHA), how)
        for _ in range(trials)
    )
    rate = sum(bool(line.changes) for line in lines) / trials
    scenario = "No change; harder items join, and some rows fail"
    return Level(f"history of {metric}", scenario, "any change", rate, trials, at_most=0.065)


def gate_alarms(nights: Nights, trials: int) -> Level:
    """The gate is asked after every run but the first."""

    def ever_fails(scores: RunScores) -> bool:
        looks = range(2, len(scores.values) + 1)
        return any(_gate_fails(RunScores(scores.values[:stop], scores.starts)) for stop in looks)

    rate = _rate(nights, trials, ever_fails, LOOKS + 1)
    event = f"fails in any of {LOOKS} looks"
    return Level("history --check", nights.name, event, rate, trials, at_most=0.065)


def rows(effort: float) -> Iterator[Level]:
    trials = max(round(_TRIALS * effort), 5)
    yield from (alarms(nights, trials) for nights in STEADY)
    yield from (alarms_on(metric, max(trials // 10, 1)) for metric in ("augrc", "ece"))
    yield finds(LASTING, trials, at_least=0.9)
    yield from (finds(nights, trials // 2) for nights in (GROWING, PASSING, BROKEN))
    yield from (gate_alarms(nights, trials // 5) for nights in STEADY[:3])
    rate = _rate(NEWEST, trials // 2, _gate_fails)
    yield Level("history --check", NEWEST.name, "fails", rate, trials // 2)
