"""`selpred ingest` beside a raw DuckDB CREATE TABLE AS, each a whole command on synthetic rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from benchmarks.measuring import Cost, Figure, cost, python, selpred

ROWS = 5_000_000
ROUNDS = 3
TARGETS = {"csv": 2.5, "jsonl": 2.5, "parquet": 3.0}
WHOLE_NUMBER_TARGETS = {"csv": 2.5, "jsonl": 2.5, "parquet": 3.5}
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
    return saved(frame, path)


def numbered_rows(rows: int, seed: int = 0) -> pl.LazyFrame:
    """The commonest table: a whole-number id and group, a confidence, and a grade."""
    row = pl.col("row")
    confidence = row.hash(2 * seed) / 2**64
    return (
        pl.LazyFrame()
        .select(row=pl.int_range(rows))
        .select(
            id=row,
            group=row // 8,
            confidence=confidence.round(6),
            correct=(row.hash(2 * seed + 1) / 2**64 < confidence).cast(pl.Int64),
        )
    )


def saved(frame: pl.LazyFrame, path: Path) -> Path:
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


def _store_megabytes(command: Callable[[Path, Path], list[str]], file: Path) -> float:
    store = file.with_suffix(".duckdb")
    try:
        cost(command(file, store))
        return store.stat().st_size / 1e6
    finally:
        store.unlink(missing_ok=True)


def _whole_number_ids(folder: Path) -> Iterator[Figure]:
    for extension, target in WHOLE_NUMBER_TARGETS.items():
        file = saved(numbered_rows(ROWS), folder / f"numbered.{extension}")
        rounds = [(_fresh(_ours, file), _fresh(_peer, file)) for _ in range(ROUNDS)]
        ours, peer = (min(costs).seconds for costs in zip(*rounds, strict=True))
        peak = max(mine.megabytes for mine, _ in rounds)
        work = f"ingest, {ROWS:,} rows of {extension} with whole-number ids, against"
        yield Figure(f"{work} DuckDB's CREATE TABLE AS", ours, peer, at_most=target)
        yield Figure(f"{work} {MEMORY_MB} MB", peak, MEMORY_MB, "MB", at_most=1)
        if extension == "parquet":
            ours, peer = (_store_megabytes(command, file) for command in (_ours, _peer))
            yield Figure("that store, against the raw table's", ours, peer, "MB", at_most=1.5)
        file.unlink()


def _append_and_apply(folder: Path) -> Iterator[Figure]:
    store, rows, most = folder / "appended.duckdb", 2_000_000, 600
    for ids, file in (
        ("whole-number", saved(numbered_rows(rows), folder / "numbered.csv")),
        ("text", _write(folder / "text.csv", rows)),
    ):
        cost(_ours(file, store))
        peak = cost([*_ours(file, store), "--append"]).megabytes
        work = f"ingest --append, {rows:,} stored rows with {ids} ids, against {most} MB"
        yield Figure(work, peak, most, "MB", at_most=1)
        store.unlink()
    policy = folder / "policy.json"
    certified = saved(numbered_rows(5000).drop("group"), folder / "certified.csv")
    cost(selpred("threshold", certified, "--max-risk", 0.3, "--policy", policy, "--db", store))
    file = _write(folder / "new.csv", ROWS)
    peak = cost(selpred("apply", policy, file, "-o", folder / "decided.csv")).megabytes
    yield Figure(f"apply, {ROWS:,} rows of csv, against {most} MB", peak, most, "MB", at_most=1)


def _export(folder: Path) -> Iterator[Figure]:
    store, most = folder / "exported.duckdb", 600
    cost(_ours(_write(folder / "exported.parquet", ROWS), store))
    peak = cost(selpred("export", folder / "export", "--db", store)).megabytes
    yield Figure(f"export, a run of {ROWS:,} rows, against {most} MB", peak, most, "MB", at_most=1)


def run(folder: Path) -> Iterator[Figure]:
    yield from _text_ids(folder)
    yield from _whole_number_ids(folder)
    yield from _append_and_apply(folder)
    yield from _export(folder)


def _text_ids(folder: Path) -> Iterator[Figure]:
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
