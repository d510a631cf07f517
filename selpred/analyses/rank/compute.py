"""`rank`: a leaderboard on one metric, with rank intervals that hold for all arms at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.common import forecasts, one_metric
from selpred.analyses.judge import ranking as judged
from selpred.analyses.rank import summary
from selpred.analyses.rank.costs import KINDS, Costs, frontier
from selpred.analyses.rank.summary import BEHIND, BEST, CONTENDER
from selpred.analyses.rank.view import VIEW
from selpred.errors import UsageError
from selpred.inference import doubts, intervals, ranking
from selpred.inference.builder import ESTIMATES, ResultBuilder, directions, joined, resampling_note
from selpred.inference.estimation import Estimate, Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.metric import NEITHER, Metric
from selpred.notes import Note
from selpred.result import Findings
from selpred.samples import alignment
from selpred.samples.reader import Sample
from selpred.samples.rows import Ranker, Rows
from selpred.samples.selection import Arm

Row = dict[str, Any]

RANKS = ESTIMATES | pl.Schema(
    {
        **dict.fromkeys(("rank", "rank_low", "rank_high"), pl.Int64),
        "standing": pl.String,
        **dict.fromkeys(KINDS, pl.Float64),
        **dict.fromkeys(map(frontier, KINDS), pl.Boolean),
    }
)


@dataclass(frozen=True)
class Options:
    cost: str | None
    pass_: tuple[str, ...]
    ratings: bool


def rank(request: Request[Options]) -> Findings:
    reader, resampling = request.reader, request.resampling
    read, metric = one_metric.read(request, "rank", request.options.pass_, request.options.ratings)
    if not one_metric.is_testable(metric):
        why = "has no better direction" if metric.better == NEITHER else "has no paired test"
        raise UsageError(f"{metric.name} {why}, so it ranks nothing.", "Choose another --metric.")
    costs = Costs.of(reader, read, request.options.cost)
    samples = [one for own in read for one in one_metric.by_signal(costs.added(reader, own))]
    reader.release()
    samples = list({(sample.run.name, sample.signals): sample for sample in samples}.values())
    if len(samples) < 2:
        raise UsageError(
            f"rank needs at least two runs{', or signals' * one_metric.uses_signal(metric)}.",
            "For example: selpred rank '*', or selpred rank RUN --signal all --metric augrc.",
        )
    builder = ResultBuilder()
    for sample in samples:
        builder.read(sample)
    samples = [_on_basis(sample, metric) for sample in samples]
    population = alignment.shared_rows(samples, builder.notes)
    builder.used(population)
    if any(sample.is_forecast for sample in samples):
        by_row = all(sample.run.items_are_rows for sample in samples)
        population = forecasts.with_jitter(population, by_row, resampling.seed)
    runs, rankers = [s.run.name for s in samples], [Ranker.all_of(s)[0] for s in samples]
    names = _names(runs, rankers)
    in_doubt = one_metric.doubts(samples, metric)
    rows: list[Row] = []
    wins: list[Row] = []
    conclusions: list[str] = []
    for cohort in population.cohorts(request.selection.by):
        arms = [Rows(cohort.frame, r, alignment.side(at)) for at, r in enumerate(rankers)]
        found = ranking.standings(arms, metric, population.n_groups, resampling)
        own = [
            intervals.row_of(one, resampling, run=run, **cohort.labels) | {"name": name}
            for one, run, name in zip(found.estimates, runs, names, strict=True)
        ]
        _place(own, found, is_tested=resampling.has_intervals, names_winner=not in_doubt)
        costs.fill(own, arms, found.leads)
        order = sorted(range(len(own)), key=lambda at: _best_first(own[at], metric))
        rows += (own[at] for at in order)
        wins += (
            {"winner": names[winner], "loser": names[loser], **cohort.labels}
            for winner in order
            for loser in order
            if found.wins[winner, loser]
        )
        if cohort.key is None:
            conclusions = summary.overall(rows, len(wins), metric, in_doubt)
            conclusions += _of_leader(rows, found.estimates[order[0]], resampling)
            conclusions += _of_coverage(own, arms, found, population.n_groups, request)
            conclusions += summary.frontiers(rows, costs.measures, metric) if not in_doubt else []
            builder.notes += costs.notes(rows)
    builder.notes += [*doubts.warnings(rows), *_method_notes(rows, metric, resampling)]
    builder.notes += judged.notes(samples, metric)
    parameters = request.parameters(request.selection, request.choice, resampling)
    return builder.findings(
        "rank",
        pl.DataFrame(rows, RANKS),
        parameters
        | vars(request.options)
        | {"metric": [metric.name], "pass_": [*request.options.pass_]},
        seed=resampling.seed,
        counts={"shared_rows": population.frame.height, "wins": wins, "measures": costs.measures},
        conclusions=[*conclusions, *summary.cohorts(rows), *directions([metric])],
    )


def _on_basis(sample: Sample, metric: Metric) -> Sample:
    """Rows without a value, such as items with too few repeats, are then left out of every run."""
    if metric.basis is None:
        return sample
    view = metric.basis(sample)
    frame = view.frame.filter(metric.among(Rows(view.frame.with_columns(group=0))))
    if lost := [kind for kind in KINDS if kind in sample.frame and kind not in frame]:
        # An item costs what its repeats do on average.
        means = sample.frame.group_by("item").agg(pl.col(lost).sort().mean())
        frame = frame.join(means, on="item", how="left", maintain_order="left")
    return replace(view, frame=frame)


def _names(runs: Sequence[str], rankers: Sequence[Ranker | None]) -> list[str]:
    """With signals only where a run has several."""
    if len(set(runs)) == len(runs):
        return list(runs)
    return [str(Arm(run, r.name if r else None)) for run, r in zip(runs, rankers, strict=True)]


def _place(
    rows: Sequence[Row], found: ranking.Standings, *, is_tested: bool, names_winner: bool
) -> None:
    count = sum(row["estimate"] is not None for row in rows)
    for position, row in enumerate(rows):
        row |= dict.fromkeys(("rank", "rank_low", "rank_high", "standing"))
        if row["estimate"] is None:
            continue
        row["rank"] = 1 + int(found.leads[:, position].sum())
        if found.is_cut:
            row["note"] = joined(filter(None, [row["note"], summary.CUT]))
        if is_tested:
            low, high = 1 + found.wins[:, position].sum(), count - found.wins[position].sum()
            standing = BEHIND if low > 1 else BEST if high == 1 < count else CONTENDER
            row |= {"rank_low": int(low), "rank_high": int(high)}
            row["standing"] = standing if names_winner else None


def _best_first(row: Row, metric: Metric) -> tuple[float, float]:
    return row["rank"] or math.inf, -(row["estimate"] or 0) * metric.better


def _of_leader(rows: Sequence[Row], leader: Estimate, resampling: Resampling) -> list[str]:
    """The estimate that came first among near equals is likely to have been lucky."""
    if rows[0]["standing"] != CONTENDER or rows[1]["rank"] is None:
        return []
    count = sum(row["rank"] is not None for row in rows)
    strict = replace(resampling, level=1 - (1 - resampling.level) / count)
    interval = intervals.of_estimate(leader, strict).interval
    if interval is None:
        return []
    return [
        f"The leading estimate is likely to flatter. Allowing for the choice among {count}, "
        f"{rows[0]['name']} has {interval.low:.4g} to {interval.high:.4g}."
    ]


def _of_coverage(
    rows: Sequence[Row],
    arms: Sequence[Rows],
    found: ranking.Standings,
    n_groups: int,
    request: Request[Options],
) -> list[str]:
    """What abstaining does to the ranks."""
    metric = found.estimates[0].metric
    coverages = [float(a.answered.mean()) for a, r in zip(arms, rows, strict=True) if r["rank"]]
    if not coverages or min(coverages) == max(coverages):
        return []
    span = f"Coverage runs from {min(coverages):.1%} to {max(coverages):.1%}"
    if not found.is_cut:
        rests_on_answers = any(not one.among.all() for one in found.estimates)
        sentence = f"{span}, and {metric.name} counts only the answered rows, which may be easier."
        return [sentence] * rests_on_answers
    cut = request.choice.get(f"{metric.name}@{min(coverages)!r}")
    jobs = [Job(arm, [cut], side="") for arm in arms]
    results = estimate(jobs, n_groups, Resampling(resamples=0), description="Ranking")
    areas = np.array([one.value for (one,) in results])
    first = min((row for row in rows if row["rank"]), key=lambda row: row["rank"])
    sentence = f"{span}, so each pair is compared up to the smaller of its two coverages."
    if areas[rows.index(first)] > np.nanmin(areas):
        sentence += (
            f" The lead depends on the cut: up to {min(coverages):.1%} for all, "
            f"{rows[int(np.nanargmin(areas))]['name']} has the lowest {metric.name}."
        )
    return [sentence]


def _method_notes(rows: Sequence[Row], metric: Metric, resampling: Resampling) -> list[str]:
    methods = {row["method"] for row in rows} - {None}
    exact = "Wilson's for proportions of independent rows" if intervals.WILSON in methods else ""
    notes = [resampling_note(resampling, exact=exact, metrics=[metric])]
    if resampling.has_intervals:
        within = ", within each cohort" if rows[-1]["cohort_key"] else ""
        notes.append(
            f"The rank intervals hold for all runs at once, at {resampling.level * 100:g}%"
            f"{within}. Each estimate's interval is its own, so overlap there decides nothing."
        )
    needed = math.ceil(round(resampling.level / (1 - resampling.level), 9))
    if 0 < resampling.resamples < needed:
        text = (
            f"With {resampling.resamples:,} resamples no pair can be ordered. "
            f"Pass --resamples {100 * needed} or more."
        )
        notes.append(Note("few_resamples", text))
    return notes


ANALYSIS = Analysis(Options, rank, VIEW)
