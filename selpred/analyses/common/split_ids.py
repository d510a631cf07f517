"""Ids for seeded splits. A row number is an accident of the file, so it must never be one."""

from __future__ import annotations

import hashlib
from dataclasses import replace

import numpy as np
import polars as pl

from selpred.samples.reader import Sample, SampleReader
from selpred.samples.rows import Population
from selpred.store.signals.columns import STORED

# They stand in for `group_id` and `item`, which still say what the store calls a row.
GROUP, ITEM = "lot_group", "lot_item"


def added(reader: SampleReader, sample: Sample, beside: pl.DataFrame | None = None) -> Sample:
    """A sample as it was read, with GROUP and ITEM. Without ids, they follow the rows' content.

    `beside` has more columns of the sample's rows, which tell apart those that are alike.
    """
    frame = sample.frame
    items = _by_content(reader, sample, beside) if sample.run.items_are_rows else frame["item"]
    groups = items if frame["group_id"].equals(frame["item"]) else frame["group_id"]
    return replace(sample, frame=frame.with_columns(**{GROUP: groups, ITEM: items}))


def ordered(rows: pl.DataFrame) -> Population:
    """The rows under their stand-in ids."""
    renamed = rows.with_columns(group_id=GROUP, item=ITEM).drop(GROUP, ITEM)
    return Population.ordered(renamed, False)


def _by_content(reader: SampleReader, sample: Sample, beside: pl.DataFrame | None) -> pl.Series:
    """Each row's rank in its run by grade and recorded signals, after a digest of all of those.

    Which rows and signals a call reads has no say, so a calibrator trains on the groups that a
    threshold fits on. Other columns only break ties, so adding a cost or renaming a column moves
    no row. The digest draws afresh for other data, or one seed would always favour the same ranks.
    Test rows come last and stay out of it, so that they move no other row.
    """
    assert sample.stored_at is not None
    run, known = sample.run.name, reader.signal_roles(sample.run.name)
    rows = reader.query("row_contents", run=sample.run.run_id)
    numbers = {
        name: pl.Series(known.fetch(name).values, nan_to_null=True)
        for name, signal in known.columns.signals.items()
        if signal.origin == STORED
    }
    is_open = ~rows["is_test"]
    signals = [values for name, values in numbers.items() if not known.of(name).excluded]
    signals.sort(key=lambda values: _digest([values.filter(is_open).sort()]))
    leading = [*rows["is_test", "status", "correct", "loss"], *signals]
    columns = [
        *leading,
        *rows["prediction", "truth", "time"],
        *(reader.cohorts(run, key, rows.height) for key in sorted(known.columns.tags)),
        *(numbers[name] for name in sorted(numbers) if known.of(name).excluded),
    ]
    if beside is not None:
        spread = np.full((beside.width, rows.height), np.nan)
        spread[:, sample.stored_at] = beside.cast(pl.Float64).to_numpy().T
        columns += map(pl.Series, spread)
    keys = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(columns)])
    order = keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series()
    salt = _digest([column.gather(order[: is_open.sum()]) for column in leading])
    return salt + order.arg_sort().gather(sample.stored_at).cast(pl.String)


def _digest(columns: list[pl.Series]) -> str:
    digest = hashlib.sha256()
    for column in columns:
        # NaN has many spellings in bits, and 0 has two.
        values = column.cast(pl.Float64).fill_nan(None).fill_null(float("inf")).to_numpy() + 0.0
        digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()[:8]
