"""The one estimator: metrics of many arms and cohorts, all on the same resampled groups."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from selpred.inference import macro, pseudo
from selpred.inference.estimates import Estimate, Job, Scoring
from selpred.inference.resampling import ANALYTIC, PERCENTILE, Resampling
from selpred.metrics.metric import HIGHER, Metric, Term, Total, needs_probability
from selpred.progress import Advance, progress_bar
from selpred.samples.pairing import CANDIDATE
from selpred.samples.rows import Rows
from selpred.stats.cells import Cells, Floats, Integers, group_starts
from selpred.stats.resampling import bootstrap, corrected, influence
from selpred.stats.resampling.absolute_sums import AbsoluteSum
from selpred.stats.resampling.tasks import PseudoRow, Ranking, Reading, Sums, Task

__all__ = ["Estimate", "Job", "draw", "estimate", "group_influence", "has_influence"]

# Jobs are resampled together until their replicates, or their rows, pass these sizes.
_BATCH_REPLICATES = 8_000_000
_BATCH_ROWS = 4_000_000


def estimate(
    jobs: Sequence[Job],
    n_groups: int,
    resampling: Resampling,
    *,
    description: str,
    resample_proportions: bool = True,
) -> Iterator[list[Estimate]]:
    """Each job's estimates, in order. Use them as they come: replicates take room."""
    parts = [macro.parts(job) for job in jobs]
    flat = [one for job, own in zip(jobs, parts, strict=True) for one in own.values() or [job]]
    results = _each(flat, n_groups, resampling, description, resample_proportions)
    with closing(results):
        for job, own in zip(jobs, parts, strict=True):
            found = list(islice(results, len(own) or 1))
            yield macro.averaged(job, list(own), found, resampling) if own else found[0]


def _each(
    jobs: Sequence[Job], n_groups: int, resampling: Resampling, description: str, proportions: bool
) -> Generator[list[Estimate]]:
    is_corrected = resampling.resamples and resampling.ci != PERCENTILE
    draws = pseudo.Draws(int(resampling.seed), int(resampling.resamples)) if is_corrected else None
    with progress_bar(description, len(jobs) * resampling.resamples) as advance:
        batch: list[_Plan] = []
        replicates = rows = 0
        for job in jobs:
            plan = _Plan(job, resampling, draws, proportions or job.pseudo_share < 1)
            batch.append(plan)
            replicates += resampling.resamples * sum(task.width for task in plan.resampled.tasks)
            rows += len(job.rows.groups)
            if replicates >= _BATCH_REPLICATES or rows >= _BATCH_ROWS:
                yield from _run(batch, n_groups, resampling, advance)
                batch, replicates, rows = [], 0, 0
        yield from _run(batch, n_groups, resampling, advance)


def has_influence(metric: Metric) -> bool:
    """Whether it is a mean, an area under the curve, or AUROC."""
    terms = metric.terms
    is_reading = len(terms) == 1 and isinstance(terms[0], Reading)
    return metric.is_mean or (is_reading and getattr(terms[0], "kind", None) in influence.KINDS)


