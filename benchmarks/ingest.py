"""`selpred ingest` beside a raw DuckDB CREATE TABLE AS, each as a whole command on synthetic rows.

python benchmarks/ingest.py [ROWS] [FORMAT...]
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROWS = 5_000_000
TARGETS = {"csv": 2.5, "jsonl": 2.5, "parquet": 3.0}
MEMORY_MB = 500

_WRITE = """
import sys, polars as pl
rows, path = int(sys.argv[1]), sys.argv[2]
row = pl.col("row")
frame = pl.LazyFrame().select(row=pl.int_range(rows)).select(
    item="q" + row.cast(pl.String),
    group="g" + (row // 8).cast(pl.String),
    prediction=(row.hash(1) % 4).cast(pl.Int64),
    truth=(row.hash(2) % 4).cast(pl.Int64),
    confidence=(row.hash(3) / 2**64).round(6),
    similarity=(row.hash(4) / 2**64).round(6),
    topic=(row.hash(5) % 4).replace_strict(range(4), ["law", "math", "biology", "history"]),
)
sinks = {"csv": frame.sink_csv, "jsonl": frame.sink_ndjson, "parquet": frame.sink_parquet}
sinks[path.rpartition(".")[2]](path)
"""
_PEER = """
import sys, duckdb
with duckdb.connect(sys.argv[2]) as connection:
    connection.execute(f"CREATE TABLE outcomes AS FROM '{sys.argv[1]}'")
"""
_OURS = "from selpred.cli.main import main; main()"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def _cost(code: str, *arguments: object) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"the command failed: {arguments}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e6)


def _measure(rows: int, extension: str, *, peer: bool = True) -> list[Cost]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = folder / f"run.{extension}"
        _cost(_WRITE, rows, file)
        costs = [_cost(_OURS, "ingest", file, "--db", folder / "ours.duckdb")]
        return [*costs, _cost(_PEER, file, folder / "peer.duckdb")] if peer else costs


def _row(work: str, ours: float, peer: float, target: float) -> dict[str, Any]:
    return {"work": work, "ours": ours, "peer": peer, "ratio": ours / peer, "target": target}


def run(rows: int = ROWS, formats: Sequence[str] = (*TARGETS, "flat")) -> list[dict[str, Any]]:
    """One row per figure. Each ratio is ours over the peer's, and its target is an upper bound."""
    results, peaks = [], {}
    for extension in (name for name in formats if name in TARGETS):
        ours, peer = _measure(rows, extension)
        work, target = f"ingest {rows:,} rows of {extension}", TARGETS[extension]
        peaks[extension] = ours.megabytes
        results += [
            _row(f"{work}: seconds", ours.seconds, peer.seconds, target),
            _row(f"{work}: CPU seconds", ours.cpu_seconds, peer.cpu_seconds, target),
            _row(f"{work}: peak MB, against {MEMORY_MB}", ours.megabytes, MEMORY_MB, 1.0),
        ]
    if "flat" in formats:
        (large,) = _measure(4 * rows, "csv", peer=False)
        small = peaks.get("csv") or _measure(rows, "csv", peer=False)[0].megabytes
        work = f"ingest {4 * rows:,} rows of csv: peak MB, against {rows:,} rows"
        results.append(_row(work, large.megabytes, small, 1.2))
    return results


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else ROWS
    for result in run(size, sys.argv[2:]) if sys.argv[2:] else run(size):
        print("{work:<68} {ours:7.1f} {peer:7.1f}  {ratio:.2f} (at most {target})".format(**result))
