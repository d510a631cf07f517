"""Each cohort against its baseline, and under stress."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import polars as pl

from selpred.errors import quoted
from selpred.inference.differences import Difference
from selpred.inference.estimation import Job, estimate
from selpred.inference.resampling import Resampling
from selpred.metrics.registry import MetricChoice
from selpred.samples import pairing
from selpred.samples.pairing import BASELINE, CANDIDATE
from selpred.samples.reader import IS_ANSWERED, Sample, tag_column
from selpred.samples.rows import Population, Rows

# By a cohort's value.
PerCohort = dict[str | None, float]
_BOTH_ANSWERED = [pl.col(f"{side}status") == "answered" for side in (BASELINE, CANDIDATE)]
# formex's `outcome` column, which a plain import takes for the truth.
_FORMEX_OUTCOMES = ["hit", "graceful", "misroute"]


def mean_by(frame: pl.DataFrame, key: str, column: str) -> PerCohort:
    """Summed in sorted order, so that neither the rows' order nor threads change a digit."""
    values = pl.col(column).sort()
    means = frame.drop_nulls(column).group_by(key).agg(values.cum_sum().last() / pl.len())
    return dict(means.iter_rows())


def baseline_pairs(main: Sample, baseline: Sample, notes: list[str]) -> Population | None:
    """The rows that both runs answered."""
    names = f"{quoted(main.run.name)} and {quoted(baseline.run.name)}"
    if main.run.dataset != baseline.run.dataset:
        notes.append(
            f"{names} are in different datasets, so baseline_delta sets different cases against "
            "each other, and has no p-value. If the items are the same, pass --dataset NAME."
        )
        return None
    pairs = pairing.pair(*map(_for_pairing, (main, baseline)), intersection=True, allow_empty=True)
    frame = pairs.population.frame.filter(*_BOTH_ANSWERED)
    sizes = [sample.counts()["answered"] for sample in (main, baseline)]
    if frame.height < max(sizes):
        notes.append(
            f"{names} answered {sizes[0]:,} and {sizes[1]:,} rows, of which they share "
            f"{frame.height:,}. baseline_delta uses all of them; its p-value uses those shared."
        )
    return replace(pairs.population, frame=frame)


def _for_pairing(sample: Sample) -> Sample:
    truth = pl.col("truth")
    is_outcome = truth.is_in(_FORMEX_OUTCOMES).all()
    frame = sample.frame.with_columns(truth=pl.when(~is_outcome).then(truth))
    return replace(sample, frame=frame.drop("prediction", "headline", strict=False))


def stress_sides(main: Sample, stress: Sample, notes: list[str]) -> tuple[pl.DataFrame, ...]:
    """The answered clean rows and perturbed rows."""
    rows = stress.frame.filter(IS_ANSWERED)
    if stress.frame["clean"].any():
        return rows.filter("clean"), rows.filter(~pl.col("clean"))
    notes.append(
        f"{quoted(stress.run.name)} has no row of the dimension (clean), so the rows of "
        f"{quoted(main.run.name)} are the clean ones."
    )
    return main.frame.filter(IS_ANSWERED), rows


def stress_pairs(main: Sample, clean: pl.DataFrame, perturbed: pl.DataFrame) -> Population:
    """Each perturbed row beside its case's clean accuracy. A case's rows are one group."""
    scores = mean_by(clean, "item", "correct")
    before = pl.DataFrame(
        [list(scores), list(scores.values())],
        {"item": pl.String, "before": pl.Float64},
        orient="col",
    )
    groups = main.frame.select("item", of_case="group_id").unique()
    pairs = perturbed.join(before, on="item").join(groups, on="item", how="left")
    frame = pairs.select(
        *("item", "repeat", "^tag:.*$"),
        pl.col("before").alias(f"{BASELINE}correct"),
        pl.col("correct").alias(f"{CANDIDATE}correct"),
        *(pl.col("status").alias(f"{side}status") for side in (BASELINE, CANDIDATE)),
        group_id=pl.coalesce("of_case", "item"),
    )
    return Population.ordered(frame, items_are_rows=True)


def p_values(pairs: Population, key: str, resampling: Resampling) -> dict[str | None, Any]:
    """Of the paired difference in accuracy, as `compare` tests it."""
    if pairs.frame.is_empty():
        return {}
    parts = pairs.frame.partition_by(tag_column(key), as_dict=True, maintain_order=True)
    accuracy = [MetricChoice().get("accuracy")]
    jobs = [
        Job(Rows(frame, side=side), accuracy)
        for frame in parts.values()
        for side in (BASELINE, CANDIDATE)
    ]
    # McNemar's test needs no resamples, but only where both sides are 0 or 1 throughout.
    is_binary = pairs.frame.select(
        pl.all_horizontal(pl.col("^(baseline|candidate)\\.correct$").is_in([0.0, 1.0])).all()
    ).item()
    results = estimate(
        jobs, pairs.n_groups, resampling, description="gaps", resample_proportions=not is_binary
    )
    tests = [
        Difference(before, after).columns(resampling)["p_value"]
        for (before,), (after,) in zip(results, results, strict=True)
    ]
    return {value: p_value for (value,), p_value in zip(parts, tests, strict=True)}
