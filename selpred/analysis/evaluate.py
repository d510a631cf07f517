"""`evaluate`: metrics with intervals, for each run, signal and cohort."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from selpred.analysis import reporting, uncertainty
from selpred.analysis.bounds import Bound
from selpred.analysis.estimation import Job, estimate
from selpred.analysis.metric import Metric
from selpred.analysis.registry import MetricChoice
from selpred.analysis.rows import Population, Ranker, Rows
from selpred.analysis.samples import Sample, SampleReader
from selpred.analysis.selection import Arm, Resampling, Selection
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
    account = reporting.Account()
    rows: list[dict[str, Any]] = []
    reported: list[Metric] = []
    for arm in arms:
        sample = reader.read(arm, selection)
        if resampling.resamples:
            reader.release()
        population = Population.of(sample)
        account.read(sample)
        account.used(population)
        if not sample.signals:
            account.notes.append(sample.signal_choices)
        plans = []
        for ranker in Ranker.all_of(sample):
            whole = [Rows(population.frame, ranker)]
            metrics = choice.for_arms(whole, sample.signal_choices)
            metrics += bounded.for_arms(whole, sample.signal_choices) if bounds else []
            plans.append((ranker, list({metric.name: metric for metric in metrics}.values())))
            reported += metrics
        rows += _rows(sample, population, plans, selection.by, resampling)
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
