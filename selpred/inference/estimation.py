"""The one bootstrap: metrics of many arms and cohorts, all on the same resampled groups."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from selpred.inference.resampling import Resampling
from selpred.metrics.metric import Metric, Term, Total
from selpred.progress import Advance, progress_bar
from selpred.samples.rows import Mask, Rows, count_groups
from selpred.stats import bootstrap
from selpred.stats.cells import Floats, is_binary
from selpred.stats.tasks import Ranking, Reading, Sums, Task

# Jobs are resampled together until their replicates, or their rows, pass these sizes.
_BATCH_REPLICATES = 8_000_000
_BATCH_ROWS = 4_000_000


@dataclass(frozen=True)
class Job:
    rows: Rows
    metrics: Sequence[Metric]


@dataclass
class Estimate:
    """One metric on one job's rows."""

    metric: Metric
    rows: Rows
    # The rows that it rests on.
    among: Mask
    n: int
    n_groups: int
    # NaN if it can't be estimated; the notes say why.
    value: float = math.nan
    replicates: Floats | None = None
    # The 0/1 values behind it, where it is a proportion of independent rows.
    trials: Floats | None = None
    notes: list[str] = field(default_factory=list)


def estimate(
    jobs: Sequence[Job],
    n_groups: int,
    resampling: Resampling,
    *,
    description: str,
    resample_proportions: bool = True,
) -> Iterator[list[Estimate]]:
    """Each job's estimates, in order. Use them as they come: replicates take room."""
    with progress_bar(description, len(jobs) * resampling.resamples) as advance:
        batch: list[_Plan] = []
        replicates = rows = 0
        for job in jobs:
            plan = _Plan(job, resampling.resamples > 0, resample_proportions)
            batch.append(plan)
            replicates += resampling.resamples * sum(task.width for task in plan.resampled.tasks)
            rows += len(job.rows.groups)
            if replicates >= _BATCH_REPLICATES or rows >= _BATCH_ROWS:
                yield from _run(batch, n_groups, resampling, advance)
                batch, replicates, rows = [], 0, 0
        yield from _run(batch, n_groups, resampling, advance)


def draw(
    tasks: Sequence[Task], n_groups: int, resampling: Resampling, advance: Advance
) -> list[Floats]:
    """Each task's values in every resample, computed here or on the cluster."""
    seed, stop = int(resampling.seed), int(resampling.resamples)
    if not tasks:
        return []
    if resampling.cluster is not None:
        return resampling.cluster.resample(tasks, n_groups, seed, stop, advance)
    threads = resampling.threads
    return bootstrap.resample(
        tasks, n_groups, seed=seed, stop=stop, threads=threads, advance=advance
    )


def _run(
    plans: Sequence[_Plan], n_groups: int, resampling: Resampling, advance: Advance
) -> Iterator[list[Estimate]]:
    resampled = [task for plan in plans for task in plan.resampled.tasks]
    observed = [task for plan in plans for task in (*plan.resampled.tasks, *plan.observed.tasks)]
    points = iter(bootstrap.observe(observed, n_groups) if observed else ())
    replicates = iter(draw(resampled, n_groups, resampling, lambda n: advance(n * len(plans))))
    for plan in plans:
        yield plan.finish(points, replicates)


class _Tasks:
    """The kernel's tasks for some terms: one scan, one set of totals, and one per binned total."""

    def __init__(self, rows: Rows, terms: Iterable[Term]) -> None:
        distinct = list(dict.fromkeys(terms))
        readings = [term for term in distinct if isinstance(term, Reading)]
        totals = [term for term in distinct if isinstance(term, Total)]
        plain = [total for total in totals if total.bins is None]
        self.tasks: list[Task] = []
        self._places: dict[Term, tuple[int, int | slice]] = {}
        if readings:
            correct = rows.correct if rows.knows_correct else None
            arrays = (rows.groups, rows.answered, rows.signal, rows.loss, correct)
            self._add(Ranking.of(*arrays, readings, rows.rival_answered), readings)
        if plain:
            self._add(Sums.of(rows.groups, [total.values(rows) for total in plain]), plain)
        for total in totals:
            if total.bins is not None:
                self._places[total] = (len(self.tasks), slice(None))
                self.tasks.append(
                    Sums.of(rows.groups, [total.values(rows)], total.bins(rows), total.n_bins)
                )

    def _add(self, task: Task, terms: Sequence[Term]) -> None:
        self._places |= {term: (len(self.tasks), column) for column, term in enumerate(terms)}
        self.tasks.append(task)

    def values(self, outputs: Iterator[Floats]) -> dict[Term, Floats]:
        """Take these tasks' outputs from the stream, and sort them out by term."""
        own = [np.atleast_2d(next(outputs)) for _ in self.tasks]
        return {term: own[task][:, column] for term, (task, column) in self._places.items()}


class _Plan:
    """A job's tasks, and the way from their outputs to its estimates."""

    def __init__(self, job: Job, resample: bool, resample_proportions: bool) -> None:
        self._rows = job.rows
        self._estimates = [_describe(metric, job.rows) for metric in job.metrics]
        self._computed = [estimate for estimate in self._estimates if not estimate.notes]
        self._with_replicates = [
            estimate
            for estimate in self._computed
            if resample
            and estimate.n_groups > 1
            and estimate.metric.direct is None
            and (resample_proportions or estimate.trials is None)
        ]
        resampled = [term for e in self._with_replicates for term in e.metric.terms]
        others = [term for e in self._computed for term in e.metric.terms if term not in resampled]
        self.resampled, self.observed = _Tasks(job.rows, resampled), _Tasks(job.rows, others)

    def finish(self, points: Iterator[Floats], replicates: Iterator[Floats]) -> list[Estimate]:
        at_point = self.resampled.values(points) | self.observed.values(points)
        in_resamples = self.resampled.values(replicates)
        for estimate in self._computed:
            metric = estimate.metric
            if metric.direct is not None:
                estimate.value = metric.direct.value(self._rows)
            else:
                estimate.value = float(_combine(metric, at_point)[0])
            if math.isnan(estimate.value):
                answered = self._rows.answered.any()
                estimate.notes.append(metric.undefined if answered else "no answered rows")
            elif caveat := metric.caveat(self._rows):
                estimate.notes.append(caveat)
        for estimate in self._with_replicates:
            if not math.isnan(estimate.value):
                estimate.replicates = _combine(estimate.metric, in_resamples)
        return self._estimates


def _combine(metric: Metric, values: dict[Term, Floats]) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        combined = metric.combine(*(values[term] for term in metric.terms))
    return np.where(np.isfinite(combined), combined, np.nan)


def _describe(metric: Metric, rows: Rows) -> Estimate:
    """An estimate without its value. It has a note if it can't get one."""
    reason = next(filter(None, (unmet(rows) for unmet in metric.requires)), None)
    among = rows.answered if reason else metric.among(rows)
    n = int(np.count_nonzero(among))
    groups = rows.groups if n == len(among) else rows.groups[among]
    estimate = Estimate(metric, rows, among, n, count_groups(groups))
    if reason:
        estimate.notes.append(reason)
    elif not n:
        estimate.notes.append(metric.undefined if rows.answered.any() else "no answered rows")
    elif metric.share_of is not None and estimate.n_groups == n:
        values = metric.share_of(rows)[among]
        if is_binary(values):
            estimate.trials = values
    return estimate
