"""What `threshold` found, in plain words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from selpred.analyses.common.parts import CERTIFY, FIT, TEST
from selpred.analyses.threshold import checking
from selpred.analyses.threshold.certification import EXPECTED, Goal
from selpred.analyses.threshold.checking import FAILS, NOT_CERTIFIABLE
from selpred.errors import counted, listing, quoted
from selpred.inference.builder import cohort_name, resampling_note
from selpred.inference.resampling import ANALYTIC, Resampling
from selpred.stats.decisions import risk_control

Row = Mapping[str, Any]

_PREMISES = {
    risk_control.BINOMIAL: "rows are independent, and each loss is all or nothing",
    risk_control.HOEFFDING_BENTKUS: "rows are independent, and losses bounded",
    risk_control.BETTING: "groups are independent, and none is larger than the largest seen",
    risk_control.T_TEST: "groups are independent and many; it can break more often than delta",
    risk_control.CONFORMAL: "groups are exchangeable, and none is larger than the largest seen",
}


def assumptions(
    goal: Goal,
    rows: Sequence[Row],
    sizes: Mapping[str, Mapping[str, int]],
    n_tests: int,
    where: str | None,
) -> list[str]:
    notes = []
    if len({tuple(size.values()) for size in sizes.values()}) == 1:
        notes.append(about_groups(next(iter(sizes.values()))))
    notes += map(about_test, dict.fromkeys(row["method"] for row in rows if row.get("method")))
    if goal.guarantee == EXPECTED:
        notes.append(
            "The expected guarantee bounds the accepted loss per question asked, on average over "
            "certifying sets. It does not bound the error among accepted answers, and has no delta."
        )
        if len(sizes) > 1:
            notes.append("The arm was chosen on the fitting groups, so the search costs nothing.")
    else:
        notes += about_search(n_tests, goal.delta)
    return [*notes, about_scope(where)]


def about_groups(size: Mapping[str, int]) -> str:
    return (
        f"Groups: {size[FIT]:,} choose the threshold, {size[CERTIFY]:,} certify it and "
        f"{size[TEST]:,} test it."
    )


def about_test(method: str) -> str:
    return f"Test: {method}. It assumes that {_PREMISES[method]}."


def about_search(n_tests: int, delta: float) -> list[str]:
    return [
        f"Corrected for the search: each of {n_tests:,} thresholds is tested at delta "
        f"{delta:g}/{n_tests}, so all the certified ones hold together."
    ] * (n_tests > 1)


def about_scope(where: str | None) -> str:
    scope = f" It covers only rows that meet {quoted(where, 200)}." if where else ""
    return f"A guarantee holds while new data is drawn as the certifying groups were.{scope}"


def in_doubt(doubt: str) -> str:
    return f"No recommendation while {doubt}. Settle it with the flag that it names."


def in_reach(limit: float | None, bound: float) -> list[str]:
    if limit is None:
        return []
    return [f"A risk of {_amount(limit, bound)} is in reach: pass --max-risk {limit:g}."]


def objected_to(arm: str, objection: str) -> str:
    return f"No recommendation: {arm} is within the limit, but {objection}. Try another signal."


def about_intervals(rows: Sequence[Row], resampling: Resampling) -> str:
    if any(row.get("measured_on") == CERTIFY for row in rows):
        return (
            "With no test groups, coverage and risk are those of the certifying groups, and "
            "flatter the threshold. The guarantee stands."
        )
    if resampling.ci == ANALYTIC:
        return f"Coverage and risk are measured on the test groups. {resampling_note(resampling)}"
    if not resampling.resamples:
        return "Coverage and risk are measured on the test groups. No intervals: --resamples is 0."
    return (
        f"Coverage and risk are measured on the test groups, with {resampling.level * 100:g}% "
        "intervals: Wilson's for proportions of independent rows, else from resampled groups."
    )


def conclusions(goal: Goal, rows: Sequence[Row], bound: float, *, objected: bool) -> list[str]:
    """`objected` says that some certified arm was ruled out for its signal."""
    best = [row for row in rows if row["recommended"]]
    if not best:
        return [_nothing(goal, rows, bound)]
    overall, cohorts = best[0], best[1:]
    n_arms = sum(row["cohort_key"] is None for row in rows)
    limit = "its cohort's threshold" if goal.per_cohort else repr(overall["threshold"])
    among = f", the best of {n_arms} arms" if n_arms > 1 else ""
    if among and not objected:
        among = f", which answers the most of {n_arms} arms"
    start = "With care, ship" if any(row["verdict"] == FAILS for row in cohorts) else "Ship"
    if overall["verdict"] == FAILS:
        start = "Certified, but in doubt:"
    lines = [
        f"{start} {overall['run']}{among}: accept when {overall['signal']} >= {limit}.",
        _promise(goal, best, bound),
    ]
    if goal.per_cohort:
        own = [row for row in cohorts if row["threshold"] is not None]
        limits = (f"{row['threshold']!r} for {cohort_name(row)}" for row in own)
        lines.append(f"Thresholds: {listing(limits, 6)}.")
    if overall["verdict"] == FAILS:
        lines.append(_contradiction(goal, overall, bound))
    for verdict, words in (
        (FAILS, "It fails on"),
        (checking.NEVER_ACCEPTED, "It never accepts"),
        (checking.TOO_FEW, "Too few rows to tell on"),
        (NOT_CERTIFIABLE, "Not certifiable, so always refused:"),
    ):
        if names := [_named(goal, row, bound) for row in cohorts if row["verdict"] == verdict]:
            lines.append(f"{words} {listing(names, 6)}.")
    if not goal.per_cohort and any(row["verdict"] == FAILS for row in cohorts):
        lines.append("The guarantee is for all cohorts pooled; --per-cohort certifies each.")
    return lines


def failures(goal: Goal, rows: Sequence[Row], bound: float) -> list[str]:
    best = [row for row in rows if row["recommended"]]
    if not best:
        return [_nothing(goal, rows, bound)]
    reasons = [_contradiction(goal, best[0], bound)] if best[0]["verdict"] == FAILS else []
    for row in best[1:]:
        if row["verdict"] == FAILS:
            limit = _amount(goal.max_risk, bound)
            reasons.append(f"{_named(goal, row, bound)} is above the limit of {limit}.")
        elif row["verdict"] == NOT_CERTIFIABLE and row["cohort_value"] is not None:
            reasons.append(f"{cohort_name(row)} is not certifiable: {row['note']}.")
    return reasons


def _amount(risk: float, bound: float) -> str:
    return f"{risk * 100:.3g}%" if bound == 1 else f"{risk:.3g}"


def _risk(goal: Goal, row: Row, bound: float) -> str:
    name = "generalized_risk" if goal.guarantee == EXPECTED else "risk"
    return f"{name.replace('_', ' ')} {_amount(row[name], bound)}"


def _named(goal: Goal, row: Row, bound: float) -> str:
    risk = f" ({_risk(goal, row, bound)})" if row["verdict"] == FAILS else ""
    return cohort_name(row) + risk


def _promise(goal: Goal, rows: Sequence[Row], bound: float) -> str:
    limit = _amount(goal.max_risk, bound)
    scope = " in every certified cohort" if goal.per_cohort else ""
    if goal.guarantee == EXPECTED:
        return f"Its expected generalized risk is at most {limit}{scope}."
    about = "about " if any(row.get("method") == risk_control.T_TEST for row in rows) else ""
    return (
        f"With {about}{(1 - goal.delta) * 100:.6g}% confidence, the risk among accepted answers "
        f"is at most {limit}{scope}."
    )


def _contradiction(goal: Goal, row: Row, bound: float) -> str:
    return (
        f"The test groups show {_risk(goal, row, bound)}, clearly above "
        f"{_amount(goal.max_risk, bound)}. They may differ from the certifying groups."
    )


def _nothing(goal: Goal, rows: Sequence[Row], bound: float) -> str:
    start = f"Not certifiable at a risk of {_amount(goal.max_risk, bound)}"
    if any(row["verdict"] != NOT_CERTIFIABLE for row in rows):
        return f"{start}: the arm that the fitting groups chose has no threshold."
    tried = [row for row in rows if row.get("method")]
    if not tried:
        return f"{start}: no answer has a cohort."
    nearest = min(tried, key=lambda row: row["labels_needed"] or float("inf"))
    if len(tried) == 1 or not nearest["labels_needed"]:
        return f"{start}: {nearest['note']}."
    cohort = f" on {cohort_name(nearest)}" if nearest["cohort_key"] else ""
    return (
        f"{start}, in {counted(len(tried), 'attempt')}. The nearest is "
        f"{nearest['run']}@{nearest['signal']}{cohort}: {nearest['note']}."
    )
