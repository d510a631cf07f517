"""Other views of a sample, for metrics that do not rest on its answered and abstained rows.

Each returns a sample whose scored rows are the ones that such a metric needs, so that cohorts,
pairing and resampling work as they do for any other. One that changes nothing returns its input.
"""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from selpred.errors import SelpredError, quoted
from selpred.samples.reader import IS_ANSWERED, IS_SCORED, MACRO, Sample

# The columns that these views add, and the one that `by_item` needs for a majority.
FAILED, REPEATS, PASSES, MAJORITY, ANSWER = "failed", "repeats", "passes", "majority", "answer"

_PER_ITEM = ("group_id", "split", "truth", "truth_value", "question")


def with_failures(sample: Sample) -> Sample:
    """Failed rows count, as abstentions."""
    return _counting(sample, ["error"])


def with_all_rows(sample: Sample) -> Sample:
    """Failed and unscored rows count, as abstentions."""
    return _counting(sample, ["error", "unscored"])


def _counting(sample: Sample, statuses: list[str]) -> Sample:
    if not any(sample.statuses[status] for status in statuses):
        return sample
    status = pl.col("status")
    abstained = pl.lit("abstained", sample.frame.schema["status"])
    frame = sample.frame.with_columns(
        (status == "error").alias(FAILED),
        status=pl.when(status.is_in(statuses)).then(abstained).otherwise(status),
    )
    return replace(sample, frame=frame)


def by_item(sample: Sample) -> Sample:
    """A row per item, with the number of its scored repeats and of those with full credit."""
    frame = sample.frame
    tags = [name for name in frame.columns if name.startswith("tag:") or name == MACRO]
    _check_constant(sample, tags)
    unknown = (IS_ANSWERED & pl.col("correct").is_null()).any()
    passes = (IS_ANSWERED & (pl.col("correct") >= 1)).sum()
    items = frame.group_by("item", maintain_order=True).agg(
        *(pl.col(name).first() for name in (*_PER_ITEM, *tags) if name in frame.columns),
        IS_SCORED.sum().alias(REPEATS),
        pl.when(~unknown).then(passes).alias(PASSES),
    )
    if ANSWER in frame.columns:
        items = items.join(_majorities(frame), on="item", how="left", maintain_order="left")
    items = items.with_columns(
        repeat=pl.lit(0, frame.schema["repeat"]), status=pl.lit("answered", frame.schema["status"])
    )
    return replace(sample, frame=items)


def _majorities(frame: pl.DataFrame) -> pl.DataFrame:
    """The credit of each item's commonest answer. Answers that tie share it."""
    votes = (
        frame.filter(IS_ANSWERED)
        .group_by("item", ANSWER, maintain_order=True)
        .agg(votes=pl.len(), credit=pl.col("correct").mean())
    )
    credit = pl.col("credit").filter(pl.col("votes") == pl.col("votes").max()).sort().mean()
    is_known = pl.col(ANSWER).is_not_null().all()
    won = votes.group_by("item").agg(pl.when(is_known).then(credit).alias(MAJORITY))
    silent = frame.select("item").unique().join(won, on="item", how="anti")
    return pl.concat([won, silent.with_columns(pl.lit(0.0).alias(MAJORITY))])


def _check_constant(sample: Sample, tags: list[str]) -> None:
    for tag in tags:
        varying = sample.frame.filter(pl.col(tag).n_unique().over("item") > 1)
        if not varying.is_empty():
            flag = "--macro" if tag == MACRO else f"--by {tag.removeprefix('tag:')}"
            raise SelpredError(
                f"in {quoted(sample.run.name)}, the repeats of item {quoted(varying['item'][0])} "
                f"fall into different cohorts of {flag}, so they can't be scored together.",
                "Use a tag that describes the item, or pick the repeats with --where.",
            )
