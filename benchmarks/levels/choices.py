"""Whole gates, margins, macro-averages and the prediction-rejection ratio."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.levels import Level, generator
from benchmarks.levels._scenarios import SMALL, Scenario, alone, estimates
from selpred.analyses.compare import gate, margins
from selpred.inference import intervals
from selpred.inference.differences import Difference
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.samples.reader import MACRO
from selpred.samples.rows import Rows

TRIALS = 1000
GATED = ("accuracy", "risk", "aurc", "augrc", "auroc", "ece")
MARGIN = 0.05


def _resampling(trial: int, resamples: int = 1000) -> Resampling:
    return Resampling(resamples=resamples, seed=trial, threads=1)


def _gate_fails(scenario: Scenario, cohorts: int, trials: int) -> float:
    random, failed = generator("gate", scenario.name), 0
    metrics = {name: MetricChoice().get(name) for name in GATED}
    for trial in range(trials):
        whole, resampling, found = scenario.draw(random), _resampling(trial, 4000), []
        for cohort in [None, *range(cohorts)]:
            kept = pl.lit(cohort is None) | (pl.col("group") % max(cohorts, 1) == (cohort or 0))
            arms = [replace(rows, frame=rows.frame.filter(kept)) for rows in whole]
            labels = {"run": "b", "baseline": "a", "cohort_key": None, "cohort_value": cohort}
            labels |= {"signal": "c", "baseline_signal": "c", gate.IS_GUARD: False}
            for pair in map(Difference, *estimates(arms, GATED, resampling)):
                found.append(labels | pair.columns(resampling) | {"is_constant": pair.is_constant})
        failed += bool(gate.Gate(metrics, resampling, None, []).decide(found, [], is_checked=True))
    return failed / trials


def _margin_passes(scenario: Scenario, metric: str, trials: int) -> float:
    worse = replace(scenario, errors=scenario.errors + MARGIN)
    margin = abs(worse.truth(metric) - scenario.truth(metric))
    random, passed = generator("margin", scenario.name, metric), 0
    for trial in range(trials):
        (old,), (new,) = estimates(scenario.draw(random, worse), [metric], _resampling(trial))
        found = margins.columns(Difference(old, new), _resampling(trial), margin)
        passed += found["margin_verdict"] in margins.PASSING
    return passed / trials


def _covers(rows: Rows, metric: str, truth: float, trial: int) -> bool | None:
    ((found,),) = estimates([rows], [metric], _resampling(trial))
    interval = intervals.of_estimate(found, _resampling(trial)).interval
    return interval and interval.low <= truth <= interval.high


def _macro_covers(sizes: list[int], errors: float, metric: str, trials: int) -> float:
    scenario = Scenario(str(sizes), sum(sizes), errors=errors)
    names = [f"{cohort:03}" for cohort in range(len(sizes))]
    cohorts = pl.Series(MACRO, np.repeat(names, sizes)).cast(pl.Enum(names))
    random, covered = generator("macro", scenario.name), 0
    for trial in range(trials):
        rows = alone(scenario.draw(random)[0])
        rows = replace(rows, frame=rows.frame.with_columns(cohorts))
        covered += bool(_covers(rows, metric, scenario.truth(metric), trial))
    return covered / trials


def _prr_covers(scenario: Scenario, trials: int) -> float:
    random, truth = generator("prr", scenario.name), scenario.truth("prr")
    found = [_covers(alone(scenario.draw(random)[0]), "prr", truth, t) for t in range(trials)]
    return float(np.mean([covers for covers in found if covers is not None]))


def rows(effort: float) -> Iterator[Level]:
    trials = round(TRIALS * effort)
    for scenario, cohorts in (
        (Scenario("200 items", 200), 0),
        (Scenario("120 items in 6 cohorts", 120), 6),
        (Scenario("20 groups of 10 in 4 cohorts", 20, 10), 4),
    ):
        rate = _gate_fails(scenario, cohorts, trials // 2)
        yield Level("compare --check", scenario.name, "fails", rate, trials // 2, at_most=0.06)
    for scenario in (*SMALL[:3], SMALL[6], SMALL[8], SMALL[10], Scenario("1,000 items", 1000)):
        for metric in ("accuracy", "augrc"):
            # These tests use all of their 5%, and a thousand trials can't tell that from 6%.
            many = 5 * trials
            rate = _margin_passes(scenario, metric, many)
            yield Level(f"--margin, {metric}", scenario.name, "passes", rate, many, at_most=0.06)
    for name, sizes, errors in (
        ("Cohorts of 10 and 500", [10, 500], 0.25),
        ("20 cohorts of 5", [5] * 20, 0.25),
        ("Cohorts of 20, 50 and 200, 3% errors", [20, 50, 200], 0.03),
    ):
        rate = _macro_covers(sizes, errors, "accuracy", trials)
        yield Level("--macro, accuracy", name, "covers", rate, trials, at_least=0.93)
    for scenario in (*SMALL[:3], SMALL[6], SMALL[10], Scenario("1,000 items", 1000)):
        rate = _prr_covers(scenario, trials)
        # As for auroc, which also needs errors to rank.
        least = 0.90 if scenario.errors < 0.05 else 0.93
        yield Level("prr", scenario.name, "covers", rate, trials, at_least=least)
