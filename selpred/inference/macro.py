"""`--macro`: the unweighted mean of a metric over a tag's cohorts, in each resample too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from selpred.errors import listing
from selpred.inference.estimates import Estimate, Job, Scoring
from selpred.inference.resampling import PERCENTILE, Resampling
from selpred.metrics.formula import Solution, weighted_sum
from selpred.metrics.metric import Metric
from selpred.samples.reader import MACRO
from selpred.samples.rows import Rows
from selpred.stats.cells import Floats


def parts(job: Job) -> dict[str, Job]:
    """By cohort, the jobs whose mean is this job's result. None unless its rows ask for that."""
    frame = job.rows.frame
    if MACRO not in frame.columns or frame.is_empty():
        return {}
    names = frame[MACRO].dtype.categories.to_list()  # type: ignore[attr-defined]
    if len(names) < 2:
        return {}
    frames = frame.partition_by(MACRO, as_dict=True, maintain_order=True, include_key=False)
    return {
        name: replace(
            job,
            rows=replace(job.rows, frame=frames.get((name,), frame.clear().drop(MACRO))),
            pseudo_share=job.pseudo_share / len(names),
        )
        for name in names
    }


def averaged(
    job: Job, cohorts: Sequence[str], found: Sequence[Sequence[Estimate]], resampling: Resampling
) -> list[Estimate]:
    """The job's estimates, from those of its `parts`."""
    scoring = Scoring(job.rows)
    return [
        _mean(dict(zip(cohorts, own, strict=True)), scoring, resampling)
        for own in zip(*found, strict=True)
    ]


def by_formula(metric: Metric, rows: Rows) -> Estimate:
    assert metric.formula is not None
    return Estimate.solved(metric, rows, solved(metric.formula.of, rows))


def solved(of: Callable[..., Solution], *arms: Rows) -> Solution:
    """A formula on the sides of one frame; or the mean over cohorts, if the rows ask for that."""
    cohorts = [parts(Job(rows, [])) for rows in arms]
    if not cohorts[0]:
        return of(*arms)
    found = {name: of(*(own[name].rows for own in cohorts)) for name in cohorts[0]}
    lacking = {name: one for name, one in found.items() if math.isnan(one.value)}
    if len(lacking) == len(found):
        return next(iter(lacking.values()))
    if lacking:
        reason = next(iter(lacking.values())).notes[0]
        return Solution.lacking(f"no macro-average, for lack of {listing(lacking, 3)} ({reason})")
    return weighted_sum(list(found.values()), [1 / len(found)] * len(found))


def _mean(cohorts: dict[str, Estimate], scoring: Scoring, resampling: Resampling) -> Estimate:
    own = list(cohorts.values())
    metric = own[0].metric
    if metric.direct is not None:
        metric = replace(metric, direct=replace(metric.direct, interval=None))
    whole = Estimate.without_value(metric, scoring.rows)
    whole.trials = None
    if whole.notes:
        return whole
    if metric.is_solved:
        return by_formula(metric, scoring.rows)
    if lacking := {name: e for name, e in cohorts.items() if math.isnan(e.value)}:
        first = next(iter(lacking.values()))
        reason = first.notes[0] if len(first.rows.groups) else "no scored rows"
        whole.notes.append(f"no macro-average, for lack of {listing(lacking, 3)} ({reason})")
        return whole
    whole.value = math.fsum(e.value for e in own) / len(own)
    whole.notes += filter(None, [metric.caveat(scoring.rows)])
    if resampling.has_intervals and metric.direct is None:
        if single := [name for name, e in cohorts.items() if e.n_groups < 2]:
            whole.why_no_interval = f"no interval: only 1 group in {listing(single, 3)}"
        elif own[0].influence is not None:
            whole.influence = _influence(whole, own, scoring)
        elif own[0].replicates is not None:
            _add_replicates(whole, own, is_corrected=resampling.ci != PERCENTILE)
        whole.scores = scoring.of(metric, whole.among)
    return whole


def _influence(whole: Estimate, own: Sequence[Estimate], scoring: Scoring) -> Floats:
    groups = scoring.rows.groups[scoring.starts]
    summed = np.zeros(len(groups))
    for part in own:
        assert part.influence is not None
        # Each cohort's own mean takes a degree of freedom.
        scale = math.sqrt(part.n_groups / (part.n_groups - 1) * (1 - 1 / whole.n_groups))
        summed[np.searchsorted(groups, np.unique(part.rows.groups))] += scale * part.influence
    return summed / len(own)


def _add_replicates(whole: Estimate, own: Sequence[Estimate], *, is_corrected: bool) -> None:
    scales = np.ones(len(own))
    if is_corrected:
        # A small cohort weighs as much as a large one, so its few groups set the degrees of freedom
        # (Satterthwaite). Its replicates also vary too little, by more than the whole's do.
        sizes = np.maximum([part.effective_groups for part in own], 1.5)
        freedom = np.sum(1 / sizes) ** 2 / np.sum(1 / (sizes * sizes * (sizes - 1)))
        size = whole.effective_groups = min(1 + float(freedom), whole.n_groups)
        scales = np.sqrt((sizes + 1) / (sizes - 1) * (size - 1) / (size + 1))

    def mean(arrays: Sequence[Floats | None]) -> Floats | None:
        known = [array for array in arrays if array is not None]
        if len(known) < len(own):
            return None
        moves = (s * (a - e.value) for s, a, e in zip(scales, known, own, strict=True))
        return np.asarray(whole.value + sum(moves) / len(own))

    whole.replicates = mean([part.replicates for part in own])
    whole.envelope = mean([part.envelope for part in own])
    if pulls := [part.pull for part in own if part.pull is not None]:
        whole.pull = np.sum(pulls, axis=0) / len(own)
