"""`evaluate`: metrics with intervals, for each run, signal and cohort."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from selpred.analysis import details, reporting, uncertainty
from selpred.analysis.bounds import Bound
from selpred.analysis.estimation import Job, estimate
from selpred.analysis.metric import Metric
from selpred.analysis.overlap import side_by_side
from selpred.analysis.registry import MetricChoice
from selpred.analysis.rows import Population, Ranker, Rows
from selpred.analysis.samples import Sample, SampleReader
from selpred.analysis.selection import Arm, Resampling, Selection
from selpred.progress import progress_bar
from selpred.result import Findings


def evaluate(
    reader: SampleReader,
    arms: Sequence[Arm],
    selection: Selection,
    choice: MetricChoice,
    resampling: Resampling,
    require: Sequence[str] = (),
) -> Findings:
    bounds = [Bound.parse(text) for text in require]
    bounded = MetricChoice(tuple(b.metric for b in bounds), choice.bins, choice.bin_closed)

    def samples() -> Iterator[Sample]:
        for arm in arms:
            sample = reader.read(arm, selection)
            if resampling.resamples:
                reader.release()
            yield sample

    def evaluated(sample: Sample) -> _Evaluated:
        return _evaluate(sample, selection.by, [choice, *([bounded] if bounds else [])], resampling)

    if len(arms) > 1:
        reader.expect({arm.run for arm in arms})
    account = reporting.Account()
    rows: list[dict[str, Any]] = []
    reported: list[Metric] = []
    with progress_bar("Evaluating", len(arms)) as advance:
        for part in side_by_side(evaluated, samples(), min(len(arms), _runs_at_once(resampling))):
            account.include(part.account)
            rows += part.rows
            reported += part.metrics
            advance(1)
    has_wilson = any(row["method"] == uncertainty.WILSON for row in rows)
    exact = "Wilson's for proportions of independent rows" if has_wilson else ""
    account.notes.append(reporting.resampling_note(resampling, exact=exact))
    parameters = {
        "runs": list(map(str, arms)),
        **selection.parameters(),
        **choice.parameters(),
        **resampling.parameters(),
        "require": list(require),
    }
    return account.findings(
        "evaluate",
        pl.DataFrame(rows, reporting.ESTIMATES),
        parameters,
        seed=resampling.seed,
        conclusions=reporting.directions(reported),
        failures=[breach for bound in bounds for breach in bound.breaches(rows)],
    )


def _runs_at_once(resampling: Resampling) -> int:
    if resampling.cluster is not None:
        return resampling.cluster.runs_at_once
    # Resampling one run already keeps every thread busy.
    return 1 if resampling.resamples else min(resampling.threads or os.cpu_count() or 1, 8)


class _Evaluated(NamedTuple):
    rows: list[dict[str, Any]]
    metrics: list[Metric]
    account: reporting.Account


def _evaluate(
    sample: Sample, by: Sequence[str], choices: Sequence[MetricChoice], resampling: Resampling
) -> _Evaluated:
    population = Population.of(sample)
    account = reporting.Account()
    account.read(sample)
    account.used(population)
    if not sample.signals:
        account.notes.append(sample.signal_choices)
    plans = []
    for ranker in Ranker.all_of(sample):
        whole = [Rows(population.frame, ranker)]
        chosen = (m for choice in choices for m in choice.for_arms(whole, sample.signal_choices))
        plans.append((ranker, list({metric.name: metric for metric in chosen}.values())))
        if ranker and ranker.is_probability and whole[0].knows_correct:
            bins = details.reliability(whole[0], choices[0].bins, choices[0].closed)
            account.attach("reliability", bins, run=sample.run.name, signal=ranker.name)
    rows = list(_rows(sample, population, plans, by, resampling))
    return _Evaluated(rows, [metric for _, metrics in plans for metric in metrics], account)


def _rows(
    sample: Sample,
    population: Population,
    plans: Sequence[tuple[Ranker | None, list[Metric]]],
    by: Sequence[str],
    resampling: Resampling,
) -> Iterator[dict[str, Any]]:
    cohorts = list(population.cohorts(by))
    jobs = [Job(Rows(c.frame, ranker), metrics) for ranker, metrics in plans for c in cohorts]
    results = estimate(
        jobs,
        population.n_groups,
        resampling,
        description=sample.run.name,
        resample_proportions=False,
    )
    for job, cohort, estimates in zip(jobs, cohorts * len(plans), results, strict=True):
        for found in estimates:
            spread = uncertainty.of_estimate(found, resampling)
            yield {
                "run": sample.run.name,
                "signal": job.rows.ranker and job.rows.ranker.name,
                "metric": found.metric.name,
                **cohort.labels,
                "estimate": reporting.known(found.value),
                **spread.columns,
                "n": found.n,
                "n_groups": found.n_groups,
                "note": reporting.joined([*found.notes, *spread.notes]),
            }
