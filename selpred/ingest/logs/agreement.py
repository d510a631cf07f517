"""The agreement among an item's repeats, as a signal."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from selpred.model import AGREEMENT


def among(same: int, samples: int) -> float | None:
    """The share of the other samples that gave an answer which `same` of them all gave."""
    return (same - 1) / (samples - 1) if same and samples > 1 else None


def answer_counts(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """How often each item got each answer, failures aside."""
    rows = pl.concat(f.filter(pl.col("status") != "error")["item", "prediction"] for f in frames)
    counts = rows.group_by("item", "prediction").len("same")
    return counts.with_columns(repeats=pl.col("same").sum().over("item"))


def of_rows(frame: pl.DataFrame, answers: pl.DataFrame) -> pl.Series:
    """The share of an item's other repeats that gave this row's answer."""
    rows = frame["item", "prediction"].join(
        answers, on=["item", "prediction"], how="left", maintain_order="left"
    )
    share = (pl.col("same") - 1) / (pl.col("repeats") - 1)
    return rows.select(pl.when(pl.col("repeats") > 1).then(share).alias(AGREEMENT)).to_series()
