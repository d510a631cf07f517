"""The verdicts of a comparison, in plain words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from selpred.analyses.compare import margins
from selpred.errors import listing
from selpred.inference import planning
from selpred.inference.builder import cohort_name
from selpred.inference.differences import BETTER, INCONCLUSIVE, WORSE
from selpred.samples.selection import Arm

Row = Mapping[str, Any]
AnyRow = TypeVar("AnyRow", bound=Row)

_PAIR = ("baseline", "baseline_signal", "run", "signal")


def arms(row: Row) -> tuple[str, str]:
    """The candidate and the baseline, with their signals only where those differ."""
    if row["signal"] == row["baseline_signal"]:
        return row["run"], row["baseline"]
    return str(Arm(row["run"], row["signal"])), str(Arm(row["baseline"], row["baseline_signal"]))


def fair(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """Without the whole areas of arms that differ in coverage, which reward abstaining."""

    def key(row: Row, metric: str) -> tuple[Any, ...]:
        return (*(row[name] for name in (*_PAIR, "cohort_key", "cohort_value")), metric)

    present = {key(row, row["metric"]) for row in rows}
    return [row for row in rows if key(row, f"{row['metric']}@common") not in present]


def of_comparison(rows: Sequence[Row], margin: float | None, effect: float | None) -> list[str]:
    pairs: dict[tuple[Any, ...], list[Row]] = {}
    for row in fair(rows):
        pairs.setdefault(tuple(row[name] for name in _PAIR), []).append(row)
    sentences = []
    for same in pairs.values():
        overall = [row for row in same if row["cohort_key"] is None and row["verdict"]]
        if overall:
            sentences.append(_overall(overall))
        sentences += _exceptions(same, {row["metric"]: row["verdict"] for row in overall})
        if margin is not None and overall:
            sentences.append(_by_margin(overall, margin))
        unclear = [
            row for row in overall if row["verdict"] == INCONCLUSIVE and not row["is_constant"]
        ]
        if len(pairs) == 1 and (detectable := planning.could_detect(unclear)):
            sentences.append(detectable)
        if effect is not None:
            varying = [row for row in same if row["cohort_key"] is None and not row["is_constant"]]
            sentences.append(planning.needed(varying or same[:1], effect))
    if any(row["verdict"] == INCONCLUSIVE for row in rows):
        sentences.append("Inconclusive does not mean equal: the interval shows what is possible.")
    return sentences


def _overall(rows: Sequence[Row]) -> str:
    candidate, baseline = arms(rows[0])
    better, worse, unclear = (
        ", ".join(row["metric"] for row in rows if row["verdict"] == verdict)
        for verdict in (BETTER, WORSE, INCONCLUSIVE)
    )
    if not better and not worse:
        return f"No clear difference between {candidate} and {baseline} on {unclear}."
    if better and worse:
        found = f"better than {baseline} on {better}, but worse on {worse}"
    else:
        found = f"{BETTER if better else WORSE} than {baseline} on {better or worse}"
    return f"{candidate} is {found}{f'; inconclusive on {unclear}' if unclear else ''}."


def _by_margin(rows: Sequence[Row], margin: float) -> str:
    candidate, baseline = arms(rows[0])
    words = {
        margins.EQUIVALENT: "equivalent",
        margins.NON_INFERIOR: "no worse",
        margins.INFERIOR: "inferior",
        INCONCLUSIVE: "not shown to be no worse",
    }
    found = [
        f"{word} on {', '.join(names)}"
        for verdict, word in words.items()
        if (names := [row["metric"] for row in rows if row["margin_verdict"] == verdict])
    ]
    return f"Against {baseline} with a margin of {margin:g}, {candidate} is {'; '.join(found)}."


def _exceptions(rows: Sequence[Row], overall: Mapping[str, str]) -> list[str]:
    """The cohorts with a verdict that the overall rows do not lead one to expect."""
    sentences = []
    for verdict in (WORSE, BETTER):
        cohorts: dict[str, list[str]] = {}
        for row in rows:
            if row["cohort_key"] and row["verdict"] == verdict != overall.get(row["metric"]):
                cohorts.setdefault(cohort_name(row), []).append(row["metric"])
        if cohorts:
            places = [f"{name} ({', '.join(metrics)})" for name, metrics in cohorts.items()]
            sentences.append(f"Unlike overall, it is {verdict} in {listing(places, 8)}.")
    return sentences
