"""The sections on what can be trusted: cohorts, a certified threshold, and drift."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from selpred import roles
from selpred.analyses.drift.plot import timelines
from selpred.display import Column, Section, Table
from selpred.errors import listing
from selpred.inference.differences import BETTER, WORSE
from selpred.model import FORECAST_LOSS, QUANTILE_LOSS
from selpred.render.plots import forests
from selpred.render.plots.pictures import panels_of
from selpred.render.tables import MISSING, Row, cohort_label, decimals_for, grouped, number
from selpred.report import identical, summary
from selpred.report.overview import FORECASTS
from selpred.report.preference import AREA, decided
from selpred.report.sections import Family, narrowed
from selpred.result import Findings
from selpred.samples.selection import Arm

WHERE, IDENTICAL = "Where it fails", "Identical outcomes"
DEFAULT_MAX_RISK = 0.05

_THRESHOLD = "A threshold with a guarantee"
_MOST_COHORTS = 120
# So that the default resamples can still give a verdict after the correction.
_MOST_COHORT_TESTS = 120
_MOST_RIVALS = 10
_FEW_COHORTS = 12
_COHORTS_ACROSS = 7
_LEAST_CLAIMS = 150
_LEAST_SPAN = timedelta(days=1)
_WINDOWS = 24
_LEAST_WINDOW = 50


def _tags_within(family: Family, most: int) -> list[str]:
    """The leader's tags, coarsest first, for as long as their cohorts number at most `most`."""
    tags, chosen, total = family.first.tags, [], 0
    for key in sorted(tags, key=tags.__getitem__):
        total += tags[key]
        if total <= most:
            chosen.append(key)
    return chosen


def cohorts(family: Family, same: Sequence[identical.IdenticalCohort]) -> None:
    if same:
        family = _without(family, same)
    part, leader, all_tags = family.part, family.leader, list(family.first.tags)
    if not all_tags:
        part.left_out["Cohorts"] = "no tag divides the rows. Add one with `selpred tag`."
        part.say(WHERE, "Unknown: no tag divides the rows into cohorts.")
        return
    tags = _tags_within(family, _MOST_COHORTS)
    if fine := [key for key in all_tags if key not in tags]:
        part.left_out[f"Cohorts of {listing(fine)}"] = (
            "too many to show. They were searched for failing slices all the same."
        )
    slices = _slices(family, all_tags)
    if family.first.with_small_cohorts.intersection(tags):
        family = replace(family, calls=replace(family.calls, is_large=False))
    if tags:
        _by_cohort(family, tags)
        _rivals(family, tags)
    if slices is not None and not slices.frame.is_empty():
        guide = (
            f"Tags and pairs of tags where {leader.run} does worse than on the rest. They were "
            "found on half of the groups, and are measured and tested on the other half."
        )
        family.add("Failing slices", guide, panels_of(slices), slices)
    elif slices is not None and WHERE not in part.findings:
        part.say(
            WHERE,
            f"No failing cohort of {listing(all_tags, 6)} was confirmed. A small or mild one may "
            "still exist.",
        )
    if len(family.ranking.by_run) > 1:
        part.assume(
            "Scope",
            f"Signals, cohorts and drift are those of {leader.run}. `selpred report RUN` gives "
            "them for any other run.",
        )


def _without(family: Family, same: Sequence[identical.IdenticalCohort]) -> Family:
    """Say that these cohorts are no model's errors, and keep them out of the search for blame."""
    given = family.calls.shared["where"]
    where = " AND ".join([*([f"({given})"] if given else []), *(c.leaving_out for c in same)])
    names = listing(f"{cohort.key}={cohort.value}" for cohort in same)
    family.part.say(
        IDENTICAL,
        f"On {names}, {min(cohort.n_runs for cohort in same)} runs are right and wrong on exactly "
        "the same items. Such outcomes come from the data or its grading, so no model is blamed "
        "for them. The overall figures include them; to leave them out, pass "
        f"{roles.flag('--where', where)}",
    )
    calls = replace(family.calls, shared={**family.calls.shared, "where": where})
    return replace(family, calls=calls)


