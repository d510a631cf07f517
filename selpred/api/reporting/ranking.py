"""Which run and signal to prefer, and whether that is clear.

The leader is tested against every other choice, in pairs, with Holm's correction. Those that it
does not beat stay in the running, and the true best is among them at the report's level.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from selpred.analysis.differences import WORSE
from selpred.analysis.overview import ANSWERS, VERDICTS, Profile
from selpred.analysis.registry import MetricChoice
from selpred.analysis.selection import FORECAST_LOSS, Arm
from selpred.api.reporting.calls import Calls
from selpred.errors import listing
from selpred.render.tables import Row
from selpred.result import Findings

BEST, CONTENDER, BEHIND = "best", "may be best", "behind"

# A run that answers far less than the others would leave little to compare them on.
_LEAST_RELATIVE_COVERAGE = 0.25
_MOST_LEAD_CHANGES = 3


@dataclass(frozen=True)
class Ranking:
    metric: str
    # Every choice that was tried: the leader, then the nearest.
    arms: list[Arm]
    nulls: str
    # Some runs lack rows that others have.
    intersection: bool
    # Each other choice minus the leader.
    comparison: Findings | None

    @property
    def leader(self) -> Arm:
        return self.arms[0]

    @property
    def by_run(self) -> list[Arm]:
        """Each run with its best signal."""
        best: dict[str, Arm] = {}
        for arm in self.arms:
            best.setdefault(arm.run, arm)
        return list(best.values())

    @property
    def differences(self) -> dict[Arm, Row]:
        rows = [] if self.comparison is None else self.comparison.frame.to_dicts()
        return dict(zip(self.arms[1:], rows, strict=False))

    @property
    def contenders(self) -> list[Arm]:
        """The other choices that may be the best."""
        beaten = {arm for arm, row in self.differences.items() if row["verdict"] == WORSE}
        return [arm for arm in self.arms[1:] if arm not in beaten]

    @property
    def standings(self) -> dict[str, str]:
        """By run; none where there is no other run."""
        if len(self.by_run) == 1:
            return {}
        open_runs = {arm.run for arm in self.contenders} - {self.leader.run}
        standings = {a.run: CONTENDER if a.run in open_runs else BEHIND for a in self.by_run}
        return standings | {self.leader.run: CONTENDER if open_runs else BEST}


def rank(calls: Calls, family: Sequence[Profile]) -> Ranking | None:
    runs = _comparable(calls, family)
    if not runs:
        return None
    metric, arms = _choices(calls, runs)
    # Without a named signal a verb reads the run's default one, which may have nulls.
    has_nulls = any(run.with_nulls or (run.unused and not arms[0].signal) for run in runs)
    common: dict[str, Any] = {"metric": metric, "nulls": "last" if has_nulls else "error"}
    better = MetricChoice().get(metric).better

    def in_order(arms: Sequence[Arm], result: Findings) -> list[Arm]:
        merits = [-math.inf if x is None else x * better for x in result.frame["estimate"]]
        return [arm for _, arm in sorted(zip(merits, arms, strict=True), key=lambda x: -x[0])]

    def compared(arms: Sequence[Arm], **how: Any) -> Findings | None:
        return calls("Paired tests", "compare", *arms, **common, **how)

    intersection = False
    if len(arms) > 1:
        alone = calls("Ranking", "evaluate", *arms, shown=False, resamples=0, **common)
        if alone is None:
            return None
        arms = in_order(arms, alone)
        # A run may lead only because it lacks the hard items, so the pairs have the last word.
        for changes in range(_MOST_LEAD_CHANGES + 1):
            pairs = compared(arms, intersection=True, resamples=0, shown=False)
            if pairs is None:
                return Ranking(metric, arms, common["nulls"], True, None)
            intersection = _leaves_rows_out(pairs)
            others = in_order(arms[1:], pairs)
            is_beaten = any((gain or 0) * better > 0 for gain in pairs.frame["estimate"])
            if not is_beaten or changes == _MOST_LEAD_CHANGES:
                arms = [arms[0], *others]
                break
            arms = [*others, arms[0]]
    comparison = compared(arms, intersection=intersection) if len(arms) > 1 else None
    return Ranking(metric, arms, common["nulls"], intersection, comparison)


def _leaves_rows_out(pairs: Findings) -> bool:
    reasons = ("baseline_only", "candidate_only", "failed", "unscored_on_one_side")
    return any(counts.get(reason) for counts in pairs.counts["comparisons"] for reason in reasons)


def _comparable(calls: Calls, family: Sequence[Profile]) -> list[Profile]:
    """The runs that can be ranked. The others are named among what is left out."""
    left_out = calls.part.left_out
    runs = [run for run in family if run.counts["answered"]]
    if silent := [run.run for run in family if run not in runs]:
        left_out[f"Ranking of {listing(silent)}"] = "no answer is scored."
    if runs:
        least = _LEAST_RELATIVE_COVERAGE * statistics.median(run.coverage for run in runs)
        if shy := [run.run for run in runs if run.coverage < least]:
            left_out[f"Ranking of {listing(shy)}"] = "it abstains on far more than the others."
            runs = [run for run in runs if run.run not in shy]
    return runs


def _choices(calls: Calls, runs: Sequence[Profile]) -> tuple[str, list[Arm]]:
    """The deciding metric, and what it decides among."""
    with_signals = [run for run in runs if run.signals]
    if runs[0].kind != ANSWERS or len(with_signals) < min(2, len(runs)):
        mean = "crps" if runs[0].loss == FORECAST_LOSS else "risk"
        return "agreement" if runs[0].kind == VERDICTS else mean, [Arm(run.run) for run in runs]
    if lacking := [run.run for run in runs if not run.signals]:
        calls.part.left_out[f"Ranking of {listing(lacking)}"] = "it has no signal to rank by."
    # Abstaining lowers an area, so all areas stop where the first curve does.
    coverage = min(run.coverage for run in with_signals)
    places = 1 - math.floor(math.log10(coverage))
    stop = math.floor(coverage * 10**places) / 10**places
    is_level = len({run.coverage for run in with_signals}) == 1
    arms = [Arm(run.run, signal) for run in with_signals for signal in run.signals]
    return "augrc" if is_level else f"augrc@{stop:g}", arms
