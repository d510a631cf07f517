"""A leaderboard in plain words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from selpred.analyses.rank.costs import frontier
from selpred.errors import counted, listing
from selpred.inference.builder import cohort_name
from selpred.metrics.metric import Metric
from selpred.notes import Note
from selpred.render.tables import Row, grouped

# It beats every other; no other beats it; some other does.
BEST, CONTENDER, BEHIND = "best", "may be best", "behind"
CUT = "abstaining lowers an area, so ranks go by each pair's common coverage"


def overall(
    rows: Sequence[Row], n_wins: int, metric: Metric, in_doubt: Sequence[Note]
) -> list[str]:
    """`rows` are the overall ones, best first."""
    ranked = [row for row in rows if row["rank"] is not None]
    sentences = []
    if unranked := [row["name"] for row in rows if row["rank"] is None]:
        sentences.append(f"Not ranked, for lack of a value of {metric.name}: {listing(unranked)}.")
    if len(ranked) < 2 or ranked[0]["rank_low"] is None:
        return sentences
    n_pairs = len(ranked) * (len(ranked) - 1) // 2
    ordered = f"{n_wins:,} of {counted(n_pairs, 'pair')} {'is' if n_wins == 1 else 'are'} ordered."
    if in_doubt:
        kinds = listing(dict.fromkeys(note.kind for note in in_doubt))
        verdict = f"No winner is named while a warning about the reading is open ({kinds})."
    elif ranked[0]["standing"] == BEST:
        verdict = f"{ranked[0]['name']} is best on {metric.name}: it beats every other."
    elif names := [row["name"] for row in ranked if row["standing"] == CONTENDER]:
        verdict = f"No clear winner on {metric.name}. Unbeaten: {listing(names, 8)}."
    else:
        verdict = f"No clear winner on {metric.name}: each is beaten at some coverage."
    return [f"{verdict} {ordered}", *sentences]


def frontiers(rows: Sequence[Row], measures: Mapping[str, str], metric: Metric) -> list[str]:
    sentences: list[str] = []
    for kind, name in measures.items():
        if sum(row.get(frontier(kind)) is not None for row in rows) > 1:
            unbeaten = listing((row["name"] for row in rows if row.get(frontier(kind))), 8)
            text = f"No other run is ahead of these on both {metric.name} and {name}: {unbeaten}."
            sentences.append(Note("frontier", text))
    return sentences


def cohorts(rows: Sequence[Row]) -> list[str]:
    """The cohorts in which the overall leader is beaten."""
    leader = rows[0]["name"]
    places = [
        f"{cohort_name(same[0])} ({same[0]['name']} leads)"
        for (key, _), same in grouped(rows, "cohort_key", "cohort_value").items()
        if key and any(row["name"] == leader and row["standing"] == BEHIND for row in same)
    ]
    return [f"{leader} leads overall, but is beaten in {listing(places, 6)}."] if places else []
