"""Imports with many runs, columns or keys, and a small frame, beside the first release."""

from __future__ import annotations

import json
import random
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from benchmarks import measuring, release
from benchmarks.ingest import ROWS, numbered_rows, saved
from benchmarks.measuring import Figure, cost

ROUNDS = 2

_WARM_EVALUATE = """
import sys, time, polars, selpred
frame, store, times = polars.read_csv(sys.argv[1]), selpred.open(sys.argv[2]), []
for _ in range(30):
    start = time.perf_counter()
    store.evaluate(frame)
    times.append(time.perf_counter() - start)
print(sorted(times)[len(times) // 2])
"""


def _small_runs(folder: Path, runs: int) -> Path:
    (folder := folder / f"runs{runs}").mkdir()
    for seed in range(runs):
        saved(numbered_rows(200, seed), folder / f"run{seed}.csv")
    return folder


def _wide(folder: Path, rows: int) -> Path:
    columns = {f"f{n}": (pl.col("id").hash(10 + n) / 2**64).round(4) for n in range(1000)}
    return saved(numbered_rows(rows).with_columns(**columns), folder / f"wide{rows}.csv")


def _sparse(folder: Path, rows: int) -> Path:
    path, draw = folder / f"sparse{rows}.jsonl", random.Random(0)
    with path.open("w") as file:
        for row in numbered_rows(rows).collect().iter_rows(named=True):
            rare = {f"k{key}": round(draw.random(), 3) for key in draw.sample(range(3000), 3)}
            print(json.dumps(row | rare), file=file)
    return path


_SHAPES: list[tuple[str, Callable[[Path, int], Path], int]] = [
    ("{:,} runs of 200 rows", _small_runs, 300),
    ("{:,} rows of 1,000 numeric columns", _wide, 2000),
    ("{:,} rows of JSONL with 3,000 keys among them", _sparse, 10_000),
]


def _ingest(program: Callable[..., list[str]], source: Path) -> float:
    store, times = source.with_suffix(".duckdb"), []
    for _ in range(ROUNDS):
        times.append(cost(program("ingest", source, "--db", store)).seconds)
        store.unlink()
    return min(times)


def _refusal(folder: Path) -> Figure:
    """Start-up is that of an import, with its libraries: the same refusal of a missing column."""

    def refused(file: Path, column: str, cause: str) -> float:
        command = measuring.selpred("ingest", file, "--run-by", column, "--db", folder / "none")

        def once() -> None:
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 1 or cause not in done.stderr:
                raise RuntimeError(f"{' '.join(command)} was not refused:\n{done.stderr}")

        return min(measuring.seconds(once) for _ in range(measuring.ROUNDS))

    late = refused(saved(numbered_rows(ROWS), folder / "large.csv"), "id", "runs, the limit")
    at_once = refused(saved(numbered_rows(2), folder / "tiny.csv"), "absent", "absent")
    work = f"refusing --run-by id on {ROWS:,} rows, against refusing a file of two rows"
    return Figure(work, late, at_once, at_most=2)


def _small_frame(folder: Path) -> Figure:
    arguments = (_WARM_EVALUATE, saved(numbered_rows(1000), folder / "frame.csv"), folder / "none")
    ours, peer = (
        1000 * float(subprocess.check_output(python(*arguments)))
        for python in (measuring.python, release.python)
    )
    work = "evaluate, a frame of 1,000 rows in Python, warm, against the release"
    return Figure(work, ours, peer, "ms", faster=4)


def run(folder: Path) -> Iterator[Figure]:
    for name, write, size in _SHAPES:
        source, work = write(folder, size), f"ingest, {name.format(size)}"
        ours = _ingest(measuring.selpred, source)
        yield Figure(
            f"{work}, against the release", ours, _ingest(release.selpred, source), faster=5
        )
        tenfold = _ingest(measuring.selpred, write(folder, 10 * size))
        yield Figure(
            f"ingest, {name.format(10 * size)}, against {size:,}", tenfold, ours, at_most=10
        )
    yield _refusal(folder)
    yield _small_frame(folder)
