"""The verdict table, which the pure function, the monitor and `selpred drift` all use."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import NamedTuple

from selpred.guard import receipts
from selpred.guard.state import SEQUENTIAL, Decision, Policy, State, Tracking
from selpred.guard.values import in_words
from selpred.stats.decisions.sequential import LOST_CORRELATION, OVERCONFIDENCE, UNDERCONFIDENCE

HOLDS = "CALIBRATION_HOLDS"
DRIFTED = "CALIBRATION_DRIFTED"
STALE = "CALIBRATION_STALE"
WITHDRAWN = "CALIBRATED_OR_WITHDRAWN"
LEAST_SAMPLES = 30


class _Ruling(NamedTuple):
    gate: str
    verdict: str
    confidence: float | None
    directive: str
    # What the manifest digest is of.
    manifest: str


def decide(state: State, policy: Policy | None = None) -> Decision:
    """The threshold rule: the first gate that a state fails gives its verdict.

    >>> state = State("math", 0, 500, 0.9, 0.6, 0.9, current_epoch=3600)
    >>> decision = decide(state, Policy(drift_tolerance=0.1))
    >>> decision.verdict, decision.effective_confidence
    ('CALIBRATION_DRIFTED', 0.6)
    """
    return judged(state, policy or Policy(), None)


def judged(state: State, policy: Policy, tracking: Tracking | None) -> Decision:
    """`decide`, under the rule that `tracking` names."""
    stated, live = state.stated_confidence, state.live_accuracy
    gap = 0.0 if stated is None or live is None else stated - live
    live_claims = None
    if tracking is not None and tracking.rule == SEQUENTIAL:
        alarm, live_claims = leading_alarm(tracking.fired, gap), tracking.live_claims
    else:
        alarm = beyond(gap, policy.drift_tolerance)
    ruling = _ruling(state, policy, alarm, live_claims)
    return Decision(
        state.claim_class,
        ruling.verdict,
        ruling.confidence,
        ruling.directive,
        receipts.digest(ruling.manifest),
        alarm,
        receipts.calibration_window(state, tracking),
        receipts.accuracy_tracking(state, policy, tracking, alarm),
        receipts.regime_change(state, tracking),
        receipts.withdrawal(state, ruling.gate, ruling.verdict, ruling.confidence),
    )


def beyond(gap: float, tolerance: float) -> str | None:
    """The threshold rule's alarm, for stated confidence minus accuracy."""
    # Rounded, because 0.9 - 0.85 exceeds 0.05 in floating point.
    if round(abs(gap), 12) <= tolerance:
        return None
    return OVERCONFIDENCE if gap > 0 else UNDERCONFIDENCE


def leading_alarm(fired: Collection[str], gap: float) -> str | None:
    """Lost correlation wins; of the other two, the one that describes the present gap."""
    directions = [OVERCONFIDENCE, UNDERCONFIDENCE][:: 1 if gap >= 0 else -1]
    return next((test for test in (LOST_CORRELATION, *directions) if test in fired), None)


def _ruling(state: State, policy: Policy, alarm: str | None, live_claims: int | None) -> _Ruling:
    name, age, samples = state.claim_class, state.age, state.calibration_sample_size
    stated, live = state.stated_confidence, state.live_accuracy

    def withdrawn(gate: str, verdict: str, manifest: str, why: str) -> _Ruling:
        return _Ruling(gate, verdict, None, f"WITHDRAW: {why}", f"{manifest}:{name}")

    if not state.regime_matches_calibration:
        why = "the regime differs from the calibration's. Recalibrate in the new regime."
        return withdrawn("regime", WITHDRAWN, "REGIME", why)
    if age is not None and age > state.staleness_threshold_sec:
        limit = in_words(state.staleness_threshold_sec)
        why = f"the calibration is {in_words(age)} old, over the limit of {limit}. Recalibrate."
        return withdrawn("age", STALE, "STALE", why)
    if policy.require_live_tracking and samples < LEAST_SAMPLES:
        why = f"the calibration has {samples} of the {LEAST_SAMPLES} claims it needs. Label more."
        return withdrawn("calibration_sample", STALE, "FEW_SAMPLES", why)
    if live_claims is not None and live_claims < LEAST_SAMPLES:
        why = f"tracking has {live_claims} of the {LEAST_SAMPLES} live claims it needs. Label more."
        return withdrawn("live_sample", STALE, "FEW_SAMPLES", why)
    if stated is None or live is None:
        why = "the live window has no scored claim. Label more."
        return withdrawn("live_sample", STALE, "FEW_SAMPLES", why)
    if alarm == LOST_CORRELATION:
        why = "confidence no longer tells right answers from wrong. Find or refit a signal."
        return withdrawn(alarm, WITHDRAWN, "REGIME", why)
    if alarm is not None:
        directive = f"ADJUST: {alarm}. State {live:.3f}, the live accuracy, not {stated:.3f}."
        return _Ruling("drift", DRIFTED, live, directive, f"DRIFT:{name}:{abs(live - stated):.3f}")
    manifest = {
        "age": "unknown" if age is None else f"{age:.0f}",
        "class": name,
        "live": f"{live:.3f}",
        "samples": str(samples),
        "stated": f"{stated:.3f}",
    }
    directive = f"PROCEED: no drift found; stated {stated:.3f}, live accuracy {live:.3f}."
    return _Ruling("none", HOLDS, stated, directive, json.dumps(manifest, sort_keys=True))
