import hashlib
import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

import selpred
from selpred.guard import Monitor, Policy, State, decide

DAY = 86_400
SOUND = State("math", 1_000, 120, 0.88, 0.86, 0.9, 1_000 + DAY, 30 * DAY, True)
RECEIPTS = (
    "calibration_window_receipt",
    "accuracy_tracking_signature",
    "regime_change_detection_receipt",
    "confidence_withdrawal_signature",
)
# In the order of the gates.
FAULTS = [
    ({"regime_matches_calibration": False}, "CALIBRATED_OR_WITHDRAWN", None, "REGIME:math"),
    ({"current_epoch": 1_001 + 30 * DAY}, "CALIBRATION_STALE", None, "STALE:math"),
    ({"calibration_sample_size": 29}, "CALIBRATION_STALE", None, "FEW_SAMPLES:math"),
    ({"live_accuracy": 0.6}, "CALIBRATION_DRIFTED", 0.6, "DRIFT:math:0.300"),
]


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("with_later_faults", [False, True])
@pytest.mark.parametrize("gate", range(4))
def test_the_first_gate_that_fails_gives_the_verdict(gate, with_later_faults):
    _, verdict, confidence, manifest = FAULTS[gate]
    faults = FAULTS[gate:] if with_later_faults else [FAULTS[gate]]
    decision = decide(replace(SOUND, **{k: v for fault in faults for k, v in fault[0].items()}))
    assert (decision.verdict, decision.effective_confidence) == (verdict, confidence)
    assert decision.directive.startswith("WITHDRAW:" if confidence is None else "ADJUST:")
    assert decision.manifest_digest == sha256(manifest)


def test_a_calibration_that_holds_digests_its_state():
    decision = decide(SOUND)
    assert (decision.verdict, decision.effective_confidence) == ("CALIBRATION_HOLDS", 0.9)
    assert decision.directive.startswith("PROCEED:")
    assert decision.manifest_digest == sha256(
        '{"age": "86400", "class": "math", "live": "0.860", "samples": "120", "stated": "0.900"}'
    )


@pytest.mark.parametrize(
    "boundary",
    [
        {"current_epoch": 1_000 + 30 * DAY},
        {"calibration_sample_size": 30},
        {"live_accuracy": 0.85},
        {"live_accuracy": 0.95},
    ],
)
def test_a_state_on_a_boundary_holds(boundary):
    assert decide(replace(SOUND, **boundary)).verdict == "CALIBRATION_HOLDS"


@pytest.mark.parametrize(("live", "alarm"), [(0.8499, "over"), (0.9501, "under")])
def test_a_gap_just_past_the_tolerance_drifts_in_either_direction(live, alarm):
    decision = decide(replace(SOUND, live_accuracy=live))
    assert (decision.verdict, decision.alarm) == ("CALIBRATION_DRIFTED", f"{alarm}confidence")
    assert decision.manifest_digest == sha256("DRIFT:math:0.050")


def test_the_policy_can_waive_the_sample_size_and_widen_the_tolerance():
    state = replace(SOUND, calibration_sample_size=3, live_accuracy=0.8)
    assert decide(state, Policy(0.1, require_live_tracking=False)).verdict == "CALIBRATION_HOLDS"


def test_an_unknown_live_accuracy_is_withdrawn():
    assert decide(replace(SOUND, live_accuracy=None)).directive.startswith("WITHDRAW:")


@pytest.mark.parametrize(
    "fault",
    [
        {"live_accuracy": float("nan")},
        {"stated_confidence": 90},
        {"current_epoch": float("nan")},
        {"staleness_threshold_sec": float("nan")},
        {"calibration_sample_size": -1},
        {"regime_matches_calibration": "false"},
    ],
)
def test_a_senseless_state_is_refused(fault):
    with pytest.raises(selpred.SelpredError):
        replace(SOUND, **fault)


def test_each_receipt_digests_all_the_rest_of_itself():
    for name in RECEIPTS:
        content = dict(getattr(decide(SOUND), name))
        assert content.pop("digest") == sha256(json.dumps(content, sort_keys=True))


def test_the_guard_needs_neither_duckdb_nor_polars():
    code = "import sys, selpred.guard; print({'duckdb', 'polars', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def calibrated(**settings):
    monitor = Monitor(["math"], **settings)
    monitor.calibrate("math", [0.9] * 50, [1] * 45 + [0] * 5, time=0, regime="v1")
    return monitor


def feed(monitor, pattern, start, stop, regime="v1"):
    for time in range(start, stop):
        monitor.observe("math", 0.9, pattern[time % len(pattern)], time=time, regime=regime)


def test_the_sequential_rule_withdraws_under_thirty_live_claims():
    monitor = calibrated()
    feed(monitor, [1] * 9 + [0], 0, 29)
    assert monitor.decide("math").manifest_digest == sha256("FEW_SAMPLES:math")
    feed(monitor, [1] * 9 + [0], 29, 30)
    assert monitor.decide("math").verdict == "CALIBRATION_HOLDS"


