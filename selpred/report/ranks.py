"""The section with the runs' ranks, and the runs that no other is ahead of on cost too."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from selpred.notes import kind_of
from selpred.render.plots.pictures import panels_of
from selpred.report.sections import Family

_MOST_RUNS = 25


def section(family: Family) -> None:
    ranking = family.ranking
    arms = ranking.by_run[:_MOST_RUNS]
    # The paired test says all about two runs, unless they have a cost.
    if len(arms) < (2 if family.first.measures else 3):
        return
    result = family.calls("Ranks", "rank", *arms, metric=ranking.metric, nulls=ranking.nulls)
    if result is None:
        return
    family.part.say("Cost", *(text for text in result.conclusions if kind_of(text) == "frontier"))
    # The page has one verdict on each run, which rests on its pair with the leader alone.
    result = replace(result, frame=result.frame.with_columns(standing=pl.lit(None, pl.String)))
    runs = f"the {len(arms)} leading runs" if len(arms) < len(ranking.by_run) else "the runs"
    guide = (
        f"On the {result.counts['shared_rows']:,} rows that all {runs} scored. The ranges "
        "of ranks hold for all runs at once, which is stricter than the paired tests."
    )
    family.add("Ranks", guide, panels_of(result)[1:], result)
