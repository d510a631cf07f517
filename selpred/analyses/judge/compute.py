"""`judge`: how far a judge agrees with people, and the pass rate corrected for its errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.judge import passing, rates, reading, summary
from selpred.analyses.judge.reading import HAS_LABEL, HAS_VERDICT, Judged
from selpred.analyses.judge.view import VIEW
from selpred.arguments import check_choice
from selpred.inference.builder import ESTIMATES, ResultBuilder
from selpred.model import SPLITS
from selpred.result import Findings
from selpred.samples.rows import Cohort, Population

Row = dict[str, Any]

_RESOLUTION = pl.col("resolution")
# Each row is in one of the three kinds of verdict, and in one of the four kinds of label.
_DENOMINATORS = {
    "verdicts": HAS_VERDICT,
    "judge_unknown": pl.col("is_unknown"),
    "judge_missing": ~HAS_VERDICT & ~pl.col("is_unknown"),
    "labels_resolved": HAS_LABEL,
    "labels_tied": _RESOLUTION == "tied",
    "labels_unresolved": _RESOLUTION == "no votes",
    "labels_missing": _RESOLUTION.is_null(),
    "pairs": HAS_VERDICT & HAS_LABEL,
}


@dataclass(frozen=True)
class Options:
    metric: tuple[str, ...]
    pass_: tuple[str, ...]
    representatives: bool

    def __post_init__(self) -> None:
        for name in self.metric:
            check_choice("--metric", name, [*rates.NAMES, rates.ANNOTATOR_KAPPA, "all"])


def judge(request: Request[Options]) -> Findings:
    reader, arms, selection = request.reader, request.arms, request.selection
    metric, representatives = request.options.metric, request.options.representatives
    level, seed = request.resampling.level, request.resampling.seed
    runs = [
        reading.read(reader, arm, selection, representatives=representatives, seed=seed)
        for arm in arms
    ]
    known = passing.categories(reader, [judged.sample.run for judged in runs])
    passes = passing.passing(known, request.options.pass_)
    reader.release()

    builder = ResultBuilder()
    rows: list[Row] = []
    denominators: list[Row] = []
    conclusions: list[str] = []
    with_bounds = any(judged.frame["is_unknown"].any() for judged in runs)
    with_bounds |= not set(rates.BOUNDS).isdisjoint(metric)
    for judged in runs:
        population = _population(judged, builder)
        cohorts = list(population.cohorts(selection.by))
        own = list(_rows(judged, cohorts, passes, level, with_bounds))
        check = None
        if not judged.is_divided_here:
            check = rates.rate_of_test_labels(population.frame, passes, level)
        conclusions += summary.conclusions(judged, own, passes, check, is_only=len(runs) == 1)
        builder.notes += summary.run_notes(judged, seed)
        rows += [row for row in own if not metric or {row["metric"], "all"} & set(metric)]
        denominators += (row for cohort in cohorts for row in _denominators(judged, cohort))
    if rates.ANNOTATOR_KAPPA in metric and rates.ANNOTATOR_KAPPA not in (r["metric"] for r in rows):
        conclusions.append("There is no annotator_kappa: no two annotators voted on one answer.")
    if not passes:
        conclusions.append(f"There are no rates, as no verdict is PASS. {passing.remedy(known)}")
    builder.notes += summary.assumptions(passes, level, representatives=representatives)

    overall = [row for row in denominators if row["cohort_key"] is None]
    counts = {
        **{key: sum(row[key] for row in overall) for key in _DENOMINATORS},
        "set_aside": sum(judged.set_aside for judged in runs),
        "labels": {judged.sample.run.name: _label_counts(judged) for judged in runs},
        "denominators": denominators,
    }
    parameters = {
        "runs": list(map(str, arms)),
        "metric": list(metric),
        "pass_": passes,
        "by": list(selection.by),
        "where": selection.where,
        "representatives": representatives,
        "level": float(level),
    }
    frame = pl.DataFrame(rows, ESTIMATES)
    return builder.findings(
        "judge", frame, parameters, seed=seed, counts=counts, conclusions=conclusions
    )


def _population(judged: Judged, builder: ResultBuilder) -> Population:
    """All the rows in canonical order. They and the votes on them go into the fingerprint."""
    population = Population.ordered(judged.frame, items_are_rows=False)
    votes = population.frame.select("row_index", "group").join(
        judged.votes, on="row_index", maintain_order="left_right"
    )
    builder.read(judged.sample)
    for frame in (population.frame, votes):
        builder.used(Population(frame.drop("row_index"), population.n_groups))
    return population


def _rows(
    judged: Judged, cohorts: Sequence[Cohort], passes: Sequence[str], level: float, bounds: bool
) -> Iterator[Row]:
    start = dict.fromkeys(ESTIMATES) | {"run": judged.sample.run.name}
    for cohort in cohorts:
        figures = rates.CohortRates(
            cohort.frame, passes, level, is_divided_here=judged.is_divided_here
        )
        yield from (start | cohort.labels | row for row in figures.rows(with_bounds=bounds))
    yield from (start | r for r in rates.annotator_kappas(cohorts[0].frame, judged.votes, level))


def _denominators(judged: Judged, cohort: Cohort) -> list[Row]:
    """A row per split of the cohort."""
    counted = cohort.frame.group_by(split="part").agg(
        rows=pl.len(),
        groups=pl.col("group").n_unique(),
        **{name: test.sum() for name, test in _DENOMINATORS.items()},
    )
    rows = sorted(counted.to_dicts(), key=lambda row: (*SPLITS, None).index(row["split"]))
    return [{"run": judged.sample.run.name, **cohort.labels, **row} for row in rows]


def _label_counts(judged: Judged) -> dict[str, int]:
    return dict(sorted(judged.frame["label"].drop_nulls().value_counts().iter_rows()))


ANALYSIS = Analysis(Options, judge, VIEW)
