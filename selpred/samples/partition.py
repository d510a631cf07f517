"""Seeded random numbers for groups, which the order of the rows can't change."""

from __future__ import annotations

import numpy as np
import polars as pl

from selpred.model import Run
from selpred.samples.rows import Population
from selpred.stats.cells import Floats
from selpred.stats.decisions.splitting import unit_hash


def drawn(population: Population, run: Run, seed: int) -> Floats:
    """For each row, its group's number in [0, 1)."""
    frame = population.frame
    if not frame.height:
        return np.empty(0)
    # A row number is an accident of the file; the canonical order follows the content.
    by_content = run.items_are_rows and population.n_groups == frame.height
    ids = frame["group" if by_content else "group_id"].cast(pl.String).cast(pl.Binary)
    return unit_hash(ids.to_numpy(), f"lots:{seed}")
