"""What `drift` found, and what that rests on, in plain words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, time
from typing import Any

from selpred.analyses.drift.claims import Claims
from selpred.analyses.drift.settings import Settings
from selpred.errors import counted, listing
from selpred.guard.state import SEQUENTIAL
from selpred.guard.values import stamp
from selpred.guard.verdicts import DRIFTED, HOLDS, LEAST_SAMPLES, beyond
from selpred.inference.builder import cohort_name, joined

Row = Mapping[str, Any]

_GATES = {
    "regime": "the regime differs from the reference's. Measure a reference in the new regime.",
    "age": "the reference is older than --max-age. Measure a new one, or raise the limit.",
    "calibration_sample": f"the reference has under {LEAST_SAMPLES} claims. Label more, or pass "
    "--no-require-live-tracking.",
    "live_sample": "there are too few live claims to tell. Label more.",
}
_ALARMS = {
    "overconfidence": "answers are right less often than stated",
    "underconfidence": "answers are right more often than stated",
    "lost_correlation": "confidence no longer tells right answers from wrong",
}
_MOST_SENTENCES = 10


def _name(row: Row) -> str:
    return cohort_name(row) if row["cohort_key"] else str(row["run"])


def _gate(row: Row) -> str:
    return str(row["confidence_withdrawal_signature"]["gate"])


def _when(moment: datetime) -> str:
    return str(moment.date()) if moment.time() == time() else moment.isoformat(" ", "seconds")


def caveat(row: Row, steps: int, settings: Settings) -> str | None:
    """What keeps a row's verdict from being taken at face value."""
    notes, tolerance = [], settings.policy.drift_tolerance
    if 0 < row["n"] < LEAST_SAMPLES:
        notes.append(f"live accuracy rests on under {LEAST_SAMPLES} claims")
    if settings.rule != SEQUENTIAL or row["n_live"] < LEAST_SAMPLES or not row["n"]:
        return joined(notes)
    if row["alarm"]:
        gap = row["stated_confidence"] - row["live_accuracy"]
        if row["verdict"] == DRIFTED and beyond(gap, tolerance) != row["alarm"]:
            notes.append("the gap has closed, but an alarm stands until a new reference")
        return joined(notes)
    if steps < LEAST_SAMPLES:
        notes.append(
            f"claims of one time or group count as one step, and under {LEAST_SAMPLES} steps can "
            "hardly raise an alarm: give finer times, or pass --rule threshold"
        )
    if not row["ci_low"] - tolerance <= row["stated_confidence"] <= row["ci_high"] + tolerance:
        notes.append("no alarm yet, but this window's interval is beyond the tolerance")
    return joined(notes)


def conclusions(rows: Sequence[Row], doubt: str | None) -> list[str]:
    sentences = [f"Act on no verdict here while {doubt}."] if doubt else []
    for key in dict.fromkeys(row["cohort_key"] for row in rows if row["shared_shift"]):
        shared = [row for row in rows if row["shared_shift"] and row["cohort_key"] == key]
        sentences.append(
            f"One shift is shared by all {len(shared):,} tested classes of {key}: "
            f"{_alarm(shared)} Look for a common cause, such as a new model or grader."
        )
    alone = [row for row in rows if row["alarm"] and not row["shared_shift"]]
    sentences += [f"{_name(row)}: {_alarm([row])}" for row in alone[:_MOST_SENTENCES]]
    if rest := alone[_MOST_SENTENCES:]:
        sentences.append(f"Alarms also stand for {listing(map(_name, rest), 6)}.")
    for gate, why in _GATES.items():
        if names := [_name(row) for row in rows if _gate(row) == gate]:
            sentences.append(f"Withdraw confidence for {listing(names, 6)}: {why}")
    if holding := [row for row in rows if row["verdict"] == HOLDS and not doubt]:
        sentences.append(
            f"No sign of drift beyond the tolerance for {listing(map(_name, holding), 6)}."
        )
    if doubtful := [row for row in holding if row["note"]]:
        sentences.append(f"That is weak evidence for {_name(doubtful[0])}: {doubtful[0]['note']}.")
    return sentences


def _alarm(rows: Sequence[Row]) -> str:
    alarm = rows[0]["alarm"]
    sentence = f"{alarm.replace('_', ' ')}; {_ALARMS[alarm]}."
    if times := [row["first_alarm_at"] for row in rows if row["first_alarm_at"]]:
        claim = f", at live claim {rows[0]['first_alarm_claim']:,}" if len(rows) == 1 else ""
        sentence += f" The first alarm was on {_when(min(times))}{claim}."
    return sentence


def failures(rows: Sequence[Row]) -> list[str]:
    return [
        f"{_name(row)} is {row['verdict']}. {row['directive']}"
        for row in rows
        if row["verdict"] != HOLDS
    ]


def assumptions(rows: Sequence[Row], claims: Claims, settings: Settings) -> list[str]:
    counts, tolerance = claims.counts, settings.policy.drift_tolerance
    as_of = "" if claims.as_of is None else f", as of {stamp(claims.as_of)}"
    window = f"{settings.window} of each class" if claims.timed else "all live claims"
    notes = [
        f"{counts['live']:,} live and {counts['reference']:,} reference claims{as_of}. "
        f"A verdict's stated confidence and live accuracy are those of {window}."
    ]
    if settings.rule == SEQUENTIAL:
        notes.append(
            f"The sequential rule tests all live claims. While confidence is within {tolerance:g} "
            f"of accuracy and groups are independent, the chance of any false alarm is at most "
            f"{settings.delta:g}, however often you look. An alarm stands until a new reference."
        )
    else:
        notes.append(
            "The threshold rule compares two means and ignores chance: checked again and again, "
            "it raises false alarms on nearly every calibrated stream."
        )
    if counts["after_as_of"]:
        notes.append(f"Left out {counted(counts['after_as_of'], 'claim')} after --as-of.")
    if counts["before_reference"]:
        left_out = counted(counts["before_reference"], "claim")
        notes.append(f"Left out {left_out} from before the reference began.")
    ages = [row["calibration_window_receipt"]["age_sec"] for row in rows if row["n_reference"]]
    if None in ages:
        notes.append("The reference's age is unknown without times, so --max-age is not checked.")
    elif min(ages, default=0) < 0:
        notes.append("The reference ends after the time of the verdict, so its age is negative.")
    return notes
