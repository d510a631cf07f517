"""Measured levels: how often each interval covers, and each test errs, on synthetic data.

To add rows, put a module here that has `rows(effort) -> Iterator[Level]`. It is found by its name.
`effort` is the share of its full trials to run: 1 for the published table.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Level:
    """A rate over seeded trials, and the bound that it should keep, if there is one."""

    method: str
    scenario: str
    # What was counted, such as "covers" or "false verdicts".
    event: str
    rate: float
    trials: int
    at_least: float | None = None
    at_most: float | None = None

    def holds(self, standard_errors: float = 0.0) -> bool:
        """Whether it is within its bounds, give or take so many Monte Carlo errors."""

        def slack(bound: float) -> float:
            return standard_errors * (bound * (1 - bound) / self.trials) ** 0.5

        is_low = self.at_least is not None and self.rate < self.at_least - slack(self.at_least)
        is_high = self.at_most is not None and self.rate > self.at_most + slack(self.at_most)
        return not (is_low or is_high)

    def cells(self) -> list[str]:
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        target = ", ".join(f"{sign} {bound:.1%}" for sign, bound in bounds if bound is not None)
        target += "" if self.holds() else " (missed)"
        rate = f"{self.rate:.1%}"
        return [self.method, self.scenario, self.event, rate, target, f"{self.trials:,}"]


def generator(*names: str) -> np.random.Generator:
    """A stream of its own for each row, so that adding a row changes no other."""
    return np.random.default_rng(list(hashlib.sha256(repr(names).encode()).digest()[:8]))
