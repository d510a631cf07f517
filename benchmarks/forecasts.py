"""Scoring ensembles beside scoringrules and properscoring, and the memory of their import."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import properscoring
import scoringrules

from benchmarks.measuring import ROUNDS, Figure, cost, seconds, selpred
from selpred.stats.forecasts.forecast_scores import ensemble_scores

ENSEMBLES = 200_000
DRAWS = 100
MEMORY_MB = 600
LARGE_ENSEMBLES, LARGE_DRAWS = 40_000, 1_500


def _scoring(draws: np.ndarray, outcome: np.ndarray) -> Figure:
    sizes = np.full(ENSEMBLES, DRAWS)

    def rules(estimator: str) -> Callable[[], np.ndarray]:
        return lambda: scoringrules.crps_ensemble(
            outcome, draws, estimator=estimator, backend="numba"
        )

    ways = {
        "ours": lambda: ensemble_scores(draws.reshape(-1), sizes, outcome).scores.crps,
        "properscoring": lambda: properscoring.crps_ensemble(outcome, draws),
        "scoringrules qd": rules("qd"),
        "scoringrules pwm": rules("pwm"),
    }
    # This also warms numba. pwm is the fair estimator.
    found = ensemble_scores(draws.reshape(-1), sizes, outcome).scores
    for name, way in ways.items():
        np.testing.assert_allclose(way(), found.crps_fair if "pwm" in name else found.crps, 1e-9)
    rounds = [[seconds(way) for way in ways.values()] for _ in range(ROUNDS)]
    times = dict(zip(ways, np.min(rounds, axis=0), strict=True))
    ours, peer = times.pop("ours"), min(times, key=times.__getitem__)
    work = f"all scores of {ENSEMBLES:,} ensembles of {DRAWS} draws, against CRPS by {peer}"
    return Figure(work, ours, times[peer], faster=1)


def _files(folder: Path, draws: np.ndarray, outcome: np.ndarray) -> Iterator[tuple[str, Path]]:
    ids = pl.int_range(len(draws), eager=True).cast(pl.String)
    lists = pl.DataFrame({"id": ids, "draws": pl.Series(draws).arr.to_list(), "outcome": outcome})
    lists.write_parquet(path := folder / "lists.parquet")
    yield "Parquet lists", path
    arrays = pl.format("[{}]", pl.col("draws").cast(pl.List(pl.String)).list.join(", "))
    lists.lazy().with_columns(draws=arrays).sink_csv(path := folder / "arrays.csv")
    yield "JSON arrays in CSV", path
    rows = lists.explode("draws").rename({"draws": "draw"}).sample(fraction=1, shuffle=True, seed=1)
    rows.write_parquet(path := folder / "rows.parquet")
    yield "a Parquet row per draw, shuffled", path


def _memory(what: str, path: Path) -> Figure:
    peak = cost(selpred("ingest", path, "--db", path.with_suffix(".duckdb"))).megabytes
    return Figure(f"ingest of {what}, against {MEMORY_MB} MB", peak, MEMORY_MB, "MB", at_most=1)


def run(folder: Path) -> Iterator[Figure]:
    random = np.random.default_rng(1)
    draws, outcome = random.normal(size=(ENSEMBLES, DRAWS)), random.normal(size=ENSEMBLES)
    yield _scoring(draws, outcome)
    for shape, path in _files(folder, draws, outcome):
        yield _memory(f"those as {shape}", path)
    (large := folder / "large").mkdir()
    draws = random.normal(size=(LARGE_ENSEMBLES, LARGE_DRAWS))
    shape, path = next(_files(large, draws, outcome[:LARGE_ENSEMBLES]))
    yield _memory(f"{LARGE_ENSEMBLES:,} ensembles of {LARGE_DRAWS:,} draws as {shape}", path)
