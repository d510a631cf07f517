"""--date-format, with the meaning that Python's strptime gives it."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from selpred.errors import UsageError, quoted

_TIME = pl.Datetime("us")
# Shorthands of C's strptime and of polars, which Python lacks.
_SHORTHANDS = {
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    "%D": "%m/%d/%y",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%e": "%d",
    "%h": "%b",
    "%k": "%H",
    "%l": "%I",
    "%P": "%p",
    "%:z": "%z",
    "%#z": "%z",
    **{f"%-{letter}": f"%{letter}" for letter in "dmHIMSj"},
    **{f"%{dot}{digits}f": f"{dot}%f" for dot in ("", ".") for digits in ("", 3, 6)},
}
_DIRECTIVE = re.compile(r"%[-:#.]?\d?.?", re.DOTALL)
# Those that polars reads as Python does, where a cell is written just as they would write it.
_ALIKE = {*"YmdHMSbBf%"}


def by_format(text: pl.Series, stated: str) -> pl.Series:
    """Times in UTC, and null where a cell does not match.

    >>> by_format(pl.Series(["1/2/2024 .75", "01/02/24 .0"]), "%d/%m/%Y .%f").to_list()
    [datetime.datetime(2024, 2, 1, 0, 0, 0, 750000), None]
    """
    if stated == "%s":
        return (text.cast(pl.Int64, strict=False) * 1_000_000).cast(_TIME)
    pattern = _checked(stated)
    times = _canonical(text, pattern)
    rest = (times.is_null() & text.is_not_null()).arg_true()
    return times.scatter(rest, pl.Series([_parsed(t, pattern) for t in text[rest]], dtype=_TIME))


def _checked(stated: str) -> str:
    pattern = _DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), stated)
    fault = "it has no year"
    if {"%Y", "%y", "%G", "%c", "%x"}.intersection(_DIRECTIVE.findall(pattern)):
        try:
            datetime.strptime(datetime(2024, 1, 31, tzinfo=UTC).strftime(pattern), pattern)
            return pattern
        except (ValueError, re.error) as error:
            fault = str(error)
    raise UsageError(
        f"--date-format {quoted(stated)} can't be used: {fault}.",
        "Write it as for strptime, such as '%d/%m/%Y %H:%M'.",
    )


def _canonical(text: pl.Series, pattern: str) -> pl.Series:
    """The times of the cells that need no loop in Python."""
    if all(directive[1:] in _ALIKE for directive in _DIRECTIVE.findall(pattern)):
        exact = pattern.replace(".%f", "%.6f").replace("%f", "%6f")
        with suppress(pl.exceptions.PolarsError):
            times = pl.lit(text.str.to_datetime(exact, time_unit="us", strict=False))
            same = (times.dt.to_string(exact) == text) & (times.dt.year() > 0)
            return pl.select(pl.when(same).then(times)).to_series()
    return pl.Series(dtype=_TIME).clear(len(text))


def _parsed(cell: str, pattern: str) -> datetime | None:
    try:
        time = datetime.strptime(cell, pattern)
        if time.tzinfo:
            return time.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    # strptime also takes the name of this machine's zone, and then ignores it.
    return None if "%Z" in pattern and not re.search("(?i)utc|gmt", cell) else time
