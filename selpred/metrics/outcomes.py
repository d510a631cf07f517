"""Metrics over all rows, failed ones too: overall accuracy, failures, and means of measures."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from selpred.errors import counted
from selpred.metrics.metric import HIGHER, LOWER, NEITHER, Metric, every_row, mean, needs_correct
from selpred.samples import bases
from selpred.samples.rows import Mask, Rows, zero_outside
from selpred.stats.cells import Floats

MEAN_PREFIX = "mean:"
# Marks the column of a measure, for which less is better.
MEASURE_PREFIX = "measure:"


def _failed(rows: Rows) -> Floats:
    return rows.column(bases.FAILED) if rows.has(bases.FAILED) else np.zeros(len(rows.groups))


OVERALL_ACCURACY = replace(
    mean(
        "overall_accuracy",
        HIGHER,
        lambda rows: zero_outside(rows.answered, rows.correct),
        among=every_row,
        requires=(needs_correct,),
        is_share=True,
    ),
    basis=bases.with_failures,
)
FAILURE_RATE = replace(
    mean("failure_rate", LOWER, _failed, among=every_row, is_share=True), basis=bases.with_all_rows
)


def mean_of(name: str, *, is_measure: bool = True) -> Metric:
    """`mean:NAME`, over the rows that have a value: in a pair, those that have one in both arms."""

    def values(rows: Rows) -> Floats:
        return rows.column(name if rows.has(name) else MEASURE_PREFIX + name)

    def has_value(rows: Rows) -> Mask:
        return np.asarray(np.logical_and.reduce([np.isfinite(values(r)) for r in rows.both()]))

    def left_out(rows: Rows) -> str | None:
        count = int(np.count_nonzero(~has_value(rows)))
        return f"left out {counted(count, 'row')} with no value" if count else None

    def needs_column(rows: Rows) -> str | None:
        is_read = rows.has(name) or rows.has(MEASURE_PREFIX + name)
        return None if is_read else "`selpred evaluate` and `compare` give it"

    better = LOWER if is_measure else NEITHER
    metric = mean(name, better, values, among=has_value, requires=(needs_column,), caveat=left_out)
    return replace(metric, basis=bases.with_all_rows, undefined="no row has a value")