def _slices(family: Family, tags: list[str]) -> Findings | None:
    # Only a probability can be overconfident, and naming any other signal is refused.
    is_probability = "Calibration" in family.part.findings and family.first.kind != FORECASTS
    arm = family.leader if is_probability else family.leader.run
    result = family.calls("Failing slices", "slices", arm, by=tags)
    if result is not None:
        family.part.say(WHERE, *summary.failing_slices(result, family.risk_is_share))
    return result


def _by_cohort(family: Family, tags: list[str]) -> None:
    leader, is_ranked = family.leader, bool(family.leader.signal)
    metrics = ["risk", *(["auroc", "augrc"] if is_ranked else [])]
    if family.first.kind == FORECASTS:
        score = QUANTILE_LOSS if family.first.loss == QUANTILE_LOSS else FORECAST_LOSS
        metrics = [score, "interval_coverage", "sharpness"]
    elif not family.risk_is_share:
        metrics = [metric for metric in metrics if metric != "auroc"]
    nulls = family.ranking.nulls
    result = family.calls("Cohorts", "evaluate", leader, by=tags, metric=metrics, nulls=nulls)
    if result is None:
        return
    family.part.say(WHERE, *summary.blind_cohorts(result), *summary.under_covered(result))
    # Each cohort's metrics follow one another, and the first is the loss.
    loss = pl.col("estimate").first().over("cohort_key", "cohort_value")
    worst_first = result.frame.sort(
        pl.col("cohort_key").is_not_null(), -loss, nulls_last=True, maintain_order=True
    )
    result = replace(result, frame=worst_first)
    guide = (
        f"{leader.run} in each cohort, worst first. An unnamed dashed line is its overall value."
    )
    if "auroc" in metrics:
        guide += " An auroc of 0.5 means that the signal says nothing there."
    family.add("Cohorts", guide, forests.of_estimates(result)[:2], result)


