"""`curve`: the points of each risk-coverage curve."""

from __future__ import annotations

from functools import partial

import numpy as np
import polars as pl

from selpred.analyses.analysis import Analysis, NoOptions, Request
from selpred.analyses.common import details
from selpred.display import Column, Footnotes, Panel, Table
from selpred.errors import SelpredError, quoted
from selpred.inference.builder import ResultBuilder, resampling_note
from selpred.inference.pointwise import risks_at
from selpred.inference.resampling import Resampling
from selpred.render.tables import (
    arm_label,
    cell,
    cohort_label,
    decimals_for,
    number,
    with_interval,
)
from selpred.result import Findings, View
from selpred.samples.rows import Population, Ranker, Rows, count_groups
from selpred.stats.cells import Integers
from selpred.stats.curve import Curve, risk_coverage
from selpred.stats.intervals import Interval, wilson

_LABELS = ("run", "signal", "cohort_key", "cohort_value")
_NUMBERS = ("threshold", "coverage", "selective_risk", "generalized_risk", "ci_low", "ci_high")
POINTS = pl.Schema(
    {**dict.fromkeys(_LABELS, pl.String), **dict.fromkeys(_NUMBERS, pl.Float64), "n": pl.Int64}
)
# A longer curve gets intervals at this many even steps of coverage.
MOST_INTERVALS = 100
_CURVE_LINES = 20


def curve(request: Request[NoOptions]) -> Findings:
    reader, arms = request.reader, request.arms
    selection, resampling = request.selection, request.resampling
    builder = ResultBuilder()
    frames = [POINTS.to_frame()]
    read = partial(reader.read, selection=selection)
    samples = reader.each(arms, read, releasing=resampling.resamples > 0)
    for arm, sample in zip(arms, samples, strict=True):
        if not sample.signals:
            raise SelpredError("a curve needs a signal.", sample.signal_choices)
        population = Population.of(sample)
        builder.read(sample)
        builder.used(population)
        if not sample.counts()["answered"]:
            builder.notes.append(f"Run {quoted(arm.run)} has no answered row, and so no curve.")
        cohorts = list(population.cohorts(selection.by))
        for cohort in cohorts:
            builder.attach(
                "oracle", details.oracle(Rows(cohort.frame)), run=arm.run, **cohort.labels
            )
        for ranker in filter(None, Ranker.all_of(sample)):
            for cohort in cohorts:
                labels = {"run": arm.run, "signal": ranker.name, **cohort.labels}
                points = _points(Rows(cohort.frame, ranker), population.n_groups, resampling)
                texts = {name: pl.lit(text, pl.String) for name, text in labels.items()}
                frames.append(points.with_columns(**texts).select(POINTS.names()))
    exact = "Wilson's where rows are independent and losses are 0 or 1"
    builder.notes.append(resampling_note(resampling, exact=exact))
    if resampling.has_intervals:
        builder.notes.append(
            f"An interval is for the selective risk at its own threshold, at up to {MOST_INTERVALS}"
            " points of a curve. A threshold picked from a curve carries no guarantee."
        )
    parameters = request.parameters(selection, resampling)
    return builder.findings("curve", pl.concat(frames), parameters, seed=resampling.seed)


def _points(rows: Rows, n_groups: int, resampling: Resampling) -> pl.DataFrame:
    answered = rows.answered
    groups, signal, loss = rows.groups[answered], rows.signal[answered], rows.loss[answered]
    points = risk_coverage(signal, loss, len(rows.groups))
    ends = np.full((2, len(points.threshold)), np.nan)
    if resampling.has_intervals and count_groups(groups) > 1:
        marked = _marked(points)
        if count_groups(groups) == len(groups) and np.isin(loss, (0, 1)).all():
            risks, sizes = points.selective_risk[marked], points.accepted[marked]
            intervals: list[Interval | None] = [
                wilson(round(risk * size), int(size), resampling.level)
                for risk, size in zip(risks, sizes, strict=True)
            ]
        else:
            thresholds = points.threshold[marked]
            intervals = risks_at(rows, thresholds, n_groups, resampling)
        ends[:, marked] = np.transpose([interval or (np.nan, np.nan) for interval in intervals])
    frame = pl.DataFrame(
        points._asdict() | {"ci_low": ends[0], "ci_high": ends[1]}, nan_to_null=True
    )
    # Under --nulls last, the point that takes in the nulls has no threshold.
    return frame.with_columns(
        threshold=pl.when(pl.col("threshold").is_finite()).then("threshold"),
        n=pl.col("accepted").cast(pl.Int64),
    )


def _marked(points: Curve) -> Integers:
    """The points that get an interval."""
    if len(points.coverage) <= MOST_INTERVALS:
        return np.arange(len(points.coverage))
    steps = points.coverage[-1] * (np.arange(1, MOST_INTERVALS + 1) / MOST_INTERVALS)
    return np.unique(np.searchsorted(points.coverage, steps))


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    """Each curve, thinned to the points nearest to even steps of coverage."""
    tables = []
    keys = ["run", "signal", "cohort_key", "cohort_value"]
    for points in findings.frame.partition_by(keys, maintain_order=True):
        first = points.row(0, named=True)
        title = arm_label(first["run"], first["signal"])
        if first["cohort_key"] is not None:
            title += f", {cohort_label(first)}"
        if points.height > _CURVE_LINES:
            total, coverage = points.height, points["coverage"]
            steps = coverage[-1] * (np.arange(1, _CURVE_LINES + 1) / _CURVE_LINES)
            points = points[coverage.search_sorted(steps).unique(maintain_order=True)]
            title += f": {points.height} of {total:,} points; -o FILE writes them all"
        rows = points.to_dicts()
        decimals = decimals_for(points["selective_risk"].to_list())
        risks = [with_interval(row, decimals, key="selective_risk") for row in rows]
        generalized = [number(row["generalized_risk"], decimals) for row in rows]
        columns = [
            Column("threshold", [cell(row["threshold"]) for row in rows], label=True),
            Column("n", [f"{row['n']:,}" for row in rows], numeric=True),
            Column("coverage", [number(row["coverage"]) for row in rows], numeric=True),
            Column("selective risk", risks),
            Column("generalized", generalized, numeric=True),
        ]
        tables.append(Table(columns, title))
    return tables


def _panels(findings: Findings) -> list[Panel]:
    from selpred.render.plots import curves

    return curves.of_curve(findings)


ANALYSIS = Analysis(NoOptions, curve, View(_tables, panels=_panels))
