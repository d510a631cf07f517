"""Times, durations and shares, as users write them."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from numbers import Real

from selpred.errors import InputError, UsageError, quoted

# A number is seconds: since 1970 for a time.
Time = str | float | date
Duration = str | float | timedelta

_UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
DURATION = re.compile(r"(\d+(?:\.\d+)?)([wdhms])")
_EPOCH = datetime(1970, 1, 1)
_EPOCH_RANGE = tuple((end - _EPOCH).total_seconds() for end in (datetime.min, datetime(9999, 1, 1)))


def epoch_of(time: Time, name: str) -> float:
    """Seconds since 1970. A time without a zone is UTC.

    >>> epoch_of("1970-01-02", "time"), epoch_of("1970-01-02T01:00+01:00", "time")
    (86400.0, 86400.0)
    """
    given: object = time
    if isinstance(time, str):
        with suppress(ValueError):
            is_number = re.fullmatch(r"\d{9,}(\.\d*)?", time.strip())
            given = float(time) if is_number else datetime.fromisoformat(time.strip())
    if isinstance(given, datetime):
        return (given if given.tzinfo else given.replace(tzinfo=UTC)).timestamp()
    if isinstance(given, date):
        return (given - _EPOCH.date()).total_seconds()
    if isinstance(given, Real) and _EPOCH_RANGE[0] <= float(given) <= _EPOCH_RANGE[1]:
        return float(given)
    raise UsageError(
        f"{name} {quoted(time)} is not a time.",
        "Write it like 2024-01-31 or 2024-01-31T09:30:00Z, or as seconds since 1970.",
    )


def moment(epoch: float | None) -> datetime | None:
    """In UTC and without a zone, as the store has its times."""
    return None if epoch is None else _EPOCH + timedelta(seconds=epoch)


def stamp(epoch: float | None) -> str | None:
    time = moment(epoch)
    return None if time is None else f"{time.isoformat()}Z"


def seconds_of(duration: Duration, name: str) -> float:
    """A duration in seconds; "none" is infinite.

    >>> seconds_of("12h", "--max-age")
    43200.0
    """
    if isinstance(duration, str):
        if duration.strip().lower() == "none":
            return math.inf
        if match := DURATION.fullmatch(duration.strip()):
            return float(match[1]) * _UNITS[match[2]]
    seconds: object = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, Real) and float(seconds) >= 0:
        return float(seconds)
    raise UsageError(
        f"{name} {quoted(duration)} is not a duration.",
        "Write it like 90s, 15m, 12h, 30d or 8w, or none for no limit.",
    )


def in_words(seconds: float) -> str:
    """A duration in its largest unit.

    >>> in_words(129_600), in_words(5)
    ('1.5d', '5s')
    """
    unit = next((unit for unit in "dhm" if seconds >= _UNITS[unit]), "s")
    return f"{round(seconds / _UNITS[unit], 1):g}{unit}"


def share_of(value: object, name: str) -> float:
    """A number from 0 to 1. NaN is refused, because it would pass every gate."""
    if not isinstance(value, str | bytes):
        with suppress(TypeError, ValueError):
            if 0 <= (number := float(value)) <= 1:  # type: ignore[arg-type]
                return number
    raise InputError(f"{name} {quoted(value)} is not a number from 0 to 1.")
