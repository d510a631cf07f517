"""Synthetic runs for the benchmarks."""

from __future__ import annotations

import numpy as np
import polars as pl

GROUP_SIZE = 8
COHORTS = 50


def run_of(items: int, seed: int) -> pl.DataFrame:
    """Answers in groups, with a continuous and calibrated confidence."""
    random = np.random.default_rng(seed)
    confidence = random.random(items)
    row = pl.int_range(items)
    return pl.select(
        id="q" + row.cast(pl.String),
        group="g" + (row // GROUP_SIZE).cast(pl.String),
        topic="t" + (row // GROUP_SIZE % COHORTS).cast(pl.String),
        confidence=pl.Series(confidence),
        correct=pl.Series(random.random(items) < confidence),
    )
