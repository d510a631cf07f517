"""Cohorts whose outcomes are the same for many models, and so are no model's errors.

A grade of the answer that each model was shown looks like this, as does a broken answer key.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import polars as pl

from selpred.report.overview import ANSWERS
from selpred.report.sections import Family
from selpred.samples.reader import IS_ANSWERED, SampleReader, tag_column
from selpred.samples.selection import Arm, Selection
from selpred.store.connection import identifier, literal

_LEAST_RUNS, _LEAST_ROWS = 3, 10
# With this many right and wrong rows, even a few runs among many do not agree by luck.
_BEYOND_LUCK = 20


@dataclass(frozen=True)
class IdenticalCohort:
    key: str
    value: str
    n_runs: int

    @property
    def leaving_out(self) -> str:
        """The SQL test that keeps all other rows."""
        name = self.key if self.key.isidentifier() and self.key.islower() else identifier(self.key)
        return f"{name} IS DISTINCT FROM {literal(self.value)}"


def find(reader: SampleReader, selection: Selection, family: Family) -> list[IdenticalCohort]:
    """Among the leader's cohorts. A run that equals it on every row is the same model."""
    leader, *others = (arm.run for arm in family.ranking.by_run)
    keys = tuple(key for key in family.first.tags if key in reader.columns(leader).tags)
    if family.first.kind != ANSWERS or len(others) < _LEAST_RUNS - 1 or not keys:
        return []

    def losses(run: str, by: tuple[str, ...]) -> pl.DataFrame:
        wanted = replace(selection, signal=(), by=by)
        frame = reader.read(Arm(run), wanted, with_signals=False).frame.filter(IS_ANSWERED)
        return frame.select("item", "repeat", "loss", *map(tag_column, by))

    own, loss, tallies = losses(leader, keys), pl.col("loss"), list[pl.DataFrame]()
    for run in others:
        both = own.join(losses(run, ()), on=["item", "repeat"])
        both = both.with_columns(is_same=loss == pl.col("loss_right"))
        if not both["is_same"].all():
            tallies += (
                both.group_by(key=pl.lit(key), value=tag_column(key)).agg(
                    is_same=pl.col("is_same").all() & (pl.len() >= _LEAST_ROWS),
                    rarer=pl.min_horizontal((loss > 0).sum(), (loss == 0).sum()),
                )
                for key in keys
            )
    if not tallies:
        return []
    is_same = pl.col("is_same") & (pl.col("rarer") > 0)
    found = (
        pl.concat(tallies)
        .drop_nulls("value")
        .group_by("key", "value")
        .agg(n_runs=is_same.sum() + 1, of=pl.len() + 1, rarer=pl.col("rarer").max())
        .filter(
            pl.col("n_runs") >= _LEAST_RUNS,
            (2 * pl.col("n_runs") > pl.col("of")) | (pl.col("rarer") >= _BEYOND_LUCK),
        )
    )
    return [
        IdenticalCohort(*row)
        for row in found.sort("key", "value").select("key", "value", "n_runs").rows()
    ]