def group_influence(metric: Metric, rows: Rows, n_groups: int) -> tuple[float, Floats | None]:
    """The metric's value, and its derivative by the weight of each of `n_groups` groups.

    The derivatives add up to 0. There are none for an undefined value, for fewer than 2 groups,
    or for a metric without `has_influence`.
    """
    resampling = Resampling(resamples=0, ci=ANALYTIC)
    ((found,),) = estimate([Job(rows, [metric])], n_groups, resampling, description=metric.name)
    if found.influence is None:
        return found.value, None
    everywhere = np.zeros(n_groups)
    everywhere[rows.groups[group_starts(rows.groups)]] = found.influence
    return found.value, everywhere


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

    def __init__(
        self,
        rows: Rows,
        terms: Iterable[Term],
        exponential: bool = False,
        pseudo_row: PseudoRow | None = None,
    ) -> None:
        distinct = list(dict.fromkeys(terms))
        self._readings = readings = [term for term in distinct if isinstance(term, Reading)]
        totals = [term for term in distinct if isinstance(term, Total)]
        plain = [total for total in totals if total.bins is None]
        self.tasks: list[Task] = []
        self._places: dict[Term, tuple[int, int | slice]] = {}
        if readings:
            correct = rows.correct if rows.knows_correct else None
            arrays = (rows.groups, rows.answered, rows.signal, rows.loss, correct)
            self._add(Ranking.of(*arrays, readings, rows.rival_answered, pseudo_row), readings)
        if plain:
            columns = [total.values(rows) for total in plain]
            self._add(Sums.of(rows.groups, columns, exponential=exponential), plain)
        for total in totals:
            if total.bins is not None:
                self._places[total] = (len(self.tasks), slice(None))
                binned = [total.values(rows)], total.bins(rows), total.n_bins
                self.tasks.append(Sums.of(rows.groups, *binned, exponential=exponential))

    def _add(self, task: Task, terms: Sequence[Term]) -> None:
        self._places |= {term: (len(self.tasks), column) for column, term in enumerate(terms)}
        self.tasks.append(task)

    def values(self, outputs: Iterator[Floats]) -> dict[Term, Floats]:
        """Take these tasks' outputs from the stream, and sort them out by term."""
        own = [np.atleast_2d(next(outputs)) for _ in self.tasks]
        return {term: own[task][:, column] for term, (task, column) in self._places.items()}

    def cells(self, binned: Term) -> Cells:
        task = self.tasks[self._places[binned][0]]
        assert isinstance(task, Sums)
        return task.parts[0]

    def influence(self, at_point: dict[Term, Floats], groups: Integers) -> dict[Term, Floats]:
        """Of the readings that have one."""
        if not self._readings or not isinstance(ranking := self.tasks[0], Ranking):
            return {}
        values = np.concatenate([at_point[reading] for reading in self._readings])
        found = influence.of_ranking(ranking, values, groups)
        return {self._readings[column]: one for column, one in found.items()}


