"""Which run and signal to prefer, and whether that is clear.

The leader is tested against every other choice, in pairs, with Holm's correction. Those that it
does not beat stay in the running, and the true best is among them at the report's level. A pair's
result rests on its own two arms alone, so a third run can't reverse it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from selpred.analyses.rank.summary import BEHIND, BEST, CONTENDER
from selpred.errors import listing
from selpred.inference.differences import BETTER, INCONCLUSIVE, WORSE
from selpred.inference.doubts import FEW_ERRORS
from selpred.metrics.registry import MetricChoice
from selpred.model import FORECAST_LOSSES
from selpred.notes import Note, open_doubts
from selpred.render.tables import Row
from selpred.report.calls import Calls
from selpred.report.overview import ANSWERS, VERDICTS, Profile
from selpred.result import Findings
from selpred.samples.selection import Arm
from selpred.samples.signals import CONSTANT

AREA, RISK = "augrc", "risk"

# A run that answers less than this share of what another does must clearly beat it to matter.
_SHY = 0.5
_MOST_LEAD_CHANGES = 3


@dataclass(frozen=True)
class Preference:
    metric: str
    # Every choice that was tried: the leader, then the nearest.
    arms: list[Arm]
    profiles: Mapping[str, Profile]
    nulls: str
    # Some runs lack rows that others have.
    intersection: bool
    # Each other choice minus the leader, in the order of `arms`.
    comparison: Findings | None = None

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

    @cached_property
    def doubts(self) -> list[Note]:
        """The open warnings about how these runs were read."""
        return open_doubts(note for run in self.profiles.values() for note in run.notes)

    @cached_property
    def differences(self) -> dict[Arm, Row]:
        """On the deciding metric. Abstaining lowers an area, so a pair's areas stop together."""
        if self.comparison is None:
            return {}
        rows = deciding(self.comparison.frame, self.metric).to_dicts()
        return dict(zip(self.arms[1:], rows, strict=True))

    @cached_property
    def accuracy_tests(self) -> dict[Arm, Row]:
        """The differences in risk that count too: an area has little power with few errors."""
        if self.comparison is None or self.metric == RISK:
            return {}
        rows = self.comparison.frame.filter(metric=RISK).to_dicts()
        pairs = zip(self.arms[1:], rows, strict=False)
        return {arm: row for arm, row in pairs if self.has_few_errors(arm)}

    def has_few_errors(self, rival: Arm) -> bool:
        own, other = self.profiles[self.leader.run], self.profiles[rival.run]
        fewest = min(own.counts["errors"], other.counts["errors"])
        is_fair = own is not other and own.coverage == other.coverage
        return self.metric == AREA and is_fair and fewest < FEW_ERRORS

    def verdict(self, rival: Arm) -> str:
        """The rival's, against the leader."""
        rows = (self.differences.get(rival), self.accuracy_tests.get(rival))
        found = {row["verdict"] for row in rows if row} & {BETTER, WORSE}
        return str(found.pop()) if len(found) == 1 else INCONCLUSIVE

    def is_shy(self, arm: Arm) -> bool:
        return self.profiles[arm.run].coverage < _SHY * self.profiles[self.leader.run].coverage

    @property
    def unbeaten(self) -> list[Arm]:
        return [arm for arm in self.arms[1:] if self.verdict(arm) != WORSE]

    @property
    def contenders(self) -> list[Arm]:
        """The other choices that may be the best."""
        return [arm for arm in self.unbeaten if not self.is_shy(arm)]

    @property
    def standings(self) -> dict[str, str]:
        """By run; none where there is no other run."""
        if len(self.by_run) == 1:
            return {}
        open_runs = {arm.run for arm in self.contenders} - {self.leader.run}
        standings = {a.run: CONTENDER if a.run in open_runs else BEHIND for a in self.by_run}
        return standings | {self.leader.run: CONTENDER if open_runs or self.doubts else BEST}

    def led_by(self, leader: Arm) -> Preference:
        arms = [leader, *(arm for arm in self.arms if arm != leader)]
        return replace(self, arms=arms, comparison=None)


def deciding(rows: pl.DataFrame, metric: str) -> pl.DataFrame:
    """A comparison's rows of this metric, with a pair's common area in place of its whole one."""
    pair = ["run", "signal", "cohort_key", "cohort_value"]
    rows = rows.filter(pl.col("metric").is_in([metric, f"{metric}@common"]))
    return rows.filter(pl.col("metric") == pl.col("metric").max().over(pair))


def decided(comparison: Findings, metric: str) -> Findings:
    """A comparison cut to its `deciding` rows, under one name, so that they show together."""
    rows = deciding(comparison.frame, metric)
    return replace(comparison, frame=rows.with_columns(metric=pl.lit(metric)))


