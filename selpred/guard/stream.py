"""One class's live claims, in memory that does not grow with their number."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from selpred.guard.state import BINS, Firing, Summary
from selpred.stats.decisions import sequential

_EDGES = [edge / BINS for edge in range(1, BINS)]


@dataclass
class Step:
    """The totals of the claims that share a time."""

    epoch: float | None
    n: int = 0
    confidence: float = 0.0
    correct: float = 0.0
    regret: float = 0.0
    bins: list[int] = field(default_factory=lambda: [0] * BINS)
    regimes: list[str] = field(default_factory=list)

    def add(self, confidence: float, correct: float, regime: str | None) -> None:
        self.n += 1
        self.confidence += confidence
        self.correct += correct
        self.bins[bisect_right(_EDGES, confidence)] += 1
        if regime is not None and regime not in self.regimes:
            self.regimes.append(regime)


def summary_of(steps: Sequence[Step]) -> Summary:
    if not (n := sum(step.n for step in steps)):
        return Summary()
    return Summary(
        n,
        math.fsum(step.confidence for step in steps) / n,
        math.fsum(step.correct for step in steps) / n,
        tuple(map(sum, zip(*(step.bins for step in steps), strict=True))),
        tuple(sorted({regime for step in steps for regime in step.regimes})),
        steps[-1].epoch,
    )


@dataclass
class Stream:
    """The last step of `recent` is open: a claim at the same time may still join it."""

    size: int
    tolerance: float
    alarm_level: float
    max_step_size: int | None
    # The fewest latest steps that hold `size` claims.
    recent: deque[Step] = field(default_factory=deque)
    recent_claims: int = 0
    # These cover the closed steps.
    steps: int = 0
    claims: int = 0
    successes: float = 0.0
    gaps: float = 0.0
    wealth: list[list[float]] = field(default_factory=list)
    fired: dict[str, Firing] = field(default_factory=dict)

    @property
    def epoch(self) -> float | None:
        return self.recent[-1].epoch if self.recent else None

    @property
    def live_claims(self) -> int:
        return self.claims + (self.recent[-1].n if self.recent else 0)

    def is_full(self, epoch: float | None) -> bool:
        """Whether one more claim at this time would take its step beyond the cap."""
        return epoch is not None and epoch == self.epoch and self.recent[-1].n == self.max_step_size

    def add(
        self, confidence: float, correct: float, epoch: float | None, regime: str | None
    ) -> None:
        if epoch is None or epoch != self.epoch:
            if self.recent:
                self._close(self.recent[-1])
            self.recent.append(Step(epoch))
        step = self.recent[-1]
        step.add(confidence, correct, regime)
        step.regret += sequential.regret(
            confidence, correct, self.claims, self.successes, self.gaps
        )
        self.recent_claims += 1
        while self.recent_claims - self.recent[0].n >= self.size:
            self.recent_claims -= self.recent.popleft().n

    def firings(self) -> dict[str, Firing]:
        """The alarms if the stream ended here."""
        return self._after(self.recent[-1])[1] if self.recent else {}

    def _after(self, step: Step) -> tuple[list[list[float]], dict[str, Firing]]:
        t, gap = self.steps + 1, (step.confidence - step.correct) / step.n
        regret, fill = step.regret / step.n, step.n / (self.max_step_size or step.n)
        wealth = sequential.advanced(self.wealth, t, gap, regret, self.tolerance, fill)
        fired = dict(self.fired)
        for test, stakes in zip(sequential.TESTS, wealth, strict=True):
            if test not in fired and sequential.log_e_value(stakes, t) >= self.alarm_level:
                fired[test] = Firing(self.claims + step.n, step.epoch)
        return wealth, fired

    def _close(self, step: Step) -> None:
        self.wealth, self.fired = self._after(step)
        self.steps += 1
        self.claims += step.n
        self.successes += step.correct
        self.gaps += step.confidence - step.correct

    def saved(self) -> dict[str, Any]:
        state = vars(self) | {"recent": [asdict(step) for step in self.recent]}
        del state["max_step_size"]
        return state

    @classmethod
    def restored(cls, saved: dict[str, Any], max_step_size: int | None) -> Stream:
        stream = cls(**saved, max_step_size=max_step_size)
        stream.recent = deque(Step(**step) for step in saved["recent"])
        stream.fired = {test: Firing(*firing) for test, firing in saved["fired"].items()}
        return stream
