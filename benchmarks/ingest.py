"""`selpred ingest` beside a raw DuckDB CREATE TABLE AS, each a whole command on synthetic rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from benchmarks.measuring import Cost, Figure, cost, python, selpred

ROWS = 5_000_000
ROUNDS = 3
TARGETS = {"csv": 2.5, "jsonl": 2.5, "parquet": 3.0}
MEMORY_MB = 500

_PEER = """
import sys, duckdb
with duckdb.connect(sys.argv[2]) as connection:
    connection.execute(f"CREATE TABLE outcomes AS FROM '{sys.argv[1]}'")
"""


def _write(path: Path, rows: int) -> Path:
    row = pl.col("row")
    numbered = pl.LazyFrame().select(row=pl.int_range(rows))
    frame = numbered.select(
        item="q" + row.cast(pl.String),
        group="g" + (row // 8).cast(pl.String),
        prediction=(row.hash(1) % 4).cast(pl.Int64),
        truth=(row.hash(2) % 4).cast(pl.Int64),
        confidence=(row.hash(3) / 2**64).round(6),
        similarity=(row.hash(4) / 2**64).round(6),
        topic=(row.hash(5) % 4).replace_strict(range(4), ["law", "math", "biology", "history"]),
    )
    sinks = {".csv": frame.sink_csv, ".jsonl": frame.sink_ndjson, ".parquet": frame.sink_parquet}
    sinks[path.suffix](path)
    return path


def _ours(file: Path, store: Path) -> list[str]:
    return selpred("ingest", file, "--db", store)


def _peer(file: Path, store: Path) -> list[str]:
    return python(_PEER, file, store)


def _fresh(command: Callable[[Path, Path], list[str]], file: Path) -> Cost:
    """Each round needs a new store, since an import that the store has already writes nothing."""
    store = file.with_suffix(".duckdb")
    try:
        return cost(command(file, store))
    finally:
        store.unlink(missing_ok=True)


def _second_run(file: Path) -> Cost:
    """Its items are in the store already, so their groups are checked and not written."""
    store = file.with_suffix(".duckdb")
    try:
        cost(_ours(file, store))
        return cost([*_ours(file, store), "--run", "second"])
    finally:
        store.unlink(missing_ok=True)


def run(folder: Path) -> Iterator[Figure]:
    peaks = {}
    for extension, target in TARGETS.items():
        file = _write(folder / f"run.{extension}", ROWS)
        rounds = [(_fresh(_ours, file), _fresh(_peer, file)) for _ in range(ROUNDS)]
        ours, peer = (min(costs).seconds for costs in zip(*rounds, strict=True))
        peaks[extension] = max(mine.megabytes for mine, _ in rounds)
        work = f"ingest, {ROWS:,} rows of {extension}, against"
        yield Figure(f"{work} DuckDB's CREATE TABLE AS", ours, peer, at_most=target)
        yield Figure(f"{work} {MEMORY_MB} MB", peaks[extension], MEMORY_MB, "MB", at_most=1)
        if extension == "parquet":
            work = "ingest, a second such run over the same items, against the same"
            yield Figure(work, _second_run(file).seconds, peer, at_most=target)
        file.unlink()
    large = _fresh(_ours, _write(folder / "large.csv", 4 * ROWS))
    work = f"ingest, {4 * ROWS:,} rows of csv, against {ROWS:,}"
    yield Figure(work, large.megabytes, peaks["csv"], "MB", at_most=1.2)
