"""Stores that hold years of runs."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

import selpred as api
from benchmarks.data import run_of
from benchmarks.measuring import ROUNDS, Figure, best, cost, python, selpred

RUNS, ITEMS = 100, 100_000
MODELS, NIGHTS, SMALL_ITEMS = 50, 365, 10_000
OLD_RUNS, SIGNAL_NAMES, SIGNALS_PER_RUN = 2000, 300, 10

# The quickest way found to the same areas by windows: straight from the private tables.
_WINDOWS = """
import sys, duckdb
duckdb.connect(sys.argv[1], read_only=True).sql('''
WITH tied AS (
    SELECT run_id, value, count(*) AS size, sum(1 - correct) AS loss
    FROM _selpred.outcomes JOIN _selpred.signal_values USING (run_id, row_index)
    GROUP BY ALL
), points AS (
    SELECT run_id, value, size, loss, sum(size) OVER w AS k, sum(loss) OVER w AS summed
    FROM tied WINDOW w AS (PARTITION BY run_id ORDER BY value DESC ROWS UNBOUNDED PRECEDING)
)
SELECT
    run_id,
    sum(size * (summed / k + coalesce((summed - loss) / nullif(k - size, 0), summed / k)))
        / 2 / max(k) AS aurc,
    sum(size * (2 * summed - loss)) / 2 / max(k) / max(k) AS augrc
FROM points GROUP BY run_id ORDER BY run_id
''').to_csv(sys.argv[2])
"""


def _store_of(path: Path, count: int, make: Callable[[int], pl.DataFrame]) -> Path:
    """A store of so many runs, imported in lots of about two million rows."""
    lot = 2_000_000 // make(0).height
    for first in range(0, count, lot):
        seeds = range(first, min(first + lot, count))
        runs = [make(seed).with_columns(name=pl.lit(f"run{seed:03}")) for seed in seeds]
        api.open(path).ingest(pl.concat(runs), run_by="name")
    return path


def _many_large_runs(folder: Path, is_shuffled: bool) -> Iterator[Figure]:
    def make(seed: int) -> pl.DataFrame:
        return run_of(ITEMS, seed).sample(fraction=1, shuffle=is_shuffled, seed=seed)

    path = _store_of(folder / f"large-{is_shuffled}.duckdb", RUNS, make)
    outputs = folder / "ours.csv", folder / "peer.csv"
    command = selpred("evaluate", "*", "--resamples", 0, "--db", path, "-o", outputs[0])
    two_areas = [*command[:-2], "--metric", "aurc", "--metric", "augrc"]
    ours, areas, peer = best(command, two_areas, python(_WINDOWS, path, outputs[1]))
    found, expected = map(pl.read_csv, outputs)
    for area in ("aurc", "augrc"):
        np.testing.assert_allclose(found.filter(metric=area)["estimate"], expected[area], 1e-9)
    orders = ", each in another order" * is_shuffled
    work = f"evaluate '*' --resamples 0, {RUNS} runs of {ITEMS:,}{orders}, against SQL windows"
    yield Figure(work, ours.seconds, peer.seconds, faster=3)
    yield Figure("the same, with only the peer's two areas", areas.seconds, peer.seconds, faster=3)


def _leaderboard(folder: Path) -> Iterator[Figure]:
    for unit, dropped in (("in groups of 8", []), ("independent", ["group"])):

        def make(seed: int, dropped: list[str] = dropped) -> pl.DataFrame:
            """The runs differ, so that ordering them takes several steps."""
            run = run_of(SMALL_ITEMS, seed).drop(dropped)
            return run.with_columns(pl.col("correct") | (pl.int_range(pl.len()) < 50 * seed))

        path = _store_of(folder / f"board-{len(dropped)}.duckdb", MODELS, make)
        for metric in ("accuracy", "augrc"):
            flags = ("*", "--metric", metric, "--db", path)
            ours, peer = best(selpred("rank", *flags), selpred("evaluate", *flags), rounds=3)
            work = f"rank on {metric}, {MODELS} runs of {SMALL_ITEMS:,} {unit}, against evaluate"
            yield Figure(work, ours.seconds, peer.seconds, at_most=2)
    yield Figure("its peak memory, against 1 GB", ours.megabytes, 1000, "MB", at_most=1)


def _year_of_nights(folder: Path) -> Iterator[Figure]:
    def make(night: int) -> pl.DataFrame:
        """One item in fifty breaks in spring, and is mended in autumn."""
        is_broken = (pl.int_range(pl.len()) % 50 == 0) & (100 <= night < 280)
        return run_of(SMALL_ITEMS, night).with_columns(pl.col("correct") & ~is_broken)

    flags = ("*", "--db", _store_of(folder / "year.duckdb", NIGHTS, make))
    metrics = ("accuracy", "augrc")
    commands = [selpred("history", *flags, "--metric", metric) for metric in metrics]
    peer, *ours = best(selpred("evaluate", *flags, "--resamples", 0), *commands, rounds=3)
    for metric, own in zip(metrics, ours, strict=True):
        work = f"history of {metric}, {NIGHTS} runs of {SMALL_ITEMS:,}"
        yield Figure(
            f"{work}, against evaluate --resamples 0", own.seconds, peer.seconds, at_most=2
        )


def _small_run_among_many(folder: Path) -> Iterator[Figure]:
    crowded, empty, working = (folder / f"{name}.duckdb" for name in ("crowded", "empty", "work"))
    api.open(empty).migrate()
    families = SIGNAL_NAMES // SIGNALS_PER_RUN
    for family in range(families):
        names = [f"signal_{family}_{number}" for number in range(SIGNALS_PER_RUN)]
        runs = [
            run_of(328, seed).with_columns(name=pl.lit(f"run{seed}"))
            for seed in range(family, OLD_RUNS, families)
        ]
        signals = {name: pl.col("confidence") * factor for factor, name in enumerate(names, 2)}
        api.open(crowded).ingest(pl.concat(runs).with_columns(**signals), run_by="name")
    run_of(328, OLD_RUNS).write_csv(folder / "small.csv")
    verbs = {"ingest": folder / "small.csv", "evaluate": "small"}
    times = {(store, verb): np.inf for store in (crowded, empty) for verb in verbs}
    for store in (crowded, empty) * ROUNDS:
        shutil.copyfile(store, working)
        for verb, argument in verbs.items():
            taken = cost(selpred(verb, argument, "--db", working)).seconds
            times[store, verb] = min(times[store, verb], taken)
    for verb in verbs:
        work = f"{verb}, one small run among {OLD_RUNS:,}, against an empty store"
        yield Figure(work, times[crowded, verb], times[empty, verb], at_most=1.5)


def run(folder: Path) -> Iterator[Figure]:
    yield from _many_large_runs(folder, is_shuffled=False)
    yield from _many_large_runs(folder, is_shuffled=True)
    yield from _leaderboard(folder)
    yield from _year_of_nights(folder)
    yield from _small_run_among_many(folder)
