"""What a comparison can say only of independent yes/no pairs: how many it would take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from selpred.inference.differences import Difference
from selpred.stats.paired import pairs_needed

Counts = dict[str, Any]

# The first of these that a comparison reports is the one planned for.
_METRICS = ("judge_rate", "accuracy", "agreement")


def count_discordant(counts: Counts, difference: Difference) -> None:
    """Add to a comparison's counts its discordant pairs, or why they can't be used."""
    if difference.metric.name not in _METRICS or "planned_metric" in counts:
        return
    counts["planned_metric"] = difference.metric.name
    n = difference.baseline.n
    if discordant := difference.discordant():
        counts |= {"lost": discordant[0], "gained": discordant[1], "answered": n}
    elif difference.n_groups < n:
        counts["withheld"] = f"these {n:,} pairs fall into {difference.n_groups:,} groups"


def _why_withheld(counts: Counts) -> str:
    here = f", but {counts['withheld']}" if "withheld" in counts else ""
    return (
        f"Both need {counts.get('planned_metric', 'accuracy')} on independent yes/no pairs: one "
        f"row per group, answered by both runs{here}."
    )


def withheld(comparisons: Sequence[Counts]) -> list[str]:
    """Why a comparison has no exact test, for a user who did not ask for planning."""
    return [
        f"McNemar's test and planning are withheld. {_why_withheld(counts)}"
        for counts in comparisons
        if "withheld" in counts
    ]


def plan(comparisons: Sequence[Counts], effect: float, level: float) -> list[str]:
    """How many pairs would show a difference of `effect`, with 80% power. It joins the counts."""
    sentences = []
    for counts in comparisons:
        start = f"Planning for {counts['run']}:"
        counts["pairs_needed"] = None
        if "lost" not in counts:
            sentences.append(f"{start} withheld, as is McNemar's test. {_why_withheld(counts)}")
            continue
        share = (counts["lost"] + counts["gained"]) / counts["answered"]
        needed = counts["pairs_needed"] = pairs_needed(share, effect, level)
        sentences.append(
            f"{start} about {needed:,} pairs would show a difference of {effect:g} in "
            f"{counts['planned_metric']} with 80% power (approximate)."
            if needed
            else f"{start} unavailable, because the runs disagree on only {share:.3g} of the "
            f"pairs, less than the effect of {effect:g}."
        )
    return sentences
