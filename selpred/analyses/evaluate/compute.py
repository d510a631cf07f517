"""`evaluate`: metrics with intervals, for each run, signal and cohort."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.common import details, forecasts, kinds
from selpred.analyses.evaluate.bounds import Bound
from selpred.errors import UsageError
from selpred.inference import doubts, intervals
from selpred.inference.builder import (
    ESTIMATES,
    ResultBuilder,
    directions,
    in_order,
    resampling_note,
)
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.metric import Metric, check_rows, needs_signal, on_bases
from selpred.metrics.registry import MetricChoice
from selpred.notes import kind_of
from selpred.progress import progress_bar
from selpred.render.estimates import ESTIMATES_VIEW
from selpred.result import Findings
from selpred.samples.reader import Sample
from selpred.samples.rows import Population, Ranker, Rows
from selpred.samples.selection import Arm
from selpred.stats.resampling.bootstrap import usable_cores
from selpred.threads import bounded_map


@dataclass(frozen=True)
class Options:
    require: tuple[str, ...]


def evaluate(request: Request[Options]) -> Findings:
    reader, arms, selection = request.reader, request.arms, request.selection
    choice, resampling, require = request.choice, request.resampling, request.options.require
    if request.delivery.check and not require:
        raise UsageError("--check has no bound to check.", 'Add --require "augrc<=0.05".')
    bounds = [Bound.parse(text) for text in require]
    bounded = replace(choice, metric=tuple(bound.metric for bound in bounds))
    choices = [choice, *([bounded] if bounds else [])]
    selective = kinds.is_selective(arms, selection)
    if any(bound.limits_failures for bound in bounds):
        selection = replace(selection, answered_only=True)
    wanted = replace(choice, metric=(*choice.metric, *bounded.metric))
    # Every run gets the same default metrics, so that its row of the table has no gaps.
    statuses = reader.statuses(arms) if len(arms) > 1 and not choice.metric else set()

    def read(arm: Arm) -> Sample:
        return kinds.with_own_columns(reader, reader.read(arm, selection), wanted)

    def evaluated(sample: Sample) -> _Evaluated:
        present = statuses | {status for status, count in sample.statuses.items() if count}
        return _evaluate(sample, selection.by, choices, resampling, selective, present)

    samples = reader.each(arms, read, releasing=resampling.resamples > 0)
    builder = ResultBuilder()
    rows: list[dict[str, Any]] = []
    reported: list[Metric] = []
    shortfalls: list[forecasts.Shortfall] = []
    with progress_bar("Evaluating", len(arms)) as advance:
        for part in bounded_map(evaluated, samples, min(len(arms), _runs_at_once(resampling))):
            builder.include(part.builder)
            rows += part.rows
            reported += part.metrics
            shortfalls += part.shortfalls
            advance(1)
    counts: dict[str, Any] = {}
    conclusions = directions(reported)
    if shortfalls:
        found = counts["under_covered"] = forecasts.under_covered(shortfalls, resampling.level)
        conclusions.insert(0, forecasts.coverage_in_words(found, len(arms), choice.interval))
        builder.notes.append(forecasts.testing_note(len(shortfalls)))
    conclusions = forecasts.calibration_in_words(rows) + conclusions
    if not any(needs_signal in metric.requires for metric in reported):
        builder.notes = [note for note in builder.notes if kind_of(note) != "unconfirmed_signal"]
    has_wilson = any(row["method"] == intervals.WILSON for row in rows)
    exact = "Wilson's for proportions of independent rows" if has_wilson else ""
    builder.notes += [*doubts.warnings(rows), resampling_note(resampling, exact=exact)]
    parameters = request.parameters(request.selection, choice, resampling) | {
        "require": list(require)
    }
    findings = builder.findings(
        "evaluate",
        pl.DataFrame(rows, ESTIMATES),
        parameters,
        seed=resampling.seed,
        counts=counts,
        conclusions=conclusions,
        failures=[breach for bound in bounds for breach in bound.breaches(rows)],
    )
    gated = map(choice.get, bounded.metric) if bounds else reported
    uses_signal = any(needs_signal in metric.requires for metric in gated)
    return replace(findings, _is_gate=bool(bounds), _gates_signal=uses_signal)


def _runs_at_once(resampling: Resampling) -> int:
    if resampling.cluster is not None:
        return resampling.cluster.runs_at_once
    # Resampling one run already keeps every thread busy.
    return 1 if resampling.resamples else min(resampling.threads or usable_cores(), 8)


@dataclass
class _Evaluated:
    metrics: list[Metric]
    builder: ResultBuilder
    rows: list[dict[str, Any]] = field(default_factory=list)
    shortfalls: list[forecasts.Shortfall] = field(default_factory=list)


def _evaluate(
    sample: Sample,
    by: Sequence[str],
    choices: Sequence[MetricChoice],
    resampling: Resampling,
    selective: bool,
    statuses: set[str],
) -> _Evaluated:
    population = Population.of(sample)
    builder = ResultBuilder()
    builder.read(sample)
    builder.used(population)
    if not sample.signals:
        builder.notes.append(sample.signal_choices)
    if sample.is_forecast:
        population = forecasts.with_jitter(population, sample.run.items_are_rows, resampling.seed)
        builder.attach("pit", forecasts.histogram(Rows(population.frame)), run=sample.run.name)
    plans = []
    for ranker in Ranker.all_of(sample):
        whole = [Rows(population.frame, ranker)]
        chosen = (
            metric
            for choice in choices
            for metric in choice.for_arms(
                whole, sample.signal_choices, selective=selective, statuses=statuses
            )
        )
        plans.append((whole[0], list({metric.name: metric for metric in chosen}.values())))
        if ranker and ranker.is_probability and whole[0].knows_correct:
            bins = details.reliability(whole[0], choices[0].bins, choices[0].closed)
            builder.attach("reliability", bins, run=sample.run.name, signal=ranker.name)
    found = _Evaluated([metric for _, metrics in plans for metric in metrics], builder)
    for (view,), metrics in on_bases(found.metrics, sample):
        viewed, own = population, plans
        if view is not sample:
            viewed = Population.of(view)
            builder.used(viewed)
            check_rows(metrics, Rows(viewed.frame), sample.run.name)
            own = [(Rows(viewed.frame, whole.ranker), all_) for whole, all_ in plans]
        own = [(whole, [metric for metric in all_ if metric in metrics]) for whole, all_ in own]
        for row, rows in _rows(view, viewed, own, by, resampling):
            found.rows.append(row)
            # Coverage is the same under every signal, and is one test.
            is_tested = row["metric"] == forecasts.COVERAGE and rows.ranker == plans[0][0].ranker
            if is_tested and row["estimate"] is not None:
                found.shortfalls.append(forecasts.Shortfall.of(row, rows, choices[0].interval))
    found.rows = in_order(found.rows, [metric.name for metric in found.metrics])
    return found


def _rows(
    sample: Sample,
    population: Population,
    plans: Sequence[tuple[Rows, list[Metric]]],
    by: Sequence[str],
    resampling: Resampling,
) -> Iterator[tuple[dict[str, Any], Rows]]:
    cohorts = list(population.cohorts(by, sample.frame))
    jobs = [
        Job(whole if cohort.key is None else Rows(cohort.frame, whole.ranker), metrics)
        for whole, metrics in plans
        for cohort in cohorts
    ]
    results = estimate(
        jobs,
        population.n_groups,
        resampling,
        description=sample.run.name,
        resample_proportions=False,
    )
    for job, cohort, estimates in zip(jobs, cohorts * len(plans), results, strict=True):
        for found in estimates:
            row = intervals.row_of(found, resampling, run=sample.run.name, **cohort.labels)
            yield row, job.rows


ANALYSIS = Analysis(Options, evaluate, ESTIMATES_VIEW)
