"""`judge`: how far a judge agrees with people, and what people would say of all its answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.judge import passing, plot, reading, summary
from selpred.analyses.judge.pool import Scale
from selpred.analyses.judge.reading import HAS_LABEL, HAS_VERDICT, Judged
from selpred.analyses.judge.view import VIEW
from selpred.arguments import check_choice
from selpred.inference import intervals, macro
from selpred.inference.builder import ESTIMATES, ResultBuilder
from selpred.inference.resampling import Resampling
from selpred.metrics import judges
from selpred.metrics.judges import ANNOTATOR_KAPPA
from selpred.metrics.metric import Metric
from selpred.metrics.registry import ALL
from selpred.model import SPLITS
from selpred.result import Findings
from selpred.samples.rows import Cohort, Population, Rows

Row = dict[str, Any]

_HAS_VOTES = pl.col("has_votes")
# Each row is in one of the three kinds of verdict, and in one of the four kinds of label.
_DENOMINATORS = {
    "verdicts": HAS_VERDICT,
    "judge_unknown": pl.col("is_unknown"),
    "judge_missing": ~HAS_VERDICT & ~pl.col("is_unknown"),
    "labels_resolved": HAS_LABEL,
    "labels_tied": _HAS_VOTES & ~HAS_LABEL,
    "labels_unresolved": pl.col("is_labelled") & ~_HAS_VOTES,
    "labels_missing": ~pl.col("is_labelled"),
    "pairs": HAS_VERDICT & HAS_LABEL,
}


@dataclass(frozen=True)
class Options:
    metric: tuple[str, ...]
    pass_: tuple[str, ...]
    ratings: bool
    representatives: bool

    def __post_init__(self) -> None:
        for name in self.metric:
            check_choice("--metric", name, [*judges.METRICS, ALL])


def judge(request: Request[Options]) -> Findings:
    reader, arms, selection = request.reader, request.arms, request.selection
    options, level, seed = request.options, request.resampling.level, request.resampling.seed
    scale = Scale.of(reader, arms, options.metric, options.pass_, options.ratings)
    stored = deque(reading.read(reader, arm, selection) for arm in arms)
    reader.release()
    runs = [reading.prepared(stored.popleft(), scale, options.representatives, seed) for _ in arms]

    builder = ResultBuilder()
    rows: list[Row] = []
    denominators: list[Row] = []
    conclusions: list[str] = []
    saved: dict[str, dict[str, int]] = {}
    metrics = _metrics(runs, scale, options.metric)
    for judged in runs:
        run = judged.sample.run.name
        cohorts = list(_population(judged, builder).cohorts(selection.by))
        whole = Rows(cohorts[0].frame)
        own = list(_rows(judged, cohorts, metrics, request.resampling))
        saved[run] = {} if selection.macro else summary.labels_saved(whole)
        conclusions += summary.conclusions(judged, whole, own, saved[run], level, len(runs) == 1)
        builder.notes += summary.run_notes(judged, seed, with_halves=judges.JUDGE_RATE in metrics)
        rows += [r for r in own if not options.metric or {r["metric"], ALL} & {*options.metric}]
        denominators += (row for cohort in cohorts for row in _denominators(judged, cohort))
        if scale.ratings:
            builder.attach(plot.DETAILS, plot.points(whole), run=run)
    pairs = ANNOTATOR_KAPPA.name
    if pairs in options.metric and pairs not in (row["metric"] for row in rows):
        conclusions.append(f"There is no {pairs}: no two annotators voted on one answer.")
    if not (scale.passes or scale.ratings):
        conclusions.append(
            f"There are no rates, as no verdict is PASS. {passing.remedy(scale.known)}"
        )
    builder.notes += [
        *summary.warnings(rows),
        *summary.assumptions(scale, level, options.representatives),
    ]

    overall = [row for row in denominators if row["cohort_key"] is None]
    counts = {
        **{key: sum(row[key] for row in overall) for key in _DENOMINATORS},
        "set_aside": sum(judged.set_aside for judged in runs),
        "labels": {judged.sample.run.name: _label_counts(judged) for judged in runs},
        "labels_saved": saved,
        "denominators": denominators,
    }
    parameters = {
        "runs": list(map(str, arms)),
        "metric": list(options.metric),
        "pass_": scale.passes,
        "ratings": scale.ratings,
        "by": list(selection.by),
        "macro": selection.macro,
        "where": selection.where,
        "representatives": options.representatives,
        "level": float(level),
    }
    frame = pl.DataFrame(rows, ESTIMATES)
    return builder.findings(
        "judge", frame, parameters, seed=seed, counts=counts, conclusions=conclusions
    )


def _metrics(runs: Sequence[Judged], scale: Scale, named: Sequence[str]) -> list[Metric]:
    """Those that the summary and the user need."""
    of_ratings = list(judges.OF_RATINGS) if scale.ratings else []
    if scale.ratings and not scale.passes:
        others = (judges.METRICS[name] for name in dict.fromkeys(named) if name != ALL)
        return of_ratings + [metric for metric in others if metric not in of_ratings]
    has_bounds = any(judged.frame["is_unknown"].any() for judged in runs)
    has_bounds |= any(metric.name in named for metric in judges.BOUNDS)
    of_verdicts = [m for m in judges.OF_VERDICTS if has_bounds or m not in judges.BOUNDS]
    return [*of_verdicts, *of_ratings, ANNOTATOR_KAPPA]


def _population(judged: Judged, builder: ResultBuilder) -> Population:
    """All the rows. They and the votes on them go into the fingerprint."""
    population = Population(judged.frame, judged.frame["group"][-1] + 1)
    votes = population.frame.select("row_index", "group").join(
        judged.votes, on="row_index", maintain_order="left_right"
    )
    builder.read(judged.sample)
    for frame in (population.frame, votes):
        builder.used(Population(frame.drop("row_index"), population.n_groups))
    return population


def _rows(
    judged: Judged, cohorts: Sequence[Cohort], metrics: Sequence[Metric], resampling: Resampling
) -> Iterator[Row]:
    def row(metric: Metric, cohort: Cohort) -> Row:
        found = macro.by_formula(metric, Rows(cohort.frame))
        assert found.solution is not None
        labels = {"run": judged.sample.run.name, **cohort.labels}
        return intervals.row_of(found, resampling, **labels) | {"seen": found.solution.doubts}

    for cohort in cohorts:
        yield from (row(metric, cohort) for metric in metrics if metric is not ANNOTATOR_KAPPA)
    if ANNOTATOR_KAPPA in metrics:
        yield from (row(ANNOTATOR_KAPPA, pair) for pair in _annotator_pairs(judged, cohorts[0]))


def _annotator_pairs(judged: Judged, whole: Cohort) -> Iterator[Cohort]:
    """For each two annotators, the answers that both voted on, in any split."""
    if judged.votes["annotator"].n_unique() < 2:
        return
    cast = whole.frame.select("row_index", "group", "weight", "status").join(
        judged.votes, on="row_index", maintain_order="left"
    )
    for (first,), own in sorted(cast.partition_by("annotator", as_dict=True).items()):
        later = judged.votes.filter(pl.col("annotator") > first)
        both = own.select(pl.exclude("annotator", "label"), verdict="label").join(
            later, on="row_index", maintain_order="left"
        )
        for (second,), shared in sorted(both.partition_by("annotator", as_dict=True).items()):
            yield Cohort("annotators", f"{first} & {second}", shared)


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
