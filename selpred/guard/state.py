"""What the guard is told, and what it answers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

from selpred.errors import InputError, UsageError, quoted
from selpred.guard.values import epoch_of, seconds_of, share_of

SEQUENTIAL, THRESHOLD = RULES = ("sequential", "threshold")
# The signal's distribution is kept as counts in this many equal bins.
BINS = 10


@dataclass(frozen=True)
class Policy:
    """How far live accuracy may stray from stated confidence, and whether 30 samples are needed."""

    drift_tolerance: float = 0.05
    require_live_tracking: bool = True

    def __post_init__(self) -> None:
        tolerance: object = self.drift_tolerance
        if not (isinstance(tolerance, Real) and 0 <= float(tolerance) <= 1):
            raise UsageError(f"the tolerance {tolerance} is not from 0 to 1.", "For example: 0.05.")


@dataclass(frozen=True)
class State:
    """What is known of one claim class. Epochs are seconds since 1970, and None is unknown."""

    claim_class: str
    calibration_window_epoch: float | None
    calibration_sample_size: int
    historical_accuracy: float | None
    live_accuracy: float | None
    stated_confidence: float | None
    current_epoch: float | None
    staleness_threshold_sec: float = 30 * 86_400
    regime_matches_calibration: bool = True

    def __post_init__(self) -> None:
        readers = {
            **dict.fromkeys(
                ("historical_accuracy", "live_accuracy", "stated_confidence"), share_of
            ),
            **dict.fromkeys(("calibration_window_epoch", "current_epoch"), epoch_of),
        }
        plain = {
            name: read(getattr(self, name), name)
            for name, read in readers.items()
            if getattr(self, name) is not None
        }
        size: object = self.calibration_sample_size
        if not (isinstance(size, Integral) and int(size) >= 0):
            raise InputError(f"calibration_sample_size {quoted(size)} is not a count.")
        if self.regime_matches_calibration not in (True, False):
            raise InputError("regime_matches_calibration is neither True nor False.")
        # As Python's own types, so that a digest does not depend on where a number came from.
        vars(self).update(
            plain,
            calibration_sample_size=int(size),
            staleness_threshold_sec=seconds_of(self.staleness_threshold_sec, "the age limit"),
            regime_matches_calibration=bool(self.regime_matches_calibration),
        )

    @property
    def age(self) -> float | None:
        """Of the calibration, in seconds."""
        if self.current_epoch is None or self.calibration_window_epoch is None:
            return None
        return round(self.current_epoch - self.calibration_window_epoch, 6)


@dataclass(frozen=True)
class Decision:
    """A verdict, with what to do about it and the receipts behind it."""

    claim_class: str
    verdict: str
    # The confidence to state; None where it is withdrawn.
    effective_confidence: float | None
    directive: str
    manifest_digest: str
    # overconfidence, underconfidence, lost_correlation or None, whichever gate gave the verdict.
    alarm: str | None
    calibration_window_receipt: dict[str, Any] = field(repr=False)
    accuracy_tracking_signature: dict[str, Any] = field(repr=False)
    regime_change_detection_receipt: dict[str, Any] = field(repr=False)
    confidence_withdrawal_signature: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Summary:
    """Some claims of one class: its reference, or its live window."""

    n: int = 0
    confidence: float | None = None
    accuracy: float | None = None
    bins: tuple[int, ...] = (0,) * BINS
    regimes: tuple[str, ...] = ()
    last_epoch: float | None = None


class Firing(NamedTuple):
    """When a test first fired: after how many live claims of its class, and at what time."""

    claim: int
    epoch: float | None


@dataclass(frozen=True)
class Tracking:
    """What the batch command and the monitor know beyond a `State`."""

    rule: str
    delta: float
    reference: Summary
    window: Summary
    live_claims: int
    fired: Mapping[str, Firing]

    @property
    def first_firing(self) -> Firing | None:
        return min(self.fired.values(), key=lambda firing: firing.claim, default=None)

    def state(self, claim_class: str, now: float | None, max_age: float) -> State:
        known, live = set(self.reference.regimes), set(self.window.regimes)
        return State(
            claim_class,
            self.reference.last_epoch,
            self.reference.n,
            self.reference.accuracy,
            self.window.accuracy,
            self.window.confidence,
            now,
            max_age,
            regime_matches_calibration=not known or live <= known,
        )
