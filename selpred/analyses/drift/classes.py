"""One claim class: its sequential tests, its live window and its verdict."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selpred.analyses.drift.claims import NO_VALUE, Claims
from selpred.analyses.drift.settings import MICROSECONDS, Settings
from selpred.guard import verdicts
from selpred.guard.state import BINS, SEQUENTIAL, Decision, Firing, Summary, Tracking
from selpred.samples.rows import Cohort, Mask
from selpred.stats import segments
from selpred.stats.cells import Floats, Integers
from selpred.stats.curve import bin_indices
from selpred.stats.decisions import sequential
from selpred.stats.intervals import normal_quantile

# A class's name in digests and receipts, where there is no --by.
_WHOLE_RUN = "overall"
# A smaller spread is the rounding of a constant.
_LEAST_MARGIN = 1e-12


@dataclass(frozen=True)
class Arrays:
    """Some of the columns of `Claims`. The codes are positions in the lists of `Watch`."""

    time: NDArray[Any]
    group: Integers
    confidence: Floats
    correct: Floats
    regime_code: Integers
    window_code: Integers
    live: Mask
    own: Mask
    turn: Floats

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Arrays:
        return cls(*(frame[field.name].to_numpy() for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Mask | slice) -> Arrays:
        return Arrays(*(column[rows] for column in vars(self).values()))

    def measured(self, windows: Integers, n_windows: int, level: float) -> dict[str, NDArray[Any]]:
        """The statistics of each window."""
        right = segments.means(self.correct, self.group, windows, n_windows)
        stated = segments.means(self.confidence, self.group, windows, n_windows)
        low, high = segments.share_bounds(right, level)
        margin = normal_quantile(level) * np.sqrt(stated.variance)
        margin[margin < _LEAST_MARGIN] = np.nan
        return {
            "stated_confidence": stated.mean,
            "stated_ci_low": np.maximum(stated.mean - margin, 0),
            "stated_ci_high": np.minimum(stated.mean + margin, 1),
            "live_accuracy": right.mean,
            "ci_low": low,
            "ci_high": high,
            "auroc": segments.auroc(self.confidence, self.correct, windows, n_windows),
            "n": right.n,
            "n_groups": right.n_groups,
        }


@dataclass(frozen=True)
class Watch:
    """What all the classes of one call share."""

    claims: Claims
    settings: Settings
    alarm_level: float
    regimes: list[str | None]
    windows: list[str | None]
    # For a class that the reference lacks.
    reference_regimes: tuple[str, ...]


class ClaimClass:
    def __init__(self, cohort: Cohort, watch: Watch) -> None:
        self.cohort, self.watch = cohort, watch
        self.claims = Arrays.of(cohort.frame)
        self.live = self.claims[self.claims.live]
        live = self.live
        self.turns, steps = sequential.steps_of(
            live.group, live.time.astype(np.int64) if watch.claims.timed else live.turn
        )
        self.log_e = np.empty((len(sequential.TESTS), 0))
        self.fired: dict[str, Firing] = {}
        if watch.settings.rule == SEQUENTIAL and len(self.live):
            tolerance = watch.settings.policy.drift_tolerance
            largest = int(np.bincount(self.claims.group[~self.claims.live]).max(initial=1))
            caps = sequential.step_caps(live.group, live.confidence - live.correct, steps, largest)
            self.log_e = sequential.log_e_values(
                live.confidence, live.correct, steps, tolerance, caps
            )
            self._fire(np.bincount(steps).cumsum())

    def _fire(self, claims_so_far: Integers) -> None:
        for test, evidence in zip(sequential.TESTS, self.log_e, strict=True):
            if (over := evidence >= self.watch.alarm_level).any():
                step = int(over.argmax())
                epoch = int(self.turns[step]) / MICROSECONDS if self.watch.claims.timed else None
                self.fired[test] = Firing(int(claims_so_far[step]), epoch)

    @cached_property
    def window(self) -> Arrays:
        """The latest live claims. Claims of the same time are in or out together."""
        live, window, as_of = self.live, self.watch.settings.window, self.watch.claims.as_of
        if not len(live) or not self.watch.claims.timed or as_of is None:
            return live
        if window.claims is not None:
            return live[live.time >= live.time[-min(window.claims, len(live))]]
        if window.seconds is not None:
            return live[live.time > round(as_of * MICROSECONDS) - window.microseconds]
        return live[live.window_code == live.window_code[live.time == live.time[-1]].max()]

    @cached_property
    def tracking(self) -> Tracking:
        reference = self._summary(self.claims[~self.claims.live])
        if not reference.n and not self.watch.settings.policy.require_live_tracking:
            reference = replace(reference, regimes=self.watch.reference_regimes)
        settings, window = self.watch.settings, self._summary(self.window)
        return Tracking(
            settings.rule, settings.delta, reference, window, len(self.live), self.fired
        )

    @cached_property
    def decision(self) -> Decision:
        settings, value = self.watch.settings, self.cohort.value
        name = _WHOLE_RUN if self.cohort.key is None else NO_VALUE if value is None else value
        state = self.tracking.state(name, self.watch.claims.as_of, settings.max_age)
        return verdicts.judged(state, settings.policy, self.tracking)

    def _summary(self, claims: Arrays) -> Summary:
        if not (n := len(claims)):
            return Summary()
        regimes = (self.watch.regimes[code] for code in np.unique(claims.regime_code))
        bins = np.bincount(bin_indices(claims.confidence, BINS, "left"), minlength=BINS)
        return Summary(
            n,
            math.fsum(claims.confidence.tolist()) / n,
            math.fsum(claims.correct.tolist()) / n,
            tuple(bins.tolist()),
            tuple(sorted(regime for regime in regimes if regime is not None)),
            None if np.isnan(claims.time[-1]) else int(claims.time[-1]) / MICROSECONDS,
        )
