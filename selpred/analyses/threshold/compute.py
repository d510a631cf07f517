"""`threshold`: choose on some groups, certify on others, and check on the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.common import parts, standing
from selpred.analyses.common.losses import loss_bound
from selpred.analyses.common.parts import CERTIFY, TEST
from selpred.analyses.threshold import candidates, certification, checking, export, summary
from selpred.analyses.threshold.candidates import Candidate
from selpred.analyses.threshold.certification import EXPECTED, Certification, Goal
from selpred.analyses.threshold.checking import CERTIFIED, FAILS, NOT_CERTIFIABLE
from selpred.analyses.threshold.details import attach_curve
from selpred.analyses.threshold.view import VIEW
from selpred.arguments import FilePath
from selpred.errors import UsageError
from selpred.inference.builder import ResultBuilder, joined
from selpred.inference.resampling import Resampling
from selpred.policy.documents import Document
from selpred.result import Findings
from selpred.samples import filters
from selpred.samples.reader import SampleReader, tag_column
from selpred.samples.rows import Cohort, Population
from selpred.samples.selection import Selection
from selpred.store.signals.columns import RunColumns

_MEASURES = [name + end for name in checking.MEASURES for end in ("", "_low", "_high")]
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("run", "signal", "cohort_key", "cohort_value"), pl.String),
        **dict.fromkeys(("threshold", *_MEASURES), pl.Float64),
        **dict.fromkeys(("n", "n_accepted", "n_groups"), pl.Int64),
        **dict.fromkeys(("measured_on", "method"), pl.String),
        "p_value": pl.Float64,
        "labels_needed": pl.Int64,
        "recommended": pl.Boolean,
        **dict.fromkeys(("verdict", "note"), pl.String),
    }
)


@dataclass(frozen=True)
class _Decided:
    candidate: Candidate
    # By cohort; a pooled threshold is under None.
    outcomes: dict[str | None, Certification]
    # Its rows, marked `accepted`.
    population: Population
    # What it is ranked by, among several. No test row counts towards it.
    merit: float
    # Why its signal is not recommended, though it is certified.
    objection: str | None = None

    @property
    def is_certified(self) -> bool:
        return any(outcome.threshold is not None for outcome in self.outcomes.values())


@dataclass(frozen=True)
class Options(Goal):
    policy: FilePath | None


def threshold(request: Request[Options]) -> Findings:
    reader, selection, resampling = request.reader, request.selection, request.resampling
    goal = request.options
    export.check_path(request, goal.policy)
    arms = request.arms or request.named.get("certify_on")
    if not arms:
        raise UsageError(
            "threshold needs a run or a file.", "`selpred runs` lists the stored runs."
        )
    named = {
        option.removesuffix("_on"): list(dict.fromkeys(arm.run for arm in own))
        for option, own in request.named.items()
    }
    key = _cohort_key(selection, goal, reader.columns(arms[0].run))
    builder = ResultBuilder()
    found = candidates.read(reader, arms, named, selection, resampling.seed, builder)
    reader.release()
    samples = [sample for one in found for sample in one.samples]
    bound = loss_bound(samples, goal.max_loss, builder.notes)
    if goal.max_risk >= bound:
        raise UsageError(
            f"--max-risk {goal.max_risk:g} is not below the largest possible loss, {bound:g}.",
            "For 5%, write 0.05.",
        )
    families = [_families(one.population, key) for one in found]
    n_tests = max(sum(map(len, families)), 1)
    decided = [
        _decide(one, family, key, goal, bound, goal.delta / n_tests)
        for one, family in zip(found, families, strict=True)
    ]
    leader, doubt = _leader(decided, goal), standing.doubt(request, builder.notes, samples)
    best = None if doubt or (leader and leader.objection) else leader
    refusal = [summary.in_doubt(doubt)] if doubt else []
    if leader and leader.objection and not doubt:
        refusal = [summary.objected_to(leader.candidate.label, leader.objection)]
    objected = any(one.objection for one in decided)
    rows = [
        row | {"recommended": one is best}
        for one in decided
        for row in _rows(one, selection.by, goal, bound, resampling)
    ]
    conclusions = refusal or summary.conclusions(goal, rows, bound, objected=objected)
    if not (leader or doubt) and goal.guarantee != EXPECTED:
        limits = _least_limits(found, families, goal, bound, goal.delta / n_tests)
        conclusions += summary.in_reach(min(limits, default=None), bound)
    attach_curve(builder, (leader or min(decided, key=_labels_needed)).candidate)
    sizes = {one.label: parts.group_counts(one.population.frame) for one in found}
    builder.notes += summary.assumptions(goal, rows, sizes, n_tests, selection.where)
    builder.notes.append(summary.about_intervals(rows, resampling))
    parameters = {
        "runs": list(map(str, arms)),
        **{f"{role}_on": list(named.get(role, ())) for role in parts.ROLES},
        **selection.parameters(),
        **{flag: value for flag, value in vars(goal).items() if flag != "policy"},
        "max_loss": bound,
        "delta_per_test": None if goal.guarantee == EXPECTED else goal.delta / n_tests,
        **resampling.parameters(),
    }
    findings = builder.findings(
        "threshold",
        pl.DataFrame([{name: row.get(name) for name in SCHEMA} for row in rows], SCHEMA),
        parameters,
        seed=resampling.seed,
        counts={"groups": sizes, "tests": n_tests},
        conclusions=conclusions,
        failures=refusal or summary.failures(goal, rows, bound),
    )
    document = partial(_policy, reader, best, key, selection, goal, findings) if best else None
    return export.delivered(request, findings, goal.policy, document)


def _cohort_key(selection: Selection, goal: Goal, columns: RunColumns) -> str | None:
    if not goal.per_cohort:
        return None
    if len(selection.by) != 1:
        raise UsageError(
            "--per-cohort needs exactly one --by TAG.",
            "For example: --by topic, or --by topic,language.",
        )
    if late := {*filters.crossed(columns, selection.by[0])} & {"truth", "split", "group_id"}:
        raise UsageError(
            f"--per-cohort can't go by {min(late)}, which says nothing of a new answer.",
            "Use a tag, or prediction.",
        )
    return selection.by[0]


def _families(population: Population, key: str | None) -> list[Cohort]:
    """The sets of rows that each get a threshold of their own."""
    cohorts = list(population.cohorts([key] if key else []))
    return [cohort for cohort in cohorts if cohort.value is not None] if key else cohorts


def _decide(
    candidate: Candidate,
    family: Sequence[Cohort],
    key: str | None,
    goal: Goal,
    bound: float,
    delta: float,
) -> _Decided:
    frame = candidate.population.frame
    binary = certification.is_binary(frame, candidate.samples[0].loss, bound)
    outcomes = {c.value: certification.certify(c.frame, goal, bound, delta, binary) for c in family}
    thresholds = {value: one.threshold for value, one in outcomes.items()}
    limit = pl.lit(thresholds.get(None), pl.Float64)
    if key and thresholds:
        cohort = pl.col(tag_column(key))
        limit = cohort.replace_strict(thresholds, default=None, return_dtype=pl.Float64)
    frame = frame.with_columns(accepted=(pl.col("rank_by") >= limit).fill_null(False))
    if goal.guarantee == EXPECTED:
        # There is no delta to divide, so the choice must not see the certifying groups.
        promised = sum(certification.promised_coverage(c.frame, goal, bound) for c in family)
        merit = promised / max(frame.filter(role=parts.FIT, moved=False).height, 1)
    else:
        accepted = frame.filter(role=CERTIFY)["accepted"]
        merit = int(accepted.sum()) / max(len(accepted), 1)
    decided = _Decided(candidate, outcomes, Population(frame, candidate.population.n_groups), merit)
    if not decided.is_certified:
        return decided
    return replace(decided, objection=candidate.objection(parts.FIT, CERTIFY))


def _leader(decided: Sequence[_Decided], goal: Goal) -> _Decided | None:
    def order(one: _Decided) -> tuple[bool, float, str]:
        objection = one.objection
        if goal.guarantee == EXPECTED:
            objection = one.candidate.objection(parts.FIT)
        return objection is not None, -one.merit, one.candidate.label

    eligible = [one for one in decided if one.is_certified or goal.guarantee == EXPECTED]
    best = min(eligible, key=order, default=None)
    return best if best and best.is_certified else None


def _least_limits(
    found: Sequence[Candidate],
    families: Sequence[Sequence[Cohort]],
    goal: Goal,
    bound: float,
    delta: float,
) -> Iterator[float]:
    for one, family in zip(found, families, strict=True):
        if one.objection(parts.FIT, CERTIFY) is None:
            binary = certification.is_binary(one.population.frame, one.samples[0].loss, bound)
            limits = (
                certification.least_limit(c.frame, goal, bound, delta, binary) for c in family
            )
            yield from filter(None, limits)


def _labels_needed(decided: _Decided) -> float:
    return min(
        (one.labels_needed or math.inf for one in decided.outcomes.values()), default=math.inf
    )


def _rows(
    decided: _Decided, by: Sequence[str], goal: Goal, bound: float, resampling: Resampling
) -> list[dict[str, Any]]:
    population = decided.population
    role = TEST if TEST in population.frame["role"] else CERTIFY
    # Numbered afresh, so that the bootstrap draws among the held-out groups alone.
    held = Population.ordered(population.frame.filter(role=role).drop("group"), False)
    held_out = {(cohort.key, cohort.value): cohort.frame for cohort in held.cohorts(by)}
    cohorts = list(population.cohorts(by))
    frames = [held_out.get((c.key, c.value), held.frame.clear()) for c in cohorts]
    measures = (
        checking.measured(frames, held.n_groups, resampling)
        if decided.is_certified
        else [{}] * len(frames)
    )
    measure = "generalized_risk" if goal.guarantee == EXPECTED else "risk"
    rows = []
    for cohort, frame, row in zip(cohorts, frames, measures, strict=True):
        outcome = _outcome_of(decided, cohort, goal)
        has_own = cohort.key is None or goal.per_cohort
        notes = list(outcome.notes) if has_own else []
        if decided.objection and cohort.key is None:
            notes.append(f"not recommended: {decided.objection}")
        combined = goal.per_cohort and cohort.key is None
        if not (decided.is_certified if combined else outcome.threshold is not None):
            verdict, row = NOT_CERTIFIABLE, {}
        else:
            verdict = checking.verdict(row, measure, goal.max_risk, bound, resampling.level)
            notes += row[f"{measure}_basis"][2] if row["n"] else []
            if has_own and verdict != FAILS:
                verdict = CERTIFIED
            elif not has_own and checking.is_never_accepted(frame, cohort.frame):
                verdict = checking.NEVER_ACCEPTED
            high = row.get(f"{measure}_high")
            if verdict == checking.TOO_FEW and high is not None and high <= goal.max_risk:
                notes.append("too few errors or groups to trust the interval's upper end")
            row = row | {"measured_on": role}
        if has_own:
            row = row | {n: getattr(outcome, n) for n in ("method", "p_value", "labels_needed")}
        arm = {"run": decided.candidate.run, "signal": decided.candidate.signal}
        said = {"threshold": outcome.threshold, "verdict": verdict, "note": joined(notes)}
        rows.append(arm | cohort.labels | row | said)
    return rows


def _outcome_of(decided: _Decided, cohort: Cohort, goal: Goal) -> Certification:
    if not goal.per_cohort:
        return decided.outcomes[None]
    if cohort.key is None:
        return Certification(None, notes=["each cohort has its own threshold"])
    if cohort.value is None:
        return Certification(None, notes=["rows without the tag are refused"])
    return decided.outcomes[cohort.value]


def _policy(
    reader: SampleReader,
    best: _Decided,
    key: str | None,
    selection: Selection,
    goal: Goal,
    findings: Findings,
) -> Document:
    candidate = best.candidate
    thresholds: Any = {value: outcome.threshold for value, outcome in best.outcomes.items()}
    guarantee = {
        "kind": goal.guarantee,
        "max_risk": float(goal.max_risk),
        "delta": None if goal.guarantee == EXPECTED else float(goal.delta),
        "methods": sorted(
            {str(o.method) for o in best.outcomes.values() if o.threshold is not None}
        ),
        "groups": findings.counts["groups"][candidate.label],
        **export.basis(candidate.samples[0], selection, findings),
    }
    return export.policy_document(
        reader,
        reader.columns(candidate.run),
        candidate.signal,
        thresholds if key else thresholds[None],
        key,
        selection.nulls,
        guarantee,
    )


ANALYSIS = Analysis(Options, threshold, VIEW, run_options=("fit_on", "certify_on", "test_on"))
