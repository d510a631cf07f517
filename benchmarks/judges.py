"""The memory of a million judged and labelled rows."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import Figure, cost, selpred

ROWS = 1_000_000
MEMORY_MB = 600


def verdicts(seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    people = random.random(ROWS) < 0.6
    words = pl.Series(["FAIL", "PASS"])
    return pl.select(
        id=pl.format("answer-{}", pl.int_range(ROWS)),
        group=pl.format("prompt-{}", pl.int_range(ROWS) // 4),
        topic=pl.Series(["art", "code", "law", "maths"])[random.integers(0, 4, ROWS)],
        judge=words[(people ^ (random.random(ROWS) < 0.15)) * 1],
        label=words[people * 1],
    )


def run(folder: Path) -> Iterator[Figure]:
    together, judged, labels = (folder / f"{name}.csv" for name in ("old", "new", "labels"))
    verdicts(1).write_csv(together)
    verdicts(2).drop("label").write_csv(judged)
    verdicts(2).select("id", "label").write_csv(labels)
    store = ("--db", folder / "store.duckdb")
    commands = {
        f"ingest of {ROWS:,} judged and labelled rows": ("ingest", together),
        "ingest of as many verdicts alone": ("ingest", judged),
        "ingest of their labels": ("ingest", labels, "--kind", "labels", "--run", "new"),
        "judge --by on those rows": ("judge", "old", "--by", "topic"),
    }
    for work, words in commands.items():
        peak = cost(selpred(*words, *store)).megabytes
        yield Figure(f"{work}, against {MEMORY_MB} MB", peak, MEMORY_MB, "MB", at_most=1)
