"""Warnings that a sample is too small or too skewed to tell what was asked of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from selpred.errors import counted, listing
from selpred.inference.builder import cohort_name
from selpred.inference.estimates import Estimate
from selpred.metrics.metric import needs_probability, needs_signal
from selpred.notes import Note
from selpred.stats.resampling.tasks import Reading

# The key under which a row keeps its doubts. It is in no schema, so no frame shows it.
KEY = "doubts"
FEW_GROUPS, FEW_ERRORS = 20, 10
# Influence functions need more of both. sql/macros/_intervals.sql has the same limits.
FEW_GROUPS_ANALYTIC, FEW_ERRORS_ANALYTIC = 100, 100
MOST_SKEWNESS = 0.3

# A warning's kind and whether the interval is analytic, with what the sample showed.
Doubts = dict[tuple[str, bool], str]

_USE_BOOTSTRAP = "so --ci analytic may cover less than it states. Use --ci bootstrap."
_TEXTS = {
    ("few_errors", False): "Too few errors to tell how well a signal ranks them: {}. Intervals "
    "are wide, and that of auroc may cover less than it states. Evaluate on more or harder items.",
    ("few_errors", True): "Few errors: {}, " + _USE_BOOTSTRAP,
    ("few_groups", False): "Few independent groups: {}. Only a large difference can show. "
    "Evaluate on more groups; more rows in the same groups help little.",
    ("few_groups", True): "Few independent groups: {}, " + _USE_BOOTSTRAP,
    ("skewed_loss", False): "A few groups carry much of a score with no known bound: {}. Its "
    "interval may cover less than it states. Evaluate on more groups, or use a bounded --loss.",
}


def of_estimate(estimate: Estimate) -> Doubts:
    """The doubts about an interval from replicates or influence. Exact ones have none."""
    metric, scores, is_analytic = estimate.metric, estimate.scores, estimate.is_analytic
    if estimate.replicates is None and not is_analytic:
        return {}
    found: Doubts = {}
    worth = round(estimate.effective_groups)
    if worth < (FEW_GROUPS_ANALYTIC if is_analytic else FEW_GROUPS):
        unequal = f", worth {worth} of equal size" if worth < 0.9 * estimate.n_groups else ""
        found["few_groups", is_analytic] = counted(estimate.n_groups, "group") + unequal
    if scores is None:
        return found
    is_ranked = needs_signal in metric.requires and isinstance(metric.terms[0], Reading)
    is_tested = is_ranked or (is_analytic and scores.witnesses > 0)
    if is_tested and (scores.is_credit or not scores.values.all()):
        # Where most groups show both outcomes, it is groups that are lacking, not errors.
        least = FEW_ERRORS_ANALYTIC if is_analytic else FEW_ERRORS
        if scores.witnesses < least and (scores.rarer < least or 2 * scores.witnesses < worth):
            found["few_errors", is_analytic] = _errors(estimate)
    is_bounded = scores.is_credit or (
        needs_probability in metric.requires and scores.limits[1] == 1
    )
    if not is_bounded and scores.skewness > MOST_SKEWNESS:
        found["skewed_loss", False] = metric.name
    return found


def _errors(estimate: Estimate) -> str:
    scores = estimate.scores
    assert scores is not None
    spread = f", in {counted(scores.witnesses, 'group')}" if scores.witnesses < scores.rarer else ""
    return f"{scores.rarer:,} of {len(scores.values):,} rows differ from the rest{spread}"


def of_pair(baseline: Estimate, candidate: Estimate, differing: int | None = None) -> Doubts:
    """`differing` counts the groups in which the arms differ, if the interval is analytic."""
    found: Doubts = {}
    if differing and differing < FEW_GROUPS:
        found["few_groups", True] = f"they differ in only {counted(differing, 'group')}"
    return found | of_estimate(baseline) | of_estimate(candidate)


def warnings(rows: Iterable[Mapping[str, Any]]) -> list[Note]:
    """One warning of each kind for the rows of a result, naming the runs and cohorts."""
    places: dict[tuple[str, bool], dict[str, str]] = {}
    for row in sorted(rows, key=lambda row: row.get("cohort_key") is not None):
        place = row.get("run") or "the sample"
        if row.get("baseline") not in (None, place):
            place = f"{place} against {row['baseline']}"
        if row.get("cohort_key"):
            place = f"{place} in {cohort_name(row)}"
        for doubt, seen in row.get(KEY, {}).items():
            places.setdefault(doubt, {}).setdefault(place, seen)
    # The analytic warning's remedy leads to the other one, so it alone is shown.
    shown = [doubt for doubt in _TEXTS if doubt in places]
    shown = [(kind, how) for kind, how in shown if how or (kind, True) not in places]
    return [
        Note(
            doubt[0],
            _TEXTS[doubt].format(listing((f"{p} ({s})" for p, s in places[doubt].items()), 3)),
        )
        for doubt in shown
    ]
