"""The four receipts of a verdict. Each is plain JSON, with a digest of all the rest of it."""

from __future__ import annotations

import hashlib
import json
import math
from typing import Any

from selpred.guard.state import SEQUENTIAL, THRESHOLD, Policy, State, Summary, Tracking
from selpred.guard.values import stamp

Receipt = dict[str, Any]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _sealed(state: State, **content: Any) -> Receipt:
    # Rounded, so that the order in which claims were summed does not show in a digest.
    receipt = {
        key: round(value, 9) + 0.0 if isinstance(value, float) else value
        for key, value in {"claim_class": state.claim_class, **content}.items()
    }
    return receipt | {"digest": digest(json.dumps(receipt, sort_keys=True))}


def calibration_window(state: State, tracking: Tracking | None) -> Receipt:
    limit = state.staleness_threshold_sec
    return _sealed(
        state,
        calibrated_at=stamp(state.calibration_window_epoch),
        n=state.calibration_sample_size,
        method="accuracy of the reference claims" if tracking else "declared by the caller",
        historical_accuracy=state.historical_accuracy,
        age_sec=state.age,
        max_age_sec=limit if math.isfinite(limit) else None,
    )


def accuracy_tracking(
    state: State, policy: Policy, tracking: Tracking | None, alarm: str | None
) -> Receipt:
    first = tracking.first_firing if tracking else None
    return _sealed(
        state,
        rule=tracking.rule if tracking else THRESHOLD,
        tolerance=float(policy.drift_tolerance),
        delta=float(tracking.delta) if tracking and tracking.rule == SEQUENTIAL else None,
        stated_confidence=state.stated_confidence,
        live_accuracy=state.live_accuracy,
        n=tracking.window.n if tracking else None,
        n_live=tracking.live_claims if tracking else None,
        alarm=alarm,
        first_alarm_at=stamp(first.epoch) if first else None,
        first_alarm_claim=first.claim if first else None,
    )


def regime_change(state: State, tracking: Tracking | None) -> Receipt:
    before, now = (tracking.reference, tracking.window) if tracking else (Summary(), Summary())
    mean_shift = distance = None
    if before.confidence is not None and now.confidence is not None:
        mean_shift = now.confidence - before.confidence
        shares = zip(before.bins, now.bins, strict=True)
        distance = sum(abs(old / before.n - new / now.n) for old, new in shares) / 2
    return _sealed(
        state,
        regime_matches_calibration=state.regime_matches_calibration,
        calibration_regimes=list(before.regimes),
        live_regimes=list(now.regimes),
        signal_mean_shift=mean_shift,
        signal_total_variation=distance,
    )


def withdrawal(state: State, gate: str, verdict: str, confidence: float | None) -> Receipt:
    return _sealed(
        state,
        as_of=stamp(state.current_epoch),
        verdict=verdict,
        gate=gate,
        withdrawn=confidence is None,
        effective_confidence=confidence,
    )
