"""The whole `selpred compare` command, beside scipy.stats.bootstrap with a numpy statistic."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

import selpred as api
from benchmarks import release
from benchmarks.data import COHORTS, GROUP_SIZE, run_of
from benchmarks.measuring import Figure, best, cost, seconds, selpred

ITEMS = 100_000
RESAMPLES = 10_000
PEER_RESAMPLES = 100


def _statistic(runs: list[pl.DataFrame]) -> Callable[[np.ndarray], np.ndarray]:
    """The differences in AURC and AUGRC over some groups. Copies of a row tie, as in selpred."""
    arms = [
        [column.reshape(-1, GROUP_SIZE) for column in (-run["confidence"].to_numpy(), wrong)]
        for run in runs
        for wrong in [1.0 - run["correct"].to_numpy()]
    ]

    def areas(signal: np.ndarray, loss: np.ndarray) -> np.ndarray:
        order = np.argsort(signal)
        ends = np.append(np.flatnonzero(np.diff(signal[order])), len(order) - 1)
        summed, accepted = np.cumsum(loss[order])[ends], ends + 1.0
        risk, coverage = summed / accepted, np.append(0, accepted / len(order))
        heights = np.append(risk[0], risk), np.append(0, summed / len(order))
        return np.array([np.trapezoid(height, coverage) for height in heights])

    def difference(groups: np.ndarray) -> np.ndarray:
        old, new = (areas(signal[groups].ravel(), loss[groups].ravel()) for signal, loss in arms)
        return new - old

    return difference


def _stored(path: Path, items: int) -> list[pl.DataFrame]:
    runs = [run_of(items, seed) for seed in (1, 2)]
    for name, run in zip(("old", "new"), runs, strict=True):
        api.open(path).ingest(run, run=name)
    return runs


def _released_store(folder: Path, runs: list[pl.DataFrame]) -> Path:
    files = [folder / "old.parquet", folder / "new.parquet"]
    for file, run in zip(files, runs, strict=True):
        run.write_parquet(file)
    cost(release.selpred("ingest", *files, "--db", store := folder / "released.duckdb"))
    return store


def run(folder: Path) -> Iterator[Figure]:
    small, large = folder / "small.duckdb", folder / "large.duckdb"
    runs = _stored(small, ITEMS)
    statistic, groups = _statistic(runs), np.arange(ITEMS // GROUP_SIZE)
    ours = api.open(small).compare("old", "new", metric=["aurc", "augrc"], resamples=0)
    np.testing.assert_allclose(ours.frame["estimate"], statistic(groups), rtol=1e-8)

    def peer() -> None:
        stats.bootstrap((groups,), statistic, n_resamples=PEER_RESAMPLES, method="percentile")

    command = selpred("compare", "old", "new", "--metric", "aurc", "--metric", "augrc", "--db")
    released = release.selpred(*command[1:], _released_store(folder, runs))
    plain, by_tag, before = best(
        [*command, str(small)], [*command, str(small), "--by", "topic"], released
    )
    scipy = min(seconds(peer) for _ in range(3)) * RESAMPLES / (PEER_RESAMPLES + 1)
    work = f"compare, {ITEMS:,} items"
    against = f"scipy.stats.bootstrap (extrapolated from {PEER_RESAMPLES} resamples)"
    yield Figure(f"{work}, against {against}", plain.seconds, scipy, faster=100)
    yield Figure(f"{work}, against the first release", plain[0], before[0], at_most=1.15)
    yield Figure(f"{work}, --by {COHORTS} cohorts, against none", by_tag[0], plain[0], at_most=3)
    _stored(large, 10 * ITEMS)
    (million,) = best([*command, str(large)], rounds=2)
    work = f"compare, {10 * ITEMS:,} items, against {ITEMS:,}"
    yield Figure(work, million.seconds, plain.seconds, at_most=12)
    yield Figure(work, million.megabytes, plain.megabytes, "MB", at_most=10)
    for verb in (("evaluate", "old"), ("compare", "old", "new")):
        command = selpred(*verb, "--db", large)
        analytic, none = best([*command, "--ci", "analytic"], [*command, "--resamples", "0"])
        work = f"{verb[0]} --ci analytic, {10 * ITEMS:,} items, against --resamples 0"
        yield Figure(work, analytic.seconds, none.seconds, at_most=1.5)