def _rivals(family: Family, tags: list[str]) -> None:
    """Whether another run is better in some cohort."""
    ranking = family.ranking
    leader, *rivals = ranking.by_run
    if not rivals or ranking.comparison is None:
        return
    n_cohorts = 1 + sum(family.first.tags[key] for key in tags)
    most = min(_MOST_RIVALS, max(1, _MOST_COHORT_TESTS // n_cohorts))
    if rivals[most:]:
        family.part.left_out["Other rivals by cohort"] = f"only the nearest {most} are tested."
    same: dict[str, Any] = {
        "metric": ranking.metric,
        "nulls": ranking.nulls,
        "intersection": ranking.intersection,
    }
    result = family.calls("Rivals by cohort", "compare", leader, *rivals[:most], by=tags, **same)
    if result is None:
        return
    result = decided(result, ranking.metric)
    family.part.say(WHERE, *summary.lost_cohorts(result))
    rows = result.frame.to_dicts()
    winners = [row["run"] for row in rows if row["verdict"] == BETTER]
    shown = list(dict.fromkeys([*winners, *(arm.run for arm in rivals[:most])]))[:2]
    own = [narrowed(result, pl.col("run") == run) for run in shown]
    guide = (
        f"A leader overall can lose in a cohort. Of {min(most, len(rivals))} tested against "
        f"{leader.run}, these beat it somewhere or come nearest."
        if len(rivals) > 2
        else "A leader overall can lose in a cohort."
    )
    panels = [panel for one in own for panel in forests.of_differences(one)]
    family.part.sections.append(Section("Rivals by cohort", guide, panels, _grid(rows)))


def _grid(rows: Sequence[Row]) -> list[Table]:
    """Each rival's difference in each cohort, where they fit across a page."""
    cohorts = grouped(rows, "cohort_key", "cohort_value").values()
    runs = list(dict.fromkeys(row["run"] for row in rows))
    if len(runs) < 3 or len(cohorts) > _COHORTS_ACROSS:
        return []
    decimals = decimals_for([row["estimate"] for row in rows])
    columns = [Column("run", runs, label=True)]
    for same in cohorts:
        cells = {
            row["run"]: number(row["estimate"], decimals, signed=True)
            + ("*" if row["verdict"] in (BETTER, WORSE) else "")
            for row in same
        }
        heading = cohort_label(same[0]).replace("=", " = ", 1)
        columns.append(Column(heading, [cells.get(run, MISSING) for run in runs]))
    title = f"{rows[0]['metric']} of each run minus the leader's; * marks a clear difference"
    return [Table(columns, title)]


def threshold(family: Family, max_risk: float | None) -> None:
    part, what = family.part, "Threshold"
    # All of them: to pick some by their results would use the certifying groups twice.
    arms = [Arm(name, signal) for name, run in family.profiles.items() for signal in run.signals]
    if not arms:
        return
    if max_risk is None and not family.risk_is_share:
        part.left_out[what] = f"say with --max-risk how much {family.first.loss} is acceptable."
        return
    shared = [
        key
        for key in _tags_within(family, _FEW_COHORTS)
        if all(key in run.tags for run in family.profiles.values() if run.signals)
    ]
    has_nulls = any(run.with_nulls for run in family.profiles.values())
    result = family.calls(
        what,
        "threshold",
        *sorted(arms, key=str),
        max_risk=DEFAULT_MAX_RISK if max_risk is None else max_risk,
        by=shared,
        nulls="last" if has_nulls else "error",
    )
    if result is None:
        part.left_out[what] += " `selpred threshold` has more options."
        return
    if family.ranking.doubts:
        part.say(what, "None is recommended while a warning about the input is open.")
        return
    part.say(what, " ".join(result.conclusions))
    if not result.frame["recommended"].any():
        return
    best = narrowed(result, pl.col("recommended"))
    shipped = Arm(best.frame["run"][0], best.frame["signal"][0])
    if family.ranking.metric == AREA and shipped != family.leader:
        part.say(what, f"That is for this one limit. Over all thresholds, {family.leader} leads.")
    guide = (
        "The loosest threshold whose risk is certified, chosen and certified on some groups and "
        "shown here on the others."
    )
    family.add(_THRESHOLD, guide, panels_of(result), best)


def drift(family: Family) -> None:
    part, profile, what = family.part, family.first, "Drift"
    claims = profile.counts["answered"]
    if profile.times is None:
        part.left_out[what] = "it needs a time on every answer (--map time=COLUMN at ingest)."
        return
    start, third, end = profile.times
    if claims < _LEAST_CLAIMS or end - start < _LEAST_SPAN:
        part.left_out[what] = f"it needs {_LEAST_CLAIMS} answers over a day or more."
        return
    tags = _tags_within(family, _FEW_COHORTS // 2)[:1]
    classes = profile.tags[tags[0]] if tags else 1
    result = family.calls(
        what,
        "drift",
        family.leader,
        by=tags,
        reference_until=third.isoformat(),
        # The reference is only a starting point here, so its age is no finding.
        max_age=f"{(end - start).days + 1}d",
        window=max(_LEAST_WINDOW, round(claims // (classes * _WINDOWS), -1)),
        timeline=True,
    )
    if result is None:
        return
    part.say(what, *result.conclusions)
    if result.frame["alarm"].count() and _THRESHOLD in (section.title for section in part.sections):
        part.say("Threshold", "The guarantee assumes data that does not drift, and this data does.")
    guide = (
        f"Stated confidence and accuracy of {family.leader.run} over time. The first third of the "
        "answers is the reference, and a sequential test watches the rest."
    )
    family.add(what, guide, timelines(result), None)