def rank(calls: Calls, family: Sequence[Profile]) -> Preference | None:
    runs = [run for run in family if run.counts["answered"]]
    if silent := [run.run for run in family if run not in runs]:
        calls.part.left_out[f"Ranking of {listing(silent)}"] = "no answer is scored."
    if not runs:
        return None
    metric, arms = _choices(runs)
    # Without a named signal a verb reads the run's default one, which may have nulls.
    has_nulls = any(run.with_nulls or (run.unused and not arms[0].signal) for run in runs)
    # Pairing a run with itself leaves nothing out that needs saying.
    intersection = len(runs) > 1 and not all(run.has_same_rows for run in family)
    profiles = {run.run: run for run in runs}
    ranking = Preference(metric, arms, profiles, "last" if has_nulls else "error", intersection)
    if len(arms) == 1:
        return ranking
    flags: dict[str, Any] = {"metric": metric, "nulls": ranking.nulls, "resamples": 0}
    alone = calls("Ranking", "evaluate", *arms, shown=False, ci="bootstrap", **flags)
    if alone is None:
        return None
    ranking = _by_own_figures(ranking, alone.frame)
    if intersection or len({run.coverage for run in runs}) > 1:
        ranking = _by_pairs(calls, ranking)
    first = tried = _tested(calls, ranking, shown=False)
    # A run that answers less, or is more accurate with a larger area, may still clearly win.
    for _ in range(_MOST_LEAD_CHANGES):
        if not (winners := [arm for arm in tried.arms[1:] if tried.verdict(arm) == BETTER]):
            return _tested(calls, tried)
        tried = _tested(calls, tried.led_by(winners[0]), shown=False)
    return _tested(calls, first)


def _tested(calls: Calls, ranking: Preference, *, shown: bool = True) -> Preference:
    weighs_risk = any(map(ranking.has_few_errors, ranking.arms[1:]))
    metrics = [ranking.metric, *([RISK] if weighs_risk else [])]
    return replace(ranking, comparison=_compared(calls, ranking, metric=metrics, shown=shown))


def _compared(calls: Calls, ranking: Preference, **flags: Any) -> Findings | None:
    flags |= {"nulls": ranking.nulls, "intersection": ranking.intersection}
    return calls("Paired tests", "compare", *ranking.arms, **flags)


def _by_own_figures(ranking: Preference, rows: pl.DataFrame) -> Preference:
    """A first order, in which answering less is no advantage."""
    coverages = [ranking.profiles[arm.run].coverage for arm in ranking.arms]
    scale = pl.Series(coverages) ** (2 if ranking.metric == AREA else 0)
    merits = _merits(rows["estimate"] / scale, ranking.metric)
    places = [(c >= _SHY * max(coverages), m) for c, m in zip(coverages, merits, strict=True)]
    return replace(ranking, arms=_best_first(ranking.arms, places))


def _by_pairs(calls: Calls, ranking: Preference) -> Preference:
    """A run may lead only because it lacks the hard items, so the pairs have the last word."""
    for changes_left in reversed(range(_MOST_LEAD_CHANGES + 1)):
        flags: dict[str, Any] = {"metric": ranking.metric, "resamples": 0, "ci": "bootstrap"}
        if (pairs := _compared(calls, ranking, shown=False, **flags)) is None:
            break
        rows, others = deciding(pairs.frame, ranking.metric), ranking.arms[1:]
        # Pairs on different rows may be on different scales, so each gain is a share of its own.
        size = pl.max_horizontal(pl.col("baseline_estimate", "candidate_estimate").abs())
        gains = _merits(
            rows.select(pl.col("estimate") / size)["estimate"].fill_nan(0), ranking.metric
        )
        places = [(not ranking.is_shy(a), gain) for a, gain in zip(others, gains, strict=True)]
        others = _best_first(others, places)
        if max(places) <= (True, 0) or not changes_left:
            return replace(ranking, arms=[ranking.leader, *others])
        ranking = replace(ranking, arms=[*others, ranking.leader])
    return ranking


def _merits(estimates: pl.Series, metric: str) -> list[float]:
    """Signed so that more is better."""
    return (estimates * MetricChoice().get(metric).better).fill_null(-math.inf).to_list()


def _best_first(arms: Sequence[Arm], merits: Sequence[tuple[bool, float]]) -> list[Arm]:
    return sorted(arms, key=dict(zip(arms, merits, strict=True)).__getitem__, reverse=True)


def _choices(runs: Sequence[Profile]) -> tuple[str, list[Arm]]:
    """The deciding metric, and what it decides among."""
    if runs[0].kind != ANSWERS or not any(run.choices for run in runs):
        mean = runs[0].loss if runs[0].loss in FORECAST_LOSSES else RISK
        return "agreement" if runs[0].kind == VERDICTS else mean, [Arm(run.run) for run in runs]
    return AREA, [Arm(run.run, name) for run in runs for name in run.choices or [CONSTANT]]