class _Plan:
    """A job's tasks, and the way from their outputs to its estimates."""

    def __init__(
        self, job: Job, resampling: Resampling, draws: pseudo.Draws | None, proportions: bool
    ) -> None:
        self._job, self._rows, self._draws = job, job.rows, draws
        self._side = job.rows.side if job.side is None else job.side
        self._scoring = Scoring(job.rows)
        self._estimates = [Estimate.without_value(metric, job.rows) for metric in job.metrics]
        self._estimates = [
            macro.by_formula(e.metric, e.rows) if e.metric.is_solved and not e.notes else e
            for e in self._estimates
        ]
        self._computed = [e for e in self._estimates if not (e.notes or e.solution)]
        self._analytic: list[Estimate] = []
        self._with_replicates: list[Estimate] = []
        for estimate in self._computed:
            if estimate.n_groups < 2 or estimate.metric.direct is not None:
                continue
            # Bounds on absolute sums can't be averaged over cohorts.
            is_bounded = estimate.metric.parts is not None and job.pseudo_share == 1
            if resampling.ci == ANALYTIC and (is_bounded or has_influence(estimate.metric)):
                self._analytic.append(estimate)
            elif resampling.resamples and (proportions or estimate.trials is None):
                self._with_replicates.append(estimate)
            else:
                continue
            estimate.scores = self._scoring.of(estimate.metric, estimate.among)
        resampled = [term for e in self._with_replicates for term in e.metric.terms]
        # A scan with a pseudo-row gives no influence, so those readings get a scan of their own.
        others = [term for e in self._analytic for term in e.metric.terms]
        others += [term for e in self._computed for term in e.metric.terms if term not in resampled]
        is_ranked = draws is not None and any(isinstance(term, Reading) for term in resampled)
        pseudo_row = self._pseudo_row() if is_ranked else None
        self.resampled = _Tasks(job.rows, resampled, draws is not None, pseudo_row)
        self.observed = _Tasks(job.rows, others)

    @property
    def groups(self) -> Integers:
        return self._rows.groups[self._scoring.starts]

    def _pseudo_row(self) -> PseudoRow:
        loss = self._scoring.loss
        return PseudoRow(loss.extremes, loss.size * self._job.pseudo_share, self._side == CANDIDATE)

    def finish(self, points: Iterator[Floats], replicates: Iterator[Floats]) -> list[Estimate]:
        at_point = self.resampled.values(points) | self.observed.values(points)
        in_resamples = self.resampled.values(replicates)
        for estimate in self._computed:
            metric = estimate.metric
            if metric.direct is not None:
                estimate.value = metric.direct.value(self._rows)
            elif metric.exact is not None:
                estimate.value = metric.exact(self._rows)
            else:
                estimate.value = float(_combine(metric, _terms(metric, at_point))[0])
            if math.isnan(estimate.value):
                answered = self._rows.answered.any()
                estimate.notes.append(metric.undefined if answered else "no answered rows")
            elif caveat := metric.caveat(self._rows):
                estimate.notes.append(caveat)
        for estimate in self._with_replicates:
            if not math.isnan(estimate.value):
                self._add_replicates(estimate, at_point, in_resamples)
        of_readings = self.observed.influence(at_point, self.groups) if self._analytic else {}
        for estimate in self._analytic:
            if math.isnan(estimate.value):
                continue
            first, is_mean = estimate.metric.terms[0], estimate.metric.is_mean
            if estimate.metric.parts is not None:
                counts = np.bincount(self._rows.groups, estimate.among).astype(np.float64)
                estimate.absolute_sum = AbsoluteSum.of(self.observed.cells(first), counts)
            else:
                estimate.influence = self._of_mean(estimate) if is_mean else of_readings[first]
        return self._estimates

    def _of_mean(self, estimate: Estimate) -> Floats:
        terms = (term for term in estimate.metric.terms if isinstance(term, Total))
        values, counts = (term.values(self._rows) for term in terms)
        return self._scoring.by_group(values - estimate.value * counts) / float(counts.sum())

    def _add_replicates(
        self, estimate: Estimate, at_point: dict[Term, Floats], in_resamples: dict[Term, Floats]
    ) -> None:
        metric, terms = estimate.metric, _terms(estimate.metric, in_resamples)
        if self._draws is not None:
            terms = self._with_pseudo_row(estimate, terms, self._draws)
            if metric.parts is not None:
                parts = metric.parts(*_terms(metric, at_point))[0], metric.parts(*terms)
                estimate.envelope = corrected.absolute_sum_envelope(*parts)
        estimate.replicates = _combine(metric, terms)
        if metric.exact is not None:
            estimate.replicates += estimate.value - _combine(metric, _terms(metric, at_point))[0]

    def _with_pseudo_row(
        self, estimate: Estimate, terms: list[Floats], draws: pseudo.Draws
    ) -> list[Floats]:
        metric, scores, swapped = estimate.metric, estimate.scores, self._side == CANDIDATE
        totals = [term for term in metric.terms if isinstance(term, Total)]
        if scores is None or len(totals) < len(terms):
            return terms
        if needs_probability in metric.requires:
            weight = draws.weights * (self._scoring.errors.size * self._job.pseudo_share)
            answers = draws.answers(self._rows, swapped)
            pairs = zip(totals, terms, strict=True)
            return [pseudo.added(total, sums, answers, weight) for total, sums in pairs]
        weight = draws.weights * (scores.size * self._job.pseudo_share)
        (total, count), is_wrong = terms, draws.is_wrong(swapped)
        if self._side and not scores.is_credit:
            estimate.pull = (2 * is_wrong - 1) * weight / (count + weight)
            return terms
        right, wrong = scores.extremes[:: -1 if metric.better == HIGHER else 1]
        return [total + weight * np.where(is_wrong, wrong, right), count + weight]


def _terms(metric: Metric, values: dict[Term, Floats]) -> list[Floats]:
    return [values[term] for term in metric.terms]


def _combine(metric: Metric, terms: Sequence[Floats]) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        combined = metric.combine(*terms)
    return np.where(np.isfinite(combined), combined, np.nan)
