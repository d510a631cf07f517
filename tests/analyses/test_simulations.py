"""The guarantees of `compare` and `ablate`, on synthetic data whose truth is known."""

import numpy as np
import polars as pl
import pytest
from samples import row

from selpred.analyses import ablate
from selpred.analyses.analysis import Request
from selpred.analyses.compare import compute as compare
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.model import Run
from selpred.samples.assessment import Assessment
from selpred.samples.reader import Sample
from selpred.samples.selection import Arm, Selection
from selpred.store.signals.columns import RunColumns

AUGRC = MetricChoice(("augrc",))


class Simulated:
    """Stands in for the store, so that a thousand trials need not be ingested."""

    def __init__(self, group, **runs):
        self._runs = runs
        self._ids = pl.DataFrame(
            {
                "item": pl.Series(np.arange(len(group))).cast(str),
                "group_id": pl.Series(group).cast(str),
            }
        ).with_columns(repeat=0, split=pl.lit(None, str), status=pl.lit("answered"))

    def columns(self, name):
        return RunColumns(
            Run(0, name, 0, "simulated", name, "table", "zero_one", None, False), {}, []
        )

    def answers(self, run):
        return None

    def read(self, arm, selection, fields=(), with_signals=True):
        wrong, signals = self._runs[arm.run]
        frame = self._ids.with_columns(
            *(pl.lit(None, str).alias(field) for field in fields),
            *(pl.Series(f"signal:{name}", values) for name, values in signals.items()),
            correct=1.0 - wrong,
            loss=1.0 * wrong,
        )
        run = self.columns(arm.run).run
        places = np.arange(frame.height)
        return Sample(run, frame, "zero_one", None, tuple(signals), True, 0, (), "", places)

    def look_up(self, arms):
        return [self.columns(arm.run).run for arm in arms]

    def each(self, arms, read, releasing):
        return map(read, arms)

    def release(self):
        pass


def paired_runs(random, groups, per_group=8):
    """Difficulty, and each model's skill and bias, are shared within a group."""
    group = np.repeat(np.arange(groups), per_group)
    ease = random.normal(size=groups)[group] + random.normal(size=len(group))
    runs = {}
    for name, insight in (("old", 0.5), ("new", 1.2)):
        logit = 0.8 + ease + random.normal(0, 0.7, groups)[group]
        wrong = random.random(len(group)) > 1 / (1 + np.exp(-logit))
        noise = random.normal(size=groups)[group] + random.normal(size=len(group))
        runs[name] = (wrong, {"confidence": insight * logit + noise})
    return group, runs


def population_augrc(wrong, signals):
    ranked = wrong[np.argsort(-signals["confidence"])]
    return (ranked.cumsum() - ranked / 2).sum() / len(ranked) ** 2


@pytest.mark.simulation
def test_intervals_of_a_paired_augrc_difference_cover_with_correlated_groups():
    random = np.random.default_rng(2024)
    _, huge = paired_runs(random, 400_000)
    truth = population_augrc(*huge["new"]) - population_augrc(*huge["old"])
    arms, covered = [[Arm("old")], [Arm("new")]], 0
    options = compare.Options(False, None, (), ratings=False, margin=None)
    for trial in range(600):
        group, runs = paired_runs(random, 100)
        resampling = Resampling(resamples=1000, seed=trial, threads=1)
        request = Request(Simulated(group, **runs), arms, options, Selection(), AUGRC, resampling)
        found = row(compare.compare(request))
        covered += found["ci_low"] <= truth <= found["ci_high"]
    assert 0.92 <= covered / 600 <= 0.97


@pytest.mark.simulation
@pytest.mark.parametrize(("groups", "per_group"), [(41, 8), (300, 1)])
def test_ablate_on_13_noise_signals_rarely_names_a_winner(monkeypatch, groups, per_group):
    # The intervals alone must hold, without the check that refuses a signal with no skill.
    monkeypatch.setattr(ablate, "assess", lambda *arguments: Assessment())
    random = np.random.default_rng(13)
    group = np.repeat(np.arange(groups), per_group)
    winners = 0
    for trial in range(300):
        wrong = random.random(len(group)) < random.beta(2, 4, groups)[group]
        noise = {f"noise{number}": random.random(len(group)) for number in range(13)}
        resampling = Resampling(resamples=500, seed=trial, threads=1)
        reader, options = Simulated(group, run=(wrong, noise)), ablate.Options(None)
        found = ablate.ablate(
            Request(reader, [[Arm("run")]], options, Selection(), AUGRC, resampling)
        )
        winners += "better" in found.frame["verdict"]
    assert winners / 300 <= 0.05
