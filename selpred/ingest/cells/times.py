"""Cells as times, in UTC. A time that names no zone is taken as UTC."""

from __future__ import annotations

import polars as pl

from selpred.errors import InputError
from selpred.ingest import fields
from selpred.ingest.cells.context import ReadContext
from selpred.ingest.cells.date_formats import by_format
from selpred.ingest.cells.text import as_text, lowered, where
from selpred.ingest.formats.table import ColumnCells

_TIME = pl.Datetime("us")
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>.+?)"
    r"(?:(?:t|,? +|_)(?<hour>\d{1,2}):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d)(?:[.,](?<part>\d+))?)?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zh>\d\d):?(?<zm>\d\d)?)?)?$"
)
_DATE_FORMATS = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y")
_NUMERIC_DATE = r"(?-u)^(?<first>\d{1,2})(?<mark>[-/.]) ?(?<second>\d{1,2})[-/.] ?(?<year>\d{4})$"
# Days from the spreadsheets' day 0 to 1970, and the span of days that is taken for dates.
_SERIAL_EPOCH, _SERIAL_RANGE = 25_569, (20_000, 80_000)
SMALLEST_EPOCH = 1e8


class TimeColumn:
    """Reads one column's times. 01/02/2024 takes its order from the column's other dates."""

    def __init__(self, reading: ReadContext) -> None:
        self._reading = reading
        self._day_first: set[bool] = set()
        self._assumed: set[bool] = set()
        self._doubt: str | None = None

    def read(self, cells: ColumnCells) -> pl.Series:
        values = cells.values
        if isinstance(values.dtype, pl.Datetime):
            if values.dtype.time_zone:
                values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return values.cast(_TIME)
        if values.dtype in (pl.Date, pl.Null):
            return values.cast(_TIME)
        text = as_text(cells)
        distinct = text.drop_nulls().unique()
        distinct = distinct.filter(~lowered(distinct).is_in(list(fields.BLANK_WORDS)))
        if distinct.is_empty():
            return pl.Series(dtype=_TIME).clear(len(text))
        times = self._stated(distinct) if self._reading.options.date_format else None
        if times is None:
            times = self._written(cells, text, distinct)
        if times.has_nulls():
            cells.refuse(
                text.is_in(distinct.filter(times.is_null()).implode()),
                "is not a date or a time",
                f"Fix the cell, or --date-format {stated!r}, which it does not match."
                if (stated := self._reading.options.date_format)
                else "Write it like 2024-01-31 or 2024-01-31T09:30:00Z, give --date-format (such "
                f"as %d/%m/%y), or pass --tag {cells.name}.",
            )
        return text.replace_strict(distinct, times, default=None, return_dtype=_TIME)

    def settle(self) -> None:
        """After a pass: ask for another if a guess was wrong, and refuse what stays in doubt."""
        if self._doubt and len(self._day_first) != 1:
            raise InputError(
                f"{self._doubt} could have the day or the month first.",
                "Say which, with --date-format %d/%m/%Y or --date-format %m/%d/%Y.",
            )
        self._reading.stale |= bool(self._assumed - self._day_first)
        self._assumed = set()

    def _stated(self, text: pl.Series) -> pl.Series:
        pattern = self._reading.options.date_format or ""
        times = by_format(text, pattern)
        if times.has_nulls():
            # The format may be of the date alone, with a time of day after it.
            parts = lowered(text).str.extract_groups(_PARTS).struct.unnest()
            dates = by_format(where(times.is_null(), parts["date"], None), pattern)
            times = times.fill_null(_with_clock(parts, dates))
        return times

    def _written(self, cells: ColumnCells, text: pl.Series, distinct: pl.Series) -> pl.Series:
        numbers = distinct.cast(pl.Float64, strict=False)
        if not numbers.has_nulls():
            return _counted(numbers)
        parts = lowered(distinct).str.extract_groups(_PARTS).struct.unnest()
        date = parts["date"]
        numeric = date.str.extract_groups(_NUMERIC_DATE).struct.unnest()
        if numeric["year"].is_not_null().any():
            first, second = numeric["first"].cast(pl.Int32), numeric["second"].cast(pl.Int32)
            dotted = numeric["mark"] == "."
            for day_first, shown in ((True, first > 12), (False, second > 12)):
                if (shown & ~dotted).any():
                    self._day_first.add(day_first)
            either = (first <= 12) & (second <= 12) & (first != second) & ~dotted
            if either.any():
                self._assumed.add(self._day_first == {True})
                doubtful = text.is_in(distinct.filter(either).implode())
                self._doubt = self._doubt or cells.first(doubtful)
            leads = dotted | (first > 12) | (either & (self._day_first == {True}))
            day, month = where(leads, first, second), where(leads, second, first)
            ordered = numeric["year"] + "-" + month.cast(pl.String) + "-" + day.cast(pl.String)
            date = ordered.fill_null(date)
        date = date.str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1").str.replace_all("[-/., ]+", "-")
        dated = pl.lit(where(date.str.contains(r"^\d{4}-|[a-z].*-\d{4}$"), date, None))
        tried = (dated.str.to_datetime(f, time_unit="us", strict=False) for f in _DATE_FORMATS)
        dates = pl.select(pl.coalesce(tried)).to_series()
        return _with_clock(parts, dates).fill_null(_counted(numbers))


def _with_clock(parts: pl.DataFrame, dates: pl.Series) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half, hour = pl.col("half"), number("hour")
    valid = hour <= pl.when(half.is_null()).then(23).otherwise(12)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (number("zh") * 60 + number("zm")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    fraction = pl.col("part").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    clock = pl.duration(microseconds=seconds * 1_000_000 + fraction.fill_null(0))
    return parts.select(pl.when(valid).then(pl.lit(dates) + clock)).to_series()


def _counted(numbers: pl.Series) -> pl.Series:
    """Numbers as times, by their size: a spreadsheet's day, 20240131, or time since 1970."""
    number = pl.lit(numbers)
    micros = (
        pl.when(number.is_between(*_SERIAL_RANGE))
        .then(((number - _SERIAL_EPOCH) * 86_400_000).round() * 1000)
        .when(number.is_between(SMALLEST_EPOCH, 1e11))
        .then(number * 1e6)
        .when(number.is_between(1e11, 1e14))
        .then(number * 1e3)
        .when(number.is_between(1e14, 1e17))
        .then(number)
        .when(number.is_between(1e17, 1e19))
        .then(number / 1e3)
    )
    digits = pl.when(number.is_between(1e7, 3e7)).then(number.cast(pl.Int64, strict=False))
    packed = digits.cast(pl.String).str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    return pl.select(micros.round().cast(pl.Int64).cast(_TIME).fill_null(packed)).to_series()
