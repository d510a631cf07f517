"""The checked form of `drift`'s flags."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from selpred.arguments import check_choice, check_count, check_share
from selpred.errors import UsageError, quoted
from selpred.guard.state import RULES, Policy
from selpred.guard.values import DURATION, Duration, Time, epoch_of, in_words, seconds_of, stamp

MICROSECONDS = 1_000_000
# Thousands of years, and still far within 64 bits of microseconds.
_LONGEST_WINDOW = 1e11


@dataclass(frozen=True)
class Window:
    """A count of claims, a length of time, or a tag: exactly one is set."""

    claims: int | None = None
    seconds: float | None = None
    tag: str | None = None

    @classmethod
    def parse(cls, given: int | str | timedelta) -> Window:
        """Read --window.

        >>> Window.parse("200").claims, Window.parse("2h").seconds, Window.parse("season").tag
        (200, 7200.0, 'season')
        """
        if isinstance(given, timedelta) or DURATION.fullmatch(str(given)):
            seconds = seconds_of(given, "--window")
            if not 1 / MICROSECONDS <= seconds <= _LONGEST_WINDOW:
                raise UsageError(f"--window {quoted(given)} is out of range.", "Try 7d.")
            return cls(seconds=seconds)
        if isinstance(given, str) and not re.fullmatch(r"[-+]?[\d.]+", given):
            return cls(tag=given)
        count = int(given) if isinstance(given, str) and given.isdecimal() else given
        check_count("--window", count, least=1, most=2**31)
        return cls(claims=int(count))

    @property
    def microseconds(self) -> int:
        return round((self.seconds or 0) * MICROSECONDS)

    def __str__(self) -> str:
        if self.tag is not None:
            return f"the latest {self.tag}"
        if self.seconds is not None:
            return f"the last {in_words(self.seconds)}"
        return f"the last {self.claims:,} claims"


@dataclass(frozen=True)
class Settings:
    """Times are in seconds since 1970."""

    policy: Policy
    rule: str
    delta: float
    max_age: float
    window: Window
    regime: tuple[str, ...]
    reference_until: float | None
    as_of: float | None
    timeline: bool
    level: float
    seed: int

    @classmethod
    def parse(
        cls,
        tolerance: float,
        require_live_tracking: bool,
        no_require_live_tracking: bool,
        rule: str,
        delta: float,
        max_age: Duration,
        window: int | str | timedelta,
        regime: tuple[str, ...],
        reference_until: Time | None,
        as_of: Time | None,
        timeline: bool,
        level: float,
        seed: int,
    ) -> Settings:
        check_choice("--rule", rule, list(RULES))
        check_share("--delta", delta, example=0.05)
        check_share("--level", level, example=0.95)
        check_count("--seed", seed, least=0)
        policy = Policy(tolerance, require_live_tracking and not no_require_live_tracking)
        age, size = seconds_of(max_age, "--max-age"), Window.parse(window)
        until = None if reference_until is None else epoch_of(reference_until, "--reference-until")
        now = None if as_of is None else epoch_of(as_of, "--as-of")
        return cls(policy, rule, delta, age, size, regime, until, now, timeline, level, seed)

    def parameters(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "tolerance": float(self.policy.drift_tolerance),
            "delta": float(self.delta),
            "max_age_sec": self.max_age if math.isfinite(self.max_age) else None,
            "require_live_tracking": self.policy.require_live_tracking,
            "window": {key: value for key, value in vars(self.window).items() if value},
            "regime": list(self.regime),
            "reference_until": stamp(self.reference_until),
            "timeline": self.timeline,
            "level": float(self.level),
        }