def test_an_alarm_stands_until_a_new_reference():
    monitor = calibrated()
    feed(monitor, [1, 1, 0, 1, 0], 0, 100)
    assert monitor.decide("math").accuracy_tracking_signature["first_alarm_claim"] == 45
    feed(monitor, [1] * 9 + [0], 100, 600)
    assert monitor.decide("math").verdict == "CALIBRATION_DRIFTED"
    monitor.calibrate("math", [0.9] * 50, [1] * 50, time=600, regime="v1")
    feed(monitor, [1] * 9 + [0], 600, 700)
    assert monitor.decide("math").verdict == "CALIBRATION_HOLDS"


def test_the_monitor_withdraws_for_age_regime_and_unknown_classes():
    monitor = calibrated(max_age="1h")
    feed(monitor, [1] * 9 + [0], 0, 50)
    assert monitor.decide("math", now=3600).verdict == "CALIBRATION_HOLDS"
    later = datetime.fromtimestamp(3601, UTC).replace(tzinfo=None)
    assert monitor.decide("math", now=later).manifest_digest == sha256("STALE:math")
    feed(monitor, [1], 50, 51, regime="v2")
    assert monitor.decide("math").manifest_digest == sha256("REGIME:math")
    assert monitor.decide("art").manifest_digest == sha256("FEW_SAMPLES:art")


def test_a_restored_monitor_goes_on_as_if_it_had_never_stopped():
    random = np.random.default_rng(0)
    whole, stopping = calibrated(max_age="none"), calibrated(max_age="none")
    for index in range(400):
        claim = ("math", random.uniform(0.8, 1), random.random() < 0.6)
        for monitor in (whole, stopping):
            monitor.observe(*claim, time=index // 3, regime="v1")
        if index % 50 == 1:
            stopping = Monitor.restore(stopping.save())
    assert stopping.save() == whole.save()
    assert stopping.decide("math") == whole.decide("math")
    assert whole.decide("math").alarm == "overconfidence"


def test_the_state_does_not_grow_with_the_stream():
    monitor = calibrated()
    feed(monitor, [1] * 9 + [0], 1000, 1300)
    early = len(monitor.save())
    feed(monitor, [1] * 9 + [0], 1300, 9000)
    assert len(monitor.save()) < 1.02 * early


def test_a_damaged_or_newer_save_is_refused():
    saved = calibrated().save()
    for text, why in [
        (saved[:-5], "cut off"),
        ("[]", "not a saved monitor"),
        (saved.replace('"version": 1', '"version": 2'), "version"),
        (saved.replace('"n": 50', '"n": 500'), "digest"),
    ]:
        with pytest.raises(selpred.InputError, match=why):
            Monitor.restore(text)


@pytest.mark.parametrize(
    ("claim", "time"),
    [
        (("math", 85, 1), 20),
        (("math", 0.9, None), 20),
        (("math", float("nan"), 1), 20),
        (("maths", 0.9, 1), 20),
        (("math", 0.9, 1), 3),
        (("math", 0.9, 1), None),
    ],
)
def test_a_refused_claim_changes_nothing(claim, time):
    monitor = calibrated()
    feed(monitor, [1], 0, 10)
    before = monitor.save()
    with pytest.raises(selpred.InputError):
        monitor.observe(*claim, time=time)
    assert monitor.save() == before


def episodes(random, count, ends_on, drop=0.0, cap=30):
    """Calibrated claims, less `drop`, in episodes that end at their first `ends_on`."""
    for time in range(count):
        for _ in range(cap):
            confidence = random.uniform(0.6, 1) if ends_on == 0 else random.uniform(0.1, 0.5)
            correct = int(random.random() < confidence - drop)
            yield time, confidence, correct
            if correct == ends_on:
                break


@pytest.mark.parametrize(("ends_on", "false"), [(0, "overconfidence"), (1, "underconfidence")])
def test_a_cap_on_steps_ends_the_false_alarms_of_episodes_and_keeps_the_true(ends_on, false):
    def alarm(drop, **cap):
        monitor = Monitor(["math"], **cap)
        for time, *claim in episodes(np.random.default_rng(0), 600, ends_on, drop):
            monitor.observe("math", *claim, time=time)
            if time == 300:
                monitor = Monitor.restore(monitor.save())
        return monitor.decide("math").alarm

    assert alarm(0) in (false, "lost_correlation")
    assert alarm(0, max_step_size=30) is None
    assert alarm(0.3, max_step_size=30) == "overconfidence"


def test_a_step_beyond_its_cap_is_refused():
    monitor = calibrated(max_step_size=2)
    for _ in range(2):
        monitor.observe("math", 0.9, 1, time=5)
    before = monitor.save()
    with pytest.raises(selpred.InputError, match="max_step_size"):
        monitor.observe("math", 0.9, 1, time=5)
    assert monitor.save() == before
    for bad in (0, 2.5, "3"):
        with pytest.raises(selpred.UsageError, match="max_step_size"):
            calibrated(max_step_size=bad)
