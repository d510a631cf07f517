"""Which run and signal to prefer, and whether that is clear.

The leader is tested against every other choice, in pairs, with Holm's correction. Those that it
does not beat stay in the running, and the true best is among them at the report's level.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from selpred.errors import listing
from selpred.inference.differences import WORSE
from selpred.metrics.registry import MetricChoice
from selpred.model import FORECAST_LOSSES
from selpred.render.tables import Row
from selpred.report.calls import Calls
from selpred.report.overview import ANSWERS, VERDICTS, Profile
from selpred.result import Findings
from selpred.samples.selection import Arm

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
    # Each other choice minus the leader, in the order of `arms`.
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
        if self.comparison is None:
            return {}
        rows = self.comparison.frame.filter(metric=self.metric).to_dicts()
        return dict(zip(self.arms[1:], rows, strict=True))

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
    nulls = "last" if has_nulls else "error"
    # Pairing a run with itself leaves nothing out that needs saying.
    intersection = len(runs) > 1 and not all(run.has_same_rows for run in family)
    if len(arms) == 1:
        return Ranking(metric, arms, nulls, intersection, None)
    alone = calls(
        "Ranking", "evaluate", *arms, shown=False, metric=metric, nulls=nulls, resamples=0
    )
    if alone is None:
        return None
    arms = _best_first(arms, _merits(alone.frame, metric))
    compare = partial(
        calls, "Paired tests", "compare", metric=metric, nulls=nulls, intersection=intersection
    )
    # A run may lead only because it lacks the hard items, so the pairs have the last word.
    for changes_left in reversed(range(_MOST_LEAD_CHANGES + 1 if intersection else 0)):
        pairs = compare(*arms, shown=False, resamples=0)
        if pairs is None:
            return Ranking(metric, arms, nulls, intersection, None)
        # Pairs on different rows may be on different scales, so each gain is a share of its own.
        size = pl.max_horizontal(pl.col("baseline_estimate", "candidate_estimate").abs())
        shares = pairs.frame.with_columns((pl.col("estimate") / size).fill_nan(0))
        gains = _merits(shares, metric)
        others = _best_first(arms[1:], gains)
        if max(gains) <= 0 or not changes_left:
            arms = [arms[0], *others]
            break
        arms = [*others, arms[0]]
    return Ranking(metric, arms, nulls, intersection, compare(*arms))


def _merits(rows: pl.DataFrame, metric: str) -> list[float]:
    """Each arm's estimate, signed so that more is better."""
    estimates = rows.filter(metric=metric)["estimate"]
    return (estimates * MetricChoice().get(metric).better).fill_null(-math.inf).to_list()


def _best_first(arms: Sequence[Arm], merits: Sequence[float]) -> list[Arm]:
    return sorted(arms, key=dict(zip(arms, merits, strict=True)).__getitem__, reverse=True)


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
        mean = runs[0].loss if runs[0].loss in FORECAST_LOSSES else "risk"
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
