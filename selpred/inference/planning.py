"""What a comparison could have detected, and how many groups a given effect needs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from selpred.errors import listing
from selpred.inference.builder import known
from selpred.inference.differences import Difference
from selpred.inference.doubts import FEW_GROUPS
from selpred.stats.paired import detectable_effect, pairs_needed

Counts = dict[str, Any]
Row = Mapping[str, Any]

DETECTABLE = pl.Schema({"detectable_effect": pl.Float64})
NEEDED = pl.Schema({"groups_needed": pl.Int64})
# The first of these that a comparison reports is the one whose discordant pairs are counted.
_SHARES = ("judge_rate", "accuracy", "agreement")
_MOST_GROUPS = 10**15


def columns(difference: Difference, level: float, effect: float | None = None) -> dict[str, Any]:
    """For 80% power in one test. Withheld for few groups, and for ece, which is not near normal."""
    error = difference.standard_error()
    if math.isnan(error) and (discordant := difference.discordant()):
        pairs = difference.baseline.n
        error = math.sqrt(max(sum(discordant) / pairs - difference.value**2, 0) / pairs)
    is_fit = difference.n_groups >= FEW_GROUPS and difference.metric.parts is None
    is_varied = error > 1e-12 * difference.scale
    least = known(detectable_effect(error, level)) if is_fit and is_varied else None
    needed = None
    if least is not None and effect is not None:
        needed = math.ceil(min(difference.n_groups * min(least / effect, 1e9) ** 2, _MOST_GROUPS))
    return {"detectable_effect": least, "groups_needed": needed}


def count_discordant(counts: Counts, difference: Difference) -> None:
    """Add to a comparison's counts its discordant pairs, or why they can't be used."""
    if difference.metric.name not in _SHARES or "planned_metric" in counts:
        return
    counts["planned_metric"] = difference.metric.name
    n = difference.baseline.n
    if discordant := difference.discordant():
        counts |= {"lost": discordant[0], "gained": discordant[1], "answered": n}
    elif difference.n_groups < n:
        counts["withheld"] = f"these {n:,} pairs fall into {difference.n_groups:,} groups"


def withheld(comparisons: Sequence[Counts]) -> list[str]:
    """Why a comparison has no exact test."""
    return [
        f"McNemar's test is withheld. It needs independent pairs, but {counts['withheld']}."
        for counts in comparisons
        if "withheld" in counts
    ]


def count_pairs_needed(counts: Counts, effect: float, level: float) -> None:
    """The sample size for McNemar's test, where that applies."""
    share = (counts["lost"] + counts["gained"]) / counts["answered"] if "lost" in counts else 0
    counts["pairs_needed"] = pairs_needed(share, effect, level)


def could_detect(rows: Sequence[Row]) -> str | None:
    """A sentence on the overall rows of one pair of arms."""
    sizes = [
        f"{_two_figures(row['detectable_effect'])} in {row['metric']}"
        for row in rows
        if row["detectable_effect"]
    ]
    return (
        f"The smallest difference that it could detect, with 80% power: {listing(sizes, 8)}."
        if sizes
        else None
    )


def needed(rows: Sequence[Row], effect: float) -> str:
    """A sentence on the overall rows of one pair of arms."""
    start = f"Planning for {rows[0]['run']}:"
    sizes = [
        f"{_two_figures(row['groups_needed'])} for {row['metric']}"
        for row in rows
        if row["groups_needed"]
    ]
    if not sizes:
        return (
            f"{start} unavailable. It needs intervals, at least {FEW_GROUPS} groups, "
            "and a metric other than ece."
        )
    return (
        f"{start} to show a difference of {effect:g} with 80% power, the groups needed are about "
        f"{listing(sizes, 8)}. There are {max(row['n_groups'] for row in rows):,} now."
    )


def _two_figures(value: float) -> str:
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:g}"
