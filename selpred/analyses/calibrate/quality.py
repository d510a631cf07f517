"""How well a calibrator predicts its target."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from selpred.analyses.common import details
from selpred.inference import intervals
from selpred.inference.builder import ResultBuilder
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics import metric
from selpred.metrics.registry import MetricChoice
from selpred.model import DEFAULT_BINS
from selpred.samples.reader import Sample, signal_column
from selpred.samples.rows import Population, Ranker, Rows
from selpred.stats.cells import Floats


def quality_rows(
    sample: Sample,
    population: Population,
    scored: dict[str, pl.Series],
    target: Floats,
    kind: str,
    resampling: Resampling,
) -> Iterator[dict[str, Any]]:
    """The calibrator's out-of-fold values against its target, beside each signal that it reads."""
    frame = population.frame.with_columns(
        *(column.alias(signal_column(name)) for name, column in scored.items()),
        correct=pl.Series(target),
        loss=pl.Series(1 - target),
    )
    ranking, fit = ["auroc"], list(map(MetricChoice().get, ("brier", "ece")))
    if kind == "loss":
        mse = metric.mean("mse", metric.LOWER, lambda rows: (rows.signal - rows.correct) ** 2)
        ranking, fit = ["augrc"], [mse]
    jobs = []
    for name, column in scored.items():
        ranker = Ranker(name, column.is_between(0, 1).all())
        metrics = [*map(MetricChoice().get, ranking), *(fit if ranker.is_probability else ())]
        jobs.append(Job(Rows(frame, ranker), metrics))
    results = estimate(jobs, population.n_groups, resampling, description=sample.run.name)
    for estimates in results:
        yield from (intervals.row_of(one, resampling, run=sample.run.name) for one in estimates)


def attach_reliability(
    builder: ResultBuilder, run: str, scored: dict[str, pl.Series], target: Floats
) -> None:
    """Of each signal within [0, 1]: those that the calibrator reads, and then its own values."""
    for name, column in reversed(scored.items()):
        if column.is_between(0, 1).all():
            frame = pl.DataFrame({signal_column(name): column, "correct": target})
            rows = Rows(frame.with_columns(status=pl.lit("answered")), Ranker(name, True))
            bins = details.reliability(rows, DEFAULT_BINS, "left")
            builder.attach("reliability", bins, run=run, signal=name)
